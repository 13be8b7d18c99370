package simkit

// Faults queues the failures that a test has ordered for each API action. F
// describes a failure. The zero value is ready, and the caller does the locking.
type Faults[F any] struct {
	queues map[string][]repeated[F]
}

type repeated[F any] struct {
	fault F
	times int
}

// Add makes the action fail so many times, after the faults already queued.
func (f *Faults[F]) Add(action string, fault F, times int) {
	if f.queues == nil {
		f.queues = map[string][]repeated[F]{}
	}
	if times > 0 {
		f.queues[action] = append(f.queues[action], repeated[F]{fault, times})
	}
}

// Next uses up the action's next fault, if it has one.
func (f *Faults[F]) Next(action string) (fault F, found bool) {
	queue := f.queues[action]
	if len(queue) == 0 {
		return fault, false
	}
	queue[0].times--
	if queue[0].times == 0 {
		f.queues[action] = queue[1:]
	}
	return queue[0].fault, true
}
