package admission

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
)

// localService is a Local Service of which the evicted pod is a ready endpoint.
type localService struct {
	service *corev1.Service
	ready   []endpoints.Endpoint
	// hasOtherPods counts pods in any state short of finished.
	hasOtherPods bool
}

// holdDeadline returns when the pod must be let go, whatever the controller
// has or has not done by then.
func holdDeadline(node *corev1.Node, pod *corev1.Pod, drainTimeout time.Duration) time.Time {
	deadline := healthprobe.EvictingSince(node).Add(drainTimeout)
	if notice, _ := healthprobe.NoticeOn(node); !notice.At.IsZero() {
		grace := time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
		if last := notice.At.Add(-grace); last.Before(deadline) {
			return last
		}
	}
	return deadline
}

func isReady(node *corev1.Node) bool {
	return healthprobe.Condition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

func isDrained(node *corev1.Node) bool {
	return healthprobe.Condition(node, healthprobe.ConditionDrained).Status == corev1.ConditionTrue
}

// needs reports whether evicting the pod now would fail requests that waiting can save.
func (l localService) needs(node *corev1.Node, pod *corev1.Pod, now time.Time) bool {
	// A verdict that cannot be read has released nothing.
	if verdict, _ := healthprobe.VerdictOn(node); verdict.CoversBalancer(endpoints.Entrances(l.service)) {
		return now.Before(verdict.ObeyedBy) || healthprobe.Condition(node, healthprobe.ConditionFlows).Reason == healthprobe.ReasonNewFlows
	}
	if slices.ContainsFunc(l.ready, func(e endpoints.Endpoint) bool { return e.Node != node.Name }) {
		return true
	}
	// No other node can serve yet. All but the last pod by name go first, so
	// that a replacement starts. A Service's only pod can have none.
	return l.hasOtherPods && !slices.ContainsFunc(l.ready, func(e endpoints.Endpoint) bool { return e.Pod > pod.Name })
}
