package azuresim

import (
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

// The health API's reasons that are not a probe's result.
const (
	forcedUp   result = "Up_Admin"
	forcedDown result = "Down_Admin"
	failedOpen result = "Up_Probe_AllDownIsUp"
)

func (r result) up() bool { return strings.HasPrefix(string(r), "Up_") }

// judge says why each member of a rule does or does not get new flows, given
// what its probe says of them. Admin state has no effect without a probe.
func judge(r *rule, members []member, probed func(member) result) []result {
	reasons := convert(members, func(m member) result {
		switch {
		case r.probe == nil:
			return passed
		case m.admin == adminUp:
			return forcedUp
		case m.admin == adminDown:
			return forcedDown
		}
		return probed(m)
	})
	if value(r.probe).failOpen && !slices.ContainsFunc(reasons, result.up) {
		for i, reason := range reasons {
			if reason != forcedDown {
				reasons[i] = failedOpen
			}
		}
	}
	return reasons
}

// verdictOn is what a rule's probe has found so far.
func (b *balancer) verdictOn(r *rule, m member) result {
	if k := b.checks[keyOf(r.probe, m.address)]; k != nil {
		return k.verdict
	}
	return undecided
}

func (c *Cloud) ruleHealth(r *request) (answer, error) {
	b, err := c.findBalancer(r)
	if err != nil {
		return answer{}, err
	}
	wanted := b.child(ruleType, r.names[1])
	switch rule := byID(b.goal.rules, wanted.id); {
	case rule == nil:
		return answer{}, childNotFound(wanted)
	case rule.probe == nil:
		return answer{}, invalid("LoadBalancingRuleHasNoProbe", "Rule %s has no probe, and so no health status.", rule.id)
	}
	op := c.start(r, c.delays.healthCall, func(*operation) {})
	// By the time it is read, the answer is as old as the request.
	op.result = c.healthOf(b, wanted.id)
	return accepted(op)
}

func (c *Cloud) healthOf(b *balancer, id string) armnetwork.LoadBalancerHealthPerRule {
	health := armnetwork.LoadBalancerHealthPerRule{Up: new(int32(0)), Down: new(int32(0))}
	r := byID(b.settled.rules, id)
	if r == nil {
		return health
	}
	members := b.settled.membersOf(r)
	for i, reason := range judge(r, members, func(m member) result { return b.verdictOn(r, m) }) {
		state, count := "Down", health.Down
		if reason.up() {
			state, count = "Up", health.Up
		}
		*count++
		if m := c.machines[members[i].address]; reason == silent && m != nil && !m.running {
			state, reason = "", ""
		}
		health.LoadBalancerBackendAddresses = append(health.LoadBalancerBackendAddresses, &armnetwork.LoadBalancerHealthPerRulePerBackendAddress{
			IPAddress: new(members[i].address.String()), State: &state, Reason: new(string(reason)),
		})
	}
	return health
}
