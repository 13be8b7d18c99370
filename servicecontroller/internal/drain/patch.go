package drain

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// nodePatch is a strategic merge patch for nodes/status, which takes the
// annotation and the condition in one write and cannot touch the spec.
type nodePatch struct {
	Metadata struct {
		// UID keeps the patch off a new Node of the same name.
		UID         types.UID          `json:"uid"`
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Status struct {
		Conditions []conditionPatch `json:"conditions"`
	} `json:"status"`
}

type conditionPatch struct {
	corev1.NodeCondition
	Directive string `json:"$patch,omitempty"`
}

// outcomePatch returns the patch that puts outcome on the node, or nil if it is there.
func outcomePatch(node *corev1.Node, outcome plan.Outcome, now time.Time) ([]byte, error) {
	var verdict *string
	storedVerdict, hasVerdict := node.Annotations[healthprobe.VerdictAnnotation]
	verdictStored := !hasVerdict
	if outcome.Verdict != nil {
		text, err := json.Marshal(outcome.Verdict)
		if err != nil {
			return nil, err
		}
		verdict, verdictStored = new(string(text)), storedVerdict == string(text)
	}

	old := healthprobe.Condition(node, healthprobe.ConditionDrained)
	condition := old
	condition.Type, condition.Status = healthprobe.ConditionDrained, corev1.ConditionFalse
	condition.Reason, condition.Message = outcome.Reason, outcome.Message
	if outcome.Drained() {
		condition.Status = corev1.ConditionTrue
	}
	if verdictStored && condition == old {
		return nil, nil
	}
	condition.LastHeartbeatTime = metav1.NewTime(now)
	if condition.Status != old.Status {
		condition.LastTransitionTime = condition.LastHeartbeatTime
	}

	var patch nodePatch
	patch.Metadata.UID = node.UID
	patch.Metadata.Annotations = map[string]*string{healthprobe.VerdictAnnotation: verdict}
	patch.Status.Conditions = []conditionPatch{{NodeCondition: condition}}
	// A verdict that cannot be read belongs to no drain, like a missing one.
	if stored, _ := healthprobe.VerdictOn(node); !sameDrain(stored, outcome.Verdict) {
		patch.Status.Conditions = append(patch.Status.Conditions,
			conditionPatch{NodeCondition: corev1.NodeCondition{Type: healthprobe.ConditionFlows}, Directive: "delete"})
	}
	return json.Marshal(patch)
}
