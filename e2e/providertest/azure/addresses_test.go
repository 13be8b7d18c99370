package azure

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestAUsersIPIsUsedButNeverTaggedOrDeleted(t *testing.T) {
	t.Parallel()
	for name, ask := range map[string]func(address string) providers.Spec{
		"loadBalancerIP": func(address string) providers.Spec {
			spec := service("shop", "load-balancer-resource-group", azuresim.AddressGroup)
			spec.RequestedIP = address
			return spec
		},
		"ipv4": func(address string) providers.Spec {
			return service("shop", "load-balancer-resource-group", azuresim.AddressGroup, "load-balancer-ipv4", address)
		},
		"pip-name": func(string) providers.Spec {
			return service("shop", "load-balancer-resource-group", "addresses", "pip-name", "MINE", "dns-label-name", "shop")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := parallelFixture(t)
			for _, other := range strings.Fields("a b c d e f") {
				f.AddPublicIP(azuresim.AddressGroup, other, false)
			}
			address := f.AddPublicIP(azuresim.AddressGroup, "mine", false)
			for _, spec := range []providers.Spec{ask(address.String()), ask(address.String()), service("shop")} {
				if got := f.serve(spec, "node1"); !slices.Equal(got, []netip.Addr{address}) {
					t.Fatalf("got %v, want %v", got, address)
				}
				f.wantAdmitted(spec, client, true)
			}
			must(t, f.delete(service("shop")))
			f.wantNothingLeft()
			calls := f.Calls()
			if _, exists := f.PublicIP(azuresim.AddressGroup, "mine"); !exists || calls[azuresim.PutPublicIP]+calls[azuresim.DeletePublicIP] > 0 {
				t.Errorf("the IP exists: %t, after the calls %v", exists, calls)
			}
		})
	}
}

func TestPinningTheAddressThatAServiceHasChangesNothing(t *testing.T) {
	f := parallelFixture(t)
	for _, spec := range []providers.Spec{service("shop"), internal("office")} {
		spec.RequestedIP = f.ensure(spec)[0].String()
		if writes := f.writesDuring(func() { f.ensure(spec) }); len(writes) > 0 {
			t.Errorf("%s: %v", spec.Owner, writes)
		}
		must(t, f.delete(spec))
	}
	f.wantNothingLeft()
}

func TestAnEditThatWouldChangeTheAddressIsRefusedAndOnlyNarrows(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, after providers.Spec }{
		"another public IP":  {service("shop"), service("shop", "pip-name", "mine")},
		"another address":    {service("shop"), service("shop", "load-balancer-ipv4", "192.0.2.1")},
		"another private IP": {internal("shop"), internal("shop", "load-balancer-ipv4", "10.0.9.9")},
		"another subnet":     {internal("shop"), internal("shop", "load-balancer-internal-subnet", azuresim.BalancerSubnet)},
		"internal to public": {internal("shop"), service("shop")},
	} {
		t.Run(name, func(t *testing.T) {
			f := parallelFixture(t)
			f.AddPublicIP(azuresim.ResourceGroup, "mine", false)
			c.before.SourceRanges, c.after.SourceRanges = ranges("10.0.0.0/16"), ranges("10.0.7.0/24", "203.0.113.0/24")
			addresses := f.serve(c.before, "node1")

			f.wantRefused(c.after, providers.ReasonAddressChangeRefused, "undo the edit")
			f.wantAdmitted(c.before, neighbour, true)
			f.wantAdmitted(c.before, netip.MustParseAddr("10.0.8.8"), false)
			f.wantAdmitted(c.before, client, false)
			if got := f.ensure(c.before); !slices.Equal(got, addresses) {
				t.Errorf("the address went from %v to %v", addresses, got)
			}
		})
	}
}

func TestAnInternalServiceGetsTheAddressAndSubnetThatItAsksFor(t *testing.T) {
	f := parallelFixture(t)
	const address = "172.31.200.9"
	spec := internal("office", "load-balancer-internal-subnet", azuresim.BalancerSubnet, "load-balancer-ipv4", address)
	if got := f.ensure(spec); got[0].String() != address {
		t.Errorf("got %v, want %s", got, address)
	}
}

func TestFamiliesComeAndGoWhileTheFirstAddressStays(t *testing.T) {
	t.Parallel()
	for _, families := range [][]corev1.IPFamily{{corev1.IPv4Protocol, corev1.IPv6Protocol}, {corev1.IPv6Protocol, corev1.IPv4Protocol}} {
		t.Run(string(families[0]), func(t *testing.T) {
			f := parallelFixture(t)
			single, dual := withFamilies(service("shop"), families[0]), withFamilies(service("shop"), families...)
			first := f.serve(single, "node1", "node2")[0]
			resources := f.Report().Resources
			for _, spec := range []providers.Spec{single, dual, single} {
				addresses := f.serve(spec, "node1", "node2")
				if len(addresses) != len(spec.Families) || addresses[0] != first || first.Is6() != (families[0] == corev1.IPv6Protocol) {
					t.Fatalf("%v has %v, after %v", spec.Families, addresses, first)
				}
				f.awaitHealth(spec, health{"node1": providers.Healthy, "node2": providers.Healthy})
				for _, address := range addresses {
					from := map[bool]netip.Addr{false: client, true: netip.MustParseAddr("2001:db8:ffff::1")}[address.Is6()]
					if !f.Cloud.Admits(from, netip.AddrPortFrom(address, 80), "TCP") {
						t.Errorf("%s is closed", address)
					}
				}
			}
			if got := f.Report().Resources; got != resources {
				t.Errorf("%d resources became %d", resources, got)
			}
			must(t, f.delete(single))
			f.wantNothingLeft()
		})
	}
}

func TestTheDNSLabelFollowsItsAnnotation(t *testing.T) {
	f := parallelFixture(t)
	address := f.ensure(service("shop"))
	for _, label := range []string{"shop", "store", ""} {
		got := f.ensure(service("shop", "dns-label-name", label))
		hostname := f.Report().LoadBalancers[0].Hostname
		if first, _, _ := strings.Cut(hostname, "."); first != label || !slices.Equal(got, address) {
			t.Errorf("label %q gave %q at %v, which was %v", label, hostname, got, address)
		}
	}
}

func TestWhatLacksOurTagsIsLeftAlone(t *testing.T) {
	f := parallelFixture(t)
	spec, name := service("shop"), publicBalancer+"-uid-shop-v4"
	f.AddPublicIP(azuresim.ResourceGroup, name, false)
	f.wantRefused(spec, providers.ReasonOwnershipConflict, name)
	must(t, f.delete(spec))
	if _, exists := f.PublicIP(azuresim.ResourceGroup, name); !exists {
		t.Error("the IP was deleted")
	}

	f.ensure(service("other"))
	f.editBalancer(func(b *armnetwork.LoadBalancer) { b.Tags = nil })
	if writes := f.writesDuring(func() { f.wantRefused(service("third"), providers.ReasonOwnershipConflict, publicBalancer) }); len(writes) > 0 {
		t.Errorf("wrote %v", writes)
	}
}

func TestListGivesBackLongNamesWholeOrNotAtAll(t *testing.T) {
	f := parallelFixture(t)
	f.AddPublicIP(azuresim.ResourceGroup, "mine", false)
	specs := []providers.Spec{service("a"), internal("b"), service("c", "pip-name", "mine")}
	for i := range specs {
		specs[i].Owner.Namespace, specs[i].Owner.Name = strings.Repeat("n", 63), strings.Repeat(specs[i].Owner.Name, 63)
	}
	specs[1].SourceRanges = nil
	f.ensureAll(specs)
	wantOwners := func(want ...providers.Owner) {
		t.Helper()
		f.restart()
		got, err := f.provider.List(t.Context())
		must(t, err)
		if len(got) != len(want) || slices.ContainsFunc(want, func(o providers.Owner) bool { return !slices.Contains(got, o) }) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
	}
	wantOwners(specs[0].Owner, specs[1].Owner, specs[2].Owner)

	must(t, finish(f.sdk.NewSecurityRulesClient().BeginDelete(t.Context(), azuresim.ResourceGroup, azuresim.SecurityGroup, publicBalancer+"-uid-b-v4-deny", nil)))
	specs[1].Owner = providers.Owner{UID: specs[1].Owner.UID}
	wantOwners(specs[0].Owner, specs[1].Owner, specs[2].Owner)
	must(t, each(specs, len(specs), f.delete))
	f.wantNothingLeft()
}

func TestConsentCostsNoAddressWhileTheNewOneCannotBeHad(t *testing.T) {
	f, spec := parallelFixture(t), service("shop")
	f.serve(spec, "node1")
	spec.Annotations = map[string]string{"lameduck.dev/replace-address": "the old one", "service.beta.kubernetes.io/azure-pip-name": "mine"}
	f.wantRefused(spec, providers.ReasonAddressUnavailable, "mine")
	f.AddPublicIP(azuresim.ResourceGroup, "mine", false)
	f.wantRefused(spec, providers.ReasonAddressChangeRefused, "undo the edit")
}
