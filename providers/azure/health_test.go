package azure

import (
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
)

func TestAReadingThatOutlivesDetectGivesAnErrorRatherThanPendingMembers(t *testing.T) {
	began, s := time.Now(), subject{pool: "v4"}
	m := joiner{machine(0), nodeAddress(0)}
	h := newHealthReader(&account{budget: newBudget(100)})
	// The call that would replace it has outlasted everyone's patience.
	h.watches[s] = &watch{verdicts: map[joiner]providers.Health{m: providers.Healthy}, began: began, call: &healthCall{}}
	if got, err := h.read(t.Context(), s, "rule", members{m.instance: {}}, began.Add(maxReadingAge)); err != nil || got[m] != providers.Healthy {
		t.Errorf("in time: got %v and %v", got, err)
	}
	if got, err := h.read(t.Context(), s, "rule", members{m.instance: {}}, began.Add(maxReadingAge+time.Millisecond)); !errors.Is(err, errLate) {
		t.Errorf("too late: got %v and %v", got, err)
	}
}

func TestNobodyWaitsForHealthWhileItsCallsFail(t *testing.T) {
	s, h := subject{pool: "v4"}, newHealthReader(&account{budget: newBudget(100)})
	for _, ailing := range []bool{false, true} {
		h.watches[s] = &watch{call: &healthCall{}, ailing: ailing}
		if _, awaited := h.renew(s, "rule", nil, time.Now()); (awaited == nil) != ailing {
			t.Errorf("ailing is %t, and the call to wait for is %v", ailing, awaited)
		}
	}
}

func TestAServiceKeepsItsSayWhileAllOthersWaitForHealth(t *testing.T) {
	l := &layout{tenants: map[types.UID]tenant{"local": {rules: map[family][]rule{ipv4: {{pool: "v4"}}}}}}
	v, spoke := voices{}, time.Now()
	v.speak("local", nil, spoke)
	// Each of the most Services that there can be has its own probe, and needs a call.
	round := time.Duration(maxRules/float64(newBudget(100).health.Limit())) * time.Second
	if wishes, _ := v.poll(l, "v4", spoke.Add(round), sayLasts); len(wishes) != 1 {
		t.Errorf("after %v its nodes may be taken out", round)
	}
}

func TestAMemberHasItsWorstHealthAndNoOtherMachinesVerdict(t *testing.T) {
	up := func(i int) member { return member{nodeAddress(i), followsProbe} }
	l := &layout{pools: map[poolName]pool{
		"v4": {members: members{"well": up(0), "half": up(1), "lacking": up(2), "heir": up(3), "down": {nodeAddress(4), down}}},
		"v6": {members: members{"well": up(0), "half": up(1), "heir": up(3)}},
	}}
	verdicts := func(half providers.Health) map[joiner]providers.Health {
		return map[joiner]providers.Health{
			{"well", nodeAddress(0)}: providers.Healthy, {"half", nodeAddress(1)}: half, {"lacking", nodeAddress(2)}: providers.Healthy,
			{"departed", nodeAddress(3)}: providers.Healthy, {"down", nodeAddress(4)}: providers.Healthy,
		}
	}
	got := healthIn(l, map[poolName]map[joiner]providers.Health{"v4": verdicts(providers.Healthy), "v6": verdicts(providers.Unhealthy)})
	for instance, want := range map[providers.Instance]providers.Health{
		"well": providers.Healthy, "half": providers.Unhealthy, "lacking": providers.Pending, "heir": providers.Pending, "down": providers.Draining,
	} {
		if got[instance] != want {
			t.Errorf("%s is %q, want %q", instance, got[instance], want)
		}
	}
}
