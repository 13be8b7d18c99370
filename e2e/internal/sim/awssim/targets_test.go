package awssim_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

const unhealthy = "unhealthy Target.FailedHealthChecks"

func (a *account) awaitReport(want ...sim.Target) {
	a.t.Helper()
	simtest.Eventually(a.t, "the report shows the targets", func() bool { return slices.Equal(a.Report().LoadBalancers[0].Targets, want) })
}

func TestATargetFollowsItsProbesUntilItIsDeregistered(t *testing.T) {
	a := newAccount(t, awssim.Options{Speedup: brisk})
	s, id := a.stack("web", "TCP"), a.launch("node1", "10.0.0.1")
	a.ok(a.setAttributes(s.group, deregistrationDelay, "3600"))
	a.ok(a.register(s.group, id))
	a.awaitReport(sim.Target{Node: "node1", State: sim.Healthy})
	equal(t, "probe", a.Report().LoadBalancers[0].Probe, sim.Probe{Port: probePort, Path: "/healthz"})
	a.SetProbeAnswer("node1", probePort, false)
	a.awaitHealth(s.group, id, unhealthy)
	must(a.elb.ModifyTargetGroup(t.Context(), &elb.ModifyTargetGroupInput{TargetGroupArn: s.group, HealthCheckPort: new("traffic-port")}))
	a.awaitHealth(s.group, id, "healthy")
	a.ok(a.deregister(s.group, id))
	equal(t, "deregistered", a.health(s.group, id), "draining Target.DeregistrationInProgress")
	a.ok(a.register(s.group, id))
	a.awaitHealth(s.group, id, "healthy")
	a.ok(a.setAttributes(s.group, deregistrationDelay, "10"))
	a.ok(a.deregister(s.group, id))
	a.awaitReport()
	equal(t, "deregistering an absent target", a.deregister(s.group, id), "")
}

func TestProbesNeedANodeRule(t *testing.T) {
	a := newAccount(t, awssim.Options{Speedup: brisk})
	s, id := a.stack("web", "TCP"), a.launch("node1", "10.0.0.1")
	a.ok(a.revoke(awssim.NodeSecurityGroup, permit("tcp", probePort, s.securityGroup)))
	a.ok(a.register(s.group, id))
	a.awaitHealth(s.group, id, unhealthy)
	a.ok(a.authorize(awssim.NodeSecurityGroup, permit("tcp", probePort, "172.31.0.0/16")))
	a.awaitHealth(s.group, id, "healthy")
}

func TestOnlyTargetsBehindAListenerInItsZonesAreUsed(t *testing.T) {
	a := newAccount(t, awssim.Options{Speedup: frozen})
	s, loose, id := a.stack("web", "TCP"), a.targetGroup("loose", "TCP"), a.launch("node1", "10.0.0.1")
	a.ok(a.register(s.group, id))
	a.ok(a.register(loose, id))
	equal(t, "attached", a.health(s.group, id), "initial Elb.RegistrationInProgress")
	equal(t, "unattached", a.health(loose, id), "unused Target.NotInUse")
	must(a.elb.SetSubnets(t.Context(), &elb.SetSubnetsInput{LoadBalancerArn: s.balancer, Subnets: a.subnets("public-*b")}))
	equal(t, "outside the zones", a.health(s.group, id), "unused Target.NotInUse")
}

func TestOneStoppedInstanceFailsTheWholeRegistration(t *testing.T) {
	a := newAccount(t, awssim.Options{Speedup: brisk})
	s, running, stopped := a.stack("web", "TCP"), a.launch("node1", "10.0.0.1"), a.launch("node2", "10.0.0.2")
	a.ok(a.register(s.group, stopped))
	if err := a.PowerOff("node2"); err != nil {
		t.Fatal(err)
	}
	equal(t, "registration", a.register(s.group, running, stopped), "InvalidTarget")
	equal(t, "the running one", a.health(s.group, running), "unused Target.NotRegistered")
	a.awaitHealth(s.group, stopped, "unused Target.InvalidState")
	equal(t, "deregistration", a.deregister(s.group, stopped), "")
}

func TestAnInstanceIsATargetOncePerPort(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	s, id := a.stack("web", "TCP"), a.launch("node1", "10.0.0.1")
	both := []elbtypes.TargetDescription{{Id: &id}, {Id: &id, Port: aws.Int32(30081)}}
	must(a.elb.RegisterTargets(t.Context(), &elb.RegisterTargetsInput{TargetGroupArn: s.group, Targets: both}))
	a.ok(a.deregister(s.group, id))
	draining := map[int32]bool{}
	for _, d := range must(a.elb.DescribeTargetHealth(t.Context(), &elb.DescribeTargetHealthInput{TargetGroupArn: s.group})).TargetHealthDescriptions {
		draining[*d.Target.Port] = d.TargetHealth.State == "draining"
	}
	equal(t, "draining", draining, map[int32]bool{nodePort: true, 30081: false})
	a.awaitReport(sim.Target{Node: "node1", State: sim.Draining})
}

func TestAdmissionNeedsTheListenerAndBothLayersOfRules(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	s := a.stack("web", "TCP")
	admits := func(client, protocol string, port int) bool {
		return a.Admits("default/web", netip.MustParseAddr(client), protocol, port)
	}
	equal(t, "no targets", admits("192.0.2.1", "TCP", 80), false)
	a.ok(a.register(s.group, a.launch("node1", "10.0.0.1")))
	equal(t, "open", []bool{admits("192.0.2.1", "TCP", 80), admits("192.0.2.1", "UDP", 80), admits("192.0.2.1", "TCP", 81)}, []bool{true, false, false})
	a.ok(a.revoke(s.securityGroup, permit("tcp", 80, "0.0.0.0/0")))
	a.ok(a.authorize(s.securityGroup, permit("tcp", 80, "192.0.2.0/25")))
	equal(t, "narrowed", []bool{admits("192.0.2.1", "TCP", 80), admits("192.0.2.200", "TCP", 80)}, []bool{true, false})
	a.ok(a.revoke(awssim.NodeSecurityGroup, permit("tcp", nodePort, s.securityGroup)))
	a.ok(a.authorize(awssim.NodeSecurityGroup, permit("tcp", nodePort, "172.31.0.0/16")))
	equal(t, "the node admits the VPC but sees the client", admits("192.0.2.1", "TCP", 80), false)
	a.ok(a.setAttributes(s.group, "preserve_client_ip.enabled", "false"))
	equal(t, "the node sees the balancer", admits("192.0.2.1", "TCP", 80), true)
}

func TestTheBalancersGroupsMustLetProbesAndTrafficOut(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{Speedup: brisk}), t.Context()
	s, id := a.stack("web", "TCP"), a.launch("node1", "10.0.0.1")
	letOut := func(port int32, to string) {
		must(a.ec2.AuthorizeSecurityGroupEgress(ctx, &ec2.AuthorizeSecurityGroupEgressInput{GroupId: &s.securityGroup, IpPermissions: permit("tcp", port, to)}))
	}
	admits := func() bool { return a.Admits("default/web", netip.MustParseAddr("192.0.2.1"), "TCP", 80) }
	must(a.ec2.RevokeSecurityGroupEgress(ctx, &ec2.RevokeSecurityGroupEgressInput{GroupId: &s.securityGroup, IpPermissions: permit("-1", 0, "0.0.0.0/0")}))
	a.ok(a.register(s.group, id))
	a.awaitHealth(s.group, id, unhealthy)
	letOut(probePort, awssim.NodeSecurityGroup)
	a.awaitHealth(s.group, id, "healthy")
	equal(t, "only probes get out", admits(), false)
	letOut(nodePort, "10.0.0.0/24")
	equal(t, "traffic too", admits(), true)
}
