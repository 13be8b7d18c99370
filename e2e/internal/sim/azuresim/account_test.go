package azuresim_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	network "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"github.com/google/go-cmp/cmp"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

const (
	// frozen is a speed at which no delay ends and no bucket refills during a test.
	frozen = 1e-6
	// brisk is a speed at which every delay is a small fraction of a second.
	brisk = 500

	allow, deny = network.SecurityRuleAccessAllow, network.SecurityRuleAccessDeny

	group    = azuresim.ResourceGroup
	inGroup  = "/subscriptions/" + azuresim.Subscription + "/resourceGroups/" + group + "/providers/Microsoft.Network/"
	vnetID   = inGroup + "virtualNetworks/" + azuresim.VNet
	lbName   = "lb"
	lbID     = inGroup + "loadBalancers/" + lbName
	frontend = "uid-web_v4_default_web"
)

// account is a simulated subscription and the real SDK's clients for it.
type account struct {
	*azuresim.Cloud
	*network.ClientFactory
	t *testing.T
}

type staticToken string

func (s staticToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(s), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func newAccount(t *testing.T, options azuresim.Options) *account {
	simulated := azuresim.New(options)
	server := httptest.NewServer(simulated)
	t.Cleanup(server.Close)
	return &account{Cloud: simulated, ClientFactory: clients(server, staticToken(azuresim.Token)), t: t}
}

func clientOptions(server *httptest.Server) policy.ClientOptions {
	return policy.ClientOptions{
		Cloud: cloud.Configuration{
			ActiveDirectoryAuthorityHost: server.URL,
			Services:                     map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: server.URL, Audience: server.URL}},
		},
		Transport: server.Client(), Retry: policy.RetryOptions{MaxRetries: -1}, InsecureAllowCredentialWithHTTP: true,
	}
}

func clients(server *httptest.Server, credential azcore.TokenCredential) *network.ClientFactory {
	return must(network.NewClientFactory(azuresim.Subscription, credential, &arm.ClientOptions{ClientOptions: clientOptions(server), DisableRPRegistration: true}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// code is a call's error code, or "" if it succeeded.
func code[T any](_ T, err error) string {
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return refusal.ErrorCode
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

// finish waits for an operation, and returns the code of its error or its refusal.
func finish[T any](poller *runtime.Poller[T], err error) string {
	if err != nil {
		return code(poller, err)
	}
	return code(poller.PollUntilDone(context.Background(), nil))
}

func (a *account) expect(got, want string) {
	a.t.Helper()
	if got != want {
		a.t.Fatalf("got the error code %q, want %q", got, want)
	}
}

func (a *account) withHeader(name, text string) context.Context {
	return policy.WithHTTPHeader(a.t.Context(), http.Header{name: {text}})
}

func ref(id string) *network.SubResource { return &network.SubResource{ID: &id} }

func standardIP() network.PublicIPAddress {
	return network.PublicIPAddress{
		Location: new(azuresim.Location), SKU: &network.PublicIPAddressSKU{Name: new(network.PublicIPAddressSKUNameStandard)},
		Properties: &network.PublicIPAddressPropertiesFormat{PublicIPAllocationMethod: new(network.IPAllocationMethodStatic)},
	}
}

func publicFrontend(name, ip string) *network.FrontendIPConfiguration {
	return &network.FrontendIPConfiguration{Name: &name, Properties: &network.FrontendIPConfigurationPropertiesFormat{
		PublicIPAddress: &network.PublicIPAddress{ID: new(inGroup + "publicIPAddresses/" + ip)},
	}}
}

func internalFrontend(name, subnet, address string) *network.FrontendIPConfiguration {
	properties := &network.FrontendIPConfigurationPropertiesFormat{Subnet: &network.Subnet{ID: new(vnetID + "/subnets/" + subnet)}}
	if address != "" {
		properties.PrivateIPAddress, properties.PrivateIPAllocationMethod = &address, new(network.IPAllocationMethodStatic)
	}
	return &network.FrontendIPConfiguration{Name: &name, Properties: properties}
}

func balancingRule(name, frontend string, port int32) *network.LoadBalancingRule {
	return &network.LoadBalancingRule{Name: &name, Properties: &network.LoadBalancingRulePropertiesFormat{
		FrontendIPConfiguration: ref(lbID + "/frontendIPConfigurations/" + frontend),
		BackendAddressPool:      ref(lbID + "/backendAddressPools/v4"), Probe: ref(lbID + "/probes/http"),
		Protocol: new(network.TransportProtocolTCP), FrontendPort: &port, BackendPort: &port, EnableFloatingIP: new(true), EnableTCPReset: new(true),
	}}
}

// layout is a balancer with a rule for port 80 of the public IP "web", and a pool that lists no members.
func layout() network.LoadBalancer {
	return network.LoadBalancer{
		Location: new(azuresim.Location), SKU: &network.LoadBalancerSKU{Name: new(network.LoadBalancerSKUNameStandard)},
		Tags: map[string]*string{"lameduck-cluster": new("test")},
		Properties: &network.LoadBalancerPropertiesFormat{
			FrontendIPConfigurations: []*network.FrontendIPConfiguration{publicFrontend(frontend, "web")},
			BackendAddressPools:      []*network.BackendAddressPool{{Name: new("v4")}},
			LoadBalancingRules:       []*network.LoadBalancingRule{balancingRule("web", frontend, 80)},
			Probes: []*network.Probe{{Name: new("http"), Properties: &network.ProbePropertiesFormat{
				Protocol: new(network.ProbeProtocolHTTP), Port: new(int32(simtest.ProbePort)), RequestPath: new(simtest.ProbePath),
				IntervalInSeconds: new(int32(5)), ProbeThreshold: new(int32(2)),
			}}},
		},
	}
}

func (a *account) beginPut(ctx context.Context, model network.LoadBalancer) (*runtime.Poller[network.LoadBalancersClientCreateOrUpdateResponse], error) {
	return a.NewLoadBalancersClient().BeginCreateOrUpdate(ctx, group, lbName, model, nil)
}

func (a *account) put(model network.LoadBalancer) string {
	return finish(a.beginPut(a.t.Context(), model))
}

func (a *account) get() network.LoadBalancer {
	return must(a.NewLoadBalancersClient().Get(a.t.Context(), group, lbName, nil)).LoadBalancer
}

// members maps addresses to admin states.
type members = map[string]string

func poolOf(listed members) network.BackendAddressPool {
	properties := &network.BackendAddressPoolPropertiesFormat{VirtualNetwork: ref(vnetID), LoadBalancerBackendAddresses: []*network.LoadBalancerBackendAddress{}}
	for address, state := range listed {
		properties.LoadBalancerBackendAddresses = append(properties.LoadBalancerBackendAddresses, &network.LoadBalancerBackendAddress{
			Name:       new(fmt.Sprintf("%x", address)),
			Properties: &network.LoadBalancerBackendAddressPropertiesFormat{IPAddress: &address, AdminState: new(network.LoadBalancerBackendAddressAdminState(state))},
		})
	}
	return network.BackendAddressPool{Name: new("v4"), Properties: properties}
}

func (a *account) beginFill(ctx context.Context, listed members) (*runtime.Poller[network.LoadBalancerBackendAddressPoolsClientCreateOrUpdateResponse], error) {
	return a.NewLoadBalancerBackendAddressPoolsClient().BeginCreateOrUpdate(ctx, group, lbName, "v4", poolOf(listed), nil)
}

func (a *account) fill(listed members) string { return finish(a.beginFill(a.t.Context(), listed)) }

// serve makes layout's balancer with these members, and returns its address.
func (a *account) serve(listed members) netip.Addr {
	a.t.Helper()
	address := a.AddPublicIP(group, "web", false)
	a.expect(a.put(layout()), "")
	a.expect(a.fill(listed), "")
	return address
}

func securityRule(priority int32, access network.SecurityRuleAccess, from, to string) *network.SecurityRulePropertiesFormat {
	return &network.SecurityRulePropertiesFormat{
		Priority: &priority, Access: &access, Direction: new(network.SecurityRuleDirectionInbound), Protocol: new(network.SecurityRuleProtocolTCP),
		SourceAddressPrefix: &from, SourcePortRange: new("*"), DestinationAddressPrefix: &to, DestinationPortRange: new("80"),
	}
}

func (a *account) beginSecure(name string, rule *network.SecurityRulePropertiesFormat) (*runtime.Poller[network.SecurityRulesClientCreateOrUpdateResponse], error) {
	return a.NewSecurityRulesClient().BeginCreateOrUpdate(a.t.Context(), group, azuresim.SecurityGroup, name, network.SecurityRule{Properties: rule}, nil)
}

func (a *account) secure(name string, rule *network.SecurityRulePropertiesFormat) string {
	return finish(a.beginSecure(name, rule))
}

// awaitStates waits for the states of node1, node2 and so on.
func (a *account) awaitStates(states ...sim.TargetState) {
	a.t.Helper()
	var want []sim.Target
	for i, state := range states {
		want = append(want, sim.Target{Node: fmt.Sprint("node", i+1), State: state})
	}
	simtest.Eventually(a.t, fmt.Sprint("the targets are ", want), func() bool { return cmp.Equal(a.Report().LoadBalancers[0].Targets, want) })
}
