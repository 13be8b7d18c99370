package aws

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/providers"
)

type targetGroup struct {
	arn, name string
	vpc       string
	protocol  elbtypes.ProtocolEnum
	nodePort  int32
	check     healthCheck
	ipv6      bool
	// holdsInstances is false if its targets are addresses or functions.
	holdsInstances bool
	// balancers are the ARNs of those that forward to it.
	balancers []string
	// attributes and tags each take a read of their own.
	attributes attributes
	tags       tags
	// bound marks a group of the user's. Its nodePort is then the Service's,
	// and its members at other ports are not ours.
	bound bool
}

// binding is a group of the user's, and the node port at which its members are ours.
type binding struct {
	arn      string
	nodePort int32
}

func (g targetGroup) binding() binding { return binding{g.arn, g.nodePort} }

// targetGroups returns those whose names start with prefix: the ones attached to
// the balancer, or with no ARN the whole region's, since AWS has no filter.
func (a *account) targetGroups(ctx context.Context, balancerARN, prefix string) ([]targetGroup, error) {
	var groups []targetGroup
	input := &elb.DescribeTargetGroupsInput{PageSize: aws.Int32(elbPageSize)}
	if balancerARN != "" {
		input.LoadBalancerArn = &balancerARN
	}
	for pages := elb.NewDescribeTargetGroupsPaginator(a.elb, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, g := range page.TargetGroups {
			if strings.HasPrefix(aws.ToString(g.TargetGroupName), prefix) {
				groups = append(groups, fromTargetGroup(g))
			}
		}
	}
	return groups, nil
}

// boundGroup returns nil if the user's group is gone.
func (a *account) boundGroup(ctx context.Context, b binding) (*targetGroup, error) {
	out, err := a.elb.DescribeTargetGroups(ctx, &elb.DescribeTargetGroupsInput{TargetGroupArns: []string{b.arn}})
	if err != nil || len(out.TargetGroups) == 0 {
		return nil, ignoreCode(err, codeNoTargetGroup)
	}
	g := fromTargetGroup(out.TargetGroups[0])
	g.bound, g.nodePort = true, b.nodePort
	if g.attributes, err = a.targetGroupAttributes(ctx, g.arn); err != nil {
		return nil, ignoreCode(err, codeNoTargetGroup)
	}
	return &g, nil
}

// ownTargetGroups is targetGroups for one balancer's name, with ownership checked.
func (a *account) ownTargetGroups(ctx context.Context, balancerARN, balancerName string, want tags) ([]targetGroup, error) {
	groups, err := a.targetGroups(ctx, balancerARN, balancerName+"-")
	if err != nil {
		return nil, err
	}
	arns := make([]string, len(groups))
	for i, g := range groups {
		arns[i] = g.arn
	}
	tagged, err := a.elbTags(ctx, arns)
	if err != nil {
		return nil, err
	}
	groups = slices.DeleteFunc(groups, func(g targetGroup) bool { return tagged[g.arn] == nil })
	for i, g := range groups {
		if err := checkOwnership("target group", g.name, tagged[g.arn], want); err != nil {
			return nil, err
		}
		groups[i].tags = tagged[g.arn]
	}
	return groups, nil
}

func (a *account) createTargetGroup(ctx context.Context, g targetGroup, t tags) (targetGroup, error) {
	var family elbtypes.TargetGroupIpAddressTypeEnum
	if g.ipv6 {
		family = elbtypes.TargetGroupIpAddressTypeEnumIpv6
	}
	out, err := a.elb.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
		IpAddressType:              family,
		Name:                       &g.name,
		VpcId:                      &a.vpc,
		TargetType:                 elbtypes.TargetTypeEnumInstance,
		Protocol:                   g.protocol,
		Port:                       &g.nodePort,
		HealthCheckEnabled:         new(true),
		HealthCheckProtocol:        g.check.protocol,
		HealthCheckPort:            new(strconv.Itoa(int(g.check.Port))),
		HealthCheckPath:            &g.check.Path,
		HealthCheckIntervalSeconds: new(seconds(g.check.Interval)),
		HealthCheckTimeoutSeconds:  new(seconds(g.check.timeout)),
		HealthyThresholdCount:      &g.check.HealthyThreshold,
		UnhealthyThresholdCount:    &g.check.UnhealthyThreshold,
		Matcher:                    &elbtypes.Matcher{HttpCode: &g.check.matcher},
		Tags:                       toELBTags(t),
	})
	if err != nil {
		return g, err
	}
	if len(out.TargetGroups) == 0 {
		return g, emptyReply("CreateTargetGroup")
	}
	g.arn, g.tags = aws.ToString(out.TargetGroups[0].TargetGroupArn), t
	return g, nil
}

func (a *account) setHealthCheck(ctx context.Context, arn string, check healthCheck) error {
	_, err := a.elb.ModifyTargetGroup(ctx, &elb.ModifyTargetGroupInput{
		TargetGroupArn:             &arn,
		HealthCheckEnabled:         new(true),
		HealthCheckProtocol:        check.protocol,
		HealthCheckPort:            new(strconv.Itoa(int(check.Port))),
		HealthCheckPath:            &check.Path,
		HealthCheckIntervalSeconds: new(seconds(check.Interval)),
		HealthCheckTimeoutSeconds:  new(seconds(check.timeout)),
		HealthyThresholdCount:      &check.HealthyThreshold,
		UnhealthyThresholdCount:    &check.UnhealthyThreshold,
		Matcher:                    &elbtypes.Matcher{HttpCode: &check.matcher},
	})
	return err
}

func (a *account) deleteTargetGroup(ctx context.Context, g targetGroup) error {
	_, err := a.elb.DeleteTargetGroup(ctx, &elb.DeleteTargetGroupInput{TargetGroupArn: &g.arn})
	if hasCode(err, "ResourceInUse") {
		return stillInUse("target group", g.name)
	}
	return ignoreCode(err, codeNoTargetGroup)
}

func (a *account) targetGroupAttributes(ctx context.Context, arn string) (attributes, error) {
	out, err := a.elb.DescribeTargetGroupAttributes(ctx, &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: &arn})
	if err != nil {
		return nil, err
	}
	have := attributes{}
	for _, attribute := range out.Attributes {
		have[aws.ToString(attribute.Key)] = aws.ToString(attribute.Value)
	}
	return have, nil
}

// readAttributes fills in the groups' attributes. One that is gone has none.
func (a *account) readAttributes(ctx context.Context, groups []targetGroup) (err error) {
	for i, g := range groups {
		groups[i].attributes, err = a.targetGroupAttributes(ctx, g.arn)
		if ignoreCode(err, codeNoTargetGroup) != nil {
			return err
		}
	}
	return nil
}

func (a *account) setTargetGroupAttributes(ctx context.Context, arn string, want attributes) error {
	input := &elb.ModifyTargetGroupAttributesInput{TargetGroupArn: &arn}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		input.Attributes = append(input.Attributes, elbtypes.TargetGroupAttribute{Key: &key, Value: new(want[key])})
	}
	_, err := a.elb.ModifyTargetGroupAttributes(ctx, input)
	return err
}

func (a *account) targetHealth(ctx context.Context, g targetGroup) ([]targetHealth, error) {
	reply := &healthReply{port: g.nodePort}
	out, err := a.elb.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: &g.arn}, elb.WithAPIOptions(reply.intercept))
	if err != nil {
		return nil, err
	}
	targets := reply.targets
	for _, d := range out.TargetHealthDescriptions {
		if d.Target == nil || d.TargetHealth == nil {
			continue
		}
		m := member{instance: providers.Instance(aws.ToString(d.Target.Id)), port: g.nodePort}
		if d.Target.Port != nil {
			m.port = *d.Target.Port
		}
		targets = append(targets, targetHealth{member: m, state: d.TargetHealth.State, reason: d.TargetHealth.Reason})
	}
	return slices.DeleteFunc(targets, func(t targetHealth) bool {
		return t.reason == elbtypes.TargetHealthReasonEnumNotRegistered || g.bound && t.port != g.nodePort
	}), nil
}

func (a *account) register(ctx context.Context, arn string, members []member) error {
	_, err := a.elb.RegisterTargets(ctx, &elb.RegisterTargetsInput{TargetGroupArn: &arn, Targets: toTargets(members)})
	return err
}

func (a *account) deregister(ctx context.Context, arn string, members []member) error {
	_, err := a.elb.DeregisterTargets(ctx, &elb.DeregisterTargetsInput{TargetGroupArn: &arn, Targets: toTargets(members)})
	return err
}

func toTargets(members []member) []elbtypes.TargetDescription {
	targets := make([]elbtypes.TargetDescription, len(members))
	for i, m := range members {
		targets[i] = elbtypes.TargetDescription{Id: new(string(m.instance)), Port: &m.port}
	}
	return targets
}

func fromTargetGroup(g elbtypes.TargetGroup) targetGroup {
	group := targetGroup{
		arn:            aws.ToString(g.TargetGroupArn),
		name:           aws.ToString(g.TargetGroupName),
		vpc:            aws.ToString(g.VpcId),
		protocol:       g.Protocol,
		nodePort:       aws.ToInt32(g.Port),
		ipv6:           g.IpAddressType == elbtypes.TargetGroupIpAddressTypeEnumIpv6,
		holdsInstances: g.TargetType == elbtypes.TargetTypeEnumInstance,
		balancers:      g.LoadBalancerArns,
	}
	check := &group.check
	check.protocol = g.HealthCheckProtocol
	// The port is a number or "traffic-port".
	check.Port = group.nodePort
	if port, err := strconv.ParseInt(aws.ToString(g.HealthCheckPort), 10, 32); err == nil {
		check.Port = int32(port)
	}
	check.Path = aws.ToString(g.HealthCheckPath)
	check.Interval = time.Duration(aws.ToInt32(g.HealthCheckIntervalSeconds)) * time.Second
	check.timeout = time.Duration(aws.ToInt32(g.HealthCheckTimeoutSeconds)) * time.Second
	check.HealthyThreshold = aws.ToInt32(g.HealthyThresholdCount)
	check.UnhealthyThreshold = aws.ToInt32(g.UnhealthyThresholdCount)
	if g.Matcher != nil {
		check.matcher = aws.ToString(g.Matcher.HttpCode)
	}
	return group
}
