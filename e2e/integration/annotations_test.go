package integration

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

func withAnnotations(annotations map[string]string) func(*corev1.Service) {
	return func(s *corev1.Service) { s.Annotations = annotations }
}

func (f *fixture) annotateWeb(name, value string) {
	f.patchService("web", fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, name, value))
}

func TestANodeSelectorChoosesTheTargetsEvenWhileAnEditIsRefused(t *testing.T) {
	f := newFixture(t, 2)
	inPool := func(n *corev1.Node) { n.Labels["pool"] = "ingress" }
	f.addNode(inPool)
	running := f.start()
	f.createService("all")
	f.createService("web", withAnnotations(map[string]string{"lameduck.dev/node-selector": " pool = ingress\n"}))
	f.awaitTargets("web", "node3")

	f.patchNode("node1", `{"metadata":{"labels":{"pool":"ingress"}}}`)
	f.patchNode("node3", `{"metadata":{"labels":{"pool":null}}}`)
	f.awaitTargets("web", "node1")
	f.awaitTargets("all", "node1", "node2", "node3")

	f.annotateWeb("lameduck.dev/floor-percent", "most")
	f.expectIn(f.awaitService("web", "False/InvalidService"), "lameduck.dev/floor-percent", "0 to 100")
	running.stop(syscall.SIGTERM)
	f.addNode(inPool)
	f.start()
	f.awaitTargets("web", "node1", "node4")
}

func TestAServiceSetsItsOwnFloorAndDrainTimeout(t *testing.T) {
	f := newFixture(t, 4)
	f.start()
	f.createService("web", withAnnotations(map[string]string{
		"lameduck.dev/floor-percent": "75%", "lameduck.dev/drain-timeout": "10m",
		"service.beta.kubernetes.io/aws-load-balancer-cross-zone-load-balancing-enabled": "True",
	}))
	f.awaitTargets("web", "node1", "node2", "node3", "node4")
	f.awaitService("web", "True/Ready")
	await(f, "cluster-autoscaler's delay", "10m0s", func() string { return f.node("node4").Annotations[healthprobe.AutoscalerDelayAnnotation] })

	f.cordon("node1", true)
	f.awaitNode("node1", "False/Draining")
	if verdict := must(healthprobe.VerdictOn(f.node("node1"))); verdict.Deadline.Sub(verdict.Since) != 10*time.Minute {
		t.Fatalf("the verdict is %+v", verdict)
	}
	f.cordon("node2", true)
	f.awaitNode("node2", "False/HeldByFloor")
}

func TestAnAddressChangesOnlyWithConsentThatNamesIt(t *testing.T) {
	f := newFixture(t, 1)
	f.start()
	f.createService("web")
	f.awaitService("web", "True/Ready")
	public, resources := f.balancer("web").Hostname, f.cloud.Report().Resources

	f.annotateWeb("lameduck.dev/replace-address", "true")
	f.annotateWeb("lameduck.dev/internal", "yes")
	f.expectIn(f.awaitService("web", "False/AddressChangeRefused"), "lameduck.dev/replace-address", public)

	f.annotateWeb("lameduck.dev/replace-address", public)
	f.awaitService("web", "True/Ready")
	f.awaitTargets("web", "node1")
	internal := f.balancer("web")
	if ingress := f.service("web").Status.LoadBalancer.Ingress; !internal.Internal || ingress[0].Hostname != internal.Hostname || f.cloud.Report().Resources != resources {
		t.Fatalf("the balancer is %+v, the status %+v, and there are %d resources for %d", internal, ingress, f.cloud.Report().Resources, resources)
	}

	// The consent is still there, and is spent.
	f.annotateWeb("lameduck.dev/internal", "no")
	f.expectIn(f.awaitService("web", "False/AddressChangeRefused"), internal.Hostname)
}

func TestAMisspeltAnnotationWarnsOrIfItIsAboutExposureBuildsNothing(t *testing.T) {
	f := newFixture(t, 1)
	f.start()
	f.createService("private", withAnnotations(map[string]string{"lameduck.dev/interal": "true"}))
	f.expectIn(f.awaitService("private", "False/InvalidService"), "lameduck.dev/interal", "lameduck.dev/internal")
	if writes := f.cloud.Report().Writes; writes != 0 {
		t.Fatalf("%d cloud writes", writes)
	}
	f.awaitEvent(f.createService("web", withAnnotations(map[string]string{"lameduck.dev/drain-timout": "5m"})), "SettingIgnored")
	f.awaitService("web", "True/Ready")
}
