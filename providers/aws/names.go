package aws

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
)

// Everything in this file is stored format: a release that changed it would
// lose track of the balancers that earlier ones made.
//
// Nothing carries kubernetes.io/cluster/<name>. The vendor's controllers take a
// security group with that tag for a node's, or for one of their own to delete.
const (
	namePrefix = "lameduck-"

	tagCluster    = "lameduck.dev/cluster"
	tagService    = "lameduck.dev/service"
	tagServiceUID = "lameduck.dev/service-uid"

	// These two hold a ledger: of the user's tags on the resource, and of the attributes that annotations have set.
	tagUsersTags  = "lameduck.dev/tags"
	tagAttributes = "lameduck.dev/attributes"
	// tagSkipNodeRules is on a balancer that the user admits to the nodes.
	tagSkipNodeRules = "lameduck.dev/skip-node-rules"
	// These are on the security group of a Service that names the user's target groups.
	tagBindingPrefix = "lameduck.dev/target-group/"
	tagProbePort     = "lameduck.dev/probe-port"

	// Rules take no part in a tag search, so descriptions mark ours.
	clientRuleMark   = "lameduck.dev/clients"
	nodePortRuleMark = "lameduck.dev/node-ports"
	probeRuleMark    = "lameduck.dev/probe"
)

type tags map[string]string

// cluster is a cluster's name, which may hold any character.
type cluster string

// balancerName also names the balancer's own security group.
func (c cluster) balancerName(owner providers.Owner) string {
	return namePrefix + digest(string(c)+"\x00"+string(owner.UID))
}

// protocolLetters has a letter for IPv4 and one for IPv6, since a name has room for no more.
var protocolLetters = map[elbtypes.ProtocolEnum]string{
	elbtypes.ProtocolEnumTcp: "tv", elbtypes.ProtocolEnumUdp: "uw", elbtypes.ProtocolEnumTcpUdp: "bx", elbtypes.ProtocolEnumTls: "sy",
}

// targetGroupName leaves out the listener's port, so that a renumbered port keeps its healthy targets.
func (c cluster) targetGroupName(owner providers.Owner, kind groupKind) string {
	letter := protocolLetters[kind.protocol][0]
	if kind.ipv6 {
		letter = protocolLetters[kind.protocol][1]
	}
	return fmt.Sprintf("%s-%c%d", c.balancerName(owner), letter, kind.nodePort)
}

func (c cluster) backendGroupName() string {
	return namePrefix + "backend-" + digest(string(c))
}

var unsafeInTag = regexp.MustCompile(`[^A-Za-z0-9_.:/=+@-]`)

// tagValue is the name itself if a tag can hold it and no filter would read a
// wildcard in it. Otherwise a digest keeps similar names apart.
func (c cluster) tagValue() string {
	name := string(c)
	if len(name) <= 255 && !unsafeInTag.MatchString(name) && !strings.HasPrefix(strings.ToLower(name), "aws:") {
		return name
	}
	return fmt.Sprintf("%s@%.200s", digest(name), unsafeInTag.ReplaceAllString(name, "_"))
}

// vendorTag is the key with which subnets and node groups name their cluster.
func (c cluster) vendorTag() string { return vendorTagPrefix + string(c) }

const vendorTagPrefix = "kubernetes.io/cluster/"

func (c cluster) sharedTags() tags { return tags{tagCluster: c.tagValue()} }

func (c cluster) tags(owner providers.Owner) tags {
	return tags{tagCluster: c.tagValue(), tagService: owner.String(), tagServiceUID: string(owner.UID)}
}

// ownerOf reads the owner from a resource of this cluster.
func (c cluster) ownerOf(t tags) (providers.Owner, bool) {
	namespace, name, _ := strings.Cut(t[tagService], "/")
	owner := providers.Owner{Namespace: namespace, Name: name, UID: types.UID(t[tagServiceUID])}
	return owner, t[tagCluster] == c.tagValue() && owner.UID != ""
}

// checkOwnership refuses a resource that has our name but not our tags.
func checkOwnership(kind, name string, have, want tags) error {
	for _, key := range []string{tagCluster, tagServiceUID} {
		if have[key] != want[key] {
			return &providers.Error{Reason: providers.ReasonOwnershipConflict, Message: fmt.Sprintf(
				"%s %s is not ours, since its tag %s is %q rather than %q: restore the tag, or delete the %s",
				kind, name, key, have[key], want[key], kind)}
		}
	}
	return nil
}

// ledger lists keys in one tag's value, which is too short for the keys themselves.
type ledger string

func ledgerOf(keys []string) ledger { return ledger("").with(keys) }

func (l ledger) with(keys []string) ledger {
	entries := strings.Fields(string(l))
	for _, key := range keys {
		entries = append(entries, ledgerEntry(key))
	}
	slices.Sort(entries)
	return ledger(strings.Join(slices.Compact(entries), " "))
}

func (l ledger) lists(key string) bool {
	return l != "" && slices.Contains(strings.Fields(string(l)), ledgerEntry(key))
}

func ledgerEntry(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:])[:5]
}

func (b binding) tagKey() string {
	return fmt.Sprintf("%s%d/%s", tagBindingPrefix, b.nodePort, digest(b.arn))
}

// bindings reads the record on a Service's security group, which may be nil.
func (g *securityGroup) bindings() (bindings []binding) {
	if g == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(g.tags)) {
		b := binding{arn: g.tags[key]}
		if _, err := fmt.Sscanf(key, tagBindingPrefix+"%d/", &b.nodePort); err == nil && key == b.tagKey() {
			bindings = append(bindings, b)
		}
	}
	return bindings
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
