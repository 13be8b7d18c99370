package drain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// describe returns what the Node itself says, our own decisions aside.
func (d *Drainer) describe(node *corev1.Node) plan.Node {
	described := plan.Node{
		Name:          node.Name,
		Ready:         healthprobe.Condition(node, corev1.NodeReady).Status == corev1.ConditionTrue,
		EvictingSince: healthprobe.EvictingSince(node),
		Flows:         healthprobe.Condition(node, healthprobe.ConditionFlows).Reason,
		CheckFails:    healthprobe.Condition(node, healthprobe.ConditionChecksFailing).Status == corev1.ConditionTrue,
		NoPodNetwork:  d.config.AwaitPodNetwork && healthprobe.PodNetworkFault(node) != "",
	}
	described.Signal, described.Rank = healthprobe.Departure(node, d.config.Signals)
	d.fleet.describe(node, &described)
	return described
}

// readNode adds the last decision. The one in memory goes before the one on
// the Node, whose write may be under way: planning without it could let two
// nodes take the same place.
func (d *Drainer) readNode(ctx context.Context, node *corev1.Node) plan.Node {
	planned := d.describe(node)
	stored, err := storedOutcome(node)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Replacing a verdict that cannot be read", "node", klog.KObj(node))
	}
	planned.Last = stored
	if last, decided := d.outcomes.get(node); decided {
		planned.Last = last.Outcome
	}
	if !sameDrain(stored.Verdict, planned.Last.Verdict) {
		planned.Flows = ""
	}
	return planned
}

func storedOutcome(node *corev1.Node) (plan.Outcome, error) {
	verdict, err := healthprobe.VerdictOn(node)
	condition := healthprobe.Condition(node, healthprobe.ConditionDrained)
	return plan.Outcome{Verdict: verdict, Reason: condition.Reason, Message: condition.Message}, err
}

func sameDrain(a, b *healthprobe.Verdict) bool { return a != nil && b != nil && a.Since.Equal(b.Since) }
