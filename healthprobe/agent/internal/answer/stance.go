package answer

import (
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// standByWait is how long a failure waits for an order to pass. It is under
// the shortest timeout of the balancers that act on a single failure.
const standByWait = 2 * time.Second

var orderReasons = map[healthprobe.Answer]string{
	healthprobe.AnswerPass: "terminating pods serve until the balancer has admitted their replacements",
	healthprobe.AnswerFail: "every local endpoint is terminating",
}

// stance is what the agent says on one port. The zero value is kube-proxy's answer.
type stance struct {
	answer healthprobe.Answer
	reason string
}

// Tell makes the failing ports fail for the reason, the other ordered ports
// follow their orders, and the rest give kube-proxy's answer.
func (h *Handler) Tell(failing []int32, reason string, orders []healthprobe.Order) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for port := range h.stances {
		h.stances[port] = stance{}
	}
	for _, order := range orders {
		h.stances[order.Port] = stance{order.Answer, orderReasons[order.Answer]}
	}
	for _, port := range failing {
		h.stances[port] = stance{healthprobe.AnswerFail, reason}
	}
	close(h.told)
	h.told = make(chan struct{})
}

// stanceOn also returns a channel that is closed when the stance may have changed.
func (h *Handler) stanceOn(port int32) (s stance, known bool, told <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, known = h.stances[port]
	return s, known, h.told
}

// awaitOrder returns the port's stance once it no longer stands by, or time is up.
func (h *Handler) awaitOrder(port int32) stance {
	timeUp := time.After(standByWait)
	for {
		s, _, told := h.stanceOn(port)
		if s.answer != healthprobe.AnswerStandBy {
			return s
		}
		select {
		case <-told:
		case <-timeUp:
			return s
		}
	}
}
