package awssim

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
)

const allProtocols = "-1"

var (
	// groupText is what EC2 allows in groups' names and in descriptions.
	groupText = regexp.MustCompile(`^[a-zA-Z0-9 ._\-:/()#,@\[\]+=&;{}!$*]{0,255}$`)

	protocolNames = map[string]string{
		tcp: tcp, "6": tcp, udp: udp, "17": udp, "icmp": "icmp", "1": "icmp", "icmpv6": "icmpv6", "58": "icmpv6", allProtocols: allProtocols,
	}
)

type portRange struct {
	protocol string
	from, to int
}

// permission is a rule's identity. Its source is either block or group.
type permission struct {
	portRange
	block netip.Prefix
	group string
}

type rule struct {
	permission
	description string
	// preexisting says that the account started with the rule.
	preexisting bool
}

// direction picks a security group's inbound or outbound rules.
type direction int

const (
	inbound direction = iota
	outbound
)

// peers returns the addresses of a family with which groups allow traffic to a
// port, when the other end is in the security groups others.
func (d direction) peers(groups, others []*securityGroup, f family, protocol string, port int) []netip.Prefix {
	var blocks []netip.Prefix
	for _, g := range groups {
		for _, r := range g.rules[d] {
			switch {
			case r.protocol != allProtocols && (r.protocol != protocol || port < r.from || port > r.to):
			case slices.ContainsFunc(others, func(other *securityGroup) bool { return other.id == r.group }):
				return []netip.Prefix{f.everywhere()}
			case r.block.IsValid() && familyOf(r.block.Addr()) == f:
				blocks = append(blocks, r.block)
			}
		}
	}
	return blocks
}

func anyContains(blocks []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(blocks, func(block netip.Prefix) bool { return block.Contains(address) })
}

func intersect(these, those []netip.Prefix) []netip.Prefix {
	var common []netip.Prefix
	for _, a := range these {
		for _, b := range those {
			if !a.Overlaps(b) {
				continue
			}
			if a.Bits() > b.Bits() {
				b = a
			}
			common = append(common, b)
		}
	}
	return common
}

func readPortRange(p params) (portRange, error) {
	r := portRange{protocol: protocolNames[p.get("IpProtocol")]}
	if r.protocol == allProtocols {
		return r, nil
	}
	var fromErr, toErr error
	r.from, fromErr = strconv.Atoi(p.get("FromPort"))
	r.to, toErr = strconv.Atoi(p.get("ToPort"))
	valid := r.protocol != "" && fromErr == nil && toErr == nil
	if r.protocol == tcp || r.protocol == udp {
		valid = valid && 0 <= r.from && r.from <= r.to && r.to <= 65535
	} else {
		valid = valid && min(r.from, r.to) >= -1 && max(r.from, r.to) <= 255
	}
	if !valid {
		return r, refuse("InvalidParameterValue", "Invalid protocol '%s' or port range '%s-%s'", p.get("IpProtocol"), p.get("FromPort"), p.get("ToPort"))
	}
	return r, nil
}

// readRules flattens a request's permissions to one rule for each source.
func (c *Cloud) readRules(p params) ([]rule, error) {
	var rules []rule
	for _, entry := range p.structs("IpPermissions") {
		ports, err := readPortRange(entry)
		if err != nil {
			return nil, err
		}
		if entry.has("PrefixListIds.1") {
			return nil, refuse("InvalidPrefixListID.NotFound", "The prefix list ID '%s' does not exist", entry.get("PrefixListIds.1.PrefixListId"))
		}
		for _, source := range slices.Concat(entry.structs("IpRanges"), entry.structs("Ipv6Ranges"), entry.structs("Groups")) {
			r, err := c.readRule(ports, source)
			if err != nil {
				return nil, err
			}
			if indexOf(rules, r) >= 0 {
				return nil, refuse("InvalidParameterValue", "The same permission must not appear multiple times")
			}
			rules = append(rules, r)
		}
	}
	if len(rules) == 0 {
		return nil, refuse("MissingParameter", "The request must contain a permission with a source")
	}
	return rules, nil
}

func (c *Cloud) readRule(ports portRange, source params) (rule, error) {
	r := rule{permission: permission{portRange: ports, group: source.get("GroupId")}, description: source.get("Description")}
	if !groupText.MatchString(r.description) {
		return r, refuse("InvalidParameterValue", "Invalid rule description: it must match %s", groupText)
	}
	if source.has("GroupId") {
		_, err := c.securityGroup(r.group)
		return r, err
	}
	cidr := cmp.Or(source.get("CidrIp"), source.get("CidrIpv6"))
	block, err := netip.ParsePrefix(cidr)
	if err != nil || block.Addr().Is4() != source.has("CidrIp") {
		return r, refuse("InvalidParameterValue", "CIDR block %s is malformed", cidr)
	}
	r.block = block.Masked()
	return r, nil
}

func indexOf(rules []rule, wanted rule) int {
	return slices.IndexFunc(rules, func(r rule) bool { return r.permission == wanted.permission })
}

// renderRules merges the rules for one port range into one permission, as EC2 does.
func renderRules(name string, rules []rule) element {
	var ranges []portRange
	for _, r := range rules {
		if !slices.Contains(ranges, r.portRange) {
			ranges = append(ranges, r.portRange)
		}
	}
	return items(name, ranges, func(ports portRange) elements {
		sources := map[string]elements{}
		for _, r := range rules {
			if r.portRange == ports {
				kind, source := r.renderSource()
				sources[kind] = append(sources[kind], parent("item", source...))
			}
		}
		rendered := elements{text("ipProtocol", ports.protocol)}
		if ports.protocol != allProtocols {
			rendered = append(rendered, number("fromPort", ports.from), number("toPort", ports.to))
		}
		for _, kind := range []string{"groups", "ipRanges", "ipv6Ranges", "prefixListIds"} {
			rendered = append(rendered, parent(kind, sources[kind]...))
		}
		return rendered
	})
}

func (r rule) renderSource() (kind string, source elements) {
	if r.description != "" {
		source = elements{text("description", r.description)}
	}
	switch {
	case r.group != "":
		return "groups", append(source, text("groupId", r.group), text("userId", accountID))
	case r.block.Addr().Is4():
		return "ipRanges", append(source, text("cidrIp", r.block.String()))
	}
	return "ipv6Ranges", append(source, text("cidrIpv6", r.block.String()))
}
