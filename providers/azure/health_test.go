package azure

import (
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
)

func TestAReadingIsNotUsedBeyondTheAgeThatDetectAdmits(t *testing.T) {
	began, s := time.Now(), subject{pool: ipv4}
	m := joiner{machine(0), nodeAddress(0)}
	h := newHealthReader(&account{budget: newBudget(100)})
	h.readings[s] = reading{verdicts: map[joiner]providers.Health{m: providers.Healthy}, began: began}
	// The call that would replace it has outlasted everyone's patience.
	h.calls[s] = &healthCall{}
	for age, want := range map[time.Duration]providers.Health{maxReadingAge: providers.Healthy, maxReadingAge + time.Millisecond: ""} {
		if got := h.read(t.Context(), s, "rule", members{m.instance: {}}, began.Add(age))[m]; got != want {
			t.Errorf("after %v: got %q, want %q", age, got, want)
		}
	}
}

func TestAMemberHasItsWorstHealthAndNoOtherMachinesVerdict(t *testing.T) {
	up := func(i int) member { return member{nodeAddress(i), followsProbe} }
	l := &layout{pools: map[family]pool{
		ipv4: {members: members{"well": up(0), "half": up(1), "lacking": up(2), "heir": up(3), "down": {nodeAddress(4), down}}},
		ipv6: {members: members{"well": up(0), "half": up(1), "heir": up(3)}},
	}}
	verdicts := func(half providers.Health) map[joiner]providers.Health {
		return map[joiner]providers.Health{
			{"well", nodeAddress(0)}: providers.Healthy, {"half", nodeAddress(1)}: half, {"lacking", nodeAddress(2)}: providers.Healthy,
			{"departed", nodeAddress(3)}: providers.Healthy, {"down", nodeAddress(4)}: providers.Healthy,
		}
	}
	got := healthIn(l, map[family]map[joiner]providers.Health{ipv4: verdicts(providers.Healthy), ipv6: verdicts(providers.Unhealthy)})
	for instance, want := range map[providers.Instance]providers.Health{
		"well": providers.Healthy, "half": providers.Unhealthy, "lacking": providers.Pending, "heir": providers.Pending, "down": providers.Draining,
	} {
		if got[instance] != want {
			t.Errorf("%s is %q, want %q", instance, got[instance], want)
		}
	}
}
