package gcp

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/googleapi"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lameduck-lb/lameduck/providers"
)

// pageSize is the API's default.
const pageSize = 500

type endpointPage = computepb.NetworkEndpointGroupsListNetworkEndpoints

func (c *cloud) listEndpoints(ctx context.Context, key groupKey) (listing, error) {
	l := listing{health: map[providers.Instance]providers.Health{}, askedAt: time.Now()}
	for query := (url.Values{}); ; {
		page, err := try(ctx, c.reads, "list the endpoints of "+key.name+" in "+key.zone, func() (*endpointPage, error) { return c.endpointPage(ctx, key, query) })
		for _, endpoint := range page.GetItems() {
			l.health[instanceIn(key.zone, nameIn(endpoint.GetNetworkEndpoint().GetInstance()))] = healthOf(endpoint.GetHealths())
		}
		if err != nil || page.GetNextPageToken() == "" {
			return l, err
		}
		query.Set("pageToken", page.GetNextPageToken())
	}
}

// endpointPage does without the SDK's ListNetworkEndpoints. That sends its whole
// request as the body, which puts healthStatus where the API does not look for it.
func (c *cloud) endpointPage(ctx context.Context, key groupKey, query url.Values) (*endpointPage, error) {
	link := c.endpoint + "/compute/v1/" + *c.groupLink(key) + "/listNetworkEndpoints?" + query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, link, strings.NewReader(`{"healthStatus":"SHOW"}`))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if err := googleapi.CheckResponse(reply); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, err
	}
	page := &endpointPage{}
	return page, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, page)
}

// healthOf is the worst over the forwarding rules and families. A family that is
// not served is UNKNOWN for good, so that counts only if nothing else is known.
func healthOf(reports []*computepb.HealthStatusForNetworkEndpoint) providers.Health {
	var states []string
	for _, report := range reports {
		states = append(states, report.GetHealthState(), report.GetIpv6HealthState())
	}
	switch {
	case slices.Contains(states, "DRAINING"):
		return providers.Draining
	case slices.Contains(states, "UNHEALTHY"):
		return providers.Unhealthy
	case slices.Contains(states, "HEALTHY"):
		return providers.Healthy
	}
	return providers.Pending
}

func endpointsOf(instances []providers.Instance) []*computepb.NetworkEndpoint {
	endpoints := make([]*computepb.NetworkEndpoint, len(instances))
	for i, instance := range instances {
		endpoints[i] = &computepb.NetworkEndpoint{Instance: new(nameIn(string(instance)))}
	}
	return endpoints
}

// attach also cancels the drain of an endpoint that is being detached.
func (c *cloud) attach(ctx context.Context, key groupKey, endpoints []*computepb.NetworkEndpoint) (*operation, error) {
	return c.start(ctx, "attach endpoints to "+key.name+" in "+key.zone, func(id *string) (*compute.Operation, error) {
		return c.groups.AttachNetworkEndpoints(ctx, &computepb.AttachNetworkEndpointsNetworkEndpointGroupRequest{
			Project: c.project, Zone: key.zone, NetworkEndpointGroup: key.name, RequestId: id,
			NetworkEndpointGroupsAttachEndpointsRequestResource: &computepb.NetworkEndpointGroupsAttachEndpointsRequest{NetworkEndpoints: endpoints},
		})
	})
}

func (c *cloud) detach(ctx context.Context, key groupKey, endpoints []*computepb.NetworkEndpoint) (*operation, error) {
	return c.start(ctx, "detach endpoints from "+key.name+" in "+key.zone, func(id *string) (*compute.Operation, error) {
		return c.groups.DetachNetworkEndpoints(ctx, &computepb.DetachNetworkEndpointsNetworkEndpointGroupRequest{
			Project: c.project, Zone: key.zone, NetworkEndpointGroup: key.name, RequestId: id,
			NetworkEndpointGroupsDetachEndpointsRequestResource: &computepb.NetworkEndpointGroupsDetachEndpointsRequest{NetworkEndpoints: endpoints},
		})
	})
}
