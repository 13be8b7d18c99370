package azuresim_test

import (
	"net/netip"
	"path"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	network "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
)

func TestRefusedBalancers(t *testing.T) {
	type properties = *network.LoadBalancerPropertiesFormat
	frontends := func(list ...*network.FrontendIPConfiguration) func(properties) {
		return func(p properties) { p.FrontendIPConfigurations, p.LoadBalancingRules = list, nil }
	}
	addRule := func(name string, port int32, change func(*network.LoadBalancingRulePropertiesFormat)) func(properties) {
		return func(p properties) {
			rule := balancingRule(name, frontend, port)
			change(rule.Properties)
			p.LoadBalancingRules = append(p.LoadBalancingRules, rule)
		}
	}
	asIs := func(*network.LoadBalancingRulePropertiesFormat) {}
	internalV6 := internalFrontend("v6", azuresim.NodeSubnet, "")
	internalV6.Properties.PrivateIPAddressVersion = new(network.IPVersionIPv6)

	a := newAccount(t, azuresim.Options{Speedup: brisk})
	a.serve(members{"10.0.0.4": "None"})
	a.Launch("node1", netip.MustParseAddr("10.0.0.4"))
	a.AddPublicIP(group, "v6", true)
	vendorIP := *must(a.NewLoadBalancersClient().Get(t.Context(), group, azuresim.VendorBalancer, nil)).Properties.FrontendIPConfigurations[0].Properties.PublicIPAddress.ID
	before := a.get()
	for _, test := range []struct {
		want   string
		change func(properties)
	}{
		{"InvalidResourceReference", func(p properties) { p.Probes = nil }},
		{"InvalidResourceReference", func(p properties) { p.BackendAddressPools = nil }},
		{"InvalidResourceReference", func(p properties) { p.FrontendIPConfigurations[0].Name = new("other") }},
		{"InvalidResourceReference", frontends(publicFrontend("a", "unknown"))},
		{"InvalidResourceReference", frontends(internalFrontend("a", "unknown", ""))},
		{"InvalidResourceName", frontends(publicFrontend(strings.Repeat("a", 81), "web"))},
		{"InvalidResourceName", frontends(publicFrontend("a-", "web"))},
		{"LoadBalancerMustHaveFrontendIPConfiguration", frontends()},
		{"LoadBalancerFrontendIPConfigsCannotMixPublicAndPrivate", frontends(publicFrontend("a", "web"), internalFrontend("b", azuresim.NodeSubnet, ""))},
		{"PublicIPReferencedByMultipleIPConfigs", frontends(publicFrontend("a", "web"), publicFrontend("b", "WEB"))},
		{"PublicIPAddressInUse", frontends(publicFrontend("a", path.Base(vendorIP)))},
		{"AtleastOneIpV4RequiredForIpV6LbFrontendIpConfiguration", frontends(publicFrontend("a", "v6"))},
		{"SubnetIsFull", frontends(internalFrontend("a", azuresim.FullSubnet, ""))},
		{"PrivateIPAddressInUse", frontends(internalFrontend("a", azuresim.NodeSubnet, "10.0.0.4"))},
		{"PrivateIPAddressInReservedRange", frontends(internalFrontend("a", azuresim.NodeSubnet, "10.0.0.3"))},
		{"PrivateIPAddressNotInSubnet", frontends(internalFrontend("a", azuresim.BalancerSubnet, "10.0.0.9"))},
		{"DuplicateResourceName", addRule("WEB", 81, asIs)},
		{"RulesUseSameFrontendPortProtocolAndIPConfig", addRule("other", 80, asIs)},
		{"InvalidRequestFormat", addRule("other", 65535, asIs)},
		{"RulesOfSameLoadBalancerTypeUseSameBackendPortProtocolAndIPConfig", addRule("other", 81, func(r *network.LoadBalancingRulePropertiesFormat) {
			r.BackendPort, r.EnableFloatingIP = new(int32(80)), nil
		})},
		{"LoadBalancingRuleIpVersionMismatch", func(p properties) {
			frontends(publicFrontend("v4", "web"), publicFrontend("v6", "v6"))(p)
			p.LoadBalancingRules = append(p.LoadBalancingRules, balancingRule("v6", "v6", 80))
		}},
		{"FloatingIpNotSupportedForInternalIpV6", func(p properties) {
			frontends(internalFrontend("v4", azuresim.NodeSubnet, ""), internalV6)(p)
			p.LoadBalancingRules = append(p.LoadBalancingRules, balancingRule("v6", "v6", 80))
		}},
		{"InvalidRequestFormat", func(p properties) { p.Probes[0].Properties.IntervalInSeconds = new(int32(4)) }},
		{"ProbeRequestPathIsNotValid", func(p properties) { p.Probes[0].Properties.RequestPath = nil }},
		{"ProbeRequestPathMustBeNull", func(p properties) { p.Probes[0].Properties.Protocol = new(network.ProbeProtocolTCP) }},
		{"ProbePortIsNotAllowed", func(p properties) { p.Probes[0].Properties.Port = new(int32(25)) }},
		{"IpBasedLbShouldHaveVnetPropertyEitherOnPoolOrBackendAddressLevel", func(p properties) {
			p.BackendAddressPools[0] = new(poolOf(members{"10.0.0.4": "None"}))
			p.BackendAddressPools[0].Properties.VirtualNetwork = nil
		}},
	} {
		model := layout()
		test.change(model.Properties)
		equal(t, "the refusal", a.put(model), test.want)
	}
	for want, listed := range map[string]members{
		"BackendAddressIpNotInVirtualNetwork":   {"192.0.2.1": "None"},
		"BackendAddressPoolCannotMixIpVersions": {"10.0.0.4": "None", "fd00:10::4": "None"},
		"LoadBalancingRuleIpVersionMismatch":    {"fd00:10::4": "None"},
		"InvalidRequestFormat":                  {"10.0.0.4": "Drain"},
	} {
		equal(t, "the pool's refusal", a.fill(listed), want)
	}
	equal(t, "the balancer afterwards", a.get(), before)
}

func TestRefusedSecurityRules(t *testing.T) {
	from := func(sources ...string) *network.SecurityRulePropertiesFormat {
		rule := securityRule(100, allow, "", "198.18.0.9")
		rule.SourceAddressPrefixes = to.SliceOfPtrs(sources...)
		return rule
	}
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	for _, test := range []struct {
		want string
		rule *network.SecurityRulePropertiesFormat
	}{
		{"SecurityRuleConflict", securityRule(500, allow, "*", "*")},
		{"SecurityRuleInvalidPriority", securityRule(4097, allow, "*", "*")},
		{"SecurityRuleInvalidAddressPrefix", securityRule(100, allow, "UnknownTag", "*")},
		{"SecurityRuleInvalidAddressPrefix", from("10.0.0.1/24")},
		{"SecurityRuleParametersMissing", from()},
		{"SecurityRuleParameterContainsUnsupportedValue", from("Internet")},
		{"OverlappingSubnetsNotPermittedInSecurityRule", from("10.0.0.0/8", "10.1.0.0/16")},
		{"ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies", from("2001:db8::/32")},
		{"", from("10.0.0.0/8", "192.0.2.1")},
	} {
		equal(t, "the refusal", a.secure("rule", test.rule), test.want)
	}
}

func TestAdmits(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	web := netip.AddrPortFrom(a.serve(members{"10.0.0.4": "None"}), 80)
	expect := func(what string, first, second bool) {
		t.Helper()
		got := []bool{a.Admits(netip.MustParseAddr("192.0.2.1"), web, "TCP"), a.Admits(netip.MustParseAddr("203.0.113.1"), web, "TCP")}
		equal(t, what, got, []bool{first, second})
	}
	expect("by default", false, false)
	a.expect(a.secure("open", securityRule(300, allow, "Internet", "10.0.0.4")), "")
	expect("to the node's address, with floating IP", false, false)
	a.expect(a.secure("open", securityRule(300, allow, "Internet", web.Addr().String())), "")
	expect("to the frontend's address", true, true)
	equal(t, "UDP", a.Admits(netip.MustParseAddr("192.0.2.1"), web, "UDP"), false)
	a.SetServiceTag("Partners", netip.MustParsePrefix("192.0.2.0/24"))
	a.expect(a.secure("closed", securityRule(400, deny, "partners", "*")), "")
	expect("with a later deny", true, true)
	a.expect(a.secure("closed", securityRule(200, deny, "partners", "*")), "")
	expect("with an earlier deny", false, true)

	internal := layout()
	internal.Properties.FrontendIPConfigurations[0] = internalFrontend(frontend, azuresim.NodeSubnet, "10.0.9.9")
	a.expect(a.put(internal), "")
	web = netip.MustParseAddrPort("10.0.9.9:80")
	expect("internal, by the default rule", false, true)
}
