package integration

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

var drainOnly = []string{"--cloud-provider=none", "--cloud-config=", "--cluster-name=", "--drain-only-method=probe", "--drain-only-probe-reaction=1s"}

func (f *fixture) exclusion(node string) func() string {
	return func() string {
		if value, labelled := f.node(node).Labels[corev1.LabelNodeExcludeBalancers]; labelled {
			return value
		}
		return "absent"
	}
}

func TestDrainOnlyFailsProbesThenLabelsAndTouchesNoService(t *testing.T) {
	f := newFixture(t, 2)
	service := f.createService("vendors", classless)
	f.start(drainOnly...)
	f.cordon("node1", true)
	f.awaitNode("node1", "False/Draining")
	if ports, label := f.verdict("node1").ProbePorts, f.exclusion("node1")(); !slices.Equal(ports, []int32{10256}) || label != "absent" {
		t.Fatalf("probe ports %v, label %s", ports, label)
	}
	f.obey("node1")
	await(f, "the label", "lameduck", f.exclusion("node1"))

	f.createService("newcomer", classless)
	f.cordon("node2", true)
	await(f, "both Services keep node2", true, func() bool {
		return strings.Contains(healthprobe.Condition(f.node("node2"), "LoadBalancerDrained").Message, "2 Services")
	})
	f.awaitNode("node2", "False/HeldByFloor")
	f.awaitNode("node1", "True/Drained")
	f.cordon("node1", false)
	await(f, "the label", "absent", f.exclusion("node1"))
	f.awaitNode("node2", "False/Draining")
	f.obey("node2")
	f.awaitNode("node2", "True/Drained")
	if calls := f.cloud.Calls(); len(calls) != 0 || f.service("vendors").ResourceVersion != service.ResourceVersion {
		t.Fatalf("the Service was touched, or the cloud called: %v", calls)
	}
}

func TestDrainOnlyUsesTheLabelAloneOnAWS(t *testing.T) {
	f := newFixture(t, 2)
	f.createService("vendors", classless)
	f.start(append(slices.Clone(drainOnly), "--drain-only-method=auto")...)
	f.cordon("node1", true)
	await(f, "the label", "lameduck", f.exclusion("node1"))
	f.awaitNode("node1", "False/Draining")
	if ports := f.verdict("node1").ProbePorts; len(ports) != 0 {
		t.Fatalf("ports %v fail their probes", ports)
	}
}

func TestDrainOnlyFallsBackOnTheLabelWhenFlowsKeepArriving(t *testing.T) {
	f := newFixture(t, 2)
	f.createService("hand-made", classless, func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeNodePort })
	f.start(drainOnly...)
	f.cordon("node1", true)
	f.awaitNode("node1", "False/Draining")
	f.reportFlows("node1", "True", "NewFlows")
	obeyedBy := f.verdict("node1").ObeyedBy
	await(f, "the label", "lameduck", f.exclusion("node1"))
	f.awaitNode("node1", "False/Draining")
	if time.Since(obeyedBy) < healthprobe.NewFlowsWindow {
		t.Fatal("it gave up on the probe before the agent could have reported that flows had stopped")
	}
}

func TestDrainOnlyLeavesOtherPeoplesLabelsAlone(t *testing.T) {
	f := newFixture(t, 3)
	f.addNode(func(n *corev1.Node) { n.Labels[corev1.LabelNodeExcludeBalancers] = "" })
	f.addNode(func(n *corev1.Node) { n.Labels[corev1.LabelNodeExcludeBalancers] = "false" })
	f.createService("vendors", classless)
	f.start(append(slices.Clone(drainOnly), "--drain-timeout=1s")...)
	f.awaitNode("node4", "True/Drained")
	if verdict := f.verdict("node4"); verdict != nil {
		t.Fatalf("a node that never served got %+v", verdict)
	}

	f.cordon("node1", true)
	f.cordon("node5", true)
	await(f, "the label", "lameduck", f.exclusion("node1"))
	f.awaitNode("node5", "True/DeadlineExceeded")
	f.patchNode("node1", `{"metadata":{"labels":{"`+corev1.LabelNodeExcludeBalancers+`":"karpenter"}}}`)
	f.cordon("node1", false)
	f.cordon("node5", false)
	f.awaitNode("node5", "False/Serving")
	for node, want := range map[string]string{"node1": "karpenter", "node4": "", "node5": "false"} {
		if got := f.exclusion(node)(); got != want {
			t.Errorf("%s is labelled %q, want %q", node, got, want)
		}
	}
}
