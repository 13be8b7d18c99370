package azure

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	corev1 "k8s.io/api/core/v1"
)

const anything = "*"

// clients are those whom one address admits.
type clients struct {
	// ranges are sorted and do not overlap, which Azure would refuse.
	ranges []netip.Prefix
	tags   []string
}

func (c clients) everyone() bool { return len(c.ranges) == 1 && c.ranges[0].Bits() == 0 }

func (c clients) nobody() bool { return len(c.ranges) == 0 && len(c.tags) == 0 }

func (d *design) clients(f family) clients {
	ranges := d.SourceRanges
	// The annotations replace the default of everyone, and add to any other ranges.
	if d.restricted && !slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Bits() > 0 }) {
		ranges = nil
	}
	ranges = slices.DeleteFunc(slices.Concat(ranges, d.ranges), func(r netip.Prefix) bool { return familyOf(r.Addr()) != f || r.Addr().Is4In6() })
	c := clients{ranges: disjoint(ranges)}
	if !c.everyone() {
		c.tags = d.serviceTags
	}
	return c
}

func disjoint(ranges []netip.Prefix) (kept []netip.Prefix) {
	widestFirst := func(a, b netip.Prefix) int { return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits()) }
	for _, r := range slices.SortedFunc(slices.Values(ranges), widestFirst) {
		if len(kept) == 0 || !kept[len(kept)-1].Overlaps(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// sources spells the ranges as a rule does.
func (c clients) sources() (sources []string) {
	if c.everyone() {
		return []string{anything}
	}
	for _, r := range c.ranges {
		sources = append(sources, r.String())
	}
	slices.Sort(sources)
	return sources
}

// among returns the part of a rule's sources that is still admitted.
func (c clients) among(sources []string) []string {
	if c.everyone() {
		return sources
	}
	var common []netip.Prefix
	for _, source := range sources {
		if source == anything {
			return c.sources()
		}
		if slices.ContainsFunc(c.tags, func(tag string) bool { return strings.EqualFold(tag, source) }) {
			return []string{source}
		}
		old, err := netip.ParsePrefix(source)
		for _, r := range c.ranges {
			if err == nil && r.Overlaps(old) {
				common = append(common, slices.MaxFunc([]netip.Prefix{r, old.Masked()}, func(a, b netip.Prefix) int { return a.Bits() - b.Bits() }))
			}
		}
	}
	return clients{ranges: disjoint(common)}.sources()
}

// securityRule is an inbound rule for one frontend address.
type securityRule struct {
	family      family
	description string
	allow       bool
	protocol    armnetwork.SecurityRuleProtocol
	// sources and ports are sorted as text.
	sources, ports []string
	destination    string
	// priority is zero for a rule that has none yet.
	priority int32
	// altered marks a rule that differs from ours in a way that the other fields do not show.
	altered bool
}

// securityRules are one Service's, by name.
type securityRules map[string]securityRule

func (r securityRule) equal(o securityRule) bool {
	return r.description == o.description && r.allow == o.allow && r.protocol == o.protocol && r.destination == o.destination &&
		r.altered == o.altered && slices.Equal(r.sources, o.sources) && slices.Equal(r.ports, o.ports)
}

// securityRules returns what admits the design's clients to those addresses, and
// nobody else. There is always a rule, whose description names the Service.
func (d *design) securityRules(c cluster, addresses map[family]netip.Addr) securityRules {
	rules := d.narrowed(c, nil, addresses)
	protocols := map[corev1.Protocol]armnetwork.SecurityRuleProtocol{
		corev1.ProtocolTCP: armnetwork.SecurityRuleProtocolTCP, corev1.ProtocolUDP: armnetwork.SecurityRuleProtocolUDP,
	}
	ports := map[corev1.Protocol][]string{}
	for _, port := range d.Ports {
		ports[port.Protocol] = append(ports[port.Protocol], strconv.Itoa(int(port.Port)))
	}
	for _, f := range d.served {
		admitted := d.clients(f)
		for protocol, numbers := range ports {
			slices.Sort(numbers)
			name := c.nameFor(d.Owner.UID, f) + "-" + strings.ToLower(string(protocol))
			allow := securityRule{
				family: f, description: d.Owner.String(), allow: true, protocol: protocols[protocol],
				sources: admitted.sources(), ports: numbers, destination: addresses[f].String(),
			}
			if len(allow.sources) > 0 {
				rules[name] = allow
			}
			// A rule can name only one service tag.
			for _, tag := range admitted.tags {
				allow.sources = []string{tag}
				rules[name+"-"+digest(strings.ToLower(tag), 8)] = allow
			}
		}
	}
	return rules
}

// narrowed returns the existing rules less the clients whom the design does not
// admit. It opens nothing. A deny rule overrides the group's default, which
// admits the whole virtual network.
func (d *design) narrowed(c cluster, existing securityRules, addresses map[family]netip.Addr) securityRules {
	rules, destinations := securityRules{}, map[family]string{}
	for name, r := range existing {
		destinations[r.family] = r.destination
		if r.allow {
			r.sources = d.clients(r.family).among(r.sources)
		}
		if len(r.sources) > 0 {
			rules[name] = r
		}
	}
	for _, f := range d.served {
		if addresses[f].IsValid() {
			destinations[f] = addresses[f].String()
		}
		if destinations[f] != "" && !d.clients(f).everyone() {
			rules[c.nameFor(d.Owner.UID, f)+"-deny"] = securityRule{
				family: f, description: d.Owner.String(), protocol: armnetwork.SecurityRuleProtocolAsterisk,
				sources: []string{anything}, ports: []string{anything}, destination: destinations[f],
			}
		}
	}
	return rules
}

// changesBetween returns the names of the rules to write or delete, those that close first.
func changesBetween(existing, wanted securityRules) []string {
	const addDeny, dropAllow, changeAllow, addAllow, dropDeny = 0, 1, 2, 3, 4
	stages := map[string]int{}
	for name, r := range wanted {
		switch old, found := existing[name]; {
		case found && old.equal(r):
		case !r.allow:
			stages[name] = addDeny
		case found:
			stages[name] = changeAllow
		default:
			stages[name] = addAllow
		}
	}
	for name, old := range existing {
		if _, kept := wanted[name]; !kept && old.allow {
			stages[name] = dropAllow
		} else if !kept {
			stages[name] = dropDeny
		}
	}
	return slices.SortedFunc(maps.Keys(stages), func(a, b string) int { return cmp.Or(stages[a]-stages[b], cmp.Compare(a, b)) })
}

// Allow rules count up from the first and deny rules down from the last, which
// leaves room for the operator's own on both sides. A group holds too few rules
// for the two to meet.
const firstPriority, middlePriority, lastPriority = 500, 2300, 4095

func inBand(allow bool, priority int32) bool {
	return priority != 0 && allow == (priority < middlePriority)
}

// freePriority returns zero if there is none.
func freePriority(allow bool, taken map[int32]bool) int32 {
	priority, step := int32(lastPriority), int32(-1)
	if allow {
		priority, step = firstPriority, 1
	}
	for ; inBand(allow, priority); priority += step {
		if !taken[priority] {
			return priority
		}
	}
	return 0
}

func readSecurityRule(p armnetwork.SecurityRulePropertiesFormat, f family) securityRule {
	list := func(one *string, many []*string) (all []string) {
		for _, entry := range append([]*string{one}, many...) {
			if value(entry) != "" {
				all = append(all, *entry)
			}
		}
		slices.Sort(all)
		return all
	}
	r := securityRule{
		family: f, description: value(p.Description), allow: value(p.Access) == armnetwork.SecurityRuleAccessAllow, protocol: value(p.Protocol),
		sources: list(p.SourceAddressPrefix, p.SourceAddressPrefixes), ports: list(p.DestinationPortRange, p.DestinationPortRanges),
		destination: value(p.DestinationAddressPrefix), priority: value(p.Priority),
	}
	if address := parseAddress(p.DestinationAddressPrefix); address.IsValid() {
		r.destination = address.String()
	}
	r.altered = value(p.Direction) != armnetwork.SecurityRuleDirectionInbound || value(p.SourcePortRange) != anything ||
		hasFailed(p.ProvisioningState) || !inBand(r.allow, r.priority)
	return r
}

func (r securityRule) resource() armnetwork.SecurityRule {
	// Azure takes * and service tags only in the singular fields.
	split := func(all []string) (one *string, many []*string) {
		if len(all) == 1 {
			return &all[0], nil
		}
		for _, entry := range all {
			many = append(many, &entry)
		}
		return nil, many
	}
	p := &armnetwork.SecurityRulePropertiesFormat{
		Description: &r.description, Direction: new(armnetwork.SecurityRuleDirectionInbound), Access: new(armnetwork.SecurityRuleAccessDeny),
		Priority: &r.priority, Protocol: &r.protocol, SourcePortRange: new(anything), DestinationAddressPrefix: &r.destination,
	}
	if r.allow {
		p.Access = new(armnetwork.SecurityRuleAccessAllow)
	}
	p.SourceAddressPrefix, p.SourceAddressPrefixes = split(r.sources)
	p.DestinationPortRange, p.DestinationPortRanges = split(r.ports)
	return armnetwork.SecurityRule{Properties: p}
}
