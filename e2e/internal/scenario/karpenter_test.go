package scenario

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A lab that waited for more than Karpenter does would prove a hold that is not there.
func TestKarpenterWaitsForItsGroupsInOrderAndForNothingElse(t *testing.T) {
	now := time.Now()
	pod := func(name, owner, priority string, tolerations ...corev1.Toleration) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{Kind: owner}}},
			Spec:       corev1.PodSpec{PriorityClassName: priority, Tolerations: tolerations},
		}
	}
	stuck, finished := pod("stuck", "ReplicaSet", ""), pod("finished", "Job", "")
	stuck.DeletionTimestamp = &metav1.Time{Time: now.Add(-2 * time.Minute)}
	finished.Status.Phase = corev1.PodSucceeded
	pods := []corev1.Pod{
		stuck, finished, pod("static", "Node", ""),
		pod("tolerant", "ReplicaSet", "", corev1.Toleration{Operator: corev1.TolerationOpExists}),
		pod("critical daemon", "DaemonSet", "system-node-critical"),
		pod("critical", "ReplicaSet", "system-cluster-critical"),
		pod("daemon", "DaemonSet", ""),
		pod("ordinary", "ReplicaSet", "", corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}),
	}
	for _, want := range []string{"ordinary", "daemon", "critical", "critical daemon"} {
		if group := karpenterNextGroup(pods, now); len(group) != 1 || group[0].Name != want {
			t.Fatalf("the next group is %v, want only %q", group, want)
		}
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Name == want })
	}
	if group := karpenterNextGroup(pods, now); len(group) > 0 {
		t.Errorf("it still waits for %q", group[0].Name)
	}
}
