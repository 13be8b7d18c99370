package aws

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

const (
	elbPageSize   = 400
	maxTaggedARNs = 20
)

type balancer struct {
	arn, name, hostname string
	vpc                 string
	scheme              elbtypes.LoadBalancerSchemeEnum
	state               elbtypes.LoadBalancerStateEnum
	stateReason         string
	securityGroups      []string
	// subnets is keyed by zone.
	subnets map[string]string
}

func (b *balancer) provisioning() bool { return b.state == elbtypes.LoadBalancerStateEnumProvisioning }

type liveListener struct {
	arn      string
	protocol elbtypes.ProtocolEnum
	port     int32
	// targetGroup is an ARN, or empty unless the listener forwards to exactly one.
	targetGroup string
}

// balancers returns the named ones, or all.
func (a *account) balancers(ctx context.Context, names ...string) ([]balancer, error) {
	var balancers []balancer
	input := &elb.DescribeLoadBalancersInput{Names: names}
	if len(names) == 0 {
		input.PageSize = aws.Int32(elbPageSize)
	}
	for pages := elb.NewDescribeLoadBalancersPaginator(a.elb, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, ignoreCode(err, codeNoBalancer)
		}
		for _, b := range page.LoadBalancers {
			balancers = append(balancers, fromBalancer(b))
		}
	}
	return balancers, nil
}

// ownBalancer returns nil if there is no balancer of that name.
func (a *account) ownBalancer(ctx context.Context, name string, want tags) (*balancer, error) {
	found, err := a.balancers(ctx, name)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	tagged, err := a.elbTags(ctx, []string{found[0].arn})
	have, exists := tagged[found[0].arn]
	if err != nil || !exists {
		return nil, err
	}
	if err := checkOwnership("load balancer", name, have, want); err != nil {
		return nil, err
	}
	return &found[0], nil
}

// elbTags is keyed by ARN, and leaves out the resources that have just gone.
func (a *account) elbTags(ctx context.Context, arns []string) (map[string]tags, error) {
	tagged := map[string]tags{}
	batches := slices.Collect(slices.Chunk(arns, maxTaggedARNs))
	for i := 0; i < len(batches); i++ {
		out, err := a.elb.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: batches[i]})
		if hasCode(err, codeNoBalancer, codeNoTargetGroup) {
			if len(batches[i]) > 1 {
				batches = slices.AppendSeq(batches, slices.Chunk(batches[i], 1))
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, description := range out.TagDescriptions {
			t := tags{}
			for _, tag := range description.Tags {
				t[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
			tagged[aws.ToString(description.ResourceArn)] = t
		}
	}
	return tagged, nil
}

func (a *account) createBalancer(ctx context.Context, want balancer, t tags) (*balancer, error) {
	// A security group that was just made takes a moment to be known everywhere.
	awaitGroups := func(o *elb.Options) { o.Retryer = retry.AddWithErrorCodes(o.Retryer, "InvalidSecurityGroup") }
	out, err := a.elb.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		Name:           &want.name,
		Type:           elbtypes.LoadBalancerTypeEnumNetwork,
		Scheme:         want.scheme,
		IpAddressType:  elbtypes.IpAddressTypeIpv4,
		Subnets:        slices.Sorted(maps.Values(want.subnets)),
		SecurityGroups: want.securityGroups,
		Tags:           toELBTags(t),
	}, awaitGroups)
	if err != nil {
		return nil, err
	}
	if len(out.LoadBalancers) == 0 {
		return nil, emptyReply("CreateLoadBalancer")
	}
	return new(fromBalancer(out.LoadBalancers[0])), nil
}

func (a *account) deleteBalancer(ctx context.Context, b *balancer) error {
	_, err := a.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &b.arn})
	if hasCode(err, "ResourceInUse") {
		return stillInUse("load balancer", b.name)
	}
	return ignoreCode(err, codeNoBalancer)
}

func (a *account) setSubnets(ctx context.Context, arn string, byZone map[string]string) error {
	_, err := a.elb.SetSubnets(ctx, &elb.SetSubnetsInput{LoadBalancerArn: &arn, Subnets: slices.Sorted(maps.Values(byZone))})
	return err
}

func (a *account) setSecurityGroups(ctx context.Context, arn string, ids []string) error {
	_, err := a.elb.SetSecurityGroups(ctx, &elb.SetSecurityGroupsInput{LoadBalancerArn: &arn, SecurityGroups: ids})
	return err
}

func (a *account) balancerAttributes(ctx context.Context, arn string) (attributes, error) {
	out, err := a.elb.DescribeLoadBalancerAttributes(ctx, &elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &arn})
	if err != nil {
		return nil, err
	}
	have := attributes{}
	for _, attribute := range out.Attributes {
		have[aws.ToString(attribute.Key)] = aws.ToString(attribute.Value)
	}
	return have, nil
}

func (a *account) setBalancerAttributes(ctx context.Context, arn string, want attributes) error {
	input := &elb.ModifyLoadBalancerAttributesInput{LoadBalancerArn: &arn}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		input.Attributes = append(input.Attributes, elbtypes.LoadBalancerAttribute{Key: &key, Value: new(want[key])})
	}
	_, err := a.elb.ModifyLoadBalancerAttributes(ctx, input)
	return err
}

// listeners is keyed by port.
func (a *account) listeners(ctx context.Context, arn string) (map[int32]liveListener, error) {
	listeners := map[int32]liveListener{}
	for pages := elb.NewDescribeListenersPaginator(a.elb, &elb.DescribeListenersInput{LoadBalancerArn: &arn}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, l := range page.Listeners {
			port := aws.ToInt32(l.Port)
			listeners[port] = liveListener{arn: aws.ToString(l.ListenerArn), protocol: l.Protocol, port: port, targetGroup: forwardedTo(l.DefaultActions)}
		}
	}
	return listeners, nil
}

// putListener changes the listener in place if it has an ARN, and else creates it.
func (a *account) putListener(ctx context.Context, balancerARN string, l liveListener, t tags) (liveListener, error) {
	forward := []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: &l.targetGroup}}
	if l.arn != "" {
		_, err := a.elb.ModifyListener(ctx, &elb.ModifyListenerInput{ListenerArn: &l.arn, Protocol: l.protocol, Port: &l.port, DefaultActions: forward})
		return l, err
	}
	out, err := a.elb.CreateListener(ctx, &elb.CreateListenerInput{
		LoadBalancerArn: &balancerARN, Protocol: l.protocol, Port: &l.port, DefaultActions: forward, Tags: toELBTags(t),
	})
	if err != nil {
		return l, err
	}
	if len(out.Listeners) == 0 {
		return l, emptyReply("CreateListener")
	}
	l.arn = aws.ToString(out.Listeners[0].ListenerArn)
	return l, nil
}

func (a *account) deleteListener(ctx context.Context, arn string) error {
	_, err := a.elb.DeleteListener(ctx, &elb.DeleteListenerInput{ListenerArn: &arn})
	return ignoreCode(err, "ListenerNotFound")
}

func fromBalancer(b elbtypes.LoadBalancer) balancer {
	result := balancer{
		arn:            aws.ToString(b.LoadBalancerArn),
		name:           aws.ToString(b.LoadBalancerName),
		hostname:       aws.ToString(b.DNSName),
		vpc:            aws.ToString(b.VpcId),
		scheme:         b.Scheme,
		securityGroups: b.SecurityGroups,
		subnets:        map[string]string{},
	}
	if b.State != nil {
		result.state, result.stateReason = b.State.Code, aws.ToString(b.State.Reason)
	}
	for _, zone := range b.AvailabilityZones {
		result.subnets[aws.ToString(zone.ZoneName)] = aws.ToString(zone.SubnetId)
	}
	return result
}

func forwardedTo(actions []elbtypes.Action) string {
	if len(actions) != 1 {
		return ""
	}
	if forward := actions[0].ForwardConfig; forward != nil && len(forward.TargetGroups) == 1 {
		return aws.ToString(forward.TargetGroups[0].TargetGroupArn)
	}
	return aws.ToString(actions[0].TargetGroupArn)
}

func toELBTags(t tags) []elbtypes.Tag {
	var list []elbtypes.Tag
	for _, key := range slices.Sorted(maps.Keys(t)) {
		list = append(list, elbtypes.Tag{Key: &key, Value: new(t[key])})
	}
	return list
}
