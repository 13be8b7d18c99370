package integration

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
)

var client = netip.MustParseAddr("198.51.100.7")

func (f *fixture) admits(port int) func() bool {
	return func() bool { return f.cloud.Admits(f.namespace+"/web", client, "TCP", port) }
}

func TestServiceKeepsItsAddressThroughEditsAndLeavesNothingBehind(t *testing.T) {
	f := newFixture(t, 2)
	f.start()
	created := f.createService("web")
	f.awaitService("web", "True/Ready")
	f.awaitTargets("web", "node1", "node2")
	f.awaitEvent(created, "EnsuredLoadBalancer")
	hostname := f.balancer("web").Hostname
	if probe := f.balancer("web").Probe; probe != (sim.Probe{Port: 10256, Path: "/healthz"}) {
		t.Fatalf("the probe is %+v", probe)
	}

	f.patchService("web", `{"spec":{"ports":[{"name":"a","port":81},{"name":"b","port":443}],"externalTrafficPolicy":"Local"}}`)
	await(f, "the probe port", int(f.service("web").Spec.HealthCheckNodePort), func() int { return f.balancer("web").Probe.Port })
	await(f, "port 443 open", true, f.admits(443))
	await(f, "port 80 open", false, f.admits(80))

	f.patchService("web", `{"metadata":{"annotations":{"lameduck.dev/internal":"true"}}}`)
	f.awaitService("web", "False/AddressChangeRefused")
	if ingress := f.service("web").Status.LoadBalancer.Ingress; len(ingress) != 1 || ingress[0].Hostname != hostname ||
		ingress[0].IPMode != nil || f.balancer("web").Hostname != hostname {
		t.Fatalf("the address was %s and is %+v", hostname, ingress)
	}

	f.deleteService("web")
	f.awaitGone("web")
	if left := f.cloud.Report().Resources; left != 0 {
		t.Fatalf("%d resources outlived the finalizer", left)
	}
}

func TestChangingTheTypeDeletesTheBalancerAndOurMarks(t *testing.T) {
	f := newFixture(t, 1)
	f.start()
	f.createService("web")
	f.awaitService("web", "True/Ready")
	f.patchService("web", `{"spec":{"type":"ClusterIP"}}`)
	f.awaitService("web", "")
	if service := f.service("web"); len(service.Finalizers) != 0 || f.cloud.Report().Resources != 0 {
		t.Fatalf("finalizers %v, %d resources", service.Finalizers, f.cloud.Report().Resources)
	}
}

func TestServiceThatCannotBeBuiltSaysWhyAndBlocksNoOther(t *testing.T) {
	f := newFixture(t, 1)
	f.start()
	sctp := f.createService("sctp", func(s *corev1.Service) { s.Spec.Ports[0].Protocol = corev1.ProtocolSCTP })
	portless := f.createService("portless", func(s *corev1.Service) { s.Spec.AllocateLoadBalancerNodePorts = new(false) })
	f.expectIn(f.awaitService("sctp", "False/UnsupportedProtocol"), "spec.ports[0].protocol", "TCP or UDP")
	f.expectIn(f.awaitService("portless", "False/NoNodePorts"), "allocateLoadBalancerNodePorts")
	f.awaitEvent(sctp, "UnsupportedProtocol")
	f.awaitEvent(portless, "NoNodePorts")
	if writes := f.cloud.Report().Writes; writes != 0 {
		t.Fatalf("%d cloud writes for Services that cannot be built", writes)
	}

	f.patchService("portless", `{"spec":{"allocateLoadBalancerNodePorts":true}}`)
	f.awaitService("portless", "True/Ready")
	f.deleteService("sctp")
	f.awaitGone("sctp")
}

func TestMissingSubnetsLeaveNothingHalfBuilt(t *testing.T) {
	f := newFixture(t, 1, func(o *awssim.Options) { o.NoTaggedSubnets = true })
	f.start()
	service := f.createService("web")
	f.expectIn(f.awaitService("web", "False/NoSubnets"), "kubernetes.io/role/elb")
	f.awaitEvent(service, "NoSubnets")
	if left := f.cloud.Report().Resources; left != 0 {
		t.Fatalf("%d resources were left", left)
	}
}

func TestFinalizerComesBeforeTheFirstWriteAndOutlastsAFailedDelete(t *testing.T) {
	f := newFixture(t, 1)
	f.start()
	f.createService("web")
	for deadline := time.Now().Add(patience); f.cloud.Report().Writes == 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	if finalizers := f.service("web").Finalizers; !slices.Equal(finalizers, []string{finalizer}) {
		t.Fatalf("the finalizers at the first write are %v", finalizers)
	}
	f.awaitService("web", "True/Ready")

	f.cloud.Deny("DeleteLoadBalancer")
	f.deleteService("web")
	f.expectIn(f.awaitService("web", "False/DeleteLoadBalancerFailed"), "DeleteLoadBalancer")
	f.cloud.Allow("DeleteLoadBalancer")
	f.awaitGone("web")
	f.awaitNoResources()
}

func TestFailingServiceBacksOffAndRecovers(t *testing.T) {
	f := newFixture(t, 1)
	f.cloud.Deny("DescribeSubnets")
	f.start()
	f.createService("web")
	f.awaitService("web", "False/PermissionDenied")
	began := time.Now()
	for i := range 20 {
		f.patchService("web", fmt.Sprintf(`{"metadata":{"labels":{"touched":"%d"}}}`, i))
		time.Sleep(50 * time.Millisecond)
	}
	// The waits start at a second and grow, however slowly this test runs.
	if tries, most := f.cloud.Calls()["DescribeSubnets"], 2+int(time.Since(began).Seconds()); tries > most {
		t.Fatalf("%d tries, want at most %d", tries, most)
	}
	f.cloud.Allow("DescribeSubnets")
	f.awaitService("web", "True/Ready")
}

func TestBesideTheVendorOnlyOurClassIsServed(t *testing.T) {
	f := newFixture(t, 1)
	untouched := []*corev1.Service{
		f.createService("classless", classless),
		f.createService("foreign", func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/lb") }),
	}
	f.createService("ours")
	f.start()
	f.awaitService("ours", "True/Ready")
	for _, service := range untouched {
		if f.service(service.Name).ResourceVersion != service.ResourceVersion || f.balancer(service.Name).Address != "" {
			t.Errorf("%s was touched", service.Name)
		}
	}
}

func TestInsteadOfTheVendorClasslessServicesAreServedUnlessHeld(t *testing.T) {
	f := newFixture(t, 1)
	f.createService("finalized", classless, func(s *corev1.Service) { s.Finalizers = []string{"service.kubernetes.io/load-balancer-cleanup"} })
	f.createService("addressed", classless)
	f.patchService("addressed", `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.1"}]}}}`, "status")
	held := []*corev1.Service{f.service("finalized"), f.service("addressed")}
	f.createService("free", classless)
	c := f.start("--default-load-balancer")
	f.awaitService("free", "True/Ready")
	for _, service := range held {
		f.awaitEvent(service, "HeldByAnotherController")
		if f.service(service.Name).ResourceVersion != service.ResourceVersion || f.balancer(service.Name).Address != "" {
			t.Errorf("%s was touched", service.Name)
		}
	}

	// Turning the mode off takes no address away.
	c.stop(syscall.SIGTERM)
	f.start()
	f.addNode()
	f.awaitTargets("free", "node1", "node2")
}

func TestDriftIsRepaired(t *testing.T) {
	f := newFixture(t, 2)
	f.start("--repair-period=1s")
	f.createService("web")
	f.awaitService("web", "True/Ready")

	api := elb.New(elb.Options{
		Region: awssim.Region, BaseEndpoint: aws.String(f.access.Env["AWS_ENDPOINT_URL"]),
		Credentials: credentials.NewStaticCredentialsProvider(awssim.AccessKeyID, awssim.SecretAccessKey, ""),
	})
	group := must(api.DescribeTargetGroups(t.Context(), &elb.DescribeTargetGroupsInput{})).TargetGroups[0]
	target := must(api.DescribeTargetHealth(t.Context(), &elb.DescribeTargetHealthInput{TargetGroupArn: group.TargetGroupArn})).TargetHealthDescriptions[0].Target
	listener := must(api.DescribeListeners(t.Context(), &elb.DescribeListenersInput{LoadBalancerArn: &group.LoadBalancerArns[0]})).Listeners[0]
	deregister := &elb.DeregisterTargetsInput{TargetGroupArn: group.TargetGroupArn}
	deregister.Targets = append(deregister.Targets, *target)
	must(api.DeregisterTargets(t.Context(), deregister))
	must(api.DeleteListener(t.Context(), &elb.DeleteListenerInput{ListenerArn: listener.ListenerArn}))

	await(f, "port 80 open", true, f.admits(80))
	f.awaitTargets("web", "node1", "node2")
}

func TestBalancerWhoseProbesAllFailSaysSo(t *testing.T) {
	f := newFixture(t, 1)
	f.cloud.SetProbeAnswer("node1", 10256, false)
	f.start()
	f.createService("web")
	f.expectIn(f.awaitService("web", "False/NoHealthyTargets"), "10256")
	f.cloud.SetProbeAnswer("node1", 10256, true)
	f.awaitService("web", "True/Ready")
}
