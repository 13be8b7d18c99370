package integration

import (
	"slices"
	"testing"
)

func TestAServiceThatAnotherControllerClaimsTooKeepsItsTargetsAndLosesOnlyWhatIsOurs(t *testing.T) {
	const theirs = "service.k8s.aws/resources"
	f := newFixture(t, 1)
	f.start("--default-load-balancer")
	service := f.createService("web", classless)
	f.awaitService("web", "True/Ready")

	f.patchService("web", `{"metadata":{"finalizers":["`+finalizer+`","`+theirs+`"]},"spec":{"ports":[{"name":"http","port":81}]}}`)
	f.patchService("web", `{"status":{"loadBalancer":{"ingress":[{"hostname":"theirs.example.com"}]}}}`, "status")
	f.awaitEvent(service, "HeldByAnotherController")
	f.addNode()
	f.awaitTargets("web", "node1", "node2")
	if !f.admits(80)() || f.admits(81)() {
		t.Error("an edit was applied to a contested Service")
	}

	f.deleteService("web")
	await(f, "our finalizer", false, func() bool { return slices.Contains(f.service("web").Finalizers, finalizer) })
	left := f.service("web")
	if ingress := left.Status.LoadBalancer.Ingress; !slices.Equal(left.Finalizers, []string{theirs}) || len(ingress) != 1 || ingress[0].Hostname != "theirs.example.com" {
		t.Errorf("the other controller is left with %v and %+v", left.Finalizers, ingress)
	}
	if resources := f.cloud.Report().Resources; resources != 0 {
		t.Errorf("%d resources outlived our finalizer", resources)
	}
}
