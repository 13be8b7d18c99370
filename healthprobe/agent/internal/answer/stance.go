package answer

import (
	"maps"
	"slices"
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

// Duty is what the agent answers for. Where a port appears twice, the later field rules.
type Duty struct {
	// Relayed ports give kube-proxy's answer.
	Relayed []int32
	Orders  []healthprobe.Order
	// CheckReason goes with AnswerFailCheck.
	CheckReason string
	// Failing ports fail for the Reason.
	Failing []int32
	Reason  string
}

// Ports returns every port of the duty.
func (d Duty) Ports() []int32 {
	ports := slices.Concat(d.Relayed, d.Failing)
	for _, order := range d.Orders {
		ports = append(ports, order.Port)
	}
	return ports
}

// Tell replaces the duty.
func (h *Handler) Tell(duty Duty) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, port := range slices.AppendSeq(slices.Clone(duty.Relayed), maps.Keys(h.stances)) {
		h.stances[port] = stance{}
	}
	for _, order := range duty.Orders {
		h.stances[order.Port] = stance{order.Answer, orderReasons[order.Answer]}
		if order.Answer == healthprobe.AnswerFailCheck {
			h.stances[order.Port] = stance{healthprobe.AnswerFail, duty.CheckReason}
		}
	}
	for _, port := range duty.Failing {
		h.stances[port] = stance{healthprobe.AnswerFail, duty.Reason}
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
