package healthprobe

import (
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// OrdersAnnotation holds the controller's Orders on a Node, as a JSON list.
const OrdersAnnotation = "lameduck.dev/probe-orders"

// Answer is what an Order has the agent say. An agent ignores one that it does not know.
type Answer string

// The answers.
const (
	// AnswerPass passes a probe that kube-proxy fails only for want of ready endpoints.
	AnswerPass Answer = "pass"
	// AnswerFail fails a probe that kube-proxy passes for terminating endpoints.
	AnswerFail Answer = "fail"
	// AnswerStandBy gives kube-proxy's answer, but delays a failure for a
	// moment, since AnswerPass may be on its way.
	AnswerStandBy Answer = "standBy"
	// AnswerFailCheck fails a probe for as long as a local check does. Only the
	// controller can tell a bad node from a check that fails everywhere.
	AnswerFailCheck Answer = "failCheck"
)

// Order tells the agent how to answer on one probe port of a node that is not
// leaving, or not yet. A Verdict that fails the port goes first.
type Order struct {
	Port   int32  `json:"port"`
	Answer Answer `json:"answer"`
	// Until is when the order lapses, so that none outlives its controller for long.
	Until time.Time `json:"until"`
}

// OrdersOn returns the orders stored on the node, the lapsed ones too.
func OrdersOn(node *corev1.Node) ([]Order, error) {
	text, found := node.Annotations[OrdersAnnotation]
	if !found {
		return nil, nil
	}
	var orders []Order
	if err := json.Unmarshal([]byte(text), &orders); err != nil {
		return nil, fmt.Errorf("node %s: annotation %s is not a list of orders, remove it: %w", node.Name, OrdersAnnotation, err)
	}
	return orders, nil
}
