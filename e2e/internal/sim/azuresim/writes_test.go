package azuresim_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	network "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
)

func TestLifeCycle(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	ips, ctx := a.NewPublicIPAddressesClient(), t.Context()
	ip := must(must(ips.BeginCreateOrUpdate(ctx, group, "web", standardIP(), nil)).PollUntilDone(ctx, nil))
	a.expect(a.put(layout()), "")
	a.expect(a.secure("web", securityRule(100, allow, "*", *ip.Properties.IPAddress)), "")
	report := a.Report()
	equal(t, "resources", report.Resources, 7)
	equal(t, "the address", report.LoadBalancers[0].Address, *ip.Properties.IPAddress)
	equal(t, "the IP's user", *must(ips.Get(ctx, group, "web", nil)).Properties.IPConfiguration.ID, lbID+"/frontendIPConfigurations/"+frontend)

	a.expect(finish(ips.BeginDelete(ctx, group, "web", nil)), "PublicIPAddressCannotBeDeleted")
	a.expect(finish(a.NewLoadBalancerBackendAddressPoolsClient().BeginDelete(ctx, group, lbName, "v4", nil)), "InvalidResourceReference")
	for range 2 {
		a.expect(finish(a.NewLoadBalancersClient().BeginDelete(ctx, group, lbName, nil)), "")
		a.expect(finish(ips.BeginDelete(ctx, group, "web", nil)), "")
		a.expect(finish(a.NewSecurityRulesClient().BeginDelete(ctx, group, azuresim.SecurityGroup, "web", nil)), "")
	}
	equal(t, "resources at the end", a.Report().Resources, 0)

	equal(t, "the vendor's are untouched", a.VendorUntouched(), true)
	vendor := must(a.NewLoadBalancersClient().Get(ctx, group, azuresim.VendorBalancer, nil)).LoadBalancer
	a.expect(finish(a.NewLoadBalancersClient().BeginCreateOrUpdate(ctx, group, azuresim.VendorBalancer, vendor, nil)), "")
	equal(t, "the vendor's are untouched after an echo", a.VendorUntouched(), false)
}

func TestETags(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	a.serve(members{})
	before := a.get()
	equal(t, "the pool's ETag", *before.Properties.BackendAddressPools[0].Etag, *before.Etag)
	a.expect(finish(a.beginPut(a.withHeader("If-None-Match", "*"), layout())), "PreconditionFailed")

	a.expect(finish(a.beginFill(a.withHeader("If-Match", *before.Etag), members{"10.0.0.4": "None"})), "")
	a.expect(finish(a.beginPut(a.withHeader("If-Match", *before.Etag), before)), "PreconditionFailed")

	after := a.get()
	a.expect(finish(a.beginPut(a.withHeader("If-Match", *after.Etag), after)), "")
	equal(t, "the members after an echo", a.Members(lbName)["v4"], members{"10.0.0.4": "None"})

	// The ETag in the answer to a write is stale once the write has ended.
	var response *http.Response
	second := must(a.beginPut(policy.WithCaptureResponse(t.Context(), &response), layout()))
	var started network.LoadBalancer
	must(0, runtime.UnmarshalAsJSON(response, &started))
	a.expect(finish(second, nil), "")
	a.expect(finish(a.beginPut(a.withHeader("If-Match", *started.Etag), layout())), "PreconditionFailed")
}

func TestUnfinishedOperations(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: frozen})
	ips, ctx := a.NewPublicIPAddressesClient(), t.Context()
	must(ips.BeginCreateOrUpdate(ctx, group, "new", standardIP(), nil))
	properties := must(ips.Get(ctx, group, "new", nil)).Properties
	equal(t, "the new IP's state", *properties.ProvisioningState, network.ProvisioningStateUpdating)
	equal(t, "the new IP's address", properties.IPAddress, nil)
	early := layout()
	early.Properties.FrontendIPConfigurations[0] = publicFrontend(frontend, "new")
	a.expect(a.put(early), "RetryableError")

	a.AddPublicIP(group, "web", false)
	first := must(a.beginPut(ctx, layout()))
	a.expect(a.fill(members{}), "RetryableError")
	a.expect(finish(a.NewLoadBalancersClient().BeginDelete(ctx, group, lbName, nil)), "RetryableError")
	must(a.beginPut(ctx, layout()))
	poll, err := first.Poll(ctx)
	must(0, err)
	defer poll.Body.Close()
	a.expect(code(first.Result(ctx)), "Canceled")
	equal(t, "the balancer's state", *a.get().Properties.ProvisioningState, network.ProvisioningStateUpdating)

	must(a.beginSecure("one", securityRule(100, allow, "*", "*")))
	a.expect(a.secure("two", securityRule(101, allow, "*", "*")), "RetryableError")
}

func TestBalancerWritesAndMembers(t *testing.T) {
	old, changed := members{"10.0.0.4": "Down", "10.0.0.5": "None"}, members{"10.0.0.4": "None", "10.0.0.6": "None"}
	for name, test := range map[string]struct {
		quirks       azuresim.Quirks
		inline, want members
	}{
		"no list":                {want: old},
		"no list, dropped":       {quirks: azuresim.Quirks{DropUnechoedMembers: true}, want: members{}},
		"a list":                 {inline: changed, want: changed},
		"a list, ignored":        {azuresim.Quirks{DropInlineAddresses: true}, changed, old},
		"a list, with both":      {azuresim.Quirks{DropInlineAddresses: true, DropUnechoedMembers: true}, changed, members{"10.0.0.4": "Down"}},
		"a full echo, with both": {azuresim.Quirks{DropInlineAddresses: true, DropUnechoedMembers: true}, old, old},
	} {
		a := newAccount(t, azuresim.Options{Speedup: brisk, Quirks: test.quirks})
		a.serve(old)
		model := layout()
		if test.inline != nil {
			model.Properties.BackendAddressPools[0] = new(poolOf(test.inline))
		}
		a.expect(a.put(model), "")
		equal(t, name, a.Members(lbName)["v4"], test.want)
	}
}

func TestInternalFrontendsKeepTheirAddresses(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	model := layout()
	model.Properties.FrontendIPConfigurations[0] = internalFrontend(frontend, azuresim.BalancerSubnet, "")
	a.expect(a.put(model), "")
	first := a.Report().LoadBalancers[0]
	equal(t, "internal", first.Internal, true)

	// This one's name has no room for the Service's.
	model.Properties.FrontendIPConfigurations = append([]*network.FrontendIPConfiguration{internalFrontend("uid-long_v4", azuresim.BalancerSubnet, "")}, model.Properties.FrontendIPConfigurations...)
	a.expect(a.put(model), "")
	described := securityRule(100, allow, "*", "*")
	described.Description = new("default/long")
	a.expect(a.secure("lameduck-cluster-uid-long-v4-allow", described), "")
	balancers := a.Report().LoadBalancers
	equal(t, "the first Service", balancers[1], first)
	equal(t, "the second Service", []string{balancers[0].Service, balancers[0].Address}, []string{"default/long", "172.31.255.253"})
}

func TestQuotas(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	a.serve(members{"10.0.0.4": "None"})
	withRules := func(count int32) network.LoadBalancer {
		model := layout()
		for port := range count - 1 {
			model.Properties.LoadBalancingRules = append(model.Properties.LoadBalancingRules, balancingRule(fmt.Sprint("rule", port), frontend, 1000+port))
		}
		return model
	}
	a.expect(a.put(withRules(301)), "LoadBalancingRulesPerNicLimitReached")
	a.expect(a.put(withRules(3)), "")

	a.SetQuotas(azuresim.Quotas{RulesPerMember: 1, PublicIPs: 2, SecurityRules: 1, LoadBalancers: 2})
	a.expect(a.put(withRules(2)), "")
	a.expect(a.fill(members{"10.0.0.4": "Down"}), "")
	a.expect(a.fill(members{"10.0.0.5": "None"}), "LoadBalancingRulesPerNicLimitReached")
	a.expect(finish(a.NewPublicIPAddressesClient().BeginCreateOrUpdate(t.Context(), group, "ip", standardIP(), nil)), "PublicIPCountLimitReached")
	a.expect(finish(a.NewLoadBalancersClient().BeginCreateOrUpdate(t.Context(), group, "other", layout(), nil)), "LoadBalancerCountLimitReached")
	a.expect(a.secure("web", securityRule(100, allow, "*", "*")), "SecurityRuleCountLimitReached")
}
