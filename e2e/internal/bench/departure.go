package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
)

const (
	// refill is a little longer than AWS's buckets for targets and reads take to fill.
	refill = 5500 * time.Millisecond
	// A signal waits for a lull in the routine reads, which would be taken for its own.
	lull               = 700 * time.Millisecond
	longestWaitForLull = 35 * time.Second
	// stragglers is the wait for writes beyond the needed ones.
	stragglers = 1500 * time.Millisecond
)

// Departure is what it took to get some nodes out of every target group.
type Departure struct {
	// Told runs from before the first signal was sent until the last group had answered.
	Told time.Duration
	// Labelled runs until the API server had stored the last signal.
	Labelled time.Duration
	// Reads are those that reached the cloud in that time.
	Reads int
	// WritesPerGroup is the most that any group got, to the end. Writes to
	// anything else are shared out among the groups.
	WritesPerGroup float64
}

// follower reads from the cloud's log how far some machines have left.
type follower struct {
	account  account
	machines []machine
	// memberships is how many there are to end.
	memberships int

	read    int
	stages  map[membership]stage
	reached [gone + 1]int
	toldAt  time.Time
}

type membership struct{ group, node string }

// follow takes the log as it grows, and reports whether every membership has ended.
func (f *follower) follow(log []call) bool {
	for _, c := range log[f.read:] {
		if c.kind != removal || !c.accepted {
			continue
		}
		stageOf := f.account.stages(c.body)
		for _, m := range f.machines {
			key := membership{c.group, m.node}
			for next := stageOf(m); f.stages[key] < next; {
				f.stages[key]++
				f.reached[f.stages[key]]++
			}
		}
		if f.toldAt.IsZero() && f.reached[told] >= f.memberships {
			f.toldAt = c.answered
		}
	}
	f.read = len(log)
	return f.reached[gone] >= f.memberships
}

func (f *follower) departure(log []call, signalled time.Time) Departure {
	d := Departure{Told: f.toldAt.Sub(signalled)}
	writes, byGroup := 0, map[string]int{}
	for _, c := range log {
		switch {
		case c.arrived.Before(signalled):
		case c.kind.reads() && c.arrived.Before(f.toldAt):
			d.Reads++
		case c.kind.writes():
			if writes++; c.kind == removal {
				byGroup[c.group]++
				d.WritesPerGroup = max(d.WritesPerGroup, float64(byGroup[c.group]))
			}
		}
	}
	d.WritesPerGroup = max(d.WritesPerGroup, float64(writes)/float64(len(byGroup)))
	return d
}

// depart gives so many nodes the exclusion label, evenly over one second.
func (w *world) depart(ctx context.Context, count int) (Departure, error) {
	impatient := time.Now().Add(longestWaitForLull)
	if err := w.await(ctx, "the rate limits to recover", func() (bool, error) {
		return w.meter.noneFor(refill, callKind.writes) && (w.meter.noneFor(lull, callKind.reads) || time.Now().After(impatient)), nil
	}); err != nil {
		return Departure{}, err
	}
	leaving := w.takeMachines(count)
	f := &follower{account: w.account, machines: leaving, memberships: count * w.groupsPerNode(), stages: map[membership]stage{}}
	label := fmt.Sprintf(`{"metadata":{"labels":{%q:"true"}}}`, corev1.LabelNodeExcludeBalancers)

	w.meter.reset()
	signalled := time.Now()
	var signals errgroup.Group
	for i, m := range leaving {
		time.Sleep(time.Until(signalled.Add(time.Second * time.Duration(i) / time.Duration(count))))
		signals.Go(func() error { return w.cluster.patchNode(ctx, m.node, label) })
	}
	if err := signals.Wait(); err != nil {
		return Departure{}, err
	}
	labelled := time.Since(signalled)
	err := w.await(ctx, "every target group to let go", func() (bool, error) {
		return f.follow(w.meter.log()) && w.meter.noneFor(stragglers, callKind.writes), nil
	})
	if err != nil {
		return Departure{}, fmt.Errorf("%w: %d of %d memberships were told", err, f.reached[told], f.memberships)
	}
	d := f.departure(w.meter.log(), signalled)
	d.Labelled = labelled
	if count == 1 && d.Reads > 0 {
		w.logReads(signalled, f.toldAt)
	}
	return d, nil
}

// logReads names the first few reads of that time.
func (w *world) logReads(from, to time.Time) {
	const most = 5
	reads := slices.DeleteFunc(slices.Clone(w.meter.log()), func(c call) bool { return !c.kind.reads() || c.arrived.Before(from) || c.arrived.After(to) })
	for _, c := range reads[:min(len(reads), most)] {
		w.log("a read %s after the signal: %s", milliseconds(c.arrived.Sub(from)), c.name)
	}
}

// remove has so many nodes depart, one after the other.
func (w *world) remove(ctx context.Context, who string, times int) ([]Departure, error) {
	var departures []Departure
	for range times {
		d, err := w.depart(ctx, 1)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", who, err)
		}
		w.log("%s removed a node in %.3f s, with %d reads and %g writes per group", who, d.Told.Seconds(), d.Reads, d.WritesPerGroup)
		departures = append(departures, d)
	}
	return departures, nil
}
