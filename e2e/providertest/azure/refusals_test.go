package azure

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestBadInputNamesItsCauseAndLeavesNothing(t *testing.T) {
	t.Parallel()
	const subnet, ipv4 = "load-balancer-internal-subnet", "load-balancer-ipv4"
	quota := func(q azuresim.Quotas) func(*fixture) { return func(f *fixture) { f.SetQuotas(q) } }
	neighbourHas := func(spec providers.Spec) func(*fixture) {
		return func(f *fixture) {
			f.AddPublicIP(azuresim.ResourceGroup, "mine", false)
			f.AddPublicIP(azuresim.ResourceGroup, "six", true)
			f.ensure(spec)
		}
	}
	for name, c := range map[string]struct {
		prepare func(*fixture)
		spec    providers.Spec
		reason  providers.Reason
		mention string
	}{
		"unknown subnet": {nil, internal("bad", subnet, "nowhere"), providers.ReasonNoSubnets, "nowhere"},
		"full subnet":    {nil, internal("bad", subnet, azuresim.FullSubnet), providers.ReasonNoSubnets, "SubnetIsFull"},
		"no subnet": {
			func(f *fixture) { delete(f.config, "subnetName"); f.restart() }, internal("bad"), providers.ReasonNoSubnets, "subnetName",
		},
		"address outside the subnet": {nil, internal("bad", ipv4, "192.168.0.9"), providers.ReasonAddressUnavailable, "192.168.0.9"},
		"private address in use": {
			neighbourHas(internal("first", ipv4, "10.0.9.9")), internal("bad", ipv4, "10.0.9.9"), providers.ReasonAddressUnavailable, "PrivateIPAddressInUse",
		},
		"unknown public address": {nil, service("bad", ipv4, "192.0.2.1"), providers.ReasonAddressUnavailable, "192.0.2.1"},
		"unknown group":          {nil, service("bad", "pip-name", "mine", "load-balancer-resource-group", "gone"), providers.ReasonAddressUnavailable, "gone"},
		"public IP in use": {
			neighbourHas(service("first", "pip-name", "mine")), service("bad", "pip-name", "mine"), providers.ReasonAddressUnavailable, "in use",
		},
		"public IP of the other family": {neighbourHas(service("first")), service("bad", "pip-name", "six"), providers.ReasonAddressUnavailable, "IPv4"},
		"DNS label in use": {
			neighbourHas(service("first", "dns-label-name", "shop")), service("bad", "dns-label-name", "shop"), providers.ReasonAddressUnavailable, "DnsRecordInUse",
		},
		"unknown service tag": {nil, service("bad", "allowed-service-tags", "Nobody"), providers.ReasonInvalidService, "Nobody"},
		"public IP quota":     {quota(azuresim.Quotas{PublicIPs: 1}), service("bad"), providers.ReasonQuotaExceeded, "PublicIPCountLimitReached"},
		"balancer quota":      {quota(azuresim.Quotas{LoadBalancers: 1}), service("bad"), providers.ReasonQuotaExceeded, "LoadBalancerCountLimitReached"},
		"security rule quota": {quota(azuresim.Quotas{SecurityRules: 1}), service("bad"), providers.ReasonQuotaExceeded, "SecurityRuleCountLimitReached"},
	} {
		t.Run(name, func(t *testing.T) {
			f := parallelFixture(t)
			if c.prepare != nil {
				c.prepare(f)
			}
			before := f.Report().Resources
			f.wantRefused(c.spec, c.reason, c.mention)
			if after := f.Report().Resources; after != before {
				t.Errorf("%d resources became %d", before, after)
			}
		})
	}
}

func TestAnUnknownSecurityGroupIsNamedBeforeAnyWrite(t *testing.T) {
	f := parallelFixture(t)
	f.config["securityGroupName"] = "nowhere"
	f.restart()
	writes := f.writesDuring(func() {
		if _, err := f.tryEnsure(service("shop")); !strings.Contains(fmt.Sprint(err), "securityGroupName") {
			t.Errorf("got %v", err)
		}
	})
	if len(writes) > 0 {
		t.Errorf("wrote %v", writes)
	}
}

func TestAServiceThatHasServedSurvivesARefusal(t *testing.T) {
	f := parallelFixture(t)
	spec := service("shop")
	f.serve(spec, "node1")
	f.Deny("Microsoft.Network/loadBalancers/write")
	spec.Ports = append(spec.Ports, tls)
	f.wantRefused(spec, providers.ReasonPermissionDenied, "loadBalancers/write")
	f.wantAdmitted(spec, client, true)
}

func TestTheRuleLimitIsReportedBeforeAnyWrite(t *testing.T) {
	f := parallelFixture(t)
	withPorts := func(spec providers.Spec, count int32) providers.Spec {
		spec.Ports = nil
		for i := range count {
			spec.Ports = append(spec.Ports, providers.Port{Protocol: web.Protocol, Port: web.Port + i})
		}
		return spec
	}
	f.ensure(withPorts(internal("big"), 298))
	if writes := f.writesDuring(func() { f.wantRefused(withPorts(service("shop"), 3), providers.ReasonQuotaExceeded, "300") }); len(writes) > 0 {
		t.Errorf("wrote %v", writes)
	}

	results := f.ensureTogether(services(4))
	refused := 0
	for _, err := range results {
		if err != nil {
			f.wantRefusal(err, providers.ReasonQuotaExceeded, "300")
			refused++
		}
	}
	if refused != 2 {
		t.Errorf("%d of four Services were refused, with room for two", refused)
	}
}

// ensureTogether returns each Service's result by its name.
func (f *fixture) ensureTogether(specs []providers.Spec) map[string]error {
	var mu sync.Mutex
	results := map[string]error{}
	must(f.t, each(specs, len(specs), func(spec providers.Spec) error {
		_, err := f.tryEnsure(spec)
		mu.Lock()
		defer mu.Unlock()
		results[spec.Owner.Name] = err
		return nil
	}))
	return results
}

func TestOneBadServiceDoesNotStopTheOthersInItsBatch(t *testing.T) {
	f := parallelFixture(t)
	f.ensure(internal("first", "load-balancer-ipv4", "10.0.9.9"))
	specs := []providers.Spec{internal("bad", "load-balancer-ipv4", "10.0.9.9")}
	for i := range 7 {
		specs = append(specs, internal(fmt.Sprint("good", i)))
	}
	// The subnet is the last thing read, so they all reach the writer together.
	var arrived sync.WaitGroup
	arrived.Add(len(specs))
	f.interceptWith(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/subnets/") {
			arrived.Done()
			arrived.Wait()
		}
		return false
	})
	results := f.ensureTogether(specs)
	f.wantRefusal(results["bad"], providers.ReasonAddressUnavailable, "10.0.9.9")
	for _, spec := range specs[1:] {
		must(t, results[spec.Owner.Name])
	}
	if got := len(f.Report().LoadBalancers); got != len(specs) {
		t.Errorf("the cloud has %d Services, want %d", got, len(specs))
	}
}

func TestADeletedResourceGroupCountsAsDeleted(t *testing.T) {
	f := parallelFixture(t)
	spec := service("shop")
	f.serve(spec, "node1")
	f.DeleteResourceGroup(azuresim.ResourceGroup)
	must(t, f.delete(spec))
	if owners, err := f.provider.List(t.Context()); err != nil || len(owners) > 0 {
		t.Errorf("List returned %v, %v", owners, err)
	}
}

func TestOtherFailuresDoNotCountAsDeleted(t *testing.T) {
	t.Parallel()
	const triesPerCall = 3
	for _, c := range []struct {
		fault azuresim.Fault
		times int
	}{
		{azuresim.Fault{Status: http.StatusForbidden, Code: "AuthorizationFailed"}, 1},
		{azuresim.Fault{Status: http.StatusNotFound, Code: "SubscriptionNotFound"}, 1},
		{azuresim.Fault{Status: http.StatusTooManyRequests, Code: "SubscriptionRequestsThrottled"}, triesPerCall},
		{azuresim.Fault{Status: http.StatusServiceUnavailable, Code: "ServiceUnavailable"}, triesPerCall},
	} {
		t.Run(c.fault.Code, func(t *testing.T) {
			f := parallelFixture(t)
			spec := service("shop")
			f.ensure(spec)
			for _, call := range []string{azuresim.GetLoadBalancer, azuresim.DeleteLoadBalancer, azuresim.DeleteSecurityRule, azuresim.DeletePublicIP} {
				f.FailNext(call, c.fault, c.times)
				if err := f.delete(spec); err == nil || !strings.Contains(err.Error(), c.fault.Code) {
					t.Fatalf("%s: got %v", call, err)
				}
			}
			must(t, f.delete(spec))
			f.wantNothingLeft()
		})
	}
}
