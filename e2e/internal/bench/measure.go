package bench

import (
	"context"
	"time"

	"github.com/lameduck-lb/lameduck/servicecontroller"
)

const (
	// burstNodes leave within a second, or a tenth of the nodes if that is fewer.
	burstNodes = 50
	// restWindow opens restLead before the first repairs and the sweep fall due.
	restWindow = 2 * time.Minute
	restLead   = 10 * time.Second
)

// Result is one job's figures. What was not measured is nil or zero.
type Result struct {
	Cloud  string
	Size   Size
	traits traits
	timed  bool

	// Refusals are the times from a cordon to the agent's 503 while the Services were created.
	Refusals []time.Duration
	Latency  Comparison
	Rate     Comparison
	// Burst is the departure of BurstNodes within a second.
	Burst      *Departure
	BurstNodes int
	Rest       *Rest
	// CPU is that of a start among existing balancers, the removals where latency binds, and the burst.
	CPU time.Duration
	// PeakMiB is the most that any of the job's controllers had resident.
	PeakMiB float64
}

// Comparison is the removals of one case.
type Comparison struct {
	Lameduck, UpstreamTuned, UpstreamDefault []Departure
	Limit                                    time.Duration
	// Percent scales the cloud's rate limits.
	Percent int
}

// Rest is the calls of restWindow.
type Rest struct {
	CloudWrites, APIWrites int
	// BudgetShare is the largest part that reads took of any of the cloud's budgets.
	BudgetShare float64
}

// workers is how many balancers our controller tells at once.
func workers() int { return servicecontroller.DefaultOptions().TargetWorkers }

// limit is the least time in which that many workers can write to every group
// once: in rounds of one latency, and no faster than AWS's bucket gives tokens.
func limit(groups, workers int, latency time.Duration, percent int) time.Duration {
	scale := float64(percent) / realLimits
	rounds := (groups + workers - 1) / workers
	lastToken := (float64(groups) - awsTargetBurst*scale) / (awsTargetPerSecond * scale)
	return max(time.Duration(rounds)*latency, time.Duration(lastToken*float64(time.Second))+latency)
}

// bindingLimits are the cloud's real ones, unless a removal would then take
// minutes. Then they rise until the burst covers two fifths of the groups.
func bindingLimits(size Size) int {
	if size.Services <= small.Services {
		return realLimits
	}
	return 2 * size.Services
}

func (w *world) measure(ctx context.Context, r *Result) (err error) {
	r.traits, r.timed = w.account.traits(), w.job.timed
	if err := w.startController(r.traits.highestLimits); err != nil {
		return err
	}
	if err := w.idle(r.traits.highestLimits, func() (err error) {
		r.Refusals, err = w.build(ctx)
		return err
	}); err != nil {
		return err
	}
	if _, err := w.stopController(ctx, r); err != nil {
		return err
	}
	if w.job.latency {
		if err := w.measureLatencyBound(ctx, r); err != nil {
			return err
		}
	}
	if w.job.latency && w.job.upstream {
		if err := w.compare(ctx, &r.Latency, w.Removals); err != nil {
			return err
		}
	}
	if !w.job.rate {
		return nil
	}
	r.Rate = w.newComparison(bindingLimits(w.job.size))
	if w.job.upstream {
		if err := w.compare(ctx, &r.Rate, 1); err != nil {
			return err
		}
	}
	return w.measureRateBound(ctx, r)
}

func (w *world) newComparison(percent int) Comparison {
	return Comparison{Percent: percent, Limit: limit(w.job.size.Services, workers(), w.Latency, percent)}
}

func (w *world) measureLatencyBound(ctx context.Context, r *Result) (err error) {
	percent := r.traits.highestLimits
	r.Latency = w.newComparison(percent)
	if err := w.startController(percent); err != nil {
		return err
	}
	if err := w.idle(percent, func() error { return w.awaitWarm(ctx) }); err != nil {
		return err
	}
	w.meter.latency.Store(int64(w.Latency))
	removals := w.Removals
	if w.job.cloud != timedCloud {
		removals = 1
	}
	if r.Latency.Lameduck, err = w.remove(ctx, "Lameduck", removals); err != nil {
		return err
	}
	r.BurstNodes = min(burstNodes, w.job.size.Nodes/10)
	burst, err := w.depart(ctx, r.BurstNodes)
	if err != nil {
		return err
	}
	w.log("%d nodes were labelled in %.3f s and left in %.3f s, with %g writes per group", r.BurstNodes, burst.Labelled.Seconds(), burst.Told.Seconds(), burst.WritesPerGroup)
	r.Burst = &burst
	r.CPU, err = w.stopController(ctx, r)
	return err
}

func (w *world) measureRateBound(ctx context.Context, r *Result) (err error) {
	w.resting()
	percent := r.Rate.Percent
	started := time.Now()
	if err := w.startController(percent); err != nil {
		return err
	}
	if err := w.idle(percent, func() (err error) {
		if err = w.awaitWarm(ctx); err != nil || percent != realLimits {
			return err
		}
		r.Rest, err = w.rest(ctx, started)
		return err
	}); err != nil {
		return err
	}
	if w.job.timed {
		w.meter.latency.Store(int64(w.Latency))
		if r.Rate.Lameduck, err = w.remove(ctx, "Lameduck", 1); err != nil {
			return err
		}
	}
	_, err = w.stopController(ctx, r)
	return err
}

// stopController notes its memory, and returns its CPU time.
func (w *world) stopController(ctx context.Context, r *Result) (time.Duration, error) {
	used, err := usageOf(w.controller.Pid())
	if err != nil {
		return 0, err
	}
	w.log("Lameduck used %.1f s of CPU, and at most %.0f MiB", used.cpu.Seconds(), used.peakMiB)
	r.PeakMiB = max(r.PeakMiB, used.peakMiB)
	return used.cpu, w.stop(ctx)
}

// compare times the upstream controller under the comparison's limits.
func (w *world) compare(ctx context.Context, c *Comparison, removals int) error {
	u, err := w.startUpstream(c.Percent)
	if err != nil {
		return err
	}
	defer u.orders.Close()
	if c.UpstreamTuned, err = u.time(ctx, workers(), removals); err != nil {
		return err
	}
	// One worker may be too slow to reach a raised limit. It would only repeat its run where latency binds.
	oneWorker := func(percent int) time.Duration {
		return limit(w.job.size.Services, upstreamDefaultWorkers, w.Latency, percent)
	}
	if c.Percent == liftedLimits || c.Percent == realLimits || oneWorker(c.Percent) > oneWorker(liftedLimits) {
		if c.UpstreamDefault, err = u.time(ctx, upstreamDefaultWorkers, 1); err != nil {
			return err
		}
	}
	return w.stop(ctx)
}

// rest counts the calls while nothing changes.
func (w *world) rest(ctx context.Context, started time.Time) (*Rest, error) {
	pass := func(span time.Duration) error {
		end := time.Now().Add(span)
		return w.await(ctx, "time to pass", func() (bool, error) { return time.Now().After(end), nil })
	}
	if err := w.awaitTargets(ctx); err != nil {
		return nil, err
	}
	if err := pass(max(time.Until(started.Add(servicecontroller.DefaultOptions().RepairPeriod-restLead)), restLead)); err != nil {
		return nil, err
	}
	before, err := w.cluster.writes(ctx)
	if err != nil {
		return nil, err
	}
	w.meter.reset()
	if err := pass(restWindow); err != nil {
		return nil, err
	}
	rest, reads := &Rest{}, map[budget]int{}
	for _, c := range w.meter.log() {
		if c.kind.writes() {
			rest.CloudWrites++
		} else if c.kind != signIn {
			reads[c.budget]++
			rest.BudgetShare = max(rest.BudgetShare, float64(reads[c.budget])/restWindow.Seconds()/c.budget.perSecond)
		}
	}
	after, err := w.cluster.writes(ctx)
	if err != nil {
		return nil, err
	}
	rest.APIWrites = after - before
	w.log("at rest for %s: reads %v, %d writes to the cloud, %d to the API server", restWindow, reads, rest.CloudWrites, rest.APIWrites)
	return rest, nil
}
