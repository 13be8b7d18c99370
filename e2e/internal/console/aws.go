package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
)

var chosenByAWS = regexp.MustCompile(`/[0-9a-f]{16}\b|"(CreatedTime|DNSName)":"[^"]*"`)

type awsConsole struct {
	Account
	elb *elb.Client
	ec2 *ec2.Client
}

// AWS reads nothing from the environment.
func AWS(account Account) (Console, error) {
	config := aws.Config{
		Region: awssim.Region, BaseEndpoint: &account.URL, HTTPClient: account.Client,
		Credentials: credentials.NewStaticCredentialsProvider(awssim.AccessKeyID, awssim.SecretAccessKey, ""),
		Retryer: func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				o.MaxAttempts, o.MaxBackoff, o.RateLimiter = 50, retryPause, ratelimit.None
				o.Retryables = append(o.Retryables, retry.RetryableErrorCode{Codes: map[string]struct{}{"ResourceInUse": {}}})
			})
		},
	}
	return &awsConsole{Account: account, elb: elb.NewFromConfig(config), ec2: ec2.NewFromConfig(config)}, nil
}

func (c *awsConsole) Inventory(ctx context.Context) (Inventory, error) {
	inventory := Inventory{}
	for _, read := range []func(context.Context, Inventory) error{c.readBalancers, c.readTargetGroups, c.readSecurityGroups} {
		if err := read(ctx, inventory); err != nil {
			return nil, err
		}
	}
	return inventory, nil
}

// vanished reports that a resource was deleted between two reads.
func vanished(err error) bool {
	_, noBalancer := errors.AsType[*elbtypes.LoadBalancerNotFoundException](err)
	_, noGroup := errors.AsType[*elbtypes.TargetGroupNotFoundException](err)
	return noBalancer || noGroup
}

func (c *awsConsole) readBalancers(ctx context.Context, inventory Inventory) error {
	for pages := elb.NewDescribeLoadBalancersPaginator(c.elb, &elb.DescribeLoadBalancersInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, b := range page.LoadBalancers {
			if err := c.readBalancer(ctx, inventory, b); err != nil && !vanished(err) {
				return err
			}
		}
	}
	return nil
}

func (c *awsConsole) readBalancer(ctx context.Context, inventory Inventory, b elbtypes.LoadBalancer) error {
	name := "balancer " + *b.LoadBalancerName
	b.State = nil
	note(inventory, chosenByAWS, name, b)
	attributes, err := c.elb.DescribeLoadBalancerAttributes(ctx, &elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: b.LoadBalancerArn})
	if err != nil {
		return err
	}
	note(inventory, chosenByAWS, name, attributes.Attributes)
	listeners, err := c.elb.DescribeListeners(ctx, &elb.DescribeListenersInput{LoadBalancerArn: b.LoadBalancerArn})
	if err != nil {
		return err
	}
	for _, l := range listeners.Listeners {
		note(inventory, chosenByAWS, fmt.Sprintf("%s listener %d", name, *l.Port), l)
	}
	return c.readTags(ctx, inventory, name, *b.LoadBalancerArn)
}

func (c *awsConsole) readTargetGroups(ctx context.Context, inventory Inventory) error {
	for pages := elb.NewDescribeTargetGroupsPaginator(c.elb, &elb.DescribeTargetGroupsInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, g := range page.TargetGroups {
			if err := c.readTargetGroup(ctx, inventory, g); err != nil && !vanished(err) {
				return err
			}
		}
	}
	return nil
}

func (c *awsConsole) readTargetGroup(ctx context.Context, inventory Inventory, g elbtypes.TargetGroup) error {
	name := "target group " + *g.TargetGroupName
	note(inventory, chosenByAWS, name, g)
	attributes, err := c.elb.DescribeTargetGroupAttributes(ctx, &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: g.TargetGroupArn})
	if err != nil {
		return err
	}
	note(inventory, chosenByAWS, name, attributes.Attributes)
	targets, err := c.targets(ctx, g.TargetGroupArn)
	if err != nil {
		return err
	}
	for _, target := range targets {
		note(inventory, chosenByAWS, name+" target "+*target.Id, target)
	}
	return c.readTags(ctx, inventory, name, *g.TargetGroupArn)
}

// targets leaves out those that were deregistered.
func (c *awsConsole) targets(ctx context.Context, group *string) (targets []elbtypes.TargetDescription, err error) {
	health, err := c.elb.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: group})
	if err != nil {
		return nil, err
	}
	for _, described := range health.TargetHealthDescriptions {
		if described.TargetHealth.Reason != elbtypes.TargetHealthReasonEnumDeregistrationInProgress {
			targets = append(targets, *described.Target)
		}
	}
	return targets, nil
}

func (c *awsConsole) readTags(ctx context.Context, inventory Inventory, name, arn string) error {
	tags, err := c.elb.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: []string{arn}})
	if err == nil {
		note(inventory, chosenByAWS, name, tags.TagDescriptions)
	}
	return err
}

// readSecurityGroups counts each rule as a resource, since a group can hold several owners' rules.
func (c *awsConsole) readSecurityGroups(ctx context.Context, inventory Inventory) error {
	for pages := ec2.NewDescribeSecurityGroupsPaginator(c.ec2, &ec2.DescribeSecurityGroupsInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, g := range page.SecurityGroups {
			name := "security group " + *g.GroupName
			for _, p := range g.IpPermissions {
				rule := fmt.Sprintf("%s rule %s %d-%d from ", name, *p.IpProtocol, aws.ToInt32(p.FromPort), aws.ToInt32(p.ToPort))
				for _, source := range p.IpRanges {
					note(inventory, chosenByAWS, rule+*source.CidrIp, source)
				}
				for _, source := range p.Ipv6Ranges {
					note(inventory, chosenByAWS, rule+*source.CidrIpv6, source)
				}
				for _, source := range p.UserIdGroupPairs {
					note(inventory, chosenByAWS, rule+*source.GroupId, source)
				}
			}
			g.IpPermissions = nil
			note(inventory, chosenByAWS, name, g)
		}
	}
	return nil
}

func (c *awsConsole) PlantLookAlikes(ctx context.Context) error {
	subnets, err := c.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{
		Filters: []ec2types.Filter{{Name: new("tag:Name"), Values: []string{"public-" + awssim.ZoneA}}},
	})
	if err != nil || len(subnets.Subnets) == 0 {
		return cmp.Or(err, errors.New("the account has no public subnet"))
	}
	for _, l := range c.lookAlikes() {
		if err := c.plant(ctx, l, *subnets.Subnets[0].SubnetId); err != nil {
			return err
		}
	}
	return nil
}

func (c *awsConsole) plant(ctx context.Context, l lookAlike, subnet string) error {
	const nodePort = 30000
	name := balancerName(cmp.Or(l.cluster, c.Cluster), l.uid)
	var elbTags []elbtypes.Tag
	var ec2Tags []ec2types.Tag
	for key, value := range l.marks("lameduck.dev/cluster", "lameduck.dev/service", "lameduck.dev/service-uid") {
		elbTags, ec2Tags = append(elbTags, elbtypes.Tag{Key: &key, Value: &value}), append(ec2Tags, ec2types.Tag{Key: &key, Value: &value})
	}
	guard, err := c.ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		GroupName: &name, Description: new("Clients of Service " + lookAlikeService), VpcId: new(awssim.VPC),
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeSecurityGroup, Tags: ec2Tags}},
	})
	if err != nil {
		return err
	}
	if _, err := c.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: new(awssim.NodeSecurityGroup),
		IpPermissions: []ec2types.IpPermission{{
			IpProtocol: new("tcp"), FromPort: new(int32(nodePort)), ToPort: new(int32(32767)),
			UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: guard.GroupId, Description: new("lameduck.dev/node-ports")}},
		}},
	}); err != nil {
		return err
	}
	group, err := c.elb.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
		Name: new(fmt.Sprint(name, "-t", nodePort)), Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(nodePort)), VpcId: new(awssim.VPC), Tags: elbTags,
	})
	if err != nil {
		return err
	}
	balancer, err := c.elb.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		Name: &name, Type: elbtypes.LoadBalancerTypeEnumNetwork, Subnets: []string{subnet}, SecurityGroups: []string{*guard.GroupId}, Tags: elbTags,
	})
	if err != nil {
		return err
	}
	return c.listen(ctx, balancer.LoadBalancers[0].LoadBalancerArn, 80, group.TargetGroups[0].TargetGroupArn)
}

func (c *awsConsole) listen(ctx context.Context, balancer *string, port int32, group *string) error {
	_, err := c.elb.CreateListener(ctx, &elb.CreateListenerInput{
		LoadBalancerArn: balancer, Protocol: elbtypes.ProtocolEnumTcp, Port: &port,
		DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: group}},
	})
	return err
}
