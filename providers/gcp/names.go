package gcp

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
)

// Names and descriptions are a stored format: every later release must find
// what this one built.
const namePrefix = "lameduck-"

// forwardingRulePattern matches the rules of any Service, and gives their protocol.
var forwardingRulePattern = regexp.MustCompile(`/forwardingRules/` + namePrefix + `[0-9a-f]{16}-(tcp|udp)-ipv[46]$`)

// marks are the JSON in every resource's description.
type marks struct {
	Cluster string    `json:"lameduck.dev/cluster"`
	Service string    `json:"lameduck.dev/service"`
	UID     types.UID `json:"lameduck.dev/service-uid"`
	// Home is only on firewall rules, which other projects and regions see too.
	Home string `json:"lameduck.dev/home,omitempty"`
}

type resource interface {
	GetName() string
	GetDescription() string
}

// marksOf is empty for a resource that Lameduck did not make.
func marksOf(r resource) (m marks) {
	if json.Unmarshal([]byte(r.GetDescription()), &m) != nil {
		return marks{}
	}
	return m
}

func (m marks) owner() providers.Owner {
	namespace, name, _ := strings.Cut(m.Service, "/")
	return providers.Owner{Namespace: namespace, Name: name, UID: m.UID}
}

// identity names and marks the resources of one Service.
type identity struct {
	marks
	// name is that of the health check and the backend service, and starts all others.
	name string
}

func identify(cluster string, owner providers.Owner) identity {
	return identity{
		marks: marks{Cluster: cluster, Service: owner.String(), UID: owner.UID},
		name:  namePrefix + digest(cluster+"\x00"+string(owner.UID)),
	}
}

func (id identity) description() *string {
	text, _ := json.Marshal(id.marks) // Strings always encode.
	return new(string(text))
}

func (id identity) owns(r resource) bool {
	m := marksOf(r)
	return m.Cluster == id.Cluster && m.UID == id.UID
}

// claim refuses a resource that has our name but not our marks.
func (id identity) claim(kind string, r resource) error {
	if id.owns(r) {
		return nil
	}
	return refuse(providers.ReasonOwnershipConflict, "%s %s is not ours, since its description is %.200q: delete it, or restore the description %s",
		kind, r.GetName(), r.GetDescription(), *id.description())
}

func (id identity) addressName(family corev1.IPFamily) string {
	return strings.ToLower(fmt.Sprintf("%s-%s", id.name, family))
}

func (id identity) ruleName(protocol corev1.Protocol, family corev1.IPFamily) string {
	return strings.ToLower(fmt.Sprintf("%s-%s-%s", id.name, protocol, family))
}

func (id identity) firewallName(role firewallRole, family corev1.IPFamily) string {
	return strings.ToLower(fmt.Sprintf("%s-%s-%s", id.name, role, family))
}

// groupName is the same in every zone.
func (id identity) groupName(subnet string) string { return id.name + "-" + digest(subnet)[:8] }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

func (s site) home() string { return s.project + "/" + s.region }

func (s site) regional(collection, name string) string {
	return path.Join("projects", s.project, "regions", s.region, collection, name)
}

func (s site) networkLink() *string {
	return new(path.Join("projects", s.networkProject, "global/networks", s.network))
}

func (s site) subnetLink(name string) *string {
	return new(path.Join("projects", s.networkProject, "regions", s.region, "subnetworks", name))
}

func (s site) groupLink(key groupKey) *string {
	return new(path.Join("projects", s.project, "zones", key.zone, "networkEndpointGroups", key.name))
}

// nameIn returns a link's last part. Links come back under another host than they were sent with.
func nameIn(link string) string { return link[strings.LastIndex(link, "/")+1:] }
