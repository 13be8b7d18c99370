package honour

import (
	"math"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// Orders returns the Node's orders that stand now. They lapse by themselves, so
// they need no sign of a leader.
func (e Evidence) Orders(now time.Time, kubeProxyPort int32, checkFails bool) ([]healthprobe.Order, error) {
	if e.node == nil {
		return nil, nil
	}
	applies := func(order healthprobe.Order) bool {
		switch order.Answer {
		case healthprobe.AnswerPass, healthprobe.AnswerFail, healthprobe.AnswerStandBy:
			// These speak of one Service's pods, never of the node as a whole.
			return order.Port != kubeProxyPort
		default:
			return order.Answer == healthprobe.AnswerFailCheck && checkFails
		}
	}
	orders, err := healthprobe.OrdersOn(e.node)
	return slices.DeleteFunc(orders, func(order healthprobe.Order) bool {
		return !now.Before(order.Until) || order.Port < 1 || order.Port > math.MaxUint16 || !applies(order)
	}), err
}
