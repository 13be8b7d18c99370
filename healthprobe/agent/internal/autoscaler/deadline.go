// Package autoscaler ends cluster-autoscaler's wait for a drain at the drain
// timeout, so that a dead controller cannot prolong it.
package autoscaler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const retryInterval = 2 * time.Second

// Deadline times one wait after another. It is not safe for concurrent use.
type Deadline struct {
	// Lift removes the delay annotation from the Node.
	Lift func(context.Context) error
	// cancel is set while a wait is being timed.
	cancel context.CancelFunc
}

// Observe takes the Node's latest state, or nil if it has gone.
func (d *Deadline) Observe(ctx context.Context, node *corev1.Node) {
	timeout, waiting := allowance(node)
	switch {
	case waiting && d.cancel == nil:
		ctx, d.cancel = context.WithCancel(ctx)
		go d.liftAfter(ctx, timeout)
	case !waiting && d.cancel != nil:
		d.cancel()
		d.cancel = nil
	}
}

// allowance returns how long the autoscaler may be kept waiting, if it is waiting.
func allowance(node *corev1.Node) (timeout time.Duration, waiting bool) {
	if node == nil || !(healthprobe.Signal{Kind: healthprobe.SignalTaint, Key: healthprobe.AutoscalerTaint}).PresentOn(node) {
		return 0, false
	}
	timeout, err := time.ParseDuration(node.Annotations[healthprobe.AutoscalerDelayAnnotation])
	return timeout, err == nil
}

func (d *Deadline) liftAfter(ctx context.Context, timeout time.Duration) {
	for pause := timeout; ; pause = retryInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		err := d.Lift(ctx)
		if err == nil {
			klog.InfoS("Ended cluster-autoscaler's wait at the drain timeout")
			return
		}
		klog.ErrorS(err, "Cannot end cluster-autoscaler's wait")
	}
}
