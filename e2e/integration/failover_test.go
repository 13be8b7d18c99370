package integration

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// allowFailover adds what failover.enabled does to the shared release, for one
// test. It returns the controller's way to patch a pod's status, once that works.
func (f *fixture) allowFailover() (write func(pod, patch string) error) {
	controller := kubernetes.NewForConfigOrDie(must(clientcmd.BuildConfigFromFlags("", controllerKubeconfig)))
	write = func(pod, patch string) error {
		_, err := controller.CoreV1().Pods(f.namespace).Patch(f.Context(), pod, types.StrategicMergePatchType, []byte(patch),
			metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
		return err
	}
	f.createPod(f.namespace, "default", "canary", "elsewhere")
	await(f, "the right withheld by default", true, func() bool { return apierrors.IsForbidden(write("canary", "{}")) })

	rendered := must(helm("template", "lameduck", chart, "--set", "cloudProvider=none,failover.enabled=true", "--show-only", "templates/failover.yaml"))
	for document := range strings.SplitSeq(strings.TrimPrefix(rendered, "---\n"), "\n---\n") {
		var object unstructured.Unstructured
		check(yaml.Unmarshal([]byte(document), &object))
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		client := dynamic.NewForConfigOrDie(plane.Config).Resource(resource)
		must(client.Create(f.Context(), &object, metav1.CreateOptions{}))
		f.Cleanup(func() { check(client.Delete(context.Background(), object.GetName(), metav1.DeleteOptions{})) })
	}
	await(f, "the policy in force", true, func() bool { return apierrors.IsInvalid(write("canary", "{}")) })
	return write
}

func TestFailoverMayOnlyMarkAPodNotReady(t *testing.T) {
	f := newFixture(t, 0)
	write := f.allowFailover()
	const mark = `{"type":"Ready","status":"False","reason":"LameduckFailover"}`
	check(write("canary", `{"status":{"conditions":[`+mark+`]}}`))
	for _, patch := range []string{
		`{"status":{"conditions":[{"type":"Ready","status":"True","reason":"LameduckFailover"}]}}`,
		`{"status":{"conditions":[` + mark + `,{"type":"Other","status":"True"}]}}`,
		`{"status":{"conditions":[` + mark + `],"podIP":"192.0.2.1"}}`,
		`{"status":{"conditions":[` + mark + `]},"metadata":{"labels":{"a":"b"}}}`,
	} {
		if err := write("canary", patch); !apierrors.IsInvalid(err) {
			t.Errorf("%s: got %v, want the policy's refusal", patch, err)
		}
	}
}

// mortalPort listens on 127.0.0.1. After crash, which fills its backlog, the
// kernel drops each SYN as a dead machine would. Other loopback addresses refuse.
func (f *fixture) mortalPort() (port int, knocked, crash func()) {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	f.Cleanup(func() { check(listener.Close()) })
	check(listener.SetDeadline(time.Now().Add(patience)))
	return listener.Addr().(*net.TCPAddr).Port, func() { check(must(listener.Accept()).Close()) }, func() {
		// With a backlog of 0, the next knock is the last to be let in.
		check(must(listener.SyscallConn()).Control(func(fd uintptr) { check(syscall.Listen(int(fd), 0)) }))
	}
}

func (f *fixture) createEndpoints(service string, pods ...*corev1.Pod) {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: service, Labels: map[string]string{discoveryv1.LabelServiceName: service}},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
	for i, pod := range pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{fmt.Sprint("192.0.2.", i+1)}, NodeName: &pod.Spec.NodeName,
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		})
	}
	must(admin.DiscoveryV1().EndpointSlices(f.namespace).Create(f.Context(), slice, metav1.CreateOptions{}))
}

// testify plays the node's agent.
func (f *fixture) testify(node string, finding healthprobe.Finding) {
	findings := healthprobe.Findings{}
	for id := range healthprobe.InquiriesOn(f.node(node)) {
		findings[id] = finding
	}
	if len(findings) > 0 {
		f.patchNode(node, `{"status":{"conditions":[{"type":"FailoverWitness","status":"True","message":"`+findings.Condition().Message+`"}]}}`, "status")
	}
}

func TestFailoverMarksADeadNodesPodsOnlyOnAWitnessesWord(t *testing.T) {
	f := newFixture(t, 0)
	f.allowFailover()
	for i := range 3 {
		f.addNode(func(node *corev1.Node) {
			node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("127.0.0.", i+1)}}
		})
	}
	pods := admin.CoreV1().Pods(f.namespace)
	ready := func(name, node string) *corev1.Pod {
		f.createPod(f.namespace, "default", name, node)
		return must(pods.Patch(t.Context(), name, types.StrategicMergePatchType, []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`), metav1.PatchOptions{}, "status"))
	}
	marked := func() string {
		var names []string
		for _, pod := range must(pods.List(t.Context(), metav1.ListOptions{})).Items {
			if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == "LameduckFailover" }) {
				names = append(names, pod.Name)
			}
		}
		return strings.Join(names, " ")
	}
	f.createEndpoints("web", ready("web-1", "node1"), ready("web-2", "node2"))
	f.createEndpoints("single", ready("single", "node1"))
	ready("worker", "node1")
	f.patchNode("node2", `{"metadata":{"annotations":{"witness.lameduck.dev/orphan":"{}"}}}`)

	port, knocked, crash := f.mortalPort()
	f.start("--failover", "--node-name=node3", fmt.Sprint("--probe-port=", port))
	for range 3 {
		knocked()
	}
	crash()
	await(f, "the event FailoverCleared", true, func() bool {
		f.testify("node2", healthprobe.FindingReached)
		return len(must(admin.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=FailoverCleared"})).Items) > 0
	})
	if got := marked(); got != "" {
		t.Fatalf("marked %s on a node that a witness reached", got)
	}
	await(f, "the marked pods", "web-1 worker", func() string {
		f.testify("node2", healthprobe.FindingUnreachable)
		return marked()
	})
	node := &metav1.ObjectMeta{Name: "node1", UID: "node1"}
	f.awaitEvent(node, "FailoverMarkedPods")
	f.awaitEvent(node, "FailoverSparedPods")
	await(f, "the record on node1", true, func() bool { return f.node("node1").Annotations["lameduck.dev/failed-over-at"] != "" })
	await(f, "the inquiries left on node2", 0, func() int { return len(healthprobe.InquiriesOn(f.node("node2"))) })
}
