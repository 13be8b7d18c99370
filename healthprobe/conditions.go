package healthprobe

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// ConditionDrained is the controller's account of a node. It is True once the
// machine may go.
const ConditionDrained corev1.NodeConditionType = "LoadBalancerDrained"

// Reasons of ConditionDrained. The last two go with True.
const (
	ReasonServing          = "Serving"
	ReasonHeldByFloor      = "HeldByFloor"
	ReasonDraining         = "Draining"
	ReasonDrained          = "Drained"
	ReasonDeadlineExceeded = "DeadlineExceeded"
)

// ConditionFlows is the agent's account of the flows to a verdict's traffic
// ports. The agent keeps it current while it honours a verdict. The controller
// removes it when a drain starts or ends, so that no old report is believed.
const ConditionFlows corev1.NodeConditionType = "LoadBalancerFlows"

// NewFlowsWindow is how long after the last new flow the agent still reports them.
const NewFlowsWindow = 3 * time.Second

// Reasons of ConditionFlows.
const (
	// ReasonNewFlows (True) means that flows are still arriving.
	ReasonNewFlows = "NewFlows"
	// ReasonOpenFlows (True) means that none arrives but some are open.
	ReasonOpenFlows = "OpenFlows"
	// ReasonNoFlows (False) means that none arrives and none is open.
	ReasonNoFlows = "NoFlows"
	// ReasonFlowsNotVisible (Unknown) means that conntrack cannot tell.
	ReasonFlowsNotVisible = "NotVisible"
	// ReasonCannotFailProbes (Unknown) means that the agent could not step in,
	// so that only the cloud's API can take the node out.
	ReasonCannotFailProbes = "CannotFailProbes"
)

// Condition returns the node's condition of that type, or the zero value.
func Condition(node *corev1.Node, conditionType corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return corev1.NodeCondition{}
}
