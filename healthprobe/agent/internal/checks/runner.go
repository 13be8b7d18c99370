package checks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// Failures holds why each failing check began to fail, by its name.
type Failures map[string]string

// Reason is for a probe's answer, which anyone may read, and so has only names.
func (f Failures) Reason() string {
	return "failing local checks: " + strings.Join(slices.Sorted(maps.Keys(f)), ", ")
}

// Condition is for the Node. It is the zero value if nothing fails.
func (f Failures) Condition() corev1.NodeCondition {
	if len(f) == 0 {
		return corev1.NodeCondition{}
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		lines = append(lines, fmt.Sprintf("%s%.200s", linePrefix(name), strings.ReplaceAll(f[name], "\n", " ")))
	}
	return corev1.NodeCondition{
		Type: healthprobe.ConditionChecksFailing, Status: corev1.ConditionTrue, Reason: "CheckFailed", Message: strings.Join(lines, "\n"),
	}
}

func linePrefix(name string) string { return "Check " + name + " fails: " }

// inherited returns the failures that an earlier agent left on the Node, so that
// a restart readmits no node.
func inherited(node *corev1.Node, specs []Spec) Failures {
	failures := Failures{}
	for line := range strings.SplitSeq(healthprobe.Condition(node, healthprobe.ConditionChecksFailing).Message, "\n") {
		for _, spec := range specs {
			if cause, found := strings.CutPrefix(line, linePrefix(spec.Name)); found {
				failures[spec.Name] = cause
			}
		}
	}
	return failures
}

// damper turns a check's results into a state that changes only on a streak.
type damper struct {
	failing bool
	streak  int
}

func (d *damper) add(failed bool, spec *Spec) (changed bool) {
	threshold := spec.SuccessThreshold
	if failed {
		threshold = spec.FailureThreshold
	}
	if d.streak++; failed != d.failing && d.streak < threshold {
		return false
	}
	changed = failed != d.failing
	*d = damper{failing: failed}
	return changed
}

// Runner runs the checks, from when it first sees the Node.
type Runner struct {
	specs    []Spec
	hostRoot string
	node     atomic.Pointer[corev1.Node]
	running  sync.WaitGroup
	// Changed tells that Failures has a new answer.
	Changed chan struct{}

	mu       sync.Mutex
	failures Failures
}

// NewRunner returns a runner that looks for files under hostRoot.
func NewRunner(specs []Spec, hostRoot string) *Runner {
	return &Runner{specs: specs, hostRoot: hostRoot, Changed: make(chan struct{}, 1)}
}

// Observe gives the latest Node. The first call starts the checks, which end with its context.
func (r *Runner) Observe(ctx context.Context, node *corev1.Node) {
	if r.node.Swap(node) != nil {
		return
	}
	failures := inherited(node, r.specs)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = failures
	for i := range r.specs {
		_, failing := failures[r.specs[i].Name]
		r.running.Go(func() { r.run(ctx, &r.specs[i], damper{failing: failing}) })
	}
}

// Wait returns when the checks have ended.
func (r *Runner) Wait() { r.running.Wait() }

// Failures returns the checks that fail now.
func (r *Runner) Failures() Failures {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.failures)
}

func (r *Runner) run(ctx context.Context, spec *Spec, state damper) {
	for ticks := time.Tick(spec.Period.Duration); ; {
		err := spec.try(ctx, r.node.Load(), r.hostRoot)
		if ctx.Err() == nil && !errors.Is(err, errCannotTell) && state.add(err != nil, spec) {
			r.record(spec.Name, err)
		}
		if spec.podNetwork && err == nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (r *Runner) record(name string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		klog.InfoS("A check passes again", "check", name)
		delete(r.failures, name)
	} else {
		klog.ErrorS(err, "A check fails", "check", name)
		r.failures[name] = err.Error()
	}
	select {
	case r.Changed <- struct{}{}:
	default:
	}
}
