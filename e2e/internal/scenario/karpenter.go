package scenario

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
)

// Karpenter's names and defaults.
const (
	karpenterName      = "karpenter"
	karpenterFinalizer = "karpenter.sh/termination"

	// karpenterLead is the time from taint to deletion when no replacement has
	// to boot, which is the least warning that it gives.
	karpenterLead         = time.Second
	karpenterMinimumDrain = 5 * time.Second
	karpenterFirstRetry   = 100 * time.Millisecond
	karpenterLongestRetry = 10 * time.Second
	karpenterStuckAfter   = time.Minute
)

var karpenterTaint = corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}

// Karpenter takes Karpenter's steps.
var Karpenter = Scenario{
	Name:    "karpenter",
	Summary: "remove an empty and an occupied node as Karpenter does",
	Play:    func(d *Driver) load.Result { return d.removeEmptyThenOccupied((*Traffic).disrupt) },
}

func (t *Traffic) disrupt(name string) {
	d := t.service.driver
	d.updateNode(name, func(node *corev1.Node) { node.Finalizers = append(node.Finalizers, karpenterFinalizer) })
	d.note(karpenterName, "taints %s with %s", name, karpenterTaint.Key)
	d.updateNode(name, func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, karpenterTaint) })
	d.Sleep(karpenterLead)

	d.note(karpenterName, "deletes %s under its finalizer, and excludes it from balancers", name)
	d.Must(d.Lab.Kube.CoreV1().Nodes().Delete(d.ctx, name, metav1.DeleteOptions{}))
	d.updateNode(name, func(node *corev1.Node) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, karpenterName)
	})

	evictions, began := d.newEvictor(karpenterName, karpenterBackoff), time.Now()
	d.WaitUntil("Karpenter has drained "+name, func() bool {
		group := karpenterNextGroup(d.podsOn(name), time.Now())
		drained := len(group) == 0 && time.Since(began) >= karpenterMinimumDrain
		evictions.try(slices.DeleteFunc(group, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }))
		return drained
	})

	d.PowerOff(name)
	d.updateNode(name, func(node *corev1.Node) {
		node.Finalizers = slices.DeleteFunc(node.Finalizers, func(f string) bool { return f == karpenterFinalizer })
	})
	t.waitUntilGivenUp(name)
}

func karpenterBackoff(refusals int) time.Duration {
	pause := karpenterFirstRetry
	for ; refusals > 1 && pause < karpenterLongestRetry; refusals-- {
		pause *= 2
	}
	return min(pause, karpenterLongestRetry)
}

// karpenterNextGroup returns the pods that must go before any other is evicted.
// The order is ordinary pods, DaemonSet pods, then the critical ones of each.
func karpenterNextGroup(pods []corev1.Pod, now time.Time) []corev1.Pod {
	for _, critical := range []bool{false, true} {
		for _, daemon := range []bool{false, true} {
			group := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
				return karpenterIgnores(pod, now) || isCritical(pod) != critical || isDaemon(pod) != daemon
			})
			if len(group) > 0 {
				return group
			}
		}
	}
	return nil
}

func karpenterIgnores(pod corev1.Pod, now time.Time) bool {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	stuck := pod.DeletionTimestamp != nil && now.Sub(pod.DeletionTimestamp.Time) > karpenterStuckAfter
	tolerant := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(klog.Background(), &karpenterTaint, false)
	})
	return finished || stuck || tolerant || ownedBy(pod, "Node")
}

func isCritical(pod corev1.Pod) bool {
	return pod.Spec.PriorityClassName == "system-cluster-critical" || pod.Spec.PriorityClassName == "system-node-critical"
}
