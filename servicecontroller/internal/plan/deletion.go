package plan

import (
	"time"

	"github.com/lameduck-lb/lameduck/providers"
)

// stoppedPodLinger is how long kube-proxy may go on using a pod that has stopped.
const stoppedPodLinger = 5 * time.Second

// DeletionWait returns until when the deletion of a ready pod should wait, or
// zero. Once a node has no ready pod, kube-proxy falls back on all its
// terminating ones, so none may stop before the balancer can be steered away.
// The others are the rest of the Service's pods.
func DeletionWait(node string, others []Pod, timing providers.Timing, now time.Time) time.Time {
	relievedAt := now.Add(timing.Admit)
	for _, pod := range others {
		switch admittedAt := pod.ReadySince.Add(timing.Admit); {
		case pod.Node == node && pod.ready():
			return time.Time{}
		case pod.Node != node && pod.ready() && admittedAt.Before(relievedAt):
			relievedAt = admittedAt
		}
	}
	if relievedAt.Before(now) {
		relievedAt = now
	}
	outAt := relievedAt.Add(timing.Notice + Slack)

	var until time.Time
	for _, pod := range others {
		goneAt := pod.StopsAt.Add(stoppedPodLinger)
		if pod.Node == node && pod.Serving && pod.StopsAt.Before(outAt) && goneAt.After(now) && goneAt.After(until) {
			until = goneAt
		}
	}
	return until
}
