package aws

import (
	"net/netip"
	"slices"
	"testing"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"pgregory.net/rapid"
)

func TestThreeNodeRulesServeAnyServices(t *testing.T) {
	const backend = "sg-backend"
	theirs := []rule{
		{permit{ports: ports{tcp, 0, 65535}, cidr: "10.0.0.0/8"}, nodePortRuleMark},
		{permit{ports: ports{tcp, 31000, 31000}, group: backend}, "mine"},
	}
	anyPort := rapid.Int32Range(20000, 45000)
	rapid.Check(t, func(t *rapid.T) {
		rules := slices.Clone(theirs)
		var served []ports
		for range rapid.IntRange(1, 30).Draw(t, "services") {
			needs := nodeNeeds{probePort: 10256}
			if rapid.Bool().Draw(t, "local") {
				needs = nodeNeeds{probePort: anyPort.Draw(t, "probe"), probeIsNodePort: true}
			}
			needs.addNodePort(rapid.SampledFrom([]elbtypes.ProtocolEnum{"TCP", "UDP", "TCP_UDP"}).Draw(t, "protocol"), anyPort.Draw(t, "port"))
			served = append(append(served, needs.nodePorts...), ports{tcp, needs.probePort, needs.probePort})

			add, remove := nodeRuleChanges(rules, backend, needs)
			rules = append(without(rules, remove), add...)
			if add, remove := nodeRuleChanges(rules, backend, needs); len(add)+len(remove) > 0 {
				t.Fatalf("a second pass would add %v and remove %v", add, remove)
			}
			for _, p := range served {
				if !slices.ContainsFunc(rules, func(r rule) bool { return r.group == backend && r.covers(p) }) {
					t.Fatalf("%v is not open in %v", p, rules)
				}
			}
			if len(without(theirs, rules)) > 0 || len(rules) > len(theirs)+3 {
				t.Fatalf("the rules are %v", rules)
			}
		}
	})
}

func TestNarrowedRulesAdmitExactlyThoseWhomBothAdmit(t *testing.T) {
	address := rapid.Map(rapid.Byte(), func(last byte) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, last}) })
	ranges := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) netip.Prefix {
		return netip.PrefixFrom(address.Draw(t, "address"), rapid.IntRange(23, 30).Draw(t, "bits")).Masked()
	}), 0, 4)
	rapid.Check(t, func(t *rapid.T) {
		before, after, client := ranges.Draw(t, "before"), ranges.Draw(t, "after"), address.Draw(t, "client")
		holds := func(r netip.Prefix) bool { return r.Contains(client) }
		rules := narrowedRules(clientRules([]listener{{"TCP", 80, 30080}}, before), after)
		got := slices.ContainsFunc(rules, func(r rule) bool { return r.protocol == tcp && holds(netip.MustParsePrefix(r.cidr)) })
		if want := slices.ContainsFunc(before, holds) && slices.ContainsFunc(after, holds); got != want {
			t.Fatalf("admitted is %v under %v", got, rules)
		}
	})
}

func TestPathMTUIsOpenUnlessTheBalancerIsClosed(t *testing.T) {
	listeners := []listener{{"TCP", 80, 30080}}
	open := clientRules(listeners, []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")})
	want := rule{permit{ports: ports{"icmp", 3, 4}, cidr: "0.0.0.0/0"}, clientRuleMark}
	if closed := clientRules(listeners, nil); !slices.Contains(open, want) || len(closed) > 0 {
		t.Errorf("got %v when open and %v when closed", open, closed)
	}
}
