//go:build linux

package agent

import (
	"fmt"
	"slices"

	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/redirect"
)

// orders is the loop's memory of the orders that it follows.
type orders struct {
	ports  []int32
	logged string
}

func portsOf(standing []healthprobe.Order) []int32 {
	ports := make([]int32, len(standing))
	for i, order := range standing {
		ports[i] = order.Port
	}
	return ports
}

// takeOver moves kept-alive probes of the newly redirected ports to the agent.
func (o *orders) takeOver(ports []int32) {
	fresh := slices.DeleteFunc(slices.Clone(ports), func(port int32) bool { return slices.Contains(o.ports, port) })
	o.ports = ports
	if len(fresh) == 0 {
		return
	}
	if err := redirect.HangUp(fresh); err != nil {
		klog.ErrorS(err, "Kept-alive probes will be reset instead of closed", "ports", fresh)
	}
}

// log writes a line when the answers change.
func (o *orders) log(standing []healthprobe.Order, garbled error) {
	answers := map[int32]healthprobe.Answer{}
	for _, order := range standing {
		answers[order.Port] = order.Answer
	}
	outcome := ""
	if len(answers) > 0 || garbled != nil {
		outcome = fmt.Sprint(answers, garbled)
	}
	if outcome == o.logged {
		return
	}
	o.logged = outcome
	if garbled != nil {
		klog.ErrorS(garbled, "Following no orders")
	} else {
		klog.InfoS("Following the controller's orders", "answers", answers)
	}
}
