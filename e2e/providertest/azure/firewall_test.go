package azure

import (
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestSourceRangesHoldInsideTheVirtualNetwork(t *testing.T) {
	f := parallelFixture(t)
	spec := internal("office")
	for _, step := range []struct {
		ranges   []string
		admitted bool
	}{
		{[]string{"0.0.0.0/0"}, true},
		{[]string{"10.0.8.0/24"}, false},
		{[]string{"10.0.0.0/16", "10.0.7.0/24", "2001:db8::/32"}, true},
		{nil, false},
		{[]string{"0.0.0.0/0"}, true},
	} {
		spec.SourceRanges = ranges(step.ranges...)
		f.serve(spec, "node1")
		f.wantAdmitted(spec, neighbour, step.admitted)
	}
}

func TestARestrictedServiceIsNeverOpenOnTheWay(t *testing.T) {
	f := parallelFixture(t)
	f.serve(internal("open"), "node1")
	spec := internal("office")
	spec.SourceRanges = ranges("10.0.8.0/24")
	f.interceptWith(func(http.ResponseWriter, *http.Request) bool {
		for _, port := range []providers.Port{web, dns} {
			if f.Admits(spec.Owner, neighbour, port.Protocol, port.Port) {
				t.Errorf("port %d is open", port.Port)
			}
		}
		return false
	})
	f.ensure(spec)
	f.wantAdmitted(spec, netip.MustParseAddr("10.0.8.8"), true)
	edited := spec
	edited.Ports = []providers.Port{dns}
	f.ensure(edited)
	must(t, f.delete(edited))
}

func TestAnnotationsAdmitRangesAndServiceTags(t *testing.T) {
	f := parallelFixture(t)
	frontDoor, office := netip.MustParseAddr("198.51.100.7"), netip.MustParseAddr("192.0.2.7")
	f.SetServiceTag("AzureFrontDoor.Backend", ranges("198.51.100.0/24")...)
	f.serve(service("shop"), "node1")

	spec := service("shop", "allowed-service-tags", "AzureFrontDoor.Backend", "allowed-ip-ranges", "192.0.2.1/24,\n typo")
	f.ensure(spec)
	f.wantAdmitted(spec, frontDoor, true)
	f.wantAdmitted(spec, office, true)
	f.wantAdmitted(spec, client, false)

	f.ensure(service("shop", "allowed-ip-ranges", "typo"))
	for _, from := range []netip.Addr{frontDoor, office, client} {
		f.wantAdmitted(spec, from, false)
	}
}

func TestWhatAzureRefusesNeverLeavesAServiceOpen(t *testing.T) {
	t.Parallel()
	t.Run("an unknown service tag", func(t *testing.T) {
		f := parallelFixture(t)
		f.serve(service("shop"), "node1")
		spec := service("shop", "allowed-service-tags", "Nobody", "allowed-ip-ranges", "192.0.2.0/24")
		f.wantRefused(spec, providers.ReasonInvalidService, "Nobody")
		f.wantAdmitted(spec, client, false)
		f.wantAdmitted(spec, netip.MustParseAddr("192.0.2.7"), true)
		f.ensure(service("other"))
	})
	t.Run("too many ranges", func(t *testing.T) {
		f := parallelFixture(t)
		spec := service("shop")
		f.serve(spec, "node1")
		f.SetQuotas(azuresim.Quotas{SecurityAddresses: 4})
		spec.SourceRanges = ranges("192.0.2.1/32", "192.0.2.3/32", "192.0.2.5/32", "192.0.2.7/32", "192.0.2.9/32")
		f.wantRefused(spec, providers.ReasonQuotaExceeded, "SecurityRuleAddressesLimitReached")
		f.wantAdmitted(spec, client, false)
	})
}

func TestAPriorityThatAnotherClusterTakesFirstIsGivenUp(t *testing.T) {
	f := parallelFixture(t)
	rival := *f
	rival.provider = f.NewProvider("rival")
	var raced atomic.Bool
	f.interceptWith(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/securityRules/") && !raced.Swap(true) {
			if _, err := rival.tryEnsure(service("theirs")); err != nil {
				t.Error(err)
			}
		}
		return false
	})
	f.serve(service("ours"), "node1")
	rival.setTargets(service("theirs"), "node1")
	f.wantAdmitted(service("ours"), client, true)
	f.wantAdmitted(service("theirs"), client, true)
	if got := f.Calls()[azuresim.PutSecurityRule]; got != 3 {
		t.Errorf("%d rule writes, want two and one that was refused", got)
	}
}

func TestARuleThatWasWidenedByHandIsMended(t *testing.T) {
	f := parallelFixture(t)
	spec := service("shop", "allowed-ip-ranges", "192.0.2.0/24")
	f.serve(spec, "node1")
	rules, name := f.sdk.NewSecurityRulesClient(), publicBalancer+"-uid-shop-v4-tcp"
	rule, err := rules.Get(t.Context(), azuresim.ResourceGroup, azuresim.SecurityGroup, name, nil)
	must(t, err)
	rule.Properties.SourceAddressPrefix = new("*")
	must(t, finish(rules.BeginCreateOrUpdate(t.Context(), azuresim.ResourceGroup, azuresim.SecurityGroup, name, armnetwork.SecurityRule{Properties: rule.Properties}, nil)))
	f.wantAdmitted(spec, client, true)
	f.ensure(spec)
	f.wantAdmitted(spec, client, false)
}
