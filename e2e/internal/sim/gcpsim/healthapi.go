package gcpsim

import (
	"strconv"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// states is an endpoint's health behind one forwarding rule.
type states struct {
	HealthState     string `json:"healthState"`
	IPv6HealthState string `json:"ipv6HealthState,omitempty"`
}

func (t *target) states(state string) states {
	if t.ip.Is6() {
		return states{state, state}
	}
	return states{HealthState: state}
}

type backendHealth struct {
	states
	Instance         string `json:"instance"`
	IPAddress        string `json:"ipAddress"`
	ForwardingRule   string `json:"forwardingRule"`
	ForwardingRuleIP string `json:"forwardingRuleIp"`
	Weight           string `json:"weight,omitempty"`
	WeightError      string `json:"weightError,omitempty"`
}

// getHealth has an entry for each endpoint and rule. It cannot tell an endpoint
// that is new from one that fails, nor one that drains from one that serves.
func getHealth(r *request) ([]byte, error) {
	s := find[*backendService](r.Cloud, r.link)
	if s == nil {
		return nil, notFound(r.link)
	}
	body, err := decode[struct{ Group string }](r.body)
	if err != nil {
		return nil, err
	}
	group, err := resolve[*endpointGroup](r, "group", &body.Group, "networkEndpointGroups", "")
	if err != nil {
		return nil, err
	}
	if !s.uses(group) {
		return nil, invalid("group", body.Group, "The group is not a backend of the backend service.")
	}
	var answer struct {
		HealthStatus []backendHealth `json:"healthStatus,omitempty"`
	}
	for _, rule := range r.servingRules() {
		if !rule.uses(s) {
			continue
		}
		for _, t := range r.targetsOf(rule) {
			if t.group == group {
				answer.HealthStatus = append(answer.HealthStatus, t.backendHealth(rule))
			}
		}
	}
	return encode(answer), nil
}

func (t *target) backendHealth(rule *forwardingRule) backendHealth {
	h := backendHealth{
		states: t.states(unhealthy), Instance: t.machine.SelfLink, IPAddress: t.machine.address.String(),
		ForwardingRule: rule.SelfLink, ForwardingRuleIP: spell(rule.ip),
	}
	if t.tally.state == healthy {
		h.states = t.states(healthy)
	}
	if t.service.weighted() {
		if h.WeightError = t.tally.weightError; h.WeightError == "" {
			h.Weight = strconv.FormatFloat(t.tally.weight, 'f', -1, 32)
		}
	}
	return h
}

type listedEndpoint struct {
	NetworkEndpoint networkEndpoint  `json:"networkEndpoint"`
	Healths         []endpointHealth `json:"healths,omitempty"`
}

type endpointHealth struct {
	states
	BackendService struct {
		Link string `json:"backendService"`
	} `json:"backendService"`
	ForwardingRule struct {
		Link string `json:"forwardingRule"`
	} `json:"forwardingRule"`
}

func listEndpoints(r *request) ([]byte, error) {
	group := find[*endpointGroup](r.Cloud, r.link)
	if group == nil {
		return nil, notFound(r.link)
	}
	if r.query.Get("filter") != "" {
		return nil, notSimulated("a filter on endpoints")
	}
	body, err := decode[struct{ HealthStatus string }](r.body)
	if err != nil {
		return nil, err
	}
	var healths map[*endpoint][]endpointHealth
	if body.HealthStatus == "SHOW" {
		healths = r.healthsIn(group)
	}
	endpoints, next, err := paginate(r, simkit.SortedValues(group.endpoints), func(e *endpoint) string { return e.machine.Name })
	answer := page[[]listedEndpoint]{NextPageToken: next}
	for _, e := range endpoints {
		answer.Items = append(answer.Items, listedEndpoint{networkEndpoint{Instance: e.machine.Name, IPAddress: e.machine.address.String()}, healths[e]})
	}
	return encode(answer), err
}

func (c *Cloud) healthsIn(group *endpointGroup) map[*endpoint][]endpointHealth {
	healths := map[*endpoint][]endpointHealth{}
	for _, rule := range c.servingRules() {
		if !c.frontendOf(rule).service.uses(group) {
			continue
		}
		for _, t := range c.targetsOf(rule) {
			h := endpointHealth{states: t.states(t.tally.state)}
			// A failing probe hides a drain.
			if t.drain != nil && t.tally.state != unhealthy {
				h.states = t.states(draining)
			}
			h.BackendService.Link, h.ForwardingRule.Link = rule.BackendService, rule.SelfLink
			healths[t.endpoint] = append(healths[t.endpoint], h)
		}
	}
	return healths
}
