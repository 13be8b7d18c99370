package reconcile

import "time"

const (
	// readsPerRepair is about what one Ensure costs, counted in Observe calls.
	readsPerRepair = 12
	// usualRepairPeriod is the period for which repairs are held to the cloud's
	// budget. An operator who shortens it gets them faster in proportion.
	usualRepairPeriod = 5 * time.Minute
	// busyPause is how long a repair steps back for a drain.
	busyPause = 5 * time.Second
)

// repairGap is the least time between two routine repairs.
func (r *Reconciler) repairGap() time.Duration {
	restInterval, _ := r.config.Targets.Pace()
	return time.Duration(float64(restInterval*readsPerRepair) * float64(r.config.RepairPeriod) / float64(usualRepairPeriod))
}

// isDue reports whether to call the cloud now. A routine repair that is due
// takes its turn among the others, and h.due moves to it.
func (r *Reconciler) isDue(h *history) bool {
	now := time.Now()
	if now.Before(h.due) {
		return false
	}
	if h.needsTurn {
		gap := r.repairGap()
		r.mu.Lock()
		if r.lastRepair = r.lastRepair.Add(gap); r.lastRepair.Before(now) {
			r.lastRepair = now
		}
		h.due, h.needsTurn = r.lastRepair, false
		r.mu.Unlock()
	}
	if _, busy := r.config.Targets.Pace(); busy && h.ensured.err == nil && !h.ensured.status.Provisioning && !now.Before(h.due) {
		h.due = now.Add(busyPause)
	}
	return !now.Before(h.due)
}

// sweepPeriod grows with the cost of a sweep, which reads a page for every few balancers.
func (r *Reconciler) sweepPeriod() time.Duration {
	gap := r.repairGap()
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(r.config.RepairPeriod, gap*time.Duration(len(r.records))/8)
}
