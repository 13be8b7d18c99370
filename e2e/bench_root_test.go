package e2e_test

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

// These benchmarks need root, and each boots a lab:
//
//	go test ./e2e -run '^$' -bench '^BenchmarkRoot' -benchtime 1x

// BenchmarkRootSignalTo503 times a cordon, from just before its request is sent
// until the first 503 reaches a prober on the balancers' host.
func BenchmarkRootSignalTo503(b *testing.B) {
	const (
		cycles = 200
		target = 250 * time.Millisecond
	)
	bench := newDrainBench(b)
	var times, stored, decided, gaps []time.Duration
	for b.Loop() {
		bench.cycle(cycles, func(node string) {
			prober := bench.startProber(node)
			defer prober.stop()
			began := time.Now()
			bench.setCordon(node, true)
			stored = append(stored, time.Since(began))
			select {
			case at := <-prober.refused:
				times = append(times, at.Sub(began))
			case <-time.After(patience):
				b.Fatalf("%s gave no 503 within %s of its cordon", node, patience)
			}
			gaps = append(gaps, prober.stop()...)
			decided = append(decided, bench.verdictSince(node, began).Since.Sub(began))
		})
	}
	b.Log("until the cordon is stored:", spread(stored))
	b.Log("until the controller decides:", spread(decided))
	b.Log("until the first 503:", spread(times))
	b.Log("between probes:", spread(gaps))
	p99 := percentile(times, 99)
	reportMilliseconds(b, "p50", percentile(times, 50))
	reportMilliseconds(b, "p99", p99)
	reportMilliseconds(b, "max", slices.Max(times))
	if p99 > target {
		b.Errorf("p99 is %s, want %s at most", p99, target)
	}
}

// BenchmarkRootQuietRelease times how much longer than its balancer's stated
// reaction a node with no traffic is held: until it is Drained and has no hold pod.
func BenchmarkRootQuietRelease(b *testing.B) {
	const (
		drains = 4
		period = 20 * time.Millisecond
		target = 5 * time.Second
	)
	bench := newDrainBench(b)
	var excesses, reactions []time.Duration
	for b.Loop() {
		bench.cycle(drains, func(node string) {
			began := time.Now()
			bench.setCordon(node, true)
			// The last verdict could have a later time, which would excuse a delay.
			bench.WaitUntil(node+" fails its probe", func() bool { return bench.answer(node) == http.StatusServiceUnavailable })
			verdict := bench.verdictSince(node, began)
			if !bench.hasHoldPod(node) {
				b.Fatalf("%s is draining with no hold pod", node)
			}
			for bench.Drained(node).Status != corev1.ConditionTrue || bench.hasHoldPod(node) {
				if bench.Sleep(period); time.Since(began) > patience {
					b.Fatalf("%s is still held after %s: %s", node, patience, bench.Drained(node).Message)
				}
			}
			reaction := verdict.ObeyedBy.Sub(verdict.Since)
			excesses, reactions = append(excesses, time.Since(began)-reaction), append(reactions, reaction)
			if reason := bench.Drained(node).Reason; reason != healthprobe.ReasonDrained {
				b.Fatalf("the drain of %s ended with %s, want %s", node, reason, healthprobe.ReasonDrained)
			}
		})
	}
	reportMilliseconds(b, "max-excess", slices.Max(excesses))
	reportMilliseconds(b, "min-excess", slices.Min(excesses))
	reportMilliseconds(b, "reaction", slices.Max(reactions))
	if slices.Max(excesses) > target {
		b.Errorf("nodes were held for %v beyond the reaction times %v, want %s at most", excesses, reactions, target)
	}
}

// drainBench is an AWS lab with one Service and no traffic.
type drainBench struct {
	*scenario.Driver
	b   *testing.B
	web *scenario.Service
	// floorHolds has the message of each node that the floor ever held.
	floorHolds sync.Map
}

func newDrainBench(b *testing.B) *drainBench {
	l := bootOn(b, "aws", "bench", io.Discard)
	bench := &drainBench{b: b, Driver: scenario.NewDriver(b.Context(), l, io.Discard, func(err error) { b.Fatal(err) })}
	bench.Patience = patience
	bench.web = bench.Deploy()

	nodes := coreinformers.NewNodeInformer(l.Kube, 0, nil)
	_, err := cache.NewTypedSharedIndexInformer[*corev1.Node](nodes).AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Node]{
		UpdateFunc: func(_, node *corev1.Node) {
			if condition := healthprobe.Condition(node, healthprobe.ConditionDrained); condition.Reason == healthprobe.ReasonHeldByFloor {
				bench.floorHolds.Store(node.Name, condition.Message)
			}
		},
	})
	bench.Must(err)
	go nodes.RunWithContext(b.Context())
	bench.WaitUntil("the nodes are watched", nodes.HasSynced)
	return bench
}

// cycle takes the nodes in turn. It gives measure one that is fully in service,
// and uncordons it afterwards.
func (d *drainBench) cycle(count int, measure func(node string)) {
	// The controller sees targets turn healthy a little after the balancer does.
	const settle = 15 * time.Second
	const rest = time.Second
	nodes := d.Nodes()
	d.Sleep(settle)
	for i := range count {
		node := nodes[i%len(nodes)]
		// The whole cluster shares this machine's cores, and a cycle that began at
		// once would time the teardown of the last one's hold pod.
		d.Sleep(rest)
		d.web.WaitUntilServing()
		d.WaitUntil(node+" is back in service", func() bool {
			return d.verdict(node) == nil && d.Drained(node).Reason == healthprobe.ReasonServing &&
				!d.hasHoldPod(node) && d.answer(node) == http.StatusOK
		})
		measure(node)
		d.setCordon(node, false)
		if message, held := d.floorHolds.Load(node); held {
			d.Failf("cycle %d timed the floor and not a release of %s: %s", i, node, message)
		}
		// The return of one node must not overlap the next one's departure.
		d.WaitUntil(node+" passes its probe again", func() bool { return d.answer(node) == http.StatusOK })
	}
}

func (d *drainBench) setCordon(node string, on bool) {
	patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on)
	_, err := d.Lab.Kube.CoreV1().Nodes().Patch(d.b.Context(), node, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	d.Must(err)
}

func (d *drainBench) answer(node string) int { return d.Lab.Probe(node, healthprobe.DefaultPort) }

func (d *drainBench) verdict(name string) *healthprobe.Verdict {
	node, err := d.Lab.Kube.CoreV1().Nodes().Get(d.b.Context(), name, metav1.GetOptions{})
	d.Must(err)
	verdict, err := healthprobe.VerdictOn(node)
	d.Must(err)
	return verdict
}

// verdictSince proves that a 503 came of this cordon.
func (d *drainBench) verdictSince(node string, cordoned time.Time) *healthprobe.Verdict {
	verdict := d.verdict(node)
	if verdict == nil || verdict.Since.Before(cordoned) {
		d.Failf("%s was cordoned at %s, but fails its probe under the verdict %+v", node, cordoned, verdict)
	}
	return verdict
}

func (d *drainBench) hasHoldPod(node string) bool {
	_, err := d.Lab.Kube.CoreV1().Pods(lab.Namespace).Get(d.b.Context(), "lameduck-hold-"+node, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		d.Must(err)
	}
	return err == nil
}

// fastProber opens a connection every few milliseconds. None waits for the
// last, which the agent may drop as it steps in.
type fastProber struct {
	// refused gets the time of the first 503.
	refused chan time.Time
	// stop returns the times between the probes.
	stop func() []time.Duration
}

func (d *drainBench) startProber(node string) fastProber {
	const period = 5 * time.Millisecond
	ctx, cancel := context.WithCancel(d.b.Context())
	refused := make(chan time.Time, 1)
	var gaps []time.Duration
	var running sync.WaitGroup
	running.Go(func() {
		for last, ticks := time.Now(), time.Tick(period); ctx.Err() == nil; last = time.Now() {
			running.Go(func() {
				if d.answer(node) == http.StatusServiceUnavailable {
					select {
					case refused <- time.Now():
					default:
					}
				}
			})
			<-ticks
			gaps = append(gaps, time.Since(last))
		}
	})
	return fastProber{refused: refused, stop: func() []time.Duration {
		cancel()
		running.Wait()
		return gaps
	}}
}

// percentile is by nearest rank.
func percentile(times []time.Duration, percent float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(math.Ceil(percent*float64(len(times))/100))-1]
}

func spread(times []time.Duration) string {
	at := func(percent float64) time.Duration { return percentile(times, percent).Round(100 * time.Microsecond) }
	return fmt.Sprintf("p50 %s, p90 %s, p99 %s, max %s", at(50), at(90), at(99), at(100))
}

func reportMilliseconds(b *testing.B, name string, value time.Duration) {
	b.ReportMetric(float64(value)/float64(time.Millisecond), name+"-ms")
}
