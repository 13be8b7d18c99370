package healthprobe

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The agent's reports of faults. Each is absent unless it is True.
const (
	// ConditionChecksFailing names the local checks that fail.
	ConditionChecksFailing corev1.NodeConditionType = "LocalChecksFailing"
	// ConditionRedirectFailing says why the agent cannot answer in kube-proxy's place.
	ConditionRedirectFailing corev1.NodeConditionType = "ProbeRedirectFailing"
)

// PodNetworkFault says why the Node's own status shows no working pod network,
// or returns "". A kubelet that has fallen silent shows no fault.
func PodNetworkFault(node *corev1.Node) string {
	ready := Condition(node, corev1.NodeReady)
	switch {
	case Condition(node, corev1.NodeNetworkUnavailable).Status == corev1.ConditionTrue:
		return "the Node has NetworkUnavailable=True"
	case ready.Status == corev1.ConditionFalse && strings.Contains(ready.Message, "NetworkReady=false"):
		return "the kubelet reports NetworkReady=false"
	default:
		return ""
	}
}
