package aws

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/aws/smithy-go"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/providers"
)

var (
	noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	one  = member{"i-1", 30080}
)

func TestAReadOverridesAWriteOnlyOnceItCouldShowIt(t *testing.T) {
	for age, believed := range map[time.Duration]bool{-time.Second: false, time.Second: false, readLag + time.Second: true} {
		m := newMembership(&instanceIndex{})
		m.wrote([]member{one}, true, write{endedAt: noon})
		m.read(nil, noon.Add(age))
		if add, _ := m.changes(map[providers.Instance]bool{one.instance: true}, one.port); (len(add) == 1) != believed {
			t.Errorf("after an empty read %v after the write, would add %v", age, add)
		}
	}
}

func TestAFailedWriteIsMadeGoodInEitherDirection(t *testing.T) {
	for _, registered := range []bool{true, false} {
		m := newMembership(&instanceIndex{})
		m.wrote([]member{one}, !registered, write{endedAt: noon})
		m.wrote([]member{one}, registered, write{endedAt: noon, failed: true})
		add, _ := m.changes(map[providers.Instance]bool{one.instance: true}, one.port)
		_, remove := m.changes(nil, one.port)
		if len(add) != 1 || len(remove) != 1 {
			t.Errorf("would add %v and remove %v", add, remove)
		}
	}
}

func TestInvalidTargetsAreFoundWhetherOrNotAWSNamesThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var batch []member
		bad, got := map[member]bool{}, map[member]bool{}
		for i, isBad := range rapid.SliceOfN(rapid.Bool(), 1, 30).Draw(t, "bad") {
			batch = append(batch, member{providers.Instance(fmt.Sprint("i-", i)), 30080})
			bad[batch[i]] = isBad
		}
		named := rapid.Bool().Draw(t, "named")
		err := isolateInvalid(batch, func(batch []member) error {
			if i := slices.IndexFunc(batch, func(m member) bool { return bad[m] }); i >= 0 {
				refusal := &smithy.GenericAPIError{Code: codeInvalidTarget}
				if named {
					refusal.Message = fmt.Sprintf("not running: '%s'", batch[i].instance)
				}
				return refusal
			}
			for _, m := range batch {
				got[m] = false
			}
			return nil
		}, func(m member, _ error) { got[m] = true })
		if err != nil || !maps.Equal(got, bad) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestATargetHasItsWorstHealthOverThePorts(t *testing.T) {
	l := layout{groups: []targetGroup{{nodePort: one.port}, {nodePort: one.port}}}
	healthy := []targetHealth{{one, "healthy", ""}}
	for _, test := range []struct {
		other        []targetHealth
		provisioning bool
		want         providers.Health
	}{
		{healthy, false, providers.Healthy},
		{nil, false, providers.Pending},
		{[]targetHealth{{one, "initial", "Elb.RegistrationInProgress"}}, false, providers.Pending},
		{[]targetHealth{{one, "unused", "Target.NotInUse"}}, true, providers.Pending},
		{[]targetHealth{{one, "unused", "Target.NotInUse"}}, false, providers.Unhealthy},
		{[]targetHealth{{one, "unhealthy.draining", "Target.FailedHealthChecks"}}, false, providers.Unhealthy},
		{[]targetHealth{{one, "unavailable", "Elb.InternalError"}}, false, providers.Unhealthy},
		{[]targetHealth{{one, "draining", "Target.DeregistrationInProgress"}}, false, providers.Draining},
	} {
		if got := l.observation([][]targetHealth{test.other, healthy}, test.provisioning, propagation{}).Targets[one.instance]; got != test.want {
			t.Errorf("%+v gave %q", test, got)
		}
	}
}
