package providertest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
)

// usersBalancer is a public balancer with one target group, made by hand with AWS's defaults.
type usersBalancer struct{ hostname, group string }

func (a *awsTest) usersGroup(name string, kind elbtypes.TargetTypeEnum) string {
	out, err := a.elb.CreateTargetGroup(a.t.Context(), &elb.CreateTargetGroupInput{
		Name: &name, VpcId: new(awssim.VPC), TargetType: kind, Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(8080)),
	})
	must(a.t, err)
	return *out.TargetGroups[0].TargetGroupArn
}

func (a *awsTest) usersBalancer(name string) usersBalancer {
	group := a.usersGroup(name, elbtypes.TargetTypeEnumInstance)
	out, err := a.elb.CreateLoadBalancer(a.t.Context(), &elb.CreateLoadBalancerInput{Name: &name, Type: elbtypes.LoadBalancerTypeEnumNetwork, Subnets: []string{a.subnets()[publicA]}})
	must(a.t, err)
	_, err = a.elb.CreateListener(a.t.Context(), &elb.CreateListenerInput{
		LoadBalancerArn: out.LoadBalancers[0].LoadBalancerArn, Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(80)),
		DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: &group}},
	})
	must(a.t, err)
	return usersBalancer{*out.LoadBalancers[0].DNSName, group}
}

func boundTo(spec providers.Spec, groups string) providers.Spec {
	spec.Annotations = map[string]string{"lameduck.dev/aws-target-groups": groups}
	return spec
}

// wantMembers takes node:port for each registration that is not draining.
func (a *awsTest) wantMembers(group string, want ...string) {
	a.t.Helper()
	a.eventually(func() error {
		out, err := a.elb.DescribeTargetHealth(a.t.Context(), &elb.DescribeTargetHealthInput{TargetGroupArn: &group})
		must(a.t, err)
		var got []string
		for _, d := range out.TargetHealthDescriptions {
			for node, target := range a.nodes {
				if string(target.Instance) == *d.Target.Id && d.TargetHealth.State != elbtypes.TargetHealthStateEnumDraining {
					got = append(got, fmt.Sprintf("%s:%d", node, *d.Target.Port))
				}
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the members are %v, want %v", got, want)
		}
		return nil
	})
}

func TestAWSKeepsTheMembersOfTheUsersGroupAndNothingElseOfIt(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{})
	theirs := a.usersBalancer("theirs")
	_, err := a.elb.RegisterTargets(t.Context(), &elb.RegisterTargetsInput{
		TargetGroupArn: &theirs.group, Targets: []elbtypes.TargetDescription{{Id: new(string(a.targets("legacy")[0].Instance))}},
	})
	must(t, err)
	resources, spec := a.Usage().Resources, boundTo(service("shop", web), theirs.group)

	writes := writesIn(a.during(func() {
		plan, err := a.provider.Plan(spec)
		must(t, err)
		status, err := a.provider.Ensure(t.Context(), plan)
		if err != nil || len(status.Ingress) != 1 || status.Ingress[0].Hostname != theirs.hostname {
			t.Fatalf("got %+v, %v", status, err)
		}
		must(t, a.setTargets(spec, "node1", "node2"))
		a.wantMembers(theirs.group, "legacy:8080", "node1:30080", "node2:30080")

		a.restart()
		leaving := a.targets("node1", "node2")
		leaving[1].Draining = true
		must(t, a.provider.SetTargets(t.Context(), spec.Owner, leaving))
		a.wantMembers(theirs.group, "legacy:8080", "node1:30080")
		seen, err := a.provider.Observe(t.Context(), spec.Owner)
		if err != nil || seen.Targets[a.nodes["legacy"].Instance] != "" || seen.Targets[a.nodes["node1"].Instance] == "" || !slices.Equal(seen.NodePorts, []int32{30080}) {
			t.Errorf("observed %+v, %v", seen, err)
		}

		spec.Ports[0].NodePort = 31080
		must(t, a.ensure(spec))
		must(t, a.setTargets(spec, "node1"))
		a.wantMembers(theirs.group, "legacy:8080", "node1:31080")
		a.restart()
		if again := writesIn(a.during(func() { must(t, errors.Join(a.ensure(spec), a.setTargets(spec, "node1"))) })); len(again) > 0 {
			t.Errorf("a restart wrote %v", again)
		}

		a.restart()
		if owners, err := a.provider.List(t.Context()); err != nil || !slices.Equal(owners, []providers.Owner{spec.Owner}) {
			t.Errorf("listed %v, %v", owners, err)
		}
		must(t, a.delete(spec))
	}))
	a.wantMembers(theirs.group, "legacy:8080")
	a.wantResources(resources)
	slices.Sort(writes)
	if got := strings.Join(slices.Compact(writes), " "); got != "CreateSecurityGroup CreateTags DeleteSecurityGroup DeleteTags DeregisterTargets RegisterTargets" {
		t.Errorf("wrote %s", got)
	}
	if err := a.setTargets(spec, "node1"); !errors.Is(err, providers.ErrNotFound) {
		t.Errorf("after Delete, SetTargets returned %v", err)
	}
}

func TestAWSWarnsUntilTheUsersGroupDrainsWithoutLoss(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{})
	theirs := a.usersBalancer("theirs")
	spec := boundTo(service("shop", web), "80="+theirs.group)
	spec.Local, spec.Probe.Port = true, 31000
	var heard int32
	want := func(onlyDeregister bool, mentions ...string) {
		t.Helper()
		plan, err := a.provider.Plan(spec)
		must(t, err)
		status, err := a.provider.Ensure(t.Context(), plan)
		must(t, err)
		if !slices.EqualFunc(status.Warnings, mentions, strings.Contains) {
			t.Errorf("got the warnings %q, want mentions of %q", status.Warnings, mentions)
		}
		for _, provider := range []providers.Provider{a.provider, a.NewProvider(awsCluster)} {
			if seen, err := provider.Observe(t.Context(), spec.Owner); err != nil || seen.ResetsOnFailedProbe != onlyDeregister || seen.ProbePort != heard {
				t.Errorf("observed %+v, %v", seen, err)
			}
		}
	}
	set := func(pairs ...string) {
		input := &elb.ModifyTargetGroupAttributesInput{TargetGroupArn: &theirs.group}
		for pair := range slices.Chunk(pairs, 2) {
			input.Attributes = append(input.Attributes, elbtypes.TargetGroupAttribute{Key: &pair[0], Value: &pair[1]})
		}
		_, err := a.elb.ModifyTargetGroupAttributes(t.Context(), input)
		must(t, err)
	}
	want(true, "HTTP on port 31000", "connection_termination.enabled=false")
	_, err := a.elb.ModifyTargetGroup(t.Context(), &elb.ModifyTargetGroupInput{
		TargetGroupArn: &theirs.group, HealthCheckProtocol: elbtypes.ProtocolEnumHttp, HealthCheckPort: new("31000"), HealthCheckPath: new("/healthz"),
	})
	must(t, err)
	heard = 31000
	want(true, "connection_termination.enabled=false")
	set("target_health_state.unhealthy.connection_termination.enabled", "false", "target_health_state.unhealthy.draining_interval_seconds", "300")
	want(false)
	set("deregistration_delay.timeout_seconds", "10")
	want(false, "deregistration_delay.timeout_seconds=105")
}

func TestAWSRefusesAGroupThatIsNotTheServicesToFill(t *testing.T) {
	t.Parallel()
	a, shop := newAWSTest(t, awssim.Options{}), service("shop", web)
	must(t, a.ensure(service("built", tls)))
	taken, managed, free := a.usersBalancer("taken"), a.usersBalancer("managed"), a.usersBalancer("free")
	a.retag(&managed.group, "elbv2.k8s.aws/cluster")
	first := boundTo(service("first", web), taken.group)
	must(t, a.ensure(first))
	a.restart()

	a.wantRefusal(boundTo(shop, taken.group), providers.ReasonOwnershipConflict, "default/first")
	a.wantRefusal(boundTo(shop, managed.group), providers.ReasonOwnershipConflict, "elbv2.k8s.aws/cluster")
	a.wantRefusal(boundTo(shop, *a.targetGroups()[tls.NodePort].TargetGroupArn), providers.ReasonOwnershipConflict, "lameduck.dev/cluster")
	a.wantRefusal(boundTo(shop, free.group[:len(free.group)-16]+"000000000000dead"), providers.ReasonInvalidService, "does not exist")
	a.wantRefusal(boundTo(shop, a.usersGroup("pods", elbtypes.TargetTypeEnumIp)), providers.ReasonInvalidService, "target type")
	a.wantRefusal(boundTo(shop, a.usersGroup("loose", elbtypes.TargetTypeEnumInstance)), providers.ReasonInvalidService, "no balancer")
	a.wantRefusal(boundTo(service("shop", dns), free.group), providers.ReasonInvalidService, "TCP group")
	internal := boundTo(shop, free.group)
	internal.Internal = new(true)
	a.wantRefusal(internal, providers.ReasonInvalidService, "public balancer")

	must(t, a.delete(first))
	a.eventually(func() error { return a.ensure(boundTo(shop, taken.group)) })
}

func TestAWSGivesAGroupToOnlyOneOfTwoServicesThatAskAtOnce(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{})
	theirs, results := a.usersBalancer("theirs"), make(chan error)
	for _, name := range []string{"one", "two"} {
		go func() { results <- a.ensure(boundTo(service(name, web), theirs.group)) }()
	}
	if first, second := <-results, <-results; (first == nil) == (second == nil) {
		t.Errorf("got %v and %v", first, second)
	}
}

func TestAWSMovesBetweenBalancersOnlyWithConsent(t *testing.T) {
	t.Parallel()
	a, built := newAWSTest(t, awssim.Options{}), service("shop", web)
	first, second := boundTo(built, a.usersBalancer("first").group), boundTo(built, a.usersBalancer("second").group)
	resources := a.Usage().Resources
	a.serve(built, "node1")
	for _, next := range []providers.Spec{first, second, built} {
		a.wantRefusal(next, providers.ReasonAddressChangeRefused, "change the address")
		must(t, a.delete(next))
		a.wantResources(resources)
		must(t, a.ensure(next))
		must(t, a.setTargets(next, "node1"))
	}
}
