package gcpsim_test

import (
	"net/netip"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
)

func TestBadResourcesAreRefused(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	p.build()
	p.post(services, `{'name':'inner','loadBalancingScheme':'INTERNAL','protocol':'TCP','healthChecks':['$check']}`)
	_, err := p.LaunchIn("far", netip.MustParseAddr("10.1.0.13"), gcpsim.Placement{Subnet: gcpsim.OtherSubnet})
	must(t, err)
	const (
		outer  = `{'name':'a','backendService':'$service',`
		inner  = `{'name':'a','backendService':'projects/` + services + `/inner','loadBalancingScheme':'INTERNAL','subnetwork':'$subnets/nodes',`
		attach = groups + "/web/attachNetworkEndpoints"
	)
	before := p.Report().Resources
	for _, c := range []struct{ want, path, body string }{
		{"not allocated", addresses, `{'name':'a','address':'198.18.9.9'}`},
		{"already reserved", addresses, `{'name':'a','address':'` + p.get(addresses+"/web").Address + `'}`},
		{"outside the subnetwork", addresses, `{'name':'a','addressType':'INTERNAL','subnetwork':'$subnets/nodes','address':'10.0.0.1'}`},
		{"IP_IN_USE", addresses, `{'name':'a','addressType':'INTERNAL','subnetwork':'$subnets/other','address':'10.1.0.13'}`},
		{"access type EXTERNAL", addresses, `{'name':'a','ipVersion':'IPV6','ipv6EndpointType':'NETLB','subnetwork':'$subnets/internal-ipv6'}`},
		{"timeoutSec", checks, `{'name':'a','type':'HTTP','checkIntervalSec':1,'httpHealthCheck':{}}`},
		{"malformed", groups, `{'name':'a','networkEndpointType':'GCE_VM_IP','network':'` + gcpsim.Network + `'}`},
		{"cannot be found", attach, `{'networkEndpoints':[{'instance':'node1'},{'instance':'nobody'}]}`},
		{"subnetwork of the group", attach, `{'networkEndpoints':[{'instance':'far'}]}`},
		{"no port", attach, `{'networkEndpoints':[{'instance':'node1','port':80}]}`},
		{"notFound", services, `{'name':'a','protocol':'TCP','healthChecks':['$check-2']}`},
		{"resource.network", services, `{'name':'a','protocol':'TCP','healthChecks':['$check'],'network':'$network'}`},
		{"balancingMode", services, `{'name':'a','protocol':'TCP','healthChecks':['$check'],'backends':[{'group':'$group','balancingMode':'RATE'}]}`},
		{"cannot be mixed", firewalls, `{'name':'a','network':'$network','sourceRanges':['::/0','10.0.0.0/8'],'allowed':[{'IPProtocol':'tcp'}]}`},
		{"Exactly one of allowed", firewalls, `{'name':'a','network':'$network'}`},
		{"At most 5", rules, outer + `'ports':['1','2','3','4','5','6']}`},
		{"Exactly one of ports", rules, outer + `'ports':['1'],'allPorts':true}`},
		{"requires allPorts", rules, outer + `'IPProtocol':'L3_DEFAULT','ports':['1']}`},
		{"conflict", rules, outer + `'IPAddress':'web','portRange':'1-100'}`},
		{"tier of the address", rules, outer + `'IPAddress':'web','ports':['81'],'networkTier':'STANDARD'}`},
		{"schemes", rules, outer + `'loadBalancingScheme':'INTERNAL','allPorts':true}`},
		{"take ports or allPorts", rules, inner + `'portRange':'1-2'}`},
		{"or UNSPECIFIED", rules, inner + `'IPProtocol':'UDP','allPorts':true}`},
		{"does not suit", rules, inner + `'IPAddress':'web','allPorts':true}`},
	} {
		p.refused(c.want, "POST", c.path, c.body)
	}
	equal(t, "resources", p.Report().Resources, before)
}

func TestWhatIsUsedCannotBeDeleted(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	p.build()
	used := []string{services, addresses, checks, groups}
	for _, collection := range used {
		p.refused("resourceInUseByAnotherResource", "DELETE", collection+"/web", ``)
	}
	for _, collection := range append([]string{rules}, used...) {
		p.do("DELETE", collection+"/web", ``)
	}
	equal(t, "resources", p.Report().Resources, 0)
}

func TestUpdatesNeedAFingerprintAndKeepFixedFields(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	p.build()
	service, rule := p.get(services+"/web"), p.get(rules+"/web")
	p.refused("conditionNotMet", "PATCH", services+"/web", `{'sessionAffinity':'CLIENT_IP'}`)
	p.refused("cannot be changed", "PATCH", services+"/web", `{'loadBalancingScheme':'INTERNAL','fingerprint':'`+service.Fingerprint+`'}`)
	p.refused("protocol of", "PATCH", services+"/web", `{'protocol':'UDP','fingerprint':'`+service.Fingerprint+`'}`)
	p.patchService(`'sessionAffinity':'CLIENT_IP'`)
	p.refused("conditionNotMet", "PATCH", services+"/web", `{'fingerprint':'`+service.Fingerprint+`'}`)
	p.refused("cannot be changed", "PATCH", rules+"/web", `{'ports':['81'],'fingerprint':'`+rule.Fingerprint+`'}`)

	labels := `{'labels':{'a':'b'},'labelFingerprint':'` + rule.LabelFingerprint + `'}`
	p.post(rules+"/web/setLabels", labels)
	equal(t, "labels", p.get(rules+"/web").Labels, map[string]string{"a": "b"})
	p.refused("conditionNotMet", "POST", rules+"/web/setLabels", labels)
}

func TestAnEphemeralAddressIsLostUnlessPromoted(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	p.build()
	const rule = `{'name':'a','backendService':'$service','allPorts':true`
	p.post(rules, rule+`}`)
	lost := p.get(rules + "/a").IPAddress
	p.do("DELETE", rules+"/a", ``)
	p.refused("not allocated", "POST", rules, rule+`,'IPAddress':'`+lost+`'}`)

	p.post(rules, rule+`}`)
	kept := p.get(rules + "/a")
	p.post(addresses, `{'name':'a','address':'`+kept.IPAddress+`'}`)
	equal(t, "users", p.get(addresses+"/a").Users, []string{kept.SelfLink})
	p.do("DELETE", rules+"/a", ``)
	p.post(rules, rule+`,'IPAddress':'`+kept.IPAddress+`'}`)
}

func TestInternalRulesShareOnlyASharedAddress(t *testing.T) {
	for purpose, want := range map[string]string{"GCE_ENDPOINT": "IP_IN_USE", "SHARED_LOADBALANCER_VIP": ""} {
		p := newProject(t, gcpsim.Options{})
		const rule = `'loadBalancingScheme':'INTERNAL','subnetwork':'$subnets/nodes','IPAddress':'web','allPorts':true,'backendService':'$service'}`
		p.post(addresses, `{'name':'web','addressType':'INTERNAL','subnetwork':'$subnets/nodes','purpose':'`+purpose+`'}`)
		p.post(checks, `{'name':'web','type':'HTTP','httpHealthCheck':{}}`)
		p.post(services, `{'name':'web','loadBalancingScheme':'INTERNAL','protocol':'UNSPECIFIED','healthChecks':['$check']}`)
		p.post(rules, `{'name':'tcp',`+rule)
		if second := `{'name':'udp','IPProtocol':'UDP',` + rule; want == "" {
			p.post(rules, second)
		} else {
			p.refused(want, "POST", rules, second)
		}
	}
}

func TestAnIPv6RuleHasARange(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	p.build()
	const family = `'ipVersion':'IPV6','subnetwork':'$subnets/external-ipv6'`
	p.post(addresses, `{'name':'six','ipv6EndpointType':'NETLB',`+family+`}`)
	p.post(rules, `{'name':'six','description':'$owner','IPAddress':'six','allPorts':true,'backendService':'$service',`+family+`}`)
	equal(t, "the range", p.get(rules+"/six").IPAddress, "2001:db8:0:1:0:1:0:0/96")
	equal(t, "the reported address", p.Report().LoadBalancers[0].Address, p.get(addresses+"/web").Address)
}

func TestFirewallRulesDecideWhoIsAdmitted(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	p.build()
	admitted := func(what string, want ...bool) {
		t.Helper()
		near, far := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("203.0.113.1")
		equal(t, what, []bool{p.Admits("shop/web", near, "TCP", 80), p.Admits("shop/web", far, "TCP", 80)}, want)
	}
	const open = `'network':'$network','allowed':[{'IPProtocol':'all'}]`
	p.post(firewalls, `{'name':'other-tag','targetTags':['other'],`+open+`}`)
	p.post(firewalls, `{'name':'other-address','destinationRanges':['198.19.0.0/16'],`+open+`}`)
	admitted("with no rule that applies", false, false)
	p.post(firewalls, `{'name':'open','targetTags':['`+gcpsim.NodeTag+`'],`+open+`}`)
	admitted("with no source ranges", true, true)
	equal(t, "a port that is not forwarded", p.Admits("shop/web", netip.MustParseAddr("192.0.2.1"), "TCP", 81), false)
	p.post(firewalls, `{'name':'deny','network':'$network','sourceRanges':['203.0.113.0/24'],'denied':[{'IPProtocol':'tcp'}]}`)
	admitted("with a denial of equal priority", true, false)
	p.do("PATCH", firewalls+"/open", `{'name':'open','priority':0}`)
	admitted("with the denial outranked", true, true)
}
