package gcpsim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/passthrough"
)

const (
	maxRulePorts = 5
	// maxSharers is how many internal rules may have one address.
	maxSharers   = 10
	allProtocols = "L3_DEFAULT"
)

type forwardingRule struct {
	meta
	labelSet
	IPAddress           string   `json:"IPAddress,omitempty"`
	IPProtocol          string   `json:"IPProtocol"`
	IPVersion           string   `json:"ipVersion,omitempty"`
	Ports               []string `json:"ports,omitempty"`
	PortRange           string   `json:"portRange,omitempty"`
	AllPorts            bool     `json:"allPorts,omitempty"`
	LoadBalancingScheme string   `json:"loadBalancingScheme"`
	BackendService      string   `json:"backendService"`
	Network             string   `json:"network,omitempty"`
	Subnetwork          string   `json:"subnetwork,omitempty"`
	NetworkTier         string   `json:"networkTier"`
	AllowGlobalAccess   bool     `json:"allowGlobalAccess,omitempty"`

	ip    netip.Addr
	ports []passthrough.Ports
}

func (*forwardingRule) traits(q Quotas) traits {
	return traits{
		kind: "compute#forwardingRule", quota: "FORWARDING_RULES", limit: q.ForwardingRules, fingerprinted: true,
		fixed: strings.Fields(`description labels IPAddress IPProtocol ipVersion ports portRange allPorts
			loadBalancingScheme backendService network subnetwork`),
	}
}

func (f *forwardingRule) uses(other resource) bool {
	if a, isAddress := other.(*address); isAddress {
		return a.ip == f.ip
	}
	return other.base().SelfLink == f.BackendService
}

func (f *forwardingRule) view(*Cloud) resource {
	shown := *f
	if f.creating {
		shown.IPAddress = ""
	}
	return &shown
}

func (f *forwardingRule) admit(r *request) error {
	f.LoadBalancingScheme, f.IPProtocol = cmp.Or(f.LoadBalancingScheme, external), cmp.Or(f.IPProtocol, "TCP")
	f.NetworkTier = cmp.Or(f.NetworkTier, premium)
	if err := cmp.Or(
		oneOf("loadBalancingScheme", f.LoadBalancingScheme, external, internal),
		oneOf("IPProtocol", f.IPProtocol, "TCP", "UDP", allProtocols),
		f.parsePorts(),
	); err != nil {
		return err
	}
	if f.LoadBalancingScheme == external && (f.AllowGlobalAccess || f.Network != "") {
		return invalid("loadBalancingScheme", external, "Only internal forwarding rules have a network or global access.")
	}
	// A patch keeps the address, and with that the tier.
	if old := find[*forwardingRule](r.Cloud, f.SelfLink); old != nil {
		f.ip = old.ip
		return oneOf("networkTier", f.NetworkTier, old.NetworkTier)
	}
	f.labelSet = labelSet{LabelFingerprint: unlabelled}
	s, err := resolve[*backendService](r, "backendService", &f.BackendService, "backendServices", useBackendService)
	switch {
	case err != nil:
		return err
	case s.LoadBalancingScheme != f.LoadBalancingScheme:
		return invalid("backendService", f.BackendService, "The load balancing schemes of the forwarding rule and the backend service must match.")
	case !s.carries(f.IPProtocol):
		return invalid("IPProtocol", f.IPProtocol, "The protocol of the backend service must be the same, or UNSPECIFIED.")
	}
	return f.place(r)
}

func (f *forwardingRule) parsePorts() (err error) {
	given := slices.DeleteFunc([]bool{len(f.Ports) > 0, f.PortRange != "", f.AllPorts}, func(set bool) bool { return !set })
	switch {
	case len(given) != 1:
		return invalid("ports", f.Ports, "Exactly one of ports, portRange and allPorts must be specified.")
	case f.IPProtocol == allProtocols && !f.AllPorts:
		return invalid("allPorts", false, "The L3_DEFAULT protocol requires allPorts.")
	case f.PortRange != "" && f.LoadBalancingScheme == internal:
		return invalid("portRange", f.PortRange, "Internal forwarding rules take ports or allPorts.")
	case f.PortRange != "":
		if f.ports, err = parsePorts("portRange", []string{f.PortRange}, 1); err == nil {
			f.PortRange = fmt.Sprintf("%d-%d", f.ports[0].First, f.ports[0].Last)
		}
		return err
	case len(f.Ports) > maxRulePorts || strings.Contains(strings.Join(f.Ports, ""), "-"),
		len(slices.Compact(slices.Sorted(slices.Values(f.Ports)))) < len(f.Ports):
		return invalid("ports", f.Ports, "At most 5 distinct ports may be specified, each by its number.")
	}
	f.ports, err = parsePorts("ports", f.Ports, 1)
	return err
}

// place gives a new rule its address.
func (f *forwardingRule) place(r *request) error {
	if err := f.parseAddress(r); err != nil {
		return err
	}
	isIPv6 := f.IPVersion == ipv6
	if err := checkTier(f.NetworkTier, f.LoadBalancingScheme, isIPv6); err != nil {
		return err
	}
	s, err := r.subnetFor(&f.Subnetwork, f.LoadBalancingScheme, isIPv6)
	if err != nil {
		return err
	}
	if f.LoadBalancingScheme == internal {
		f.Network = cmp.Or(f.Network, s.Network)
		if _, err := resolve[*network](r, "network", &f.Network, "networks", useNetwork); err != nil {
			return err
		}
		if isIPv6 && f.IPProtocol == allProtocols {
			return invalid("IPProtocol", f.IPProtocol, "Internal IPv6 forwarding rules take TCP or UDP.")
		}
	}
	if f.ip.IsValid() {
		err = f.claim(r, s)
	} else {
		f.ip, err = r.allocate(f.LoadBalancingScheme, isIPv6, s)
	}
	if f.IPAddress = spell(f.ip); isIPv6 {
		f.IPAddress += "/96"
	}
	return err
}

// parseAddress reads an IP address, an IPv6 range, or the name or URL of a
// reserved address.
func (f *forwardingRule) parseAddress(r *request) error {
	if f.IPAddress == "" {
		return nil
	}
	ip, err := netip.ParseAddr(strings.TrimSuffix(f.IPAddress, "/96"))
	if err != nil {
		if !strings.Contains(f.IPAddress, "/") {
			f.IPAddress = regionLink + "/addresses/" + f.IPAddress
		}
		a, err := resolve[*address](r, "IPAddress", &f.IPAddress, "addresses", "")
		if err != nil {
			return err
		}
		ip = a.ip
	}
	if f.ip = ip; ip.Is6() != (f.IPVersion == ipv6) {
		return invalid("ipVersion", f.IPVersion, "It must be the version of the IP address.")
	}
	return nil
}

func (f *forwardingRule) claim(r *request, s *subnet) error {
	a, sharers := r.reservation(f.ip), r.rulesAt(f.ip)
	if a != nil {
		if err := cmp.Or(r.require(a.pick(useAddress, useInternalAddress), a.SelfLink), f.suits(a)); err != nil {
			return err
		}
	}
	isInternal := f.LoadBalancingScheme == internal
	switch {
	case s != nil && !s.offers(f.ip):
		return outsideSubnet("IPAddress", f.IPAddress)
	case !isInternal && a == nil && len(sharers) == 0:
		return notAllocated("IPAddress", f.IPAddress)
	case isInternal && (r.onMachine(f.ip) || len(sharers) >= maxSharers || len(sharers) > 0 && (a == nil || a.Purpose != sharedVIP)):
		return inUse(f.ip)
	case a == nil && len(sharers) > 0, slices.ContainsFunc(sharers, f.overlaps):
		return invalid("IPAddress", f.IPAddress, "Specified IP address is in-use and would result in a conflict.")
	}
	return nil
}

func (f *forwardingRule) suits(a *address) error {
	switch {
	case a.busy && a.next == nil:
		return notReady(a.SelfLink)
	case a.AddressType != f.LoadBalancingScheme || a.IPv6EndpointType == "VM":
		return invalid("IPAddress", f.IPAddress, "The type of the address does not suit the load balancing scheme.")
	case a.NetworkTier != f.NetworkTier:
		return invalid("networkTier", f.NetworkTier, "It must be the network tier of the address, "+a.NetworkTier+".")
	}
	return nil
}

func (f *forwardingRule) overlaps(other *forwardingRule) bool {
	return f.IPProtocol == other.IPProtocol && slices.ContainsFunc(f.ports, func(a passthrough.Ports) bool {
		return slices.ContainsFunc(other.ports, func(b passthrough.Ports) bool { return a.First <= b.Last && b.First <= a.Last })
	})
}

func (f *forwardingRule) transports() []passthrough.Protocol {
	return transports[strings.ToLower(f.IPProtocol)]
}

func (c *Cloud) rulesAt(ip netip.Addr) []*forwardingRule {
	return slices.DeleteFunc(all[*forwardingRule](c), func(f *forwardingRule) bool { return f.ip != ip })
}

// servingRules leaves out the rules that are still being made.
func (c *Cloud) servingRules() []*forwardingRule {
	return slices.DeleteFunc(all[*forwardingRule](c), func(f *forwardingRule) bool { return f.creating })
}
