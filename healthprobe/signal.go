package healthprobe

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// OwnExclusion is the value with which Lameduck sets the exclusion label.
	// Such a label is the result of a signal, and never a signal itself.
	OwnExclusion = "lameduck"
	// EvictingAnnotation holds the time, in RFC 3339, when a node's machine was
	// first wanted gone. Every hold on it ends one drain timeout later.
	EvictingAnnotation = "lameduck.dev/evicting-since"
)

// Rank says how certain a departure is, and so how far a balancer may shrink for it.
type Rank int

// The ranks, weakest first.
const (
	// RankNone is a node that stays: only its probes take it out.
	RankNone Rank = iota
	// RankCordoned is a node that may leave, now or in days.
	RankCordoned
	// RankEvicting is a cordoned or tainted node whose pods are being evicted.
	RankEvicting
	// RankUnstoppable is a node that leaves whatever Lameduck does.
	RankUnstoppable
)

// SignalKind is the part of the Node on which a signal shows.
type SignalKind string

// The kinds of signal. The strings are stored in verdicts.
const (
	SignalCordon    SignalKind = "Cordon"
	SignalDeletion  SignalKind = "Deletion"
	SignalExclusion SignalKind = "Exclusion"
	SignalNotice    SignalKind = "Notice"
	SignalShutdown  SignalKind = "Shutdown"
	SignalTaint     SignalKind = "Taint"
	SignalLabel     SignalKind = "Label"
)

// Signal is one sign that a node is about to leave.
type Signal struct {
	Kind SignalKind `json:"kind"`
	// Key names the taint or the label. A label may be written "key=value".
	Key string `json:"key,omitempty"`
}

var unstoppableSignals = []Signal{
	{Kind: SignalNotice},
	{Kind: SignalDeletion},
	{Kind: SignalTaint, Key: AutoscalerTaint},
	{Kind: SignalTaint, Key: corev1.TaintNodeOutOfService},
	// Notices and stopped machines, as other controllers report them.
	{Kind: SignalTaint, Key: "aws-node-termination-handler/spot-itn"},
	{Kind: SignalTaint, Key: "aws-node-termination-handler/asg-lifecycle-termination"},
	{Kind: SignalTaint, Key: "cloud.google.com/impending-node-termination"},
	{Kind: SignalTaint, Key: "node.cloudprovider.kubernetes.io/shutdown"},
	{Kind: SignalShutdown},
	{Kind: SignalExclusion},
}

var cordonSignals = []Signal{
	{Kind: SignalCordon},
	{Kind: SignalTaint, Key: "karpenter.sh/disrupted"},
}

// Departure returns the strongest signal on the node and its rank. The
// operator's own signals, in extra, rank as a cordon.
func Departure(node *corev1.Node, extra []Signal) (Signal, Rank) {
	present := func(s Signal) bool { return s.PresentOn(node) }
	if i := slices.IndexFunc(unstoppableSignals, present); i >= 0 {
		return unstoppableSignals[i], RankUnstoppable
	}
	for _, signals := range [][]Signal{cordonSignals, extra} {
		if i := slices.IndexFunc(signals, present); i >= 0 {
			if !EvictingSince(node).IsZero() {
				return signals[i], RankEvicting
			}
			return signals[i], RankCordoned
		}
	}
	return Signal{}, RankNone
}

// EvictingSince returns the time in EvictingAnnotation, or zero if there is none.
func EvictingSince(node *corev1.Node) time.Time {
	since, _ := time.Parse(time.RFC3339, node.Annotations[EvictingAnnotation])
	return since
}

// PresentOn reports whether the node shows the signal. A kind that this
// release does not know is absent, so that its node keeps serving.
func (s Signal) PresentOn(node *corev1.Node) bool {
	switch s.Kind {
	case SignalCordon:
		return node.Spec.Unschedulable
	case SignalDeletion:
		return node.DeletionTimestamp != nil
	case SignalExclusion:
		value, labelled := node.Labels[corev1.LabelNodeExcludeBalancers]
		excluded, err := strconv.ParseBool(value)
		return labelled && (excluded || err != nil) && value != OwnExclusion
	case SignalNotice:
		_, noticed := NoticeOn(node)
		return noticed
	case SignalShutdown:
		ready := Condition(node, corev1.NodeReady)
		return ready.Status == corev1.ConditionFalse && strings.Contains(ready.Message, "node is shutting down")
	case SignalTaint:
		return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == s.Key })
	case SignalLabel:
		key, want, hasValue := strings.Cut(s.Key, "=")
		value, labelled := node.Labels[key]
		return labelled && (!hasValue || value == want)
	default:
		return false
	}
}

// String describes the signal for conditions, events and probe answers.
func (s Signal) String() string {
	switch s.Kind {
	case SignalCordon:
		return "cordoned"
	case SignalDeletion:
		return "being deleted"
	case SignalExclusion:
		return "labelled " + corev1.LabelNodeExcludeBalancers
	case SignalNotice:
		return "under the cloud's termination notice"
	case SignalShutdown:
		return "shutting down"
	case SignalTaint:
		return "tainted " + s.Key
	case SignalLabel:
		return "labelled " + s.Key
	default:
		return string(s.Kind)
	}
}
