package aws

import (
	"cmp"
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
	dualStack           bool
	sites               sites
	// tags take a read of their own.
	tags tags
}

func (b *balancer) provisioning() bool { return b.state == elbtypes.LoadBalancerStateEnumProvisioning }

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

// balancerAt returns nil if there is no balancer with that ARN.
func (a *account) balancerAt(ctx context.Context, arn string) (*balancer, error) {
	out, err := a.elb.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{LoadBalancerArns: []string{arn}})
	if err != nil || len(out.LoadBalancers) == 0 {
		return nil, ignoreCode(err, codeNoBalancer)
	}
	return new(fromBalancer(out.LoadBalancers[0])), nil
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
	found[0].tags = have
	return &found[0], nil
}

// elbTags is keyed by ARN, and leaves out the resources that have just gone.
func (a *account) elbTags(ctx context.Context, arns []string) (map[string]tags, error) {
	tagged := map[string]tags{}
	batches := slices.Collect(slices.Chunk(arns, maxTaggedARNs))
	for i := 0; i < len(batches); i++ {
		out, err := a.elb.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: batches[i]})
		if hasCode(err, codeNoBalancer, codeNoTargetGroup, codeNoListener) {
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
	subnets, mappings := toSubnets(want.sites)
	out, err := a.elb.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		Name:           &want.name,
		Type:           elbtypes.LoadBalancerTypeEnumNetwork,
		Scheme:         want.scheme,
		IpAddressType:  addressType(want.dualStack),
		Subnets:        subnets,
		SubnetMappings: mappings,
		SecurityGroups: want.securityGroups,
		Tags:           toELBTags(t),
	}, awaitGroups)
	if err != nil {
		return nil, err
	}
	if len(out.LoadBalancers) == 0 {
		return nil, emptyReply("CreateLoadBalancer")
	}
	created := fromBalancer(out.LoadBalancers[0])
	created.tags = t
	return &created, nil
}

func (a *account) deleteBalancer(ctx context.Context, b *balancer) error {
	_, err := a.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &b.arn})
	if hasCode(err, "ResourceInUse") {
		return stillInUse("load balancer", b.name)
	}
	return ignoreCode(err, codeNoBalancer)
}

func (a *account) setSubnets(ctx context.Context, arn string, want sites) error {
	subnets, mappings := toSubnets(want)
	_, err := a.elb.SetSubnets(ctx, &elb.SetSubnetsInput{LoadBalancerArn: &arn, Subnets: subnets, SubnetMappings: mappings})
	return err
}

func (a *account) setAddressType(ctx context.Context, arn string, dualStack bool) error {
	_, err := a.elb.SetIpAddressType(ctx, &elb.SetIpAddressTypeInput{LoadBalancerArn: &arn, IpAddressType: addressType(dualStack)})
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

func fromBalancer(b elbtypes.LoadBalancer) balancer {
	result := balancer{
		arn:            aws.ToString(b.LoadBalancerArn),
		name:           aws.ToString(b.LoadBalancerName),
		hostname:       aws.ToString(b.DNSName),
		vpc:            aws.ToString(b.VpcId),
		scheme:         b.Scheme,
		securityGroups: b.SecurityGroups,
		dualStack:      b.IpAddressType == elbtypes.IpAddressTypeDualstack,
		sites:          sites{},
	}
	if b.State != nil {
		result.state, result.stateReason = b.State.Code, aws.ToString(b.State.Reason)
	}
	for _, zone := range b.AvailabilityZones {
		s := site{subnet: aws.ToString(zone.SubnetId)}
		for _, address := range zone.LoadBalancerAddresses {
			s.elasticIP = cmp.Or(s.elasticIP, aws.ToString(address.AllocationId))
			if b.Scheme == elbtypes.LoadBalancerSchemeEnumInternal {
				s.privateAddress = cmp.Or(s.privateAddress, aws.ToString(address.PrivateIPv4Address))
			}
		}
		result.sites[aws.ToString(zone.ZoneName)] = s
	}
	return result
}

func addressType(dualStack bool) elbtypes.IpAddressType {
	if dualStack {
		return elbtypes.IpAddressTypeDualstack
	}
	return elbtypes.IpAddressTypeIpv4
}

// toSubnets returns one of the two forms that AWS takes.
func toSubnets(all sites) (ids []string, mappings []elbtypes.SubnetMapping) {
	mapped := false
	for _, s := range slices.SortedFunc(maps.Values(all), func(a, b site) int { return cmp.Compare(a.subnet, b.subnet) }) {
		mapping := elbtypes.SubnetMapping{SubnetId: &s.subnet}
		if s.elasticIP != "" {
			mapping.AllocationId, mapped = &s.elasticIP, true
		}
		if s.privateAddress != "" {
			mapping.PrivateIPv4Address, mapped = &s.privateAddress, true
		}
		ids, mappings = append(ids, s.subnet), append(mappings, mapping)
	}
	if mapped {
		return nil, mappings
	}
	return ids, nil
}

func (a *account) retag(ctx context.Context, arn string, change tagChange) error {
	if len(change.remove) > 0 {
		if _, err := a.elb.RemoveTags(ctx, &elb.RemoveTagsInput{ResourceArns: []string{arn}, TagKeys: change.remove}); err != nil {
			return err
		}
	}
	if len(change.add) == 0 {
		return nil
	}
	_, err := a.elb.AddTags(ctx, &elb.AddTagsInput{ResourceArns: []string{arn}, Tags: toELBTags(change.add)})
	return err
}

func toELBTags(t tags) []elbtypes.Tag {
	var list []elbtypes.Tag
	for _, key := range slices.Sorted(maps.Keys(t)) {
		list = append(list, elbtypes.Tag{Key: &key, Value: new(t[key])})
	}
	return list
}
