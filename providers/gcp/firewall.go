package gcp

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"
)

type firewallRole string

const (
	admitClients firewallRole = "clients"
	admitProbers firewallRole = "probers"
	denyOthers   firewallRole = "deny"

	// A deny rule wins a tie, so ours overrides the network's allow rules of the
	// default priority, and yields to our own.
	allowPriority = 999
	denyPriority  = 1000
)

var (
	everyone = map[corev1.IPFamily]string{corev1.IPv4Protocol: "0.0.0.0/0", corev1.IPv6Protocol: "::/0"}

	proberRanges = map[string]map[corev1.IPFamily][]string{
		schemeExternal: {
			corev1.IPv4Protocol: {"35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"},
			corev1.IPv6Protocol: {"2600:1901:8001::/48"},
		},
		schemeInternal: {
			corev1.IPv4Protocol: {"35.191.0.0/16", "130.211.0.0/22"},
			corev1.IPv6Protocol: {"2600:2d00:1:b029::/64"},
		},
	}
)

// firewallsFor returns the rules that confine the frontends, by name. Each
// applies only to packets for the balancer's address.
func firewallsFor(s site, id identity, d *design, frontends []*frontend, probePorts ...int32) map[string]*computepb.Firewall {
	id.Home = s.home()
	rules := map[string]*computepb.Firewall{}
	for _, f := range frontends {
		add := func(role firewallRole, sources []string) *computepb.Firewall {
			rule := &computepb.Firewall{
				Name: new(id.firewallName(role, f.family)), Description: id.description(), Network: s.networkLink(),
				Direction: new("INGRESS"), Priority: new(int32(allowPriority)),
				SourceRanges: sources, DestinationRanges: []string{f.prefix().String()}, TargetTags: s.nodeTags,
			}
			rules[rule.GetName()] = rule
			return rule
		}
		deny := add(denyOthers, []string{everyone[f.family]})
		// It covers a node that lacks the tags too.
		deny.Priority, deny.TargetTags = new(int32(denyPriority)), nil
		deny.Denied = []*computepb.Denied{{IPProtocol: new("tcp")}, {IPProtocol: new("udp")}}

		add(admitProbers, proberRanges[d.scheme()][f.family]).Allowed = []*computepb.Allowed{allow(corev1.ProtocolTCP, sortedSet(probePorts))}

		// A rule with no sources would admit everyone.
		if sources := d.sources(f.family); len(sources) > 0 {
			clients := add(admitClients, texts(sources))
			for _, protocol := range d.protocols() {
				clients.Allowed = append(clients.Allowed, allow(protocol, d.ports[protocol]))
			}
		}
	}
	return rules
}

// allow writes sorted ports with each run as a range.
func allow(protocol corev1.Protocol, ports []int32) *computepb.Allowed {
	allowed := &computepb.Allowed{IPProtocol: new(strings.ToLower(string(protocol)))}
	for len(ports) > 0 {
		run := 1
		for run < len(ports) && ports[run] == ports[run-1]+1 {
			run++
		}
		text := strconv.Itoa(int(ports[0]))
		if run > 1 {
			text = fmt.Sprintf("%s-%d", text, ports[run-1])
		}
		allowed.Ports, ports = append(allowed.Ports, text), ports[run:]
	}
	return allowed
}

func texts(ranges []netip.Prefix) []string {
	texts := make([]string, len(ranges))
	for i, r := range ranges {
		texts[i] = r.String()
	}
	return texts
}

// prefixes reads ranges as the API may spell them, where a bare address stands for itself.
func prefixes(texts []string) []netip.Prefix {
	ranges := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		var err error
		if ranges[i], err = netip.ParsePrefix(text); err != nil {
			ranges[i] = netip.PrefixFrom(ipIn(text), ipIn(text).BitLen())
		}
	}
	return sortedRanges(ranges)
}

func sortedRanges(ranges []netip.Prefix) []netip.Prefix {
	slices.SortFunc(ranges, netip.Prefix.Compare)
	return slices.Compact(ranges)
}

// intersect returns the ranges that hold exactly the addresses that are in both.
func intersect(these, those []netip.Prefix) (both []netip.Prefix) {
	for _, this := range these {
		for _, that := range those {
			if this.Overlaps(that) {
				both = append(both, slices.MaxFunc([]netip.Prefix{this, that}, func(a, b netip.Prefix) int { return cmp.Compare(a.Bits(), b.Bits()) }))
			}
		}
	}
	return sortedRanges(both)
}

// matchFlags spells all that decides what a rule lets through, as gcloud's flags.
// Rules that do the same have the same flags.
func matchFlags(rule *computepb.Firewall) []string {
	action, matches := "ALLOW", portFlags(rule.GetAllowed())
	if len(rule.GetDenied()) > 0 {
		action, matches = "DENY", portFlags(rule.GetDenied())
	}
	flags := []string{"--direction=" + rule.GetDirection(), fmt.Sprint("--priority=", rule.GetPriority()), "--action=" + action}
	add := func(flag string, values []string) {
		if len(values) > 0 {
			flags = append(flags, flag+"="+strings.Join(sortedSet(values), ","))
		}
	}
	add("--rules", matches)
	add("--source-ranges", texts(prefixes(rule.GetSourceRanges())))
	add("--source-tags", rule.GetSourceTags())
	add("--source-service-accounts", rule.GetSourceServiceAccounts())
	add("--destination-ranges", texts(prefixes(rule.GetDestinationRanges())))
	add("--target-tags", rule.GetTargetTags())
	add("--target-service-accounts", rule.GetTargetServiceAccounts())
	if rule.GetDisabled() {
		flags = append(flags, "--disabled")
	}
	return flags
}

func portFlags[T interface {
	GetIPProtocol() string
	GetPorts() []string
}](entries []T) (flags []string) {
	for _, entry := range entries {
		protocol := strings.ToLower(entry.GetIPProtocol())
		if len(entry.GetPorts()) == 0 {
			flags = append(flags, protocol)
		}
		for _, port := range entry.GetPorts() {
			flags = append(flags, protocol+":"+port)
		}
	}
	return flags
}

// firewallChange makes, changes or deletes a rule, according to which side is nil.
type firewallChange struct {
	name       string
	have, want *computepb.Firewall
}

func firewallChanges(have, want map[string]*computepb.Firewall) (changes []firewallChange) {
	for name, rule := range want {
		if have[name] == nil || !slices.Equal(matchFlags(have[name]), matchFlags(rule)) {
			changes = append(changes, firewallChange{name: name, have: have[name], want: rule})
		}
	}
	for name, rule := range have {
		if want[name] == nil {
			changes = append(changes, firewallChange{name: name, have: rule})
		}
	}
	slices.SortFunc(changes, func(a, b firewallChange) int { return cmp.Compare(a.name, b.name) })
	return changes
}

// command makes the change from a shell.
func (c firewallChange) command(s site) string {
	words := func(verb string, flags ...string) string {
		return strings.Join(append([]string{"gcloud compute firewall-rules", verb, c.name, "--project=" + s.networkProject}, flags...), " ")
	}
	if c.want == nil {
		return words("delete", "--quiet")
	}
	flags := matchFlags(c.want)
	if c.have == nil {
		description := "--description='" + strings.ReplaceAll(c.want.GetDescription(), "'", `'\''`) + "'"
		return words("create", append(flags, "--network="+s.network, description)...)
	}
	// An update keeps what it does not name, and can name neither the direction nor the action.
	for _, old := range matchFlags(c.have) {
		flag, _, _ := strings.Cut(old, "=")
		if flag == "--disabled" {
			flags = append(flags, "--no-disabled")
		} else if !slices.ContainsFunc(flags, func(f string) bool { return strings.HasPrefix(f, flag+"=") }) {
			flags = append(flags, flag+"=")
		}
	}
	return words("update", slices.DeleteFunc(flags, func(f string) bool {
		return strings.HasPrefix(f, "--direction=") || strings.HasPrefix(f, "--action=")
	})...)
}
