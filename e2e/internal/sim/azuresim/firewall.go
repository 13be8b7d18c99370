package azuresim

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/passthrough"
)

var (
	probeSource   = netip.MustParseAddr("168.63.129.16")
	probeSourceV6 = netip.MustParseAddr("fe80::1234:5678:9abc")
	everyone      = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
)

// arrival is a packet as the nodes' security group sees it.
type arrival struct {
	// origin is the tag that its senders have. Whoever reaches an internal
	// frontend is on a connected network, and so in VirtualNetwork.
	origin      string
	protocol    armnetwork.TransportProtocol
	destination netip.Addr
	port        int
}

func (r *rule) arrivalAt(member netip.Addr) arrival {
	a := arrival{origin: internetTag, protocol: r.protocol, destination: member, port: r.backendPort}
	if r.frontend.internal() {
		a.origin = vnetTag
	}
	if r.floating {
		a.destination = r.frontend.address
	}
	return a
}

// firewall lists what the security rules decide for an arrival's senders, by priority.
func (c *Cloud) firewall(a arrival) (firewall passthrough.Firewall) {
	destinationTag := internetTag
	if c.inVNet(a.destination) {
		destinationTag = vnetTag
	}
	rules := slices.DeleteFunc(slices.Concat(c.securityGroup.settled, c.securityGroup.defaults), func(r *securityRule) bool {
		return !r.inbound || r.protocol != armnetwork.SecurityRuleProtocolAsterisk && string(r.protocol) != string(a.protocol) ||
			!slices.ContainsFunc(r.ports, func(p portRange) bool { return p.low <= a.port && a.port <= p.high }) ||
			!anyContains(c.expand(r.destinations, destinationTag), a.destination)
	})
	slices.SortFunc(rules, func(a, b *securityRule) int { return cmp.Compare(a.priority, b.priority) })
	for _, r := range rules {
		for _, source := range c.expand(r.sources, a.origin) {
			firewall = append(firewall, passthrough.Rule{Source: source, Ports: passthrough.AllPorts, Allow: r.allows})
		}
	}
	return firewall
}

// expand returns the prefixes that a rule's addresses stand for, to a party with the tag.
func (c *Cloud) expand(a addresses, tag string) []netip.Prefix {
	switch a.tag {
	case "":
		return a.prefixes
	case anyAddress, tag:
		return everyone
	}
	return c.serviceTags[a.tag]
}

func anyContains(prefixes []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

func (c *Cloud) letsIn(source netip.Addr, a arrival) bool {
	return c.firewall(a).Admits(source, a.port)
}

func (c *Cloud) letsProbeIn(member netip.Addr, port int) bool {
	source := probeSource
	if member.Is6() {
		source = probeSourceV6
	}
	return c.letsIn(source, arrival{probesTag, armnetwork.TransportProtocolTCP, member, port})
}

// SetServiceTag defines a service tag for security rules to use.
func (c *Cloud) SetServiceTag(name string, prefixes ...netip.Prefix) {
	c.lock()
	defer c.mu.Unlock()
	c.serviceTags[strings.ToLower(name)] = prefixes
}

// Admits reports whether a rule takes the client's traffic to the frontend, and
// the security group lets it through to every member. The protocol is TCP or UDP.
func (c *Cloud) Admits(client netip.Addr, frontend netip.AddrPort, protocol string) bool {
	c.lock()
	defer c.mu.Unlock()
	for _, b := range c.balancers {
		for _, r := range b.settled.rules {
			if r.frontend.address != frontend.Addr() || r.frontendPort != int(frontend.Port()) || !strings.EqualFold(string(r.protocol), protocol) {
				continue
			}
			members := b.settled.membersOf(r)
			if r.floating {
				members = []member{{}} // The destination is the same for all.
			}
			return r.pool != "" && len(members) > 0 && client.Is6() == frontend.Addr().Is6() &&
				!slices.ContainsFunc(members, func(m member) bool { return !c.letsIn(client, r.arrivalAt(m.address)) })
		}
	}
	return false
}
