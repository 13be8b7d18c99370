package gcp

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/providers"
)

func TestAListingIsWeighedAgainstOurLastWrite(t *testing.T) {
	const absent, healthy, unhealthy, pending, draining = providers.Health(""), providers.Healthy, providers.Unhealthy, providers.Pending, providers.Draining
	now, open := time.Now(), &operation{}
	before, longAgo, after := now.Add(-time.Second), now.Add(-time.Hour), now.Add(time.Second)
	for name, c := range map[string]struct {
		known        member
		listed, want providers.Health
	}{
		"a stranger":                            {member{}, healthy, healthy},
		"gone by hand":                          {member{healthy, nil, before}, absent, absent},
		"detached by hand":                      {member{healthy, nil, before}, draining, draining},
		"a listing older than the attach":       {member{pending, nil, after}, absent, pending},
		"a listing older than the detach":       {member{draining, nil, after}, healthy, draining},
		"an attach under way":                   {member{pending, open, before}, absent, pending},
		"an attach that is to end a drain":      {member{pending, open, before}, draining, pending},
		"a detach that has not begun":           {member{draining, open, before}, healthy, draining},
		"a drain that has ended":                {member{draining, open, before}, absent, absent},
		"draining and failing its probe":        {member{draining, nil, before}, unhealthy, draining},
		"still there long after the drain":      {member{draining, nil, longAgo}, unhealthy, unhealthy},
		"attached by hand while it drained":     {member{draining, nil, before}, healthy, healthy},
		"a failed probe after a done attach":    {member{pending, nil, before}, unhealthy, unhealthy},
		"a passed probe before the attach ends": {member{pending, open, before}, healthy, healthy},
	} {
		known, listed := members{}, map[providers.Instance]providers.Health{}
		if c.known.health != absent {
			known["z/a"] = c.known
		}
		if c.listed != absent {
			listed["z/a"] = c.listed
		}
		if known.merge(listed, now, time.Minute); known["z/a"].health != c.want {
			t.Errorf("%s: got %q, want %q", name, known["z/a"].health, c.want)
		}
	}
}

func TestTheDifferenceLeavesExactlyTheActiveTargets(t *testing.T) {
	instance := rapid.SampledFrom([]providers.Instance{"z/a", "z/b", "z/c", "z/d", "z/e"})
	known := rapid.Map(rapid.SampledFrom([]providers.Health{providers.Pending, providers.Healthy, providers.Unhealthy, providers.Draining}),
		func(health providers.Health) member { return member{health: health} })
	rapid.Check(t, func(t *rapid.T) {
		key, group := groupKey{}, members(rapid.MapOf(instance, known).Draw(t, "members"))
		draining := rapid.MapOf(instance, rapid.Bool()).Draw(t, "targets")
		var targets []providers.Target
		var want, got []providers.Instance
		for instance, draining := range draining {
			if targets = append(targets, providers.Target{Instance: instance, Draining: draining}); !draining {
				want = append(want, instance)
			}
		}

		diff := differenceOf(map[groupKey]members{key: group}, targets)
		for instance, m := range group {
			if detached := slices.Contains(diff.detach[key], instance); detached && m.leaving() {
				t.Fatalf("%s is detached twice", instance)
			} else if !detached && !m.leaving() {
				got = append(got, instance)
			}
		}
		if diff.staying != len(got) || !slices.Equal(slices.Sorted(slices.Values(append(got, diff.attach...))), sortedSet(want)) {
			t.Fatalf("%+v does not give %v", diff, want)
		}
	})
}
