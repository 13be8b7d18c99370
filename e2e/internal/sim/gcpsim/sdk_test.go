package gcpsim_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
)

func TestTheSDKGetsInWithDefaultCredentials(t *testing.T) {
	p := newProject(t, gcpsim.Options{PageSize: 1})
	p.build()
	server := httptest.NewServer(p)
	defer server.Close()
	for name, value := range p.Access(server.URL).Env {
		t.Setenv(name, value)
	}
	client, err := compute.NewNetworkEndpointGroupsRESTClient(t.Context(), option.WithEndpoint(server.URL))
	must(t, err)
	defer client.Close()

	group, err := client.Get(t.Context(), &computepb.GetNetworkEndpointGroupRequest{Project: gcpsim.Project, Zone: gcpsim.ZoneA, NetworkEndpointGroup: "web"})
	must(t, err)
	insert := &computepb.InsertNetworkEndpointGroupRequest{Project: gcpsim.Project, Zone: gcpsim.ZoneB, NetworkEndpointGroupResource: group}
	p.FailNextOperation("compute.networkEndpointGroups.insert", "QUOTA_EXCEEDED", 1)
	for _, want := range []int{http.StatusForbidden, 0, http.StatusConflict} {
		operation, err := client.Insert(t.Context(), insert)
		if err == nil {
			err = operation.Wait(t.Context())
		}
		got := &googleapi.Error{}
		if !errors.As(err, &got) {
			must(t, err)
		}
		equal(t, "the insert's error", got.Code, want)
	}

	sizes := map[string]int32{}
	for scope, err := range client.AggregatedList(t.Context(), &computepb.AggregatedListNetworkEndpointGroupsRequest{Project: gcpsim.Project}).All() {
		must(t, err)
		for _, group := range scope.Value.GetNetworkEndpointGroups() {
			sizes[scope.Key] = group.GetSize()
		}
	}
	equal(t, "the groups' sizes", sizes, map[string]int32{"zones/" + gcpsim.ZoneA: 2, "zones/" + gcpsim.ZoneB: 0})
}

// The SDK drops a field that it does not know, so a misspelt one would go unnoticed.
func TestAnswersHaveOnlyTheAPIsFields(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	p.build()
	p.admitProbers()
	p.patchService(`'localityLbPolicy':'WEIGHTED_MAGLEV','connectionTrackingPolicy':{'trackingMode':'PER_SESSION'},'subsetting':{'policy':'NONE'}`)
	for _, subnet := range []string{gcpsim.ExternalIPv6Subnet, gcpsim.InternalIPv6Subnet} {
		_, err := p.LaunchIn(subnet, netip.MustParseAddr("10.2.0.9"), gcpsim.Placement{Subnet: subnet, DualStack: true})
		must(t, err)
	}
	for _, c := range []struct {
		method, path, body string
		message            proto.Message
	}{
		{"GET", addresses, ``, &computepb.AddressList{}},
		{"GET", checks, ``, &computepb.HealthCheckList{}},
		{"GET", groups, ``, &computepb.NetworkEndpointGroupList{}},
		{"GET", services, ``, &computepb.BackendServiceList{}},
		{"GET", firewalls, ``, &computepb.FirewallList{}},
		{"GET", rules, ``, &computepb.ForwardingRuleList{}},
		{"GET", region, ``, &computepb.Region{}},
		{"GET", region + "/subnetworks", ``, &computepb.SubnetworkList{}},
		{"GET", gcpsim.Project + "/zones", ``, &computepb.ZoneList{}},
		{"GET", gcpsim.Project + "/global/networks", ``, &computepb.NetworkList{}},
		{"GET", gcpsim.Project + "/aggregated/instances", ``, &computepb.InstanceAggregatedList{}},
		{"POST", addresses, `{'name':'a'}`, &computepb.Operation{}},
		{"POST", services + "/web/getHealth", `{'group':'$group'}`, &computepb.BackendServiceGroupHealth{}},
		{"POST", groups + "/web/listNetworkEndpoints", `{'healthStatus':'SHOW'}`, &computepb.NetworkEndpointGroupsListNetworkEndpoints{}},
	} {
		text, err := p.AsUser(c.method, c.path, shorthand.Replace(c.body))
		must(t, err)
		if err := protojson.Unmarshal([]byte(text), c.message); err != nil || proto.Size(c.message) == 0 {
			t.Errorf("%s: %v in %s", c.path, err, text)
		}
	}
}
