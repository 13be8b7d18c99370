package providertest

import (
	"errors"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/google/go-cmp/cmp"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestAWSRepairsChangesMadeByHand(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		meddle func(*awsTest) error
		repair []string
	}{
		"a deleted listener": {func(a *awsTest) error {
			_, err := a.elb.DeleteListener(a.t.Context(), &elb.DeleteListenerInput{ListenerArn: a.listeners()[0].ListenerArn})
			return err
		}, []string{"CreateListener"}},
		"an extra listener": {func(a *awsTest) error {
			_, err := a.elb.CreateListener(a.t.Context(), &elb.CreateListenerInput{
				LoadBalancerArn: a.nlb().LoadBalancerArn, Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(81)), DefaultActions: a.listeners()[0].DefaultActions,
			})
			return err
		}, []string{"DeleteListener"}},
		"an edited probe": {func(a *awsTest) error {
			_, err := a.elb.ModifyTargetGroup(a.t.Context(), &elb.ModifyTargetGroupInput{
				TargetGroupArn: a.targetGroups()[web.NodePort].TargetGroupArn, Matcher: &elbtypes.Matcher{HttpCode: new("200-599")},
			})
			return err
		}, []string{"ModifyTargetGroup"}},
		"edited attributes": {func(a *awsTest) error {
			_, err := a.elb.ModifyTargetGroupAttributes(a.t.Context(), &elb.ModifyTargetGroupAttributesInput{
				TargetGroupArn: a.targetGroups()[web.NodePort].TargetGroupArn,
				Attributes:     []elbtypes.TargetGroupAttribute{{Key: new("deregistration_delay.timeout_seconds"), Value: new("0")}},
			})
			return err
		}, []string{"ModifyTargetGroupAttributes"}},
		"cross-zone turned on": {func(a *awsTest) error {
			return a.turnOn("load_balancing.cross_zone.enabled")
		}, []string{"ModifyLoadBalancerAttributes"}},
		"an extra client rule": {func(a *awsTest) error {
			a.authorize(a.clientGroup(), tcpRule(22, 22, "0.0.0.0/0"))
			return nil
		}, []string{"RevokeSecurityGroupIngress"}},
		"a rule that opens every balancer": {func(a *awsTest) error {
			a.authorize(a.backendGroup(), tcpRule(0, 65535, "0.0.0.0/0"))
			return nil
		}, []string{"RevokeSecurityGroupIngress"}},
		"a deleted node rule": {func(a *awsTest) error {
			_, err := a.ec2.RevokeSecurityGroupIngress(a.t.Context(), &ec2.RevokeSecurityGroupIngressInput{
				GroupId: new(awssim.NodeSecurityGroup), IpPermissions: tcpRule(10256, 10256, *a.backendGroup()),
			})
			return err
		}, []string{"AuthorizeSecurityGroupIngress"}},
		"a detached security group": {func(a *awsTest) error {
			_, err := a.elb.SetSecurityGroups(a.t.Context(), &elb.SetSecurityGroupsInput{LoadBalancerArn: a.nlb().LoadBalancerArn, SecurityGroups: []string{*a.clientGroup()}})
			return err
		}, []string{"SetSecurityGroups"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
			a.serve(spec, "node1")
			resources := a.Usage().Resources
			must(t, test.meddle(a))
			if diff := cmp.Diff(test.repair, writesIn(a.during(func() { a.serve(spec, "node1") }))); diff != "" {
				t.Error(diff)
			}
			if again := writesIn(a.during(func() { a.serve(spec, "node1") })); len(again) > 0 {
				t.Errorf("the repair did not hold: %v", again)
			}
			a.wantAdmitted(spec)
			a.wantResources(resources)
		})
	}
}

func (a *awsTest) turnOn(attribute string) error {
	_, err := a.elb.ModifyLoadBalancerAttributes(a.t.Context(), &elb.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: a.nlb().LoadBalancerArn, Attributes: []elbtypes.LoadBalancerAttribute{{Key: &attribute, Value: new("true")}},
	})
	return err
}

func (a *awsTest) deleteBalancerByHand() {
	_, err := a.elb.DeleteLoadBalancer(a.t.Context(), &elb.DeleteLoadBalancerInput{LoadBalancerArn: a.nlb().LoadBalancerArn})
	must(a.t, err)
}

func TestAWSNoticesAndRebuildsADeletedBalancer(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web, dns)
	a.serve(spec, "node1")
	resources := a.Usage().Resources
	a.deleteBalancerByHand()
	if _, err := a.provider.Observe(t.Context(), spec.Owner); !errors.Is(err, providers.ErrNotFound) {
		t.Errorf("Observe returned %v", err)
	}
	a.eventually(func() error { return a.ensure(spec) })
	a.serve(spec, "node1")
	a.wantAdmitted(spec)
	a.wantResources(resources)
}

func TestAWSRemovesATargetRegisteredByHandOnAnotherPort(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.serve(spec, "node1")
	_, err := a.elb.RegisterTargets(t.Context(), &elb.RegisterTargetsInput{
		TargetGroupArn: a.targetGroups()[web.NodePort].TargetGroupArn,
		Targets:        []elbtypes.TargetDescription{{Id: new(string(a.nodes["node1"].Instance)), Port: new(int32(22))}},
	})
	must(t, err)
	_, err = a.provider.Observe(t.Context(), spec.Owner)
	must(t, err)
	if actions := a.during(func() { must(t, a.setTargets(spec, "node1")) }); !slices.Equal(actions, []string{"DeregisterTargets"}) {
		t.Errorf("called %v", actions)
	}
	a.awaitHealthy(spec, "node1")
}

func (a *awsTest) untag(securityGroup string) {
	_, err := a.ec2.DeleteTags(a.t.Context(), &ec2.DeleteTagsInput{Resources: []string{securityGroup}, Tags: []ec2types.Tag{{Key: new("lameduck.dev/cluster")}}})
	must(a.t, err)
}

func (a *awsTest) retag(arn *string, key string) {
	_, err := a.elb.AddTags(a.t.Context(), &elb.AddTagsInput{ResourceArns: []string{*arn}, Tags: []elbtypes.Tag{{Key: &key, Value: new("theirs")}}})
	must(a.t, err)
}

func TestAWSRefusesResourcesThatHaveItsNameButNotItsTags(t *testing.T) {
	t.Parallel()
	for kind, disown := range map[string]func(*awsTest){
		"load balancer":  func(a *awsTest) { a.retag(a.nlb().LoadBalancerArn, "lameduck.dev/cluster") },
		"target group":   func(a *awsTest) { a.retag(a.targetGroups()[web.NodePort].TargetGroupArn, "lameduck.dev/service-uid") },
		"security group": func(a *awsTest) { a.untag(*a.clientGroup()) },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
			a.serve(spec, "node1")
			disown(a)
			writes := writesIn(a.during(func() {
				wantReason(t, a.ensure(service("shop", tls)), providers.ReasonOwnershipConflict, kind)
				if kind != "security group" {
					a.restart()
					wantReason(t, a.setTargets(spec, "node2"), providers.ReasonOwnershipConflict, kind)
				}
			}))
			if len(writes) > 0 {
				t.Errorf("wrote %v", writes)
			}
			wantReason(t, a.delete(spec), providers.ReasonOwnershipConflict, kind)
			deletion := map[string]string{"load balancer": "DeleteLoadBalancer", "target group": "DeleteTargetGroup", "security group": "DeleteSecurityGroup"}[kind]
			if a.Calls()[deletion] > 0 {
				t.Errorf("called %s", deletion)
			}
		})
	}
}

func TestAWSListsAnOwnerByAnyLeftover(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*awsTest, providers.Spec){
		"a balancer": func(a *awsTest, _ providers.Spec) {
			a.untag(*a.clientGroup())
			a.retag(a.targetGroups()[web.NodePort].TargetGroupArn, "lameduck.dev/cluster")
		},
		"a target group": func(a *awsTest, _ providers.Spec) {
			a.untag(*a.clientGroup())
			a.deleteBalancerByHand()
		},
		"a security group": func(a *awsTest, spec providers.Spec) {
			a.Deny("DeleteSecurityGroup")
			wantReason(a.t, a.delete(spec), providers.ReasonPermissionDenied, "ec2:DeleteSecurityGroup")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
			must(t, a.ensure(spec))
			leave(a, spec)
			owners, err := a.NewProvider(awsCluster).List(t.Context())
			must(t, err)
			if !slices.Equal(owners, []providers.Owner{spec.Owner}) {
				t.Errorf("listed %v", owners)
			}
		})
	}
}
