package azuresim

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

// The service tags whose meaning depends on the flow. They are kept in lower case.
const (
	anyAddress  = "*"
	internetTag = "internet"
	vnetTag     = "virtualnetwork"
	probesTag   = "azureloadbalancer"
)

type securityRule struct {
	named
	priority              int
	inbound, allows       bool
	protocol              armnetwork.SecurityRuleProtocol
	sources, destinations addresses
	ports                 []portRange
	model                 armnetwork.SecurityRulePropertiesFormat
}

// addresses is either a tag or prefixes.
type addresses struct {
	tag      string
	prefixes []netip.Prefix
}

type portRange struct{ low, high int }

func (c *Cloud) parseSecurityRule(n named, m armnetwork.SecurityRulePropertiesFormat) (*securityRule, error) {
	r := &securityRule{
		named: n, model: m, priority: int(value(m.Priority)), protocol: value(m.Protocol),
		inbound: value(m.Direction) == armnetwork.SecurityRuleDirectionInbound, allows: value(m.Access) == armnetwork.SecurityRuleAccessAllow,
	}
	var sourcesErr, destinationsErr, portsErr error
	r.sources, sourcesErr = c.parseAddresses(n.id, "SourceAddressPrefix", m.SourceAddressPrefix, m.SourceAddressPrefixes)
	r.destinations, destinationsErr = c.parseAddresses(n.id, "DestinationAddressPrefix", m.DestinationAddressPrefix, m.DestinationAddressPrefixes)
	r.ports, portsErr = parsePorts(n.id, m.DestinationPortRange, m.DestinationPortRanges)
	prefixes := slices.Concat(r.sources.prefixes, r.destinations.prefixes)
	switch {
	case len(m.SourceApplicationSecurityGroups)+len(m.DestinationApplicationSecurityGroups) > 0:
		return nil, notSimulated("application security groups")
	case value(m.SourcePortRange) == "" && len(m.SourcePortRanges) == 0:
		return nil, missingParameter(n.id, "SourcePortRange")
	case value(m.SourcePortRange) != "*" || len(m.SourcePortRanges) > 0:
		return nil, notSimulated("source ports other than *")
	case len([]rune(value(m.Description))) > 140:
		return nil, invalid("SecurityRuleDescriptionTooLong", "Security rule %s has a description of more than 140 characters.", n.id)
	case slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Addr().Is6() != prefixes[0].Addr().Is6() }):
		return nil, invalid("ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies", "Security rule %s has both IPv4 and IPv6 prefixes.", n.id)
	}
	return r, cmp.Or(checkName(n.name), sourcesErr, destinationsErr, portsErr,
		oneOf(n.id, "access", value(m.Access), armnetwork.PossibleSecurityRuleAccessValues()),
		oneOf(n.id, "direction", value(m.Direction), armnetwork.PossibleSecurityRuleDirectionValues()),
		oneOf(n.id, "protocol", r.protocol, armnetwork.PossibleSecurityRuleProtocolValues()))
}

func missingParameter(id, field string) error {
	return invalid("SecurityRuleParametersMissing", "Security rule %s must have exactly one of %s and its plural.", id, field)
}

// eitherForm reads a parameter that has a singular and a plural field.
func eitherForm(id, field string, one *string, many []*string) ([]string, error) {
	switch {
	case (value(one) == "") == (len(many) == 0):
		return nil, missingParameter(id, field)
	case len(many) == 0:
		return []string{*one}, nil
	}
	return convert(many, value), nil
}

func (c *Cloud) parseAddresses(id, field string, one *string, many []*string) (a addresses, err error) {
	texts, err := eitherForm(id, field, one, many)
	if err != nil {
		return a, err
	}
	for _, text := range texts {
		tag := strings.ToLower(text)
		if _, known := c.serviceTags[tag]; known || slices.Contains([]string{anyAddress, internetTag, vnetTag, probesTag}, tag) {
			if len(many) > 0 {
				return a, invalid("SecurityRuleParameterContainsUnsupportedValue", "Security rule %s cannot have %q in %ses.", id, text, field)
			}
			return addresses{tag: tag}, nil
		}
		prefix, err := netip.ParsePrefix(text)
		if address, notBare := netip.ParseAddr(text); notBare == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil || prefix != prefix.Masked() {
			return a, invalid("SecurityRuleInvalidAddressPrefix", "Security rule %s has invalid Address prefix. Value provided: %s", id, text)
		}
		if i := slices.IndexFunc(a.prefixes, prefix.Overlaps); i >= 0 {
			return a, invalid("OverlappingSubnetsNotPermittedInSecurityRule", "Security rule %s has the overlapping prefixes %s and %s in %ses.", id, a.prefixes[i], prefix, field)
		}
		a.prefixes = append(a.prefixes, prefix)
	}
	return a, nil
}

func parsePorts(id string, one *string, many []*string) (ranges []portRange, err error) {
	texts, err := eitherForm(id, "DestinationPortRange", one, many)
	if err != nil {
		return nil, err
	}
	if value(one) == "*" {
		return []portRange{{0, 65535}}, nil
	}
	for _, text := range texts {
		first, last, isRange := strings.Cut(text, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.ParseUint(first, 10, 16)
		high, highErr := strconv.ParseUint(last, 10, 16)
		if lowErr != nil || highErr != nil || low > high {
			return nil, invalid("SecurityRuleInvalidPortRange", "Security rule %s has invalid Port range. Value provided: %s", id, text)
		}
		next := portRange{int(low), int(high)}
		if slices.ContainsFunc(ranges, func(r portRange) bool { return r.low <= next.high && next.low <= r.high }) {
			return nil, invalid("OverlappingPortRangesNotPermittedInSecurityRule", "Security rule %s lists the ports %s twice.", id, text)
		}
		ranges = append(ranges, next)
	}
	return ranges, nil
}
