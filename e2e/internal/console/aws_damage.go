package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// awsParts identifies the parts of one balancer.
type awsParts struct {
	balancer, listener, targetGroup *string
	clients                         ec2types.SecurityGroup
}

func (c *awsConsole) parts(ctx context.Context, uid string) (p awsParts, err error) {
	name := balancerName(c.Cluster, uid)
	balancers, err := c.elb.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{Names: []string{name}})
	if err != nil {
		return p, err
	}
	p.balancer = balancers.LoadBalancers[0].LoadBalancerArn
	listeners, err := c.elb.DescribeListeners(ctx, &elb.DescribeListenersInput{LoadBalancerArn: p.balancer})
	if err != nil || len(listeners.Listeners) != 1 {
		return p, cmp.Or(err, fmt.Errorf("balancer %s must have one listener", name))
	}
	p.listener, p.targetGroup = listeners.Listeners[0].ListenerArn, listeners.Listeners[0].DefaultActions[0].TargetGroupArn
	groups, err := c.ec2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{Filters: []ec2types.Filter{{Name: new("group-name"), Values: []string{name}}}})
	if err != nil || len(groups.SecurityGroups) != 1 {
		return p, cmp.Or(err, fmt.Errorf("no security group is called %s", name))
	}
	p.clients = groups.SecurityGroups[0]
	return p, nil
}

func (c *awsConsole) on(uid string, do func(context.Context, awsParts) error) func(context.Context) error {
	return func(ctx context.Context) error {
		p, err := c.parts(ctx, uid)
		if err != nil {
			return err
		}
		return do(ctx, p)
	}
}

func (c *awsConsole) Edits(uid string) []Damage {
	return []Damage{
		{Name: "lets a 503 pass the probe", Do: c.on(uid, func(ctx context.Context, p awsParts) error {
			return errorOf(c.elb.ModifyTargetGroup(ctx, &elb.ModifyTargetGroupInput{TargetGroupArn: p.targetGroup, Matcher: &elbtypes.Matcher{HttpCode: new("200-599")}}))
		})},
		{Name: "turns connection draining off", Do: c.on(uid, func(ctx context.Context, p awsParts) error {
			return errorOf(c.elb.ModifyTargetGroupAttributes(ctx, &elb.ModifyTargetGroupAttributesInput{
				TargetGroupArn: p.targetGroup,
				Attributes:     []elbtypes.TargetGroupAttribute{{Key: new("deregistration_delay.timeout_seconds"), Value: new("0")}},
			}))
		})},
		{Name: "opens another port", Do: c.on(uid, func(ctx context.Context, p awsParts) error {
			const port = 22
			rule := ec2types.IpPermission{
				IpProtocol: new("tcp"), FromPort: new(int32(port)), ToPort: new(int32(port)), IpRanges: []ec2types.IpRange{{CidrIp: new("0.0.0.0/0")}},
			}
			return errors.Join(c.listen(ctx, p.balancer, port, p.targetGroup), errorOf(c.ec2.AuthorizeSecurityGroupIngress(ctx,
				&ec2.AuthorizeSecurityGroupIngressInput{GroupId: p.clients.GroupId, IpPermissions: []ec2types.IpPermission{rule}})))
		})},
	}
}

func (c *awsConsole) Deletions(uid string) []Damage {
	return []Damage{
		{Name: "deregisters a target, and revokes the clients' rules", Do: c.on(uid, func(ctx context.Context, p awsParts) error {
			targets, err := c.targets(ctx, p.targetGroup)
			if err != nil || len(targets) == 0 {
				return cmp.Or(err, errors.New("the balancer has no target"))
			}
			return errors.Join(
				errorOf(c.elb.DeregisterTargets(ctx, &elb.DeregisterTargetsInput{TargetGroupArn: p.targetGroup, Targets: targets[:1]})),
				errorOf(c.ec2.RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{GroupId: p.clients.GroupId, IpPermissions: p.clients.IpPermissions})))
		})},
		{Name: "deletes the listener and its target group", Do: c.on(uid, func(ctx context.Context, p awsParts) error {
			return errors.Join(
				errorOf(c.elb.DeleteListener(ctx, &elb.DeleteListenerInput{ListenerArn: p.listener})),
				errorOf(c.elb.DeleteTargetGroup(ctx, &elb.DeleteTargetGroupInput{TargetGroupArn: p.targetGroup})))
		})},
		{Name: "deletes the balancer", LosesAddress: true, Do: c.on(uid, func(ctx context.Context, p awsParts) error {
			return errorOf(c.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: p.balancer}))
		})},
	}
}

func errorOf[T any](_ T, err error) error { return err }
