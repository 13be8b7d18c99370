package honour

import (
	"math"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

var knownAnswers = []healthprobe.Answer{healthprobe.AnswerPass, healthprobe.AnswerFail, healthprobe.AnswerStandBy}

// Orders returns the Node's orders that stand now. They lapse by themselves, so
// they need no sign of a leader. None can speak for the node as a whole.
func (e Evidence) Orders(now time.Time, kubeProxyPort int32) ([]healthprobe.Order, error) {
	if e.node == nil {
		return nil, nil
	}
	orders, err := healthprobe.OrdersOn(e.node)
	return slices.DeleteFunc(orders, func(order healthprobe.Order) bool {
		return !now.Before(order.Until) || !slices.Contains(knownAnswers, order.Answer) ||
			order.Port < 1 || order.Port > math.MaxUint16 || order.Port == kubeProxyPort
	}), err
}
