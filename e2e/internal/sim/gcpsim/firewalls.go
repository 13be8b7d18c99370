package gcpsim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/passthrough"
)

const (
	firewallKind = "compute#firewall"
	maxPort      = 65535
	maxRanges    = 5000
)

type firewall struct {
	meta
	Network           string          `json:"network"`
	Direction         string          `json:"direction"`
	Priority          *int            `json:"priority"`
	Disabled          bool            `json:"disabled"`
	SourceRanges      []string        `json:"sourceRanges"`
	DestinationRanges []string        `json:"destinationRanges,omitempty"`
	TargetTags        []string        `json:"targetTags,omitempty"`
	Allowed           []firewallEntry `json:"allowed,omitempty"`
	Denied            []firewallEntry `json:"denied,omitempty"`
	LogConfig         logConfig       `json:"logConfig"`

	sources, destinations []netip.Prefix
	ports                 map[passthrough.Protocol][]passthrough.Ports
}

type firewallEntry struct {
	IPProtocol string   `json:"IPProtocol"`
	Ports      []string `json:"ports,omitempty"`
}

// transports lists what the data plane carries of each protocol that a firewall
// rule or a forwarding rule may name.
var transports = map[string][]passthrough.Protocol{
	"tcp": {passthrough.TCP}, "6": {passthrough.TCP},
	"udp": {passthrough.UDP}, "17": {passthrough.UDP},
	"all": {passthrough.TCP, passthrough.UDP}, "l3_default": {passthrough.TCP, passthrough.UDP},
}

func (*firewall) traits(q Quotas) traits {
	return traits{kind: firewallKind, quota: "FIREWALLS", limit: q.Firewalls, fixed: []string{"network", "direction"}}
}

func (*firewall) uses(resource) bool { return false }

func (f *firewall) admit(r *request) error {
	f.Network, f.Direction = cmp.Or(f.Network, "global/networks/default"), cmp.Or(f.Direction, "INGRESS")
	f.Priority = cmp.Or(f.Priority, new(1000))
	// A rule that names no source is open to all.
	if len(f.SourceRanges) == 0 {
		f.SourceRanges = []string{"0.0.0.0/0"}
	}
	if _, err := resolve[*network](r, "network", &f.Network, "networks", updateNetworkPolicy); err != nil {
		return err
	}
	if r.project != r.networkProject() {
		return invalid("network", f.Network, "Cross project referencing is not allowed for this resource.")
	}
	if (len(f.Allowed) == 0) == (len(f.Denied) == 0) {
		return invalid("allowed", f.Allowed, "Exactly one of allowed and denied must be specified.")
	}
	if old := find[*firewall](r.Cloud, f.SelfLink); old != nil && old.allows() != f.allows() {
		return invalid("allowed", f.Allowed, "The action of a firewall rule cannot be changed.")
	}
	for _, tag := range f.TargetTags {
		if !validName.MatchString(tag) {
			return invalid("targetTags", tag, "Must be a match of regex '"+validName.String()+"'")
		}
	}
	return cmp.Or(oneOf("direction", f.Direction, "INGRESS"), between("priority", *f.Priority, 0, 65535), f.parseRanges(), f.parseEntries())
}

func (f *firewall) allows() bool { return len(f.Allowed) > 0 }

func (f *firewall) parseRanges() error {
	var badSource, badDestination error
	f.sources, badSource = parseRanges("sourceRanges", f.SourceRanges)
	f.destinations, badDestination = parseRanges("destinationRanges", f.DestinationRanges)
	if err := cmp.Or(badSource, badDestination); err != nil {
		return err
	}
	for _, prefix := range slices.Concat(f.sources, f.destinations) {
		if prefix.Addr().Is6() != f.sources[0].Addr().Is6() {
			return invalid("sourceRanges", prefix, "IPv4 and IPv6 ranges cannot be mixed in one rule.")
		}
	}
	return nil
}

func parseRanges(field string, texts []string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for i, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		if ip, notIP := netip.ParseAddr(text); notIP == nil {
			prefix, err = ip.Prefix(ip.BitLen())
		}
		if err != nil {
			return nil, invalid(fmt.Sprintf("%s[%d]", field, i), text, "Must be a CIDR address range.")
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, between(field, len(texts), 0, maxRanges)
}

func (f *firewall) parseEntries() error {
	f.ports = map[passthrough.Protocol][]passthrough.Ports{}
	for _, entry := range slices.Concat(f.Allowed, f.Denied) {
		protocol := strings.ToLower(entry.IPProtocol)
		if err := oneOf("allowed.IPProtocol", protocol, "tcp", "udp", "6", "17", "all", "icmp", "58"); err != nil {
			return err
		}
		if len(entry.Ports) > 0 && len(transports[protocol]) != 1 {
			return invalid("allowed.ports", entry.Ports, "Ports may only be specified on rules whose protocol is TCP or UDP.")
		}
		ports, err := parsePorts("allowed.ports", entry.Ports, 0)
		if err != nil {
			return err
		}
		for _, transport := range transports[protocol] {
			f.ports[transport] = append(f.ports[transport], ports...)
		}
	}
	return nil
}

// parsePorts reads ports and ranges of them. None at all means every port.
func parsePorts(field string, texts []string, lowest int) ([]passthrough.Ports, error) {
	if len(texts) == 0 {
		return []passthrough.Ports{passthrough.AllPorts}, nil
	}
	var ranges []passthrough.Ports
	for _, text := range texts {
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		first, badFirst := strconv.ParseUint(from, 10, 16)
		last, badLast := strconv.ParseUint(to, 10, 16)
		if badFirst != nil || badLast != nil || int(first) < lowest || first > last {
			return nil, invalid(field, text, "Must be a port or a range of ports.")
		}
		ranges = append(ranges, passthrough.Ports{First: int(first), Last: int(last)})
	}
	return ranges, nil
}

func deleteFirewall(r *request) (change, error) {
	if f := find[*firewall](r.Cloud, r.link); f != nil {
		if err := r.require(updateNetworkPolicy, f.Network); err != nil {
			return change{}, err
		}
	}
	return deleteResource(r)
}

func (f *firewall) covers(destination netip.Addr) bool {
	return len(f.destinations) == 0 || slices.ContainsFunc(f.destinations, func(p netip.Prefix) bool { return p.Contains(destination) })
}

// policy is the firewall rules for one destination, in the order that they apply.
type policy []*firewall

// policyFor puts the lowest priority first, and of equals the one that denies.
func (c *Cloud) policyFor(destination netip.Addr) policy {
	rules := slices.DeleteFunc(all[*firewall](c), func(f *firewall) bool { return f.creating || f.Disabled || !f.covers(destination) })
	slices.SortStableFunc(rules, func(a, b *firewall) int {
		return cmp.Or(cmp.Compare(*a.Priority, *b.Priority), cmp.Compare(len(b.Denied), len(a.Denied)))
	})
	return rules
}

// on returns what the policy means for one protocol on one machine.
func (p policy) on(m *machine, protocol passthrough.Protocol) passthrough.Firewall {
	var rules passthrough.Firewall
	for _, f := range p {
		if len(f.TargetTags) > 0 && !slices.ContainsFunc(f.TargetTags, func(tag string) bool { return slices.Contains(m.Tags.Items, tag) }) {
			continue
		}
		for _, ports := range f.ports[protocol] {
			for _, source := range f.sources {
				rules = append(rules, passthrough.Rule{Source: source, Ports: ports, Allow: f.allows()})
			}
		}
	}
	return rules
}
