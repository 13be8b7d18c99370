package gcp

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/providers"
)

const shareable = `,"purpose":"SHARED_LOADBALANCER_VIP"`

func TestAUsersAddressIsUsedAndLeftAlone(t *testing.T) {
	type request struct{ internal, byName bool }
	inParallel(t, gcpsim.Options{}, map[string]request{
		"public, by IP": {}, "public, by name": {byName: true}, "internal, by IP": {internal: true}, "internal, by name": {internal: true, byName: true},
	}, func(f *fixture, r request) {
		spec, fields := service("shop", web, dns), `,"networkTier":"STANDARD"`
		if r.internal {
			spec, fields = internal(spec), inSubnet(gcpsim.NodeSubnet)+shareable
		}
		ip := f.reserve(fields)
		before := f.all(addresses)
		if r.byName {
			spec.Annotations[annotationAddresses] = " mine\n"
		} else {
			spec.RequestedIP = ip
		}
		f.wantEqual("addresses", f.serve(spec, "node1"), []string{ip})
		f.wantAdmitted(spec, client, true, web, dns)

		// A Service that stops naming its address keeps it.
		spec.RequestedIP, spec.Annotations[annotationAddresses] = "", ""
		f.restart()
		f.wantNoWrites(func() { f.wantEqual("addresses", f.serve(spec, "node1"), []string{ip}) })

		must(f.t, f.delete(spec))
		f.wantEqual("the project's addresses", f.all(addresses), before)
		f.wantResources(1)
	})
}

func TestAFreeInternalIPIsReservedAndReleased(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), internal(service("shop", web))
	spec.RequestedIP = "10.0.9.9"
	f.wantEqual("addresses", f.serve(spec, "node1"), []string{"10.0.9.9"})
	must(t, f.delete(spec))
	f.wantResources(0)
}

func TestAnEditThatWouldChangeTheAddressIsRefused(t *testing.T) {
	type edit struct {
		internal bool
		change   func(*fixture, *providers.Spec)
	}
	annotate := func(key, value string) func(*fixture, *providers.Spec) {
		return func(_ *fixture, s *providers.Spec) { s.Annotations[key] = value }
	}
	inParallel(t, gcpsim.Options{}, map[string]edit{
		"another tier":       {false, annotate(annotationTier, "Standard")},
		"another subnet":     {true, annotate(annotationSubnet, gcpsim.OtherSubnet)},
		"internal to public": {true, annotate(annotationType, "")},
		"another IP":         {false, func(f *fixture, s *providers.Spec) { s.RequestedIP = f.reserve("") }},
		"a named address": {false, func(f *fixture, s *providers.Spec) {
			f.reserve("")
			s.Annotations[annotationAddresses] = "mine"
		}},
	}, func(f *fixture, e edit) {
		spec := service("shop", web)
		if spec.SourceRanges = ranges("192.0.2.0/24"); e.internal {
			spec = internal(spec)
		}
		f.serve(spec, "node1")
		spec.Ports, spec.SourceRanges = []providers.Port{web, tls}, ranges("0.0.0.0/0")
		e.change(f, &spec)
		f.wantNoWrites(func() { f.wantRefused(spec, providers.ReasonAddressChangeRefused, "undo the edit") })
		f.wantAdmitted(spec, netip.MustParseAddr("192.0.2.1"), true, web)
	})
}

func TestNamingTheAddressThatItHasChangesNothing(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	spec.RequestedIP = f.serve(spec, "node1")[0]
	f.wantNoWrites(func() { f.serve(spec, "node1") })
}

func TestTwoServicesShareAnAddressByProtocol(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gcpsim.Options{})
	tcp, udp, rival := service("tcp", web), service("udp", dns), service("rival", tls)
	ip := f.reserve("")
	tcp.RequestedIP, udp.RequestedIP, rival.RequestedIP = ip, ip, ip
	f.serve(tcp, "node1")
	f.serve(udp, "node1")
	f.wantNoWrites(func() { f.wantRefused(rival, providers.ReasonAddressUnavailable, "in use by lameduck-") })
	f.wantAdmitted(tcp, client, true, web)
	must(t, f.delete(tcp))
	f.wantAdmitted(udp, client, true, dns)
}

// theirBalancer makes a forwarding rule that is not Lameduck's, with some more JSON fields.
func (f *fixture) theirBalancer(scheme, fields string) {
	f.asUser(http.MethodPost, checks, `{"name":"theirs","type":"HTTP","httpHealthCheck":{"port":80}}`)
	f.asUser(http.MethodPost, services, `{"name":"theirs","protocol":"UDP","loadBalancingScheme":%q,"healthChecks":["projects/%s/theirs"]}`, scheme, checks)
	f.asUser(http.MethodPost, rules, `{"name":"theirs","IPProtocol":"UDP","ports":["53"],"loadBalancingScheme":%q,"backendService":"projects/%s/theirs",%s}`,
		scheme, services, fields)
}

func TestBadInputIsNamedAndLeavesNothing(t *testing.T) {
	type mistake struct {
		reason  providers.Reason
		mention string
		make    func(*fixture, *providers.Spec)
	}
	const unavailable = providers.ReasonAddressUnavailable
	inParallel(t, gcpsim.Options{}, map[string]mistake{
		"an unknown subnet": {providers.ReasonNoSubnets, "no subnet typo", func(_ *fixture, s *providers.Spec) {
			internal(*s).Annotations[annotationSubnet] = "typo"
		}},
		"several subnets and no choice": {providers.ReasonNoSubnets, "subnetwork-name", func(f *fixture, s *providers.Spec) {
			f.config = strings.Replace(f.config, "subnetwork-name", "; subnetwork-name", 1)
			f.restart()
			*s = internal(*s)
		}},
		"IPv6 in a subnet without it": {providers.ReasonNoSubnets, "no external IPv6 range", func(_ *fixture, s *providers.Spec) { *s = dualStack(*s) }},
		"an IP that is not reserved":  {unavailable, "has not reserved it", func(_ *fixture, s *providers.Spec) { s.RequestedIP = "198.51.100.77" }},
		"an unknown address":          {unavailable, "no such address", func(_ *fixture, s *providers.Spec) { s.Annotations[annotationAddresses] = "typo" }},
		"an IP outside the subnet": {unavailable, "10.200.0.1", func(_ *fixture, s *providers.Spec) {
			*s = internal(*s)
			s.RequestedIP = "10.200.0.1"
		}},
		"a node's IP": {unavailable, "10.0.100.3", func(f *fixture, s *providers.Spec) {
			f.targets("node1")
			*s = internal(*s)
			s.RequestedIP = "10.0.100.3"
		}},
		"an address in use": {unavailable, "in use by theirs", func(f *fixture, s *providers.Spec) {
			s.RequestedIP = f.reserve("")
			f.theirBalancer("EXTERNAL", `"IPAddress":"`+s.RequestedIP+`"`)
		}},
		"another balancer's ephemeral IP": {unavailable, "forwarding rule theirs", func(f *fixture, s *providers.Spec) {
			*s = internal(*s)
			s.RequestedIP = "10.0.9.9"
			f.theirBalancer("INTERNAL", `"IPAddress":"10.0.9.9","subnetwork":"projects/`+region+`/subnetworks/`+gcpsim.NodeSubnet+`"`)
		}},
		"another Service's address": {unavailable, "belongs to Service default/other", func(f *fixture, s *providers.Spec) {
			s.RequestedIP = f.serve(service("other", dns), "node1")[0]
		}},
		"an internal address for a public balancer": {unavailable, "is internal", func(f *fixture, s *providers.Spec) {
			s.RequestedIP = f.reserve(inSubnet(gcpsim.NodeSubnet))
		}},
		"an address of another tier": {unavailable, "PREMIUM tier", func(f *fixture, s *providers.Spec) {
			s.RequestedIP, s.Annotations[annotationTier] = f.reserve(""), "Standard"
		}},
		"two protocols on an address for one": {unavailable, "SHARED_LOADBALANCER_VIP", func(f *fixture, s *providers.Spec) {
			*s = internal(service("shop", web, dns))
			s.RequestedIP = f.reserve(inSubnet(gcpsim.NodeSubnet))
		}},
		"an IP and a name that differ": {providers.ReasonInvalidService, "remove one", func(f *fixture, s *providers.Spec) {
			f.reserve("")
			s.RequestedIP, s.Annotations[annotationAddresses] = "198.51.100.77", "mine"
		}},
		"the firewall quota": {providers.ReasonQuotaExceeded, "FIREWALLS", func(f *fixture, _ *providers.Spec) { f.SetQuotas(gcpsim.Quotas{Firewalls: 2}) }},
		"the quota of forwarding rules": {providers.ReasonQuotaExceeded, "FORWARDING_RULES", func(f *fixture, s *providers.Spec) {
			f.SetQuotas(gcpsim.Quotas{ForwardingRules: 1})
			s.Ports = append(s.Ports, dns)
		}},
		"a missing permission": {providers.ReasonPermissionDenied, "compute.regionBackendServices.use", func(f *fixture, _ *providers.Spec) {
			f.Deny("compute.regionBackendServices.use")
		}},
	}, func(f *fixture, m mistake) {
		spec := service("shop", web)
		m.make(f, &spec)
		before := f.Usage().Resources
		f.wantRefused(spec, m.reason, m.mention)
		f.wantResources(before)
	})
}

func TestDualStack(t *testing.T) {
	for subnet, scheme := range map[string]string{gcpsim.ExternalIPv6Subnet: "External", gcpsim.InternalIPv6Subnet: "Internal"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			f, single := newFixture(t, gcpsim.Options{Subnet: subnet}), service("shop", web, dns)
			single.Annotations[annotationType] = scheme
			ipv4, resources := f.serve(single, "node1"), f.Usage().Resources

			dual := dualStack(single)
			ips := f.serve(dual, "node1")
			if len(ips) != 2 || ips[0] != ipv4[0] || !netip.MustParseAddr(ips[1]).Is6() {
				t.Fatalf("the addresses went from %v to %v", ipv4, ips)
			}
			f.wantAdmitted(dual, client6, true, web, dns)
			f.wantAdmitted(dual, client6, false, tls)
			f.wantNoWrites(func() { f.wantEqual("addresses", f.serve(dual, "node1"), ips) })

			dual.SourceRanges = ranges("0.0.0.0/0")
			f.serve(dual, "node1")
			f.wantAdmitted(dual, client6, false, web, dns)
			f.wantAdmitted(dual, client, true, web, dns)

			f.wantEqual("addresses", f.serve(single, "node1"), ipv4)
			f.wantResources(resources)
		})
	}
}

func TestIPv6Alone(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{Subnet: gcpsim.ExternalIPv6Subnet}), service("shop", web)
	spec.Families, spec.SourceRanges = []corev1.IPFamily{corev1.IPv6Protocol}, ranges("::/0")
	if ips := f.serve(spec, "node1"); len(ips) != 1 || !netip.MustParseAddr(ips[0]).Is6() {
		t.Errorf("the addresses are %v", ips)
	}
	f.wantEqual("health", f.observe(spec, "node1"), providers.Healthy)
	f.wantAdmitted(spec, client6, true, web)
	must(t, f.delete(spec))
	f.wantResources(0)
}

func TestPreferDualStackMakesDoWithIPv4(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), dualStack(service("shop", web))
	spec.RequireAllFamilies = false
	if ips := f.serve(spec, "node1"); len(ips) != 1 || !netip.MustParseAddr(ips[0]).Is4() {
		t.Errorf("the addresses are %v", ips)
	}
}

func TestAnIPv6AddressThatLostItsReservationIsReservedAgain(t *testing.T) {
	for subnet, scheme := range map[string]string{gcpsim.ExternalIPv6Subnet: "EXTERNAL", gcpsim.InternalIPv6Subnet: "INTERNAL"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			f, spec := newFixture(t, gcpsim.Options{Subnet: subnet}), service("shop", web)
			spec.Annotations[annotationType], spec.Families, spec.SourceRanges = scheme, []corev1.IPFamily{corev1.IPv6Protocol}, ranges("::/0")
			f.serve(spec, "node1")
			rule := f.all(rules)[0]
			f.asUser(http.MethodDelete, rules+"/"+rule.Name, "")
			f.asUser(http.MethodDelete, addresses+"/"+f.all(addresses)[0].Name, "")
			f.asUser(http.MethodPost, rules, `{"name":%q,"description":%q,"loadBalancingScheme":%q,"ipVersion":"IPV6","allPorts":true,
				"subnetwork":"projects/%s/subnetworks/%s","backendService":"projects/%s/%s"}`, rule.Name, rule.Description, scheme, region, subnet, services, f.backend().Name)
			ephemeral := strings.TrimSuffix(f.all(rules)[0].IPAddress, "/96")

			spec.Ports = append(spec.Ports, dns)
			f.wantEqual("addresses", netip.MustParseAddr(f.serve(spec, "node1")[0]).String(), netip.MustParseAddr(ephemeral).String())
			f.wantEqual("the reservation", f.all(addresses)[0].Address, ephemeral)
			f.wantAdmitted(spec, client6, true, web, dns)
		})
	}
}

func TestAnAddressThatIsStillBeingReservedIsAwaited(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec)
	address := f.all(addresses)[0]
	must(t, f.delete(spec))
	f.interceptNext("GET addresses", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"items":[{"name":%q,"description":%q,"status":"RESERVING"}]}`, address.Name, address.Description)
	})
	f.wantNoWrites(func() {
		if _, err := f.ensure(spec); !errors.Is(err, providers.ErrInProgress) {
			t.Errorf("got %v, want ErrInProgress", err)
		}
	})
}

func TestARuleThatWasListedBeforeItHadItsAddressIsNotReplaced(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1")
	rule := f.all(rules)[0]
	f.interceptNext("GET forwardingRules", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"items":[{"name":%q,"description":%q}]}`, rule.Name, rule.Description)
	})
	f.wantNoWrites(func() {
		if _, err := f.ensure(spec); !errors.Is(err, providers.ErrInProgress) {
			t.Errorf("got %v, want ErrInProgress", err)
		}
	})
}

func TestAStaleEmptyListNeverGetsAServingBalancerRolledBack(t *testing.T) {
	inParallel(t, gcpsim.Options{}, map[string]bool{"by the process that built it": false, "after a restart": true}, func(f *fixture, restarts bool) {
		spec := service("shop", web)
		f.serve(spec, "node1")
		if f.published = restarts; restarts {
			f.restart()
		}
		listNothingOnce := func() {
			for _, kind := range []string{"addresses", "firewalls", "healthChecks", "backendServices", "forwardingRules"} {
				f.interceptNext("GET "+kind, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{}`) })
			}
		}
		// This refusal would roll back a balancer that was as new as it seems.
		listNothingOnce()
		f.interceptNext("POST addresses", func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"error":{"code":403,"message":"Required 'compute.addresses.create' permission","errors":[{"reason":"forbidden"}]}}`, http.StatusForbidden)
		})
		f.wantNoWrites(func() { f.wantRefused(spec, providers.ReasonPermissionDenied, "compute.addresses.create") })

		listNothingOnce()
		if _, err := f.ensure(spec); err == nil {
			f.t.Fatal("its address was reserved a second time")
		}
		f.wantNoWrites(func() { f.wantRefused(internal(spec), providers.ReasonAddressChangeRefused, "internal") })
	})
}

func TestConsentCostsNoAddressWhileTheNewOneCannotBeHad(t *testing.T) {
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1")
	spec.Annotations = map[string]string{"lameduck.dev/replace-address": "the old one"}
	spec.RequestedIP = "203.0.113.99"
	f.wantNoWrites(func() { f.wantRefused(spec, providers.ReasonAddressUnavailable, "203.0.113.99") })
	spec.RequestedIP = ""
	f.wantNoWrites(func() { f.wantRefused(internal(spec), providers.ReasonAddressChangeRefused, "undo the edit") })
}
