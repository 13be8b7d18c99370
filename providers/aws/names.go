package aws

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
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

var protocolLetters = map[elbtypes.ProtocolEnum]string{
	elbtypes.ProtocolEnumTcp: "t", elbtypes.ProtocolEnumUdp: "u", elbtypes.ProtocolEnumTcpUdp: "b",
}

// targetGroupName holds what cannot change in a target group. It leaves out the
// listener's port, so that a renumbered port keeps its healthy targets.
func (c cluster) targetGroupName(owner providers.Owner, l listener) string {
	return fmt.Sprintf("%s-%s%d", c.balancerName(owner), protocolLetters[l.protocol], l.nodePort)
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

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
