package healthprobe

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// ConditionNotice is the agent's report that the cloud is about to stop the
// machine. It is True while the notice stands, and absent otherwise.
const ConditionNotice corev1.NodeConditionType = "TerminationNotice"

const (
	noticeMessage = "The cloud is about to stop this machine"
	// The time ends the message, since a condition has no other place for it.
	noticeTimePrefix = noticeMessage + ", at "
)

// Notice is a cloud's word that it will stop a machine.
type Notice struct {
	// Reason is the kind of notice in CamelCase, such as SpotInterruption.
	Reason string
	// At is when the machine stops, or zero if the cloud does not say.
	At time.Time
}

// Condition returns the notice as a condition, with no timestamps.
func (n Notice) Condition() corev1.NodeCondition {
	condition := corev1.NodeCondition{Type: ConditionNotice, Status: corev1.ConditionTrue, Reason: n.Reason, Message: noticeMessage}
	if !n.At.IsZero() {
		condition.Message = noticeTimePrefix + n.At.UTC().Format(time.RFC3339)
	}
	return condition
}

// NoticeOn returns the notice that stands on the node, if one does.
func NoticeOn(node *corev1.Node) (Notice, bool) {
	condition := Condition(node, ConditionNotice)
	if condition.Status != corev1.ConditionTrue {
		return Notice{}, false
	}
	// A message with no time leaves At zero.
	at, _ := time.Parse(time.RFC3339, strings.TrimPrefix(condition.Message, noticeTimePrefix))
	return Notice{Reason: condition.Reason, At: at}, true
}
