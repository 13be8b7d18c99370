package azuresim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
)

func TestMalformedRequests(t *testing.T) {
	const (
		version = "?api-version=2025-03-01"
		ip      = inGroup + "publicIPAddresses/ip" + version
		valid   = `{"location":"eastus","sku":{"name":"Standard"},"properties":{"publicIPAllocationMethod":"Static"}}`
	)
	for name, test := range map[string]struct{ method, target, body, want string }{
		"valid":                {"PUT", ip, valid, ""},
		"another case":         {"GET", strings.ToUpper(inGroup+"loadBalancers/"+azuresim.VendorBalancer) + version, "", ""},
		"unknown field":        {"PUT", ip, strings.Replace(valid, `"Static"`, `"Static","colour":"red"`, 1), "InvalidRequestContent"},
		"null item":            {"PUT", lbID + version, `{"properties":{"probes":[null]}}`, "InvalidRequestContent"},
		"not JSON":             {"PUT", ip, "{", "InvalidRequestContent"},
		"no body":              {"PUT", ip, "null", "NotSimulated"},
		"slash in a name":      {"PUT", inGroup + "publicIPAddresses/a%2Fb" + version, valid, "InvalidResourceName"},
		"slash in a tag":       {"PUT", ip, `{"tags":{"a/b":"c"},` + valid[1:], "InvalidTagNameCharacters"},
		"another region":       {"PUT", ip, strings.Replace(valid, "eastus", "westus", 1), "LocationNotAvailableForResourceType"},
		"no version":           {"GET", lbID, "", "InvalidApiVersionParameter"},
		"unknown call":         {"PATCH", ip, valid, "NotSimulated"},
		"unknown subscription": {"GET", strings.Replace(ip, "2222", "9999", 1), "", "SubscriptionNotFound"},
		"unknown group":        {"GET", strings.Replace(ip, group, "other", 1), "", "ResourceGroupNotFound"},
		"unknown resource":     {"GET", ip, "", "ResourceNotFound"},
		"unknown child":        {"GET", vnetID + "/subnets/other" + version, "", "NotFound"},
	} {
		request := httptest.NewRequest(test.method, test.target, strings.NewReader(test.body))
		request.Header.Set("Authorization", "Bearer "+azuresim.Token)
		response := httptest.NewRecorder()
		azuresim.New(azuresim.Options{}).ServeHTTP(response, request)
		var body struct{ Error struct{ Code string } }
		must(0, json.Unmarshal(response.Body.Bytes(), &body))
		equal(t, name, body.Error.Code, test.want)
	}
}

func TestCredentials(t *testing.T) {
	cloud := azuresim.New(azuresim.Options{})
	server := httptest.NewTLSServer(cloud)
	defer server.Close()
	access := cloud.Access(server.URL)
	for name, text := range access.Env {
		t.Setenv(name, text)
	}
	var config struct{ TenantID, ResourceManagerEndpoint string }
	must(0, json.Unmarshal([]byte(access.CloudConfig), &config))
	equal(t, "the endpoint", config.ResourceManagerEndpoint, server.URL)
	tokenFile := filepath.Join(t.TempDir(), "token")
	must(0, os.WriteFile(tokenFile, []byte(azuresim.FederatedToken), 0o600))

	options := clientOptions(server)
	secret := func(text string) azcore.TokenCredential {
		return must(azidentity.NewClientSecretCredential(config.TenantID, azuresim.ClientID, text,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true}))
	}
	for name, test := range map[string]struct {
		credential azcore.TokenCredential
		refusal    string
	}{
		"managed identity": {credential: must(azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: options}))},
		"workload identity": {credential: must(azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, DisableInstanceDiscovery: true, TenantID: config.TenantID, ClientID: azuresim.ClientID, TokenFilePath: tokenFile,
		}))},
		"client secret": {credential: secret(azuresim.ClientSecret)},
		"wrong secret":  {secret("wrong"), "AADSTS7000215"},
		"wrong token":   {staticToken("wrong"), "InvalidAuthenticationToken"},
	} {
		got := code(clients(server, test.credential).NewVirtualNetworksClient().Get(t.Context(), group, azuresim.VNet, nil))
		if (got == "") != (test.refusal == "") || !strings.Contains(got, test.refusal) {
			t.Errorf("%s: got the error %q, want %q", name, got, test.refusal)
		}
	}
}

func TestListsArePagedWithinAGroup(t *testing.T) {
	a := newAccount(t, azuresim.Options{PageSize: 2})
	for i := range 5 {
		a.AddPublicIP(azuresim.AddressGroup, fmt.Sprint("ip", i), false)
	}
	var names []string
	for pager := a.NewPublicIPAddressesClient().NewListPager(strings.ToLower(azuresim.AddressGroup), nil); pager.More(); {
		for _, ip := range must(pager.NextPage(t.Context())).Value {
			names = append(names, *ip.Name)
		}
	}
	equal(t, "names", names, []string{"ip0", "ip1", "ip2", "ip3", "ip4"})
	equal(t, "calls", a.Calls(), map[string]int{azuresim.ListPublicIPs: 3})
}

func waitHeaders(err error) []string {
	refusal, _ := errors.AsType[*azcore.ResponseError](err)
	return []string{refusal.ErrorCode, refusal.RawResponse.Header.Get("Retry-After"), refusal.RawResponse.Header.Get("Retry-After-Ms")}
}

func TestThrottling(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: frozen})
	subnets := a.NewSubnetsClient()
	for range 250 {
		must(subnets.Get(t.Context(), group, azuresim.VNet, azuresim.NodeSubnet, nil))
	}
	_, err := subnets.Get(t.Context(), group, azuresim.VNet, azuresim.NodeSubnet, nil)
	equal(t, "the read after the burst", waitHeaders(err)[:2], []string{"SubscriptionRequestsThrottled", "1000000"})

	for range 200 {
		a.expect(code(a.NewLoadBalancerLoadBalancingRulesClient().BeginHealth(t.Context(), group, lbName, "web", nil)), "ResourceNotFound")
	}
	a.expect(a.put(layout()), "SubscriptionRequestsThrottled")
	report := a.Report()
	equal(t, "reads and writes", []int{report.Reads, report.Writes}, []int{451, 1})
}

func TestInjectedFaults(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	a.serve(members{"10.0.0.4": "None"})
	a.FailNext(azuresim.PutPool, azuresim.Fault{Status: http.StatusServiceUnavailable, Code: "Busy", RetryAfter: 10 * time.Second}, 1)
	a.CancelNext(azuresim.PutPool)

	_, err := a.beginFill(t.Context(), members{})
	equal(t, "the fault", waitHeaders(err), []string{"Busy", "1", "20"})
	a.expect(a.fill(members{}), "Canceled")
	equal(t, "the pool after both", a.Members(lbName)["v4"], members{"10.0.0.4": "None"})
	equal(t, "the addresses shown", len(a.get().Properties.BackendAddressPools[0].Properties.LoadBalancerBackendAddresses), 1)
	a.expect(a.fill(members{}), "")

	a.CancelNext(azuresim.PutPublicIP)
	a.expect(finish(a.NewPublicIPAddressesClient().BeginCreateOrUpdate(t.Context(), group, "ip", standardIP(), nil)), "Canceled")
	_, exists := a.PublicIP(group, "ip")
	equal(t, "the cancelled IP exists", exists, false)
}

func TestRoleActions(t *testing.T) {
	const prefix = "Microsoft.Network/"
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	a.serve(members{"10.0.0.4": "None"})
	equal(t, "actions", a.Actions(), []string{
		prefix + "loadBalancers/backendAddressPools/read", prefix + "loadBalancers/backendAddressPools/write",
		prefix + "loadBalancers/read", prefix + "loadBalancers/write", prefix + "locations/operations/read",
		prefix + "publicIPAddresses/join/action", prefix + "virtualNetworks/joinLoadBalancer/action",
	})
	for action, want := range map[string]string{"loadBalancers/write": "AuthorizationFailed", "publicIPAddresses/join/action": "LinkedAuthorizationFailed"} {
		a.Deny(prefix + action)
		a.expect(a.put(layout()), want)
		a.Allow(prefix + action)
	}
	a.expect(a.put(layout()), "")
}

func TestFollowUps(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	a.serve(members{})
	equal(t, "follow-ups", a.FollowUps(), a.Report().Reads)
	a.get()
	equal(t, "follow-ups after a second GET", a.FollowUps(), a.Report().Reads-1)
}

func TestDeleteResourceGroup(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	a.serve(members{})
	a.expect(a.secure("web", securityRule(100, allow, "*", "*")), "")
	a.DeleteResourceGroup(group)
	a.expect(finish(a.NewLoadBalancersClient().BeginDelete(t.Context(), group, lbName, nil)), "ResourceGroupNotFound")
	equal(t, "resources", a.Report().Resources, 0)
}
