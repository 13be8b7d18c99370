package azure

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/providers"
)

// Names and tags are stored format: a later release must find what this one made.
const (
	tagCluster    = "lameduck-cluster"
	tagService    = "lameduck-service"
	tagServiceUID = "lameduck-service-uid"

	maxName = 80
)

// family is an IP family as names spell it.
type family string

const (
	ipv4 family = "v4"
	ipv6 family = "v6"
)

var families = []family{ipv4, ipv6}

func familyOf(address netip.Addr) family {
	if address.Is4() {
		return ipv4
	}
	return ipv6
}

func (f family) version() corev1.IPFamily { return corev1.IPFamily("IP" + f) }

// poolName is a family, followed by a digest if the pool is for a node selector.
type poolName string

func poolFor(f family, nodeSelector string) poolName {
	if nodeSelector == "" {
		return poolName(f)
	}
	return poolName(string(f) + "-" + digest(nodeSelector, 8))
}

func (p poolName) ours() bool { return poolPattern.MatchString(string(p)) }

func (p poolName) family() family { return family(p[:len(ipv4)]) }

const uidPattern = `[a-z0-9][a-z0-9-]{0,35}`

var (
	validUID        = regexp.MustCompile(`^` + uidPattern + `$`)
	validLabel      = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	validName       = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,78}\w)?$`)
	validGroup      = regexp.MustCompile(`^[\pL\pN_().-]{0,89}[\pL\pN_()-]$`)
	plainTagValue   = regexp.MustCompile(`^[!-~]{1,256}$`)
	frontendPattern = regexp.MustCompile(`^(` + uidPattern + `)_(v[46])(?:_([^_]+)_([^_]+))?$`)
	rulePattern     = regexp.MustCompile(`^(` + uidPattern + `)_(v[46])_(?:tcp|udp)_[0-9]+$`)
	poolPattern     = regexp.MustCompile(`^v[46](?:-[0-9a-f]{8})?$`)
	probePattern    = regexp.MustCompile(`^http-[0-9]+-[0-9a-f]{8}$`)
	securityPattern = regexp.MustCompile(`^(` + uidPattern + `)-(v[46])-(?:deny|(?:tcp|udp)(?:-[0-9a-f]{8})?)$`)
	machinePattern  = regexp.MustCompile(`^azure:///?subscriptions/[^/]+/resourcegroups/[^/]+/providers/microsoft\.compute/` +
		`(?:virtualmachines/([^/]+)|virtualmachinescalesets/([^/]+)/virtualmachines/([^/]+))$`)
	notInNames = regexp.MustCompile(`[^a-z0-9_-]`)
)

func digest(text string, digits int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])[:digits]
}

// cluster is the cluster's name.
type cluster string

func (c cluster) id() string { return digest(string(c), 16) }

func (c cluster) prefix() string { return "lameduck-" + c.id() }

func (c cluster) tag() string {
	if plainTagValue.MatchString(string(c)) {
		return string(c)
	}
	return c.id()
}

func (c cluster) owns(tags map[string]*string) bool { return tagValue(tags, tagCluster) == c.tag() }

func (c cluster) balancerName(internal bool) string {
	if internal {
		return c.prefix() + "-internal"
	}
	return c.prefix()
}

// nameFor names a public IP, and starts the names of security rules.
func (c cluster) nameFor(uid types.UID, f family) string {
	return fmt.Sprintf("%s-%s-%s", c.prefix(), uid, f)
}

func (c cluster) parseSecurityRule(name string) (uid types.UID, f family, ours bool) {
	rest, found := strings.CutPrefix(name, c.prefix()+"-")
	match := securityPattern.FindStringSubmatch(rest)
	if !found || match == nil {
		return "", "", false
	}
	return types.UID(match[1]), family(match[2]), true
}

// frontendName holds the Service's namespace and name whole or not at all, since
// a part of them would name another Service.
func frontendName(owner providers.Owner, f family) string {
	short := fmt.Sprintf("%s_%s", owner.UID, f)
	long := fmt.Sprintf("%s_%s_%s", short, owner.Namespace, owner.Name)
	if len(long) > maxName || !validLabel.MatchString(owner.Namespace) || !validLabel.MatchString(owner.Name) {
		return short
	}
	return long
}

func parseFrontend(name string) (owner providers.Owner, f family, ours bool) {
	match := frontendPattern.FindStringSubmatch(name)
	if match == nil {
		return providers.Owner{}, "", false
	}
	return providers.Owner{UID: types.UID(match[1]), Namespace: match[3], Name: match[4]}, family(match[2]), true
}

func ruleName(uid types.UID, f family, port providers.Port) string {
	return fmt.Sprintf("%s_%s_%s_%d", uid, f, strings.ToLower(string(port.Protocol)), port.Port)
}

func parseRule(name string) (uid types.UID, f family, ours bool) {
	match := rulePattern.FindStringSubmatch(name)
	if match == nil {
		return "", "", false
	}
	return types.UID(match[1]), family(match[2]), true
}

// name is the same for equal settings, so that Services share a probe and its readings.
func (p probe) name() string {
	return fmt.Sprintf("http-%d-%s", p.port, digest(fmt.Sprintf("%s %d %d %t", p.path, p.seconds, p.threshold, p.failOpen), 8))
}

// ownerFrom reads namespace/name as tags and descriptions hold it.
func ownerFrom(uid types.UID, text string) providers.Owner {
	namespace, name, found := strings.Cut(text, "/")
	if !found {
		return providers.Owner{UID: uid}
	}
	return providers.Owner{Namespace: namespace, Name: name, UID: uid}
}

// instanceOf returns a name that a pool member can carry. Azure ignores case in
// IDs, and Nodes spell them in several ways.
func instanceOf(providerID string) (providers.Instance, error) {
	id := strings.ToLower(providerID)
	match := machinePattern.FindStringSubmatch(id)
	if match == nil {
		return "", fmt.Errorf("spec.providerID %q is not an Azure virtual machine such as "+
			"azure:///subscriptions/<id>/resourceGroups/<group>/providers/Microsoft.Compute/virtualMachines/<name>", providerID)
	}
	machine := match[1]
	if machine == "" {
		machine = match[2] + "_" + match[3]
	}
	_, path, _ := strings.Cut(id, "subscriptions/")
	readable := strings.TrimLeft(fmt.Sprintf("%.60s-", notInNames.ReplaceAllString(machine, "-")), "_-")
	return providers.Instance(readable + digest(path, 12)), nil
}

// tagValue ignores the case of the key, as Azure does.
func tagValue(tags map[string]*string, key string) string {
	for name, text := range tags {
		if strings.EqualFold(name, key) {
			return value(text)
		}
	}
	return ""
}

func lastSegment(id string) string { return id[strings.LastIndexByte(id, '/')+1:] }

// value reads one of the SDK's fields, all of which are optional.
func value[T any](field *T) T {
	var zero T
	return ptr.Deref(field, zero)
}
