//go:build linux

package flows

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/conntrack"
)

// bench is a host with an empty table and an API server whose watch delivers on demand.
type bench struct {
	t        *testing.T
	reporter *Reporter
	verdict  *healthprobe.Verdict

	mu                sync.Mutex
	node              *corev1.Node
	writes            []string
	dumps             int
	writeErr, dumpErr error
	noKubeProxy       bool
}

func onBench(t *testing.T, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, node: &corev1.Node{}, verdict: &healthprobe.Verdict{Since: epoch, Deadline: epoch.Add(90 * time.Second)}}
		b.node.ResourceVersion = "1"
		b.reporter = NewReporter(b, Host{
			Conntrack:        func(func(conntrack.Entry) bool) (err error) { b.with(func() { b.dumps++; err = b.dumpErr }); return },
			Addresses:        func() ([]net.Addr, error) { return nil, nil },
			KubeProxyAnswers: func() (answers bool) { b.with(func() { answers = !b.noKubeProxy }); return },
		})
		go b.reporter.Run(t.Context())
		test(b)
	})
}

func (b *bench) with(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

func (b *bench) write(reason string, conditions ...corev1.NodeCondition) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writes = append(b.writes, reason)
	if b.writeErr == nil {
		b.node = b.node.DeepCopy()
		b.node.ResourceVersion += "1"
		b.node.Status.Conditions = conditions
	}
	return b.writeErr
}

func (b *bench) SetCondition(_ context.Context, _ *corev1.Node, condition corev1.NodeCondition) error {
	return b.write(condition.Reason, condition)
}

func (b *bench) RemoveCondition(context.Context, *corev1.Node, corev1.NodeConditionType) error {
	return b.write("removed")
}

// after delivers the Node, lets time pass, and checks the writes made meanwhile.
func (b *bench) after(duration time.Duration, want ...string) {
	b.t.Helper()
	b.with(func() { b.reporter.Tell(Situation{Node: b.node, Verdict: b.verdict}) })
	time.Sleep(duration)
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Equal(b.writes, want) {
		b.t.Errorf("wrote %v, want %v", b.writes, want)
	}
	b.writes = nil
}

func TestNothingIsCountedOrWrittenWithoutAVerdict(t *testing.T) {
	onBench(t, func(b *bench) {
		b.verdict = nil
		b.after(time.Hour)
		if b.dumps > 0 {
			b.t.Errorf("%d dumps", b.dumps)
		}
	})
}

func TestADayOfCordonCostsTwoWritesAndFewDumps(t *testing.T) {
	onBench(t, func(b *bench) {
		b.after(time.Second, newFlows)
		b.after(5*time.Second, noFlows)
		b.after(24 * time.Hour)
		if limit := 200 + int(24*time.Hour/idleInterval); b.dumps > limit {
			b.t.Errorf("%d dumps, want at most %d", b.dumps, limit)
		}
	})
}

func TestALaterReleaseStartsTheWatchAgain(t *testing.T) {
	onBench(t, func(b *bench) {
		b.after(time.Second, newFlows)
		b.after(time.Hour, noFlows)
		b.verdict = &healthprobe.Verdict{Since: epoch.Add(time.Hour)}
		b.after(0, newFlows)
		b.after(newFor - time.Millisecond)
		b.after(time.Millisecond, noFlows)
		b.verdict = nil
		b.after(0, "removed")
	})
}

func TestAFailedWriteIsRetriedWithBackoff(t *testing.T) {
	onBench(t, func(b *bench) {
		b.with(func() { b.writeErr = errors.New("unreachable") })
		b.after(2*time.Second, newFlows, newFlows, newFlows)
		b.with(func() { b.writeErr = nil })
		b.after(2*time.Second, noFlows)
	})
}

func TestAConflictWaitsForTheWatch(t *testing.T) {
	onBench(t, func(b *bench) {
		b.with(func() { b.writeErr = apierrors.NewConflict(corev1.Resource("nodes"), "node1", errors.New("modified")) })
		b.after(time.Minute, newFlows)
		b.with(func() { b.writeErr, b.node = nil, b.node.DeepCopy(); b.node.ResourceVersion = "2" })
		b.after(0, noFlows)
	})
}

func TestTimeWithoutConntrackIsNotTimeWatched(t *testing.T) {
	onBench(t, func(b *bench) {
		b.after(time.Second, newFlows)
		b.with(func() { b.dumpErr = errors.New("no conntrack") })
		b.after(10*time.Second, healthprobe.ReasonFlowsNotVisible)
		b.with(func() { b.dumpErr = nil })
		b.after(time.Second, newFlows)
	})
}

func TestKubeProxyNeedAnswerOnlyOnce(t *testing.T) {
	onBench(t, func(b *bench) {
		b.with(func() { b.noKubeProxy = true })
		b.after(10*time.Second, healthprobe.ReasonFlowsNotVisible)
		b.with(func() { b.noKubeProxy = false })
		b.after(time.Second, newFlows)
		b.with(func() { b.noKubeProxy = true })
		b.after(5*time.Second, noFlows)
	})
}
