package integration

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	sleepLabel = "lameduck.dev/prestop-sleep"
	// The simulated account admits in 25 s and notices in 15 s, and kube-proxy gets 5 s.
	localSleep = "45"
)

func selectingTestPods(s *corev1.Service) { s.Spec.Selector = map[string]string{"app": "test"} }

func publishingNotReady(s *corev1.Service) { s.Spec.PublishNotReadyAddresses = true }

func (f *fixture) optIn() {
	must(admin.CoreV1().Namespaces().Patch(f.Context(), f.namespace, types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"lameduck.dev/graceful-rollout":"enabled"}}}`), metav1.PatchOptions{}))
}

func (f *fixture) startRollouts() controller {
	return f.start("--graceful-rollouts", "--webhook-service=lameduck-system/"+webhookName,
		fmt.Sprint("--webhook-address=127.0.0.1:", webhookPort), "--webhook-linger=0s")
}

// awaitSleep makes pods until one is given that sleep, and returns it.
func (f *fixture) awaitSleep(seconds string) (pod *corev1.Pod) {
	f.Helper()
	await(f, "a new pod's sleep", seconds, func() string {
		pod = f.createPod(f.namespace, "default", "sample", "node1")
		check(admin.CoreV1().Pods(f.namespace).Delete(f.Context(), pod.Name, *metav1.NewDeleteOptions(0)))
		return pod.Labels[sleepLabel]
	})
	return pod
}

// terminate deletes the pod, and marks its endpoint as the EndpointSlice controller would.
func (f *fixture) terminate(pod string, graceSeconds *int64) {
	check(admin.CoreV1().Pods(f.namespace).Delete(f.Context(), pod, metav1.DeleteOptions{GracePeriodSeconds: graceSeconds}))
	client := admin.DiscoveryV1().EndpointSlices(f.namespace)
	slice := must(client.Get(f.Context(), pod, metav1.GetOptions{}))
	slice.Endpoints[0].Conditions = discoveryv1.EndpointConditions{
		Ready: new(f.service("ingress").Spec.PublishNotReadyAddresses), Serving: new(true), Terminating: new(true),
	}
	must(client.Update(f.Context(), slice, metav1.UpdateOptions{}))
}

func (f *fixture) awaitOrder(node string, answer healthprobe.Answer) {
	f.Helper()
	port := f.service("ingress").Spec.HealthCheckNodePort
	await(f, node+"'s order", answer, func() healthprobe.Answer {
		orders := must(healthprobe.OrdersOn(f.node(node)))
		if i := slices.IndexFunc(orders, func(o healthprobe.Order) bool { return o.Port == port && o.Until.After(time.Now()) }); i >= 0 {
			return orders[i].Answer
		}
		return ""
	})
}

// awaitAdvice takes the condition as "status/reason", and returns its message.
func (f *fixture) awaitAdvice(want string) string {
	f.Helper()
	return f.awaitCondition("ingress", "GracefulRollout", want)
}

func TestPodsGetTheSleepOfTheirSlowestServiceAndAreMadeWithTheWebhookDown(t *testing.T) {
	f := newFixture(t, 1)
	f.optIn()
	f.createService("web", selectingTestPods)
	f.createService("foreign", selectingTestPods, local, classless)
	controller := f.startRollouts()
	f.awaitSleep("5")

	f.createService("ingress", selectingTestPods, local)
	pod := f.awaitSleep(localSleep)
	if sleep, grace := pod.Spec.Containers[0].Lifecycle.PreStop.Sleep.Seconds, *pod.Spec.TerminationGracePeriodSeconds; sleep != 45 || grace != 75 {
		t.Errorf("the pod sleeps %d s of %d", sleep, grace)
	}

	controller.stop(syscall.SIGKILL)
	if pod := f.createPod(f.namespace, "default", "late", "node1"); pod.Spec.Containers[0].Lifecycle != nil {
		t.Errorf("something gave the pod %+v", pod.Spec.Containers[0].Lifecycle)
	}
}

func TestAServiceSaysWhatItsPodsNeedUntilTheyHaveIt(t *testing.T) {
	f := newFixture(t, 2)
	service := f.createService("ingress", selectingTestPods, local)
	f.startRollouts()
	f.awaitService("ingress", "True/Ready")
	f.addEndpoint("bare", "node1", "ReplicaSet")
	f.expectIn(f.awaitAdvice("False/NoPreStopSleep"), "17 seconds", "namespace "+f.namespace)
	f.awaitEvent(service, "NoPreStopSleep")

	f.optIn()
	f.awaitSleep(localSleep)
	f.addEndpoint("restarted", "node2", "ReplicaSet")
	f.terminate("bare", nil)
	f.awaitAdvice("True/Protected")

	f.patchService("ingress", `{"spec":{"externalTrafficPolicy":"Cluster"}}`)
	f.awaitAdvice("")
	f.awaitService("ingress", "True/Ready")
}

func TestTheOldNodePassesUntilItsReplacementIsHealthy(t *testing.T) {
	f := newFixture(t, 2)
	f.optIn()
	port := int(f.createService("ingress", selectingTestPods, local).Spec.HealthCheckNodePort)
	f.cloud.SetProbeAnswer("node2", port, false)
	f.startRollouts()
	f.awaitSleep(localSleep)
	f.addEndpoint("old", "node1", "ReplicaSet")
	f.awaitTargets("ingress", "node1", "node2:unhealthy")

	f.addEndpoint("new", "node2", "ReplicaSet")
	f.terminate("old", nil)
	f.awaitOrder("node1", healthprobe.AnswerPass)
	f.cloud.SetProbeAnswer("node2", port, true)
	f.awaitOrder("node1", "")
}

func TestPublishedTerminatingEndpointsAreFailedUnlessTheServiceKeepsThem(t *testing.T) {
	f := newFixture(t, 2)
	f.createService("ingress", selectingTestPods, local, publishingNotReady)
	f.addEndpoint("old", "node1", "ReplicaSet")
	f.addEndpoint("new", "node2", "ReplicaSet")
	f.start()
	f.awaitTargets("ingress", "node1", "node2")
	f.terminate("old", nil)
	f.awaitOrder("node1", healthprobe.AnswerFail)
	f.expectIn(f.awaitAdvice("False/NoPreStopSleep"), "No probe can prevent", "rollouts.enabled")

	f.patchService("ingress", `{"metadata":{"annotations":{"lameduck.dev/keep-terminating-endpoints":"true"}}}`)
	await(f, "node1's orders", "", func() string { return f.node("node1").Annotations["lameduck.dev/probe-orders"] })
	f.awaitAdvice("")
}

func TestANodesLastPodOutstaysAnOlderOneThatIsAboutToStop(t *testing.T) {
	f := newFixture(t, 1)
	f.optIn()
	f.createService("ingress", selectingTestPods, local)
	f.startRollouts()
	f.awaitSleep(localSleep)
	f.addEndpoint("older", "node1", "ReplicaSet")
	f.addEndpoint("last", "node1", "ReplicaSet")
	f.awaitAdvice("True/Protected")
	f.terminate("older", new(int64(30)))
	f.patchService("ingress", `{"metadata":{"annotations":{"lameduck.dev/keep-terminating-endpoints":"?"}}}`)
	// Advice comes late enough to show that the caches have all of the above.
	f.awaitAdvice("False/InvalidAnnotation")

	deleteLast := func() error {
		return admin.CoreV1().Pods(f.namespace).Delete(t.Context(), "last", metav1.DeleteOptions{})
	}
	err := deleteLast()
	if _, retries := apierrors.SuggestsClientDelay(err); !apierrors.IsTooManyRequests(err) || retries {
		t.Fatalf("got %v, want a 429 that blocks no client", err)
	}
	f.expectIn(err.Error(), "node node1")
	f.dropEndpoint("older")
	await(f, "the deletion's error", nil, deleteLast)
}
