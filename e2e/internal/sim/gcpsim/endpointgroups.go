package gcpsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

const maxBatch = 500

type endpointGroup struct {
	meta
	NetworkEndpointType string            `json:"networkEndpointType"`
	Network             string            `json:"network"`
	Subnetwork          string            `json:"subnetwork"`
	Annotations         map[string]string `json:"annotations,omitempty"`
	Size                int               `json:"size"`

	endpoints map[string]*endpoint // by the machine's name
}

type endpoint struct {
	machine *machine
	// joinAt is when the data plane takes the endpoint in.
	joinAt time.Time
	// drain is set once the endpoint is detached.
	drain *drain
}

type drain struct {
	// leaveAt is when new connections stop, and endAt when the rest are let go.
	askedAt, leaveAt, endAt time.Time
}

// networkEndpoint is an endpoint on the wire.
type networkEndpoint struct {
	Instance  string `json:"instance"`
	IPAddress string `json:"ipAddress"`
	Port      int    `json:"port,omitempty"`
}

func (*endpointGroup) traits(q Quotas) traits {
	return traits{kind: "compute#networkEndpointGroup", quota: "NETWORK_ENDPOINT_GROUPS", limit: q.EndpointGroups}
}

func (*endpointGroup) uses(resource) bool { return false }

func (g *endpointGroup) admit(r *request) error {
	g.endpoints = map[string]*endpoint{}
	_, badNetwork := resolve[*network](r, "network", &g.Network, "networks", useNetwork)
	_, badSubnet := resolve[*subnet](r, "subnetwork", &g.Subnetwork, "subnetworks", useSubnet)
	return cmp.Or(oneOf("networkEndpointType", g.NetworkEndpointType, "GCE_VM_IP"), badNetwork, badSubnet)
}

func (g *endpointGroup) view(*Cloud) resource {
	shown := *g
	shown.Size = len(g.endpoints)
	return &shown
}

// batch returns the group and the machines of an attach or a detach. One bad
// endpoint fails them all.
func (r *request) batch(permission string) (*endpointGroup, []*machine, error) {
	g, err := subject[*endpointGroup](r)
	if err != nil {
		return nil, nil, err
	}
	body, err := decode[struct{ NetworkEndpoints []networkEndpoint }](r.body)
	if err != nil {
		return nil, nil, err
	}
	if err := between("networkEndpoints", len(body.NetworkEndpoints), 1, maxBatch); err != nil {
		return nil, nil, err
	}
	var machines []*machine
	for i, e := range body.NetworkEndpoints {
		field := fmt.Sprintf("networkEndpoints[%d].", i)
		if !strings.Contains(e.Instance, "/") {
			e.Instance = g.Zone + "/instances/" + e.Instance
		}
		m, err := resolve[*machine](r, field+"instance", &e.Instance, "instances", permission)
		switch {
		case err != nil:
			return nil, nil, err
		case e.Port != 0:
			return nil, nil, invalid(field+"port", e.Port, "Endpoints of type GCE_VM_IP have no port.")
		case m.Zone != g.Zone || m.NetworkInterfaces[0].Subnetwork != g.Subnetwork:
			return nil, nil, invalid(field+"instance", e.Instance, "The instance must be in the zone and the subnetwork of the group.")
		case e.IPAddress != "" && e.IPAddress != m.address.String():
			return nil, nil, invalid(field+"ipAddress", e.IPAddress, "Must be the primary internal address of the instance.")
		case slices.Contains(machines, m):
			return nil, nil, invalid(field+"instance", e.Instance, "The endpoint is given twice.")
		}
		machines = append(machines, m)
	}
	return g, machines, nil
}

func attachEndpoints(r *request) (change, error) {
	g, machines, err := r.batch(useInstance)
	if err != nil {
		return change{}, err
	}
	size := len(g.endpoints)
	for _, m := range machines {
		if g.endpoints[m.Name] == nil {
			size++
		}
	}
	if limit := r.options.Quotas.EndpointsPerGroup; size > limit {
		return change{}, quotaExceeded("NETWORK_ENDPOINTS_PER_NEG", limit)
	}
	askedAt, joinAt := r.now, r.after(r.delays.attach)
	return change{target: &g.meta, apply: func() {
		for _, m := range machines {
			// The machine may have been deleted since.
			if r.machines[m.Name] == m {
				g.attach(m, askedAt, joinAt)
			}
		}
	}}, nil
}

func (g *endpointGroup) attach(m *machine, askedAt, joinAt time.Time) {
	e := g.endpoints[m.Name]
	switch {
	case e == nil:
		g.endpoints[m.Name] = &endpoint{machine: m, joinAt: joinAt}
	case e.drain != nil && !e.drain.askedAt.After(askedAt):
		if e.drain.leaveAt.Before(joinAt) {
			e.joinAt = joinAt
		}
		e.drain.endAt, e.drain = askedAt, nil
	}
}

// detachEndpoints starts to drain at once. Its operation stays open until each
// endpoint has drained or been attached again.
func detachEndpoints(r *request) (change, error) {
	g, machines, err := r.batch("")
	if err != nil {
		return change{}, err
	}
	for i, m := range machines {
		if g.endpoints[m.Name] == nil {
			return change{}, invalid(fmt.Sprintf("networkEndpoints[%d].instance", i), m.Name, "The endpoint is not a member of the group.")
		}
	}
	leaveAt := r.after(r.delays.detach)
	endAt := simkit.Latest(leaveAt, r.now.Add(r.drainingTimeout(g)))
	drains := map[string]*drain{}
	for _, m := range machines {
		e := g.endpoints[m.Name]
		e.drain = cmp.Or(e.drain, &drain{leaveAt: leaveAt, endAt: endAt})
		e.drain.askedAt, drains[m.Name] = r.now, e.drain
	}
	earliest := r.after(r.delays.operation)
	due := func() time.Time {
		due := earliest
		for _, d := range drains {
			due = simkit.Latest(due, d.endAt)
		}
		return due
	}
	return change{target: &g.meta, due: due, apply: func() {
		for name, d := range drains {
			if e := g.endpoints[name]; e != nil && e.drain == d {
				delete(g.endpoints, name)
			}
		}
	}}, nil
}

// drainingTimeout is the longest of the backend services that have the group.
func (c *Cloud) drainingTimeout(g *endpointGroup) time.Duration {
	var longest int
	for _, s := range all[*backendService](c) {
		if s.uses(g) {
			longest = max(longest, s.ConnectionDraining.DrainingTimeoutSec)
		}
	}
	return seconds(longest)
}
