package awssim

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

const lag = 30

func at(second int) time.Time { return time.Unix(1_000_000+int64(second), 0) }

// probed has each of the probers report one result.
func (l *lifecycle) probed(second int, passed bool, by ...int) {
	for _, prober := range by {
		l.observe(at(second), prober, passed, thresholds{healthy: 3, unhealthy: 2}, func() time.Duration { return seconds(lag) })
	}
}

func (l *lifecycle) fail(second int) { l.probed(second, false, 0, 1, 2, 0, 1, 2) }

func (l *lifecycle) step(second int, policy drainPolicy, failOpen bool) (gone bool) {
	l.propagate(at(second))
	return l.settle(at(second), policy, failOpen)
}

// serving is a target that has been healthy since well before second 0.
func serving() *lifecycle {
	l := &lifecycle{}
	l.start(at(-200), at(-100))
	l.probed(-100, true, 0)
	l.propagate(at(0))
	return l
}

func (l *lifecycle) expect(t *testing.T, second int, want status, takesNew bool) {
	t.Helper()
	l.propagate(at(second))
	got, takes := l.status(at(second), drainPolicy{}), l.member.value && l.routed.value == passing
	if got != want || takes != takesNew {
		t.Errorf("at %d s: status %v, takes connections %t; want %v, %t", second, got, takes, want, takesNew)
	}
}

func TestTheDataPlaneLagsTheHealthAPI(t *testing.T) {
	l := &lifecycle{}
	l.expect(t, 0, statusNotInUse, false)
	l.start(at(0), at(100))
	l.expect(t, 99, statusRegistering, false)
	l.expect(t, 100, statusChecking, false)
	l.probed(100, true, 0)
	l.expect(t, 100+lag-1, statusHealthy, false)
	l.expect(t, 100+lag, statusHealthy, true)
	l.fail(200)
	l.expect(t, 200+lag-1, statusUnhealthy, true)
	l.expect(t, 200+lag, statusUnhealthy, false)
	l.probed(300, true, 0, 1, 2, 0, 1, 2, 0, 1)
	l.expect(t, 300, statusUnhealthy, false)
	l.probed(300, true, 2)
	l.expect(t, 300+lag, statusHealthy, true)
}

func TestUndoingADeregistrationCostsAFullRegistration(t *testing.T) {
	l := serving()
	l.deregister(at(120), at(300))
	l.expect(t, 10, statusDraining, true)
	l.start(at(10), at(200))
	l.expect(t, 119, statusRegistering, true)
	l.expect(t, 120, statusRegistering, false)
	l.probed(200, true, 0)
	l.expect(t, 200+lag, statusHealthy, true)
}

func TestNewConnectionsOutlastAShortDeregistrationDelay(t *testing.T) {
	l := serving()
	l.deregister(at(120), at(0))
	l.expect(t, 119, statusNotRegistered, true)
	if l.step(119, drainPolicy{}, false) || !l.step(120, drainPolicy{}, false) {
		t.Error("the target did not go when its deregistration had propagated")
	}
}

func TestWhenEstablishedConnectionsAreCut(t *testing.T) {
	const never = -1
	kept := drainPolicy{unhealthyInterval: seconds(100)}
	for name, c := range map[string]struct {
		policy                     drainPolicy
		failsAt, recoversAt        int
		deregistersAt, failOpenFor int
		want                       int
	}{
		"unhealthy, by default":          {policy: drainPolicy{resetUnhealthy: true}, failsAt: 1, want: 1 + lag},
		"unhealthy, no interval":         {failsAt: 1, want: 1 + lag},
		"unhealthy, after the interval":  {policy: kept, failsAt: 1, want: 101 + lag},
		"recovered within the interval":  {policy: kept, failsAt: 1, recoversAt: 50, want: never},
		"failing open":                   {policy: drainPolicy{resetUnhealthy: true}, failsAt: 1, failOpenFor: 1000, want: never},
		"failing open no longer":         {policy: drainPolicy{resetUnhealthy: true}, failsAt: 1, failOpenFor: 200, want: 200},
		"deregistered":                   {deregistersAt: 1, want: never},
		"deregistered, with termination": {policy: drainPolicy{resetDeregistered: true}, deregistersAt: 1, want: 301},
		"deregistered while unhealthy":   {policy: kept, failsAt: 1, deregistersAt: 50, want: 350},
		"deregistered, then unhealthy":   {policy: drainPolicy{resetUnhealthy: true}, deregistersAt: 1, failsAt: 10, want: 10 + lag},
	} {
		l, got := serving(), never
		for second, gone := 1, false; second < 1000 && got == never && !gone; second++ {
			switch second {
			case c.failsAt:
				l.fail(second)
			case c.recoversAt:
				l.probed(second, true, 0, 1, 2, 0, 1, 2, 0, 1, 2)
			case c.deregistersAt:
				l.deregister(at(second+120), at(second+300))
			}
			if gone = l.step(second, c.policy, second < c.failOpenFor); l.epoch > 0 {
				got = second
			}
		}
		if got != c.want {
			t.Errorf("%s: cut at %d s, want %d", name, got, c.want)
		}
	}
}

func TestOnlyAOnceHealthyTargetDrainsWhileUnhealthy(t *testing.T) {
	policy := drainPolicy{unhealthyInterval: seconds(100)}
	veteran, newcomer := serving(), &lifecycle{}
	newcomer.start(at(0), at(0))
	veteran.fail(0)
	newcomer.fail(0)
	got := [3]status{veteran.status(at(99), policy), veteran.status(at(100), policy), newcomer.status(at(0), policy)}
	if want := [3]status{statusFailDraining, statusUnhealthy, statusUnhealthy}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNeitherKindOfProberFailsATargetAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, passingKind := serving(), rapid.IntRange(0, 1).Draw(t, "kind")
		for second, prober := range rapid.SliceOf(rapid.IntRange(0, probers-1)).Draw(t, "order") {
			l.probed(second, prober%2 == passingKind, prober)
			if l.detected != passing {
				t.Fatalf("the target failed after %d probes", second+1)
			}
		}
	})
}
