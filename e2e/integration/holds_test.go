package integration

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	evictingSince   = "lameduck.dev/evicting-since"
	delayAutoscaler = "delay-deletion.cluster-autoscaler.kubernetes.io/lameduck"
)

// startHolding starts a drain-only controller with the webhooks, and waits
// until the API server reaches them. Balancers react in a second.
func (f *fixture) startHolding(args ...string) controller {
	c := f.start(slices.Concat(drainOnly, []string{
		"--webhook-service=lameduck-system/" + webhookName, "--hold-pod-template=lameduck-system/lameduck-hold",
		fmt.Sprint("--webhook-address=127.0.0.1:", webhookPort), "--webhook-linger=0s",
	}, args)...)
	f.awaitWebhookPort()
	f.awaitWebhooks()
	return c
}

// awaitWebhookPort ends the handshake, since the controller logs one that is broken off.
func (f *fixture) awaitWebhookPort() {
	f.Helper()
	await(f, "the webhooks' port open", true, func() bool {
		conn, err := tls.Dial("tcp", fmt.Sprint("127.0.0.1:", webhookPort), &tls.Config{InsecureSkipVerify: true})
		return err == nil && conn.Close() == nil
	})
}

// awaitWebhooks evicts from a node of its own until the eviction is recorded.
func (f *fixture) awaitWebhooks() {
	const canary = "canary"
	must(admin.CoreV1().Nodes().Create(f.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: canary}, Spec: corev1.NodeSpec{Unschedulable: true}}, metav1.CreateOptions{}))
	await(f, "the webhooks reached", true, func() bool {
		f.createPod(f.namespace, "default", canary, canary)
		check(f.evict(f.namespace, canary))
		return f.node(canary).Annotations[evictingSince] != ""
	})
	check(admin.CoreV1().Nodes().Delete(f.Context(), canary, metav1.DeleteOptions{}))
}

// evict asks for no grace period, since no kubelet would end the pod.
func (f *fixture) evict(namespace, pod string, dryRun ...string) error {
	return admin.CoreV1().Pods(namespace).EvictV1(f.Context(), &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: pod},
		DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun, GracePeriodSeconds: new(int64(0))},
	})
}

func (f *fixture) mustBeHeld(namespace, pod, waitingFor string) {
	f.Helper()
	err := f.evict(namespace, pod)
	if !apierrors.IsTooManyRequests(err) {
		f.Fatalf("evicting %s gave %v, want 429", pod, err)
	}
	f.expectIn(err.Error(), waitingFor)
}

func (f *fixture) awaitEvicted(namespace, pod string) {
	f.Helper()
	await(f, pod+" evicted", true, func() bool {
		err := f.evict(namespace, pod)
		return err == nil || apierrors.IsNotFound(err)
	})
}

func (f *fixture) hasHoldPod(node string) func() bool {
	return func() bool {
		_, err := admin.CoreV1().Pods(systemNamespace).Get(f.Context(), "lameduck-hold-"+node, metav1.GetOptions{})
		return err == nil
	}
}

func (f *fixture) delaysAutoscaler(node string) func() bool {
	return func() bool { return f.node(node).Annotations[delayAutoscaler] != "" }
}

func TestHoldPodIsThereWhenTheCordonReturnsAndGoesOnceDrained(t *testing.T) {
	f := newFixture(t, 2)
	f.createService("web")
	f.startHolding()
	await(f, "the autoscaler delayed", true, f.delaysAutoscaler("node1"))

	f.cordon("node1", true)
	pod := must(admin.CoreV1().Pods(systemNamespace).Get(t.Context(), "lameduck-hold-node1", metav1.GetOptions{}))
	karpenter := corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}
	if owner := metav1.GetControllerOf(pod); owner == nil || owner.Kind == "Node" || owner.Kind == "DaemonSet" || pod.Spec.NodeName != "node1" ||
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) ||
		slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Effect == "" || t.Effect == karpenter.Effect }) {
		t.Fatalf("some drainer would not wait for %+v", pod)
	}
	f.mustBeHeld(systemNamespace, pod.Name, "node node1")

	f.awaitNode("node1", "False/Draining")
	f.obey("node1")
	f.awaitNode("node1", "True/Drained")
	await(f, "the hold pod", false, f.hasHoldPod("node1"))
	await(f, "the autoscaler delayed", false, f.delaysAutoscaler("node1"))

	f.cordon("node1", false)
	await(f, "the autoscaler delayed", true, f.delaysAutoscaler("node1"))
	if since := f.node("node1").Annotations[evictingSince]; since != "" {
		t.Fatalf("the eviction at %s outlived the cordon", since)
	}
}

func TestHoldPodGoesWhenTheNodeReturns(t *testing.T) {
	f := newFixture(t, 2)
	f.createService("web")
	f.startHolding()
	f.patchNode("node1", `{"spec":{"taints":[{"key":"karpenter.sh/disrupted","effect":"NoSchedule"}]}}`)
	if !f.hasHoldPod("node1")() || f.hasHoldPod("node2")() {
		t.Fatal("when the taint returned, the hold pod was not on its node alone")
	}
	f.patchNode("node1", `{"spec":{"taints":null}}`)
	await(f, "the hold pod", false, f.hasHoldPod("node1"))
}

func TestNothingIsHeldWithNoBalancer(t *testing.T) {
	f := newFixture(t, 2)
	f.startHolding()
	f.cordon("node1", true)
	if f.hasHoldPod("node1")() || f.delaysAutoscaler("node2")() {
		t.Fatal("a node with no balancer is held")
	}
	f.awaitNode("node1", "True/Drained")
}

func TestDryRunsChangeNothing(t *testing.T) {
	f := newFixture(t, 2)
	f.createService("web")
	f.startHolding()
	must(admin.CoreV1().Nodes().Patch(t.Context(), "node1", types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`),
		metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}))
	if f.hasHoldPod("node1")() {
		t.Fatal("a dry cordon made a hold pod")
	}

	f.cordon("node1", true)
	check(f.evict(systemNamespace, "lameduck-hold-node1", metav1.DryRunAll))
	check(admin.CoreV1().RESTClient().Post().Namespace(systemNamespace).Resource("pods").Name("lameduck-hold-node1").SubResource("eviction").
		Param("dryRun", metav1.DryRunAll).Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "lameduck-hold-node1"}}).Do(t.Context()).Error())
	if f.node("node1").Annotations[evictingSince] != "" || !f.hasHoldPod("node1")() {
		t.Fatal("a dry eviction took effect")
	}
}

// localPods runs a Local Service with a pod on each of the nodes: pod1, pod2 and so on.
func (f *fixture) localPods(nodes ...string) {
	f.createService("ingress", local, func(s *corev1.Service) { s.Spec.Selector = map[string]string{"app": "test"} })
	for i, node := range nodes {
		f.addEndpoint(fmt.Sprint("pod", i+1), node, "ReplicaSet")
	}
}

func TestLocalEndpointIsHeldUntilNewFlowsStop(t *testing.T) {
	f := newFixture(t, 3)
	f.localPods("node1", "node2", "node3")
	f.createPod(f.namespace, "default", "bystander", "node1")
	f.startHolding("--drain-only-label-reaction=1s")

	check(f.evict(f.namespace, "pod3"))
	if f.node("node3").Annotations[evictingSince] != "" {
		t.Fatal("an eviction marked a node that is not leaving")
	}

	f.cordon("node1", true)
	f.mustBeHeld(f.namespace, "pod1", "Service "+f.namespace+"/ingress")
	check(f.evict(f.namespace, "bystander"))
	f.awaitNode("node1", "False/Draining")
	f.reportFlows("node1", "True", "NewFlows")
	await(f, "the balancers' time over", true, func() bool {
		verdict := f.verdict("node1")
		return verdict.Deregister && time.Now().After(verdict.ObeyedBy)
	})
	f.mustBeHeld(f.namespace, "pod1", "ingress")
	f.reportFlows("node1", "True", "OpenFlows")
	check(f.evict(f.namespace, "pod1"))
	f.mustBeHeld(systemNamespace, "lameduck-hold-node1", "node1")
}

func TestOnlyPodIsNotHeldButTheLastOfSeveralWaitsForAReplacement(t *testing.T) {
	f := newFixture(t, 2)
	f.localPods("node1", "node1")
	f.startHolding()
	f.cordon("node1", true)
	f.mustBeHeld(f.namespace, "pod2", "ingress")
	check(f.evict(f.namespace, "pod1"))
	f.createPod(f.namespace, "default", "starting", "node2")
	f.dropEndpoint("pod1")
	f.mustBeHeld(f.namespace, "pod2", "ingress")

	check(f.evict(f.namespace, "starting"))
	f.awaitEvicted(f.namespace, "pod2")
	if verdict := f.verdict("node1"); verdict != nil {
		t.Fatalf("the last target was released: %+v", verdict)
	}
}

func TestDisruptionBudgetStillApplies(t *testing.T) {
	f := newFixture(t, 2)
	f.localPods("node1", "node2")
	f.startHolding()
	must(admin.CoreV1().Pods(f.namespace).Patch(t.Context(), "pod1", types.MergePatchType,
		[]byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`), metav1.PatchOptions{}, "status"))
	budgets := admin.PolicyV1().PodDisruptionBudgets(f.namespace)
	budget := must(budgets.Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "all"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(2)), Selector: &metav1.LabelSelector{}},
	}, metav1.CreateOptions{}))
	budget.Status.ObservedGeneration = budget.Generation
	must(budgets.UpdateStatus(t.Context(), budget, metav1.UpdateOptions{}))

	f.cordon("node1", true)
	f.mustBeHeld(f.namespace, "pod1", "ingress")
	f.awaitNode("node1", "False/Draining")
	f.obey("node1")
	f.awaitNode("node1", "True/Drained")
	f.mustBeHeld(f.namespace, "pod1", "disruption budget")
}

func TestNoticeLeavesAPodItsGracePeriod(t *testing.T) {
	f := newFixture(t, 2)
	f.localPods("node1", "node2")
	f.startHolding("--drain-only-probe-reaction=1h")
	notice := func(in time.Duration) {
		condition := healthprobe.Notice{Reason: "Spot", At: time.Now().Add(in)}.Condition()
		f.patchNode("node1", fmt.Sprintf(`{"status":{"conditions":[{"type":"TerminationNotice","status":"True","message":%q}]}}`, condition.Message), "status")
	}
	notice(10 * time.Minute)
	f.mustBeHeld(f.namespace, "pod1", "ingress")
	await(f, "the hold pod", true, f.hasHoldPod("node1"))
	notice(corev1.DefaultTerminationGracePeriodSeconds * time.Second)
	check(f.evict(f.namespace, "pod1"))
}

func TestWebhookKeepsItsOwnDeadlineWithNoLeader(t *testing.T) {
	f := newFixture(t, 2)
	f.localPods("node1", "node2")
	// A leader that was killed still holds the lease.
	dead := f.start(append([]string{"--leader-elect-lease-duration=10m"}, drainOnly...)...)
	f.awaitNode("node1", "False/Serving")
	dead.stop(syscall.SIGKILL)
	f.startHolding()

	f.cordon("node1", true)
	f.mustBeHeld(f.namespace, "pod1", "ingress")
	f.mustBeHeld(systemNamespace, "lameduck-hold-node1", "node1")
	f.patchNode("node1", fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, evictingSince, time.Now().Add(-90*time.Second).Format(time.RFC3339)))
	check(f.evict(f.namespace, "pod1"))
	check(f.evict(systemNamespace, "lameduck-hold-node1"))
	f.awaitNode("node1", "False/Serving")
}

func TestDeadControllerHoldsNothing(t *testing.T) {
	f := newFixture(t, 2)
	f.createService("web")
	c := f.startHolding()
	f.cordon("node1", true)
	f.mustBeHeld(systemNamespace, "lameduck-hold-node1", "node1")
	c.stop(syscall.SIGKILL)
	check(f.evict(systemNamespace, "lameduck-hold-node1"))
	f.cordon("node2", true)
}

func (f *fixture) caBundle() []byte {
	return must(admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(f.Context(), webhookName, metav1.GetOptions{})).Webhooks[0].ClientConfig.CABundle
}

func TestLostCertificateIsReplacedWithoutARestart(t *testing.T) {
	f := newFixture(t, 0)
	f.startHolding()
	before := f.caBundle()
	check(admin.CoreV1().Secrets(systemNamespace).Delete(t.Context(), webhookName, metav1.DeleteOptions{}))
	await(f, "a new bundle", true, func() bool { return !bytes.Equal(f.caBundle(), before) })
	f.awaitWebhooks()
}

func TestCertificateFromFilesIsServed(t *testing.T) {
	f := newFixture(t, 0)
	f.startHolding().stop(syscall.SIGTERM)
	dir, secrets := t.TempDir(), admin.CoreV1().Secrets(systemNamespace)
	for name, data := range must(secrets.Get(t.Context(), webhookName, metav1.GetOptions{})).Data {
		check(os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	check(secrets.Delete(t.Context(), webhookName, metav1.DeleteOptions{}))
	f.startHolding("--webhook-cert-dir=" + dir)
	if _, err := secrets.Get(t.Context(), webhookName, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Fatalf("it made a certificate of its own: %v", err)
	}
}
