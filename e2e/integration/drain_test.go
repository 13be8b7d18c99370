package integration

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// serving starts a controller with one Cluster Service on healthy nodes.
func (f *fixture) serving(args ...string) controller {
	c := f.start(args...)
	f.createService("web")
	f.awaitService("web", "True/Ready")
	return c
}

func (f *fixture) verdict(node string) *healthprobe.Verdict {
	return must(healthprobe.VerdictOn(f.node(node)))
}

// obey does what the node's agent would on a quiet node.
func (f *fixture) obey(node string) {
	for _, port := range f.verdict(node).ProbePorts {
		f.cloud.SetProbeAnswer(node, int(port), false)
	}
	f.reportFlows(node, "False", "NoFlows")
}

func (f *fixture) reportFlows(node, status, reason string) {
	f.patchNode(node, fmt.Sprintf(`{"status":{"conditions":[{"type":"LoadBalancerFlows","status":%q,"reason":%q}]}}`, status, reason), "status")
}

func TestDrainSurvivesTheControllerAndIsUndoneByUncordon(t *testing.T) {
	f := newFixture(t, 2)
	c := f.serving("--leader-elect=false")
	f.cordon("node1", true)
	f.awaitNode("node1", "False/Draining")
	began := f.verdict("node1")
	if !slices.Equal(began.ProbePorts, []int32{10256}) || began.Deregister {
		t.Fatalf("the verdict is %+v", began)
	}
	f.obey("node1")
	f.awaitTargets("web", "node1:unhealthy", "node2")

	c.stop(syscall.SIGKILL)
	f.start()
	f.awaitNode("node1", "True/Drained")
	f.awaitTargets("web", "node2")
	f.awaitEvent(f.node("node1"), "Drained")
	if ended := f.verdict("node1"); !ended.Since.Equal(began.Since) {
		t.Fatalf("the new controller started the drain again: %+v, then %+v", began, ended)
	}

	f.cordon("node1", false)
	f.awaitNode("node1", "False/Serving")
	if node := f.node("node1"); f.verdict("node1") != nil || healthprobe.Condition(node, "LoadBalancerFlows").Reason != "" {
		t.Fatalf("the drain left traces: %v, %v", node.Annotations, node.Status.Conditions)
	}
	f.cloud.SetProbeAnswer("node1", 10256, true)
	f.awaitTargets("web", "node1", "node2")
}

func TestDrainWithNoAgentEndsAtItsDeadline(t *testing.T) {
	f := newFixture(t, 2)
	f.serving("--drain-timeout=2s", "--drain-labels=example.com/retire=yes")
	f.patchNode("node1", `{"metadata":{"labels":{"example.com/retire":"yes"}}}`)
	f.awaitNode("node1", "True/DeadlineExceeded")
	f.awaitTargets("web", "node2")
}

func TestUnstoppableNodesLeaveAtOnceExceptTheLast(t *testing.T) {
	f := newFixture(t, 4)
	f.serving()
	f.awaitTargets("web", "node1", "node2", "node3", "node4")
	const taint = `{"spec":{"taints":[{"key":"ToBeDeletedByClusterAutoscaler","effect":"NoSchedule"}]}}`
	f.patchNode("node1", taint)
	f.patchNode("node2", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	for _, name := range []string{"node2", "node3"} {
		check(admin.CoreV1().Nodes().Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	f.awaitTargets("web", "node4")
	f.awaitNode("node2", "False/Draining")

	f.patchNode("node4", taint)
	f.awaitNode("node4", "False/HeldByFloor")
	f.patchNode("node1", `{"spec":{"taints":null}}`)
	f.awaitTargets("web", "node1")
}

func TestNodeJoinsOnceItHasAProviderIDAndAnExcludedOneNever(t *testing.T) {
	f := newFixture(t, 1)
	late := f.addNode(func(n *corev1.Node) { n.Spec.ProviderID = "" })
	f.addNode(func(n *corev1.Node) { n.Labels[corev1.LabelNodeExcludeBalancers] = "" })
	f.addNode(func(n *corev1.Node) { n.Labels[corev1.LabelNodeExcludeBalancers] = "false" })
	f.serving()
	f.awaitTargets("web", "node1", "node4")
	f.patchNode("node2", `{"spec":{"providerID":"`+late.ProviderID+`"}}`)
	f.awaitTargets("web", "node1", "node2", "node4")
}

func TestRefusedEditDoesNotStopDrains(t *testing.T) {
	f := newFixture(t, 2)
	f.serving().stop(syscall.SIGTERM)
	f.patchService("web", `{"metadata":{"annotations":{"lameduck.dev/internal":"perhaps"}}}`)
	f.start("--drain-timeout=1s")
	f.awaitService("web", "False/InvalidService")
	f.cordon("node1", true)
	f.awaitTargets("web", "node2")
}

// addEndpoint makes a pod of that kind of controller, and lists it as a ready
// endpoint of the Service "ingress".
func (f *fixture) addEndpoint(name, node, controllerKind string) {
	const service = "ingress"
	pod := f.createPod(f.namespace, "default", name, node, metav1.OwnerReference{
		APIVersion: "apps/v1", Kind: controllerKind, Name: service, UID: "owner", Controller: new(true),
	})
	must(admin.DiscoveryV1().EndpointSlices(f.namespace).Create(f.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: service}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints: []discoveryv1.Endpoint{{
			Addresses: []string{"10.244.0.1"}, NodeName: &node,
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: f.namespace, Name: name, UID: pod.UID},
		}},
	}, metav1.CreateOptions{}))
}

func (f *fixture) dropEndpoint(name string) {
	check(admin.DiscoveryV1().EndpointSlices(f.namespace).Delete(f.Context(), name, metav1.DeleteOptions{}))
}

func TestLocalServiceKeepsACordonedNodeOnlyForPodsThatWouldMove(t *testing.T) {
	f := newFixture(t, 3)
	service := f.createService("ingress", local)
	f.addEndpoint("pod1", "node1", "ReplicaSet")
	f.addEndpoint("pod2", "node2", "DaemonSet")
	f.addEndpoint("pod3", "node3", "ReplicaSet")
	f.start()
	f.awaitService("ingress", "True/Ready")

	f.cordon("node1", true)
	f.cordon("node2", true)
	f.awaitNode("node2", "False/Draining")
	if ports := f.verdict("node2").ProbePorts; !slices.Equal(ports, []int32{service.Spec.HealthCheckNodePort}) || f.verdict("node1") != nil {
		t.Fatalf("node2 fails %v, and node1 has %+v", ports, f.verdict("node1"))
	}

	f.dropEndpoint("pod1")
	f.awaitNode("node1", "False/Draining")
}
