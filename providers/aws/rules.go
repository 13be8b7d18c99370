package aws

import (
	"net/netip"
	"slices"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

const (
	tcp = "tcp"
	udp = "udp"
)

// defaultNodePorts is Kubernetes' default range.
var defaultNodePorts = ports{from: 30000, to: 32767}

// pathMTU is ICMP's "fragmentation needed". It comes from routers on the way,
// so the clients' ranges say nothing about its source.
var pathMTU = permit{ports: ports{protocol: "icmp", from: 3, to: 4}, cidr: "0.0.0.0/0"}

// pathMTU6 is ICMPv6's "packet too big".
var pathMTU6 = permit{ports: ports{protocol: "icmpv6", from: 2, to: 0}, cidr6: "::/0"}

type ports struct {
	protocol string
	from, to int32
}

func (p ports) covers(other ports) bool {
	return p.protocol == "-1" || (p.protocol == other.protocol && p.from <= other.from && other.to <= p.to)
}

// permit is what an inbound rule admits from its one source.
type permit struct {
	ports
	cidr, cidr6, prefixList, group string
}

func permitFrom(source netip.Prefix, p ports) permit {
	if source.Addr().Is4() {
		return permit{ports: p, cidr: source.String()}
	}
	return permit{ports: p, cidr6: source.String()}
}

// rule is a permit and its description, which is no part of its identity.
type rule struct {
	permit
	mark string
}

func ipProtocols(protocol elbtypes.ProtocolEnum) []string {
	switch protocol {
	case elbtypes.ProtocolEnumUdp:
		return []string{udp}
	case elbtypes.ProtocolEnumTcpUdp:
		return []string{tcp, udp}
	default:
		return []string{tcp}
	}
}

// clientRules admits the ranges to the listeners.
func clientRules(listeners []listener, ranges []netip.Prefix) []rule {
	var permits []permit
	for _, r := range ranges {
		for _, l := range listeners {
			for _, protocol := range ipProtocols(l.protocol) {
				permits = append(permits, permitFrom(r, ports{protocol, l.port, l.port}))
			}
		}
	}
	return asClientRules(permits)
}

// narrowedRules admits those whom both the rules and the ranges admit.
func narrowedRules(rules []rule, ranges []netip.Prefix) []rule {
	var permits []permit
	for _, have := range rules {
		admitted, err := netip.ParsePrefix(have.cidr + have.cidr6)
		if err != nil || have.permit == pathMTU || have.permit == pathMTU6 {
			continue
		}
		for _, r := range ranges {
			if !r.Overlaps(admitted) {
				continue
			}
			if r.Bits() < admitted.Bits() {
				r = admitted
			}
			permits = append(permits, permitFrom(r, have.ports))
		}
	}
	return asClientRules(permits)
}

func asClientRules(permits []permit) (rules []rule) {
	seen := map[permit]bool{}
	for _, p := range permits {
		tooBig := pathMTU
		if p.cidr6 != "" {
			tooBig = pathMTU6
		}
		for _, p := range []permit{tooBig, p} {
			if !seen[p] {
				rules, seen[p] = append(rules, rule{p, clientRuleMark}), true
			}
		}
	}
	return rules
}

// without returns the rules that others lacks.
func without(rules, others []rule) []rule {
	present := map[permit]bool{}
	for _, r := range others {
		present[r.permit] = true
	}
	return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return present[r.permit] })
}

// nodeNeeds is where a balancer's packets arrive on the nodes.
type nodeNeeds struct {
	nodePorts []ports
	probePort int32
	// probeIsNodePort is true of a healthCheckNodePort, which each Service has its own of.
	probeIsNodePort bool
}

func (n *nodeNeeds) addNodePort(protocol elbtypes.ProtocolEnum, port int32) {
	for _, protocol := range ipProtocols(protocol) {
		n.nodePorts = append(n.nodePorts, ports{protocol, port, port})
	}
}

func (d *design) nodeNeeds() nodeNeeds {
	needs := nodeNeeds{probePort: d.Probe.Port, probeIsNodePort: d.Local}
	for _, l := range d.listeners {
		needs.addNodePort(l.protocol, l.nodePort)
	}
	return needs
}

// nodeRuleChanges lets the backend group reach what one balancer needs. The
// rules are shared by all balancers: each protocol has one, for the node ports,
// which only ever widens, and the probe port has another.
func nodeRuleChanges(have []rule, backend string, needs nodeNeeds) (add, remove []rule) {
	have = slices.DeleteFunc(slices.Clone(have), func(r rule) bool { return r.group != backend })
	isOpen := func(p ports) bool {
		return slices.ContainsFunc(slices.Concat(have, add), func(r rule) bool { return r.covers(p) })
	}
	probe, nodePorts := ports{tcp, needs.probePort, needs.probePort}, needs.nodePorts
	if needs.probeIsNodePort || (defaultNodePorts.from <= probe.from && probe.to <= defaultNodePorts.to) {
		nodePorts = append(slices.Clone(nodePorts), probe)
	}

	for _, protocol := range []string{tcp, udp} {
		span, lacking := ports{protocol, defaultNodePorts.from, defaultNodePorts.to}, false
		for _, p := range nodePorts {
			if p.protocol == protocol && !isOpen(p) {
				span.from, span.to, lacking = min(span.from, p.from), max(span.to, p.to), true
			}
		}
		ours := slices.DeleteFunc(slices.Clone(have), func(r rule) bool { return r.mark != nodePortRuleMark || r.protocol != protocol })
		if lacking {
			for _, r := range ours {
				span.from, span.to = min(span.from, r.from), max(span.to, r.to)
			}
			add = append(add, rule{permit{ports: span, group: backend}, nodePortRuleMark})
		}
		for _, r := range ours {
			if slices.ContainsFunc(slices.Concat(ours, add), func(wider rule) bool { return wider.ports != r.ports && wider.covers(r.ports) }) {
				remove = append(remove, r)
			}
		}
	}
	if !isOpen(probe) {
		add = append(add, rule{permit{ports: probe, group: backend}, probeRuleMark})
	}
	return add, remove
}

func (r rule) isOurNodeRule(backend string) bool {
	return r.group == backend && (r.mark == nodePortRuleMark || r.mark == probeRuleMark)
}
