package aws

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/lameduck-lb/lameduck/providers"
)

const (
	maxFilterValues = 190
	ec2PageSize     = 1000
)

type securityGroup struct {
	id, name string
	tags     tags
	rules    []rule
}

// filters searches the VPC. Unlike a list of IDs, a filter does not fail the
// call over one that is gone.
func (a *account) filters(name string, values ...string) []ec2types.Filter {
	return []ec2types.Filter{{Name: new("vpc-id"), Values: []string{a.vpc}}, {Name: &name, Values: values}}
}

// literal keeps a filter from reading wildcards in a user's text.
var literal = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`).Replace

func (a *account) subnets(ctx context.Context, filter string, values ...string) ([]subnet, error) {
	var subnets []subnet
	pages := ec2.NewDescribeSubnetsPaginator(a.ec2, &ec2.DescribeSubnetsInput{Filters: a.filters(filter, values...)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, s := range page.Subnets {
			cidr, _ := netip.ParsePrefix(aws.ToString(s.CidrBlock)) // An IPv6-only subnet has none.
			subnets = append(subnets, subnet{
				cidr:          cidr,
				hasIPv6:       len(s.Ipv6CidrBlockAssociationSet) > 0,
				id:            aws.ToString(s.SubnetId),
				zone:          aws.ToString(s.AvailabilityZone),
				freeAddresses: aws.ToInt32(s.AvailableIpAddressCount),
				onOutpost:     aws.ToString(s.OutpostArn) != "",
				tags:          fromEC2Tags(s.Tags),
			})
		}
	}
	return subnets, nil
}

// instanceGroups returns the security groups of each instance that exists and passes the filters.
func (a *account) instanceGroups(ctx context.Context, ids []string, filters ...ec2types.Filter) (map[providers.Instance][]string, error) {
	groups := map[providers.Instance][]string{}
	for batch := range slices.Chunk(ids, maxFilterValues) {
		pages := ec2.NewDescribeInstancesPaginator(a.ec2, &ec2.DescribeInstancesInput{
			Filters: append(a.filters("instance-id", batch...), filters...), MaxResults: aws.Int32(ec2PageSize),
		})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			for _, reservation := range page.Reservations {
				for _, instance := range reservation.Instances {
					id := providers.Instance(aws.ToString(instance.InstanceId))
					for _, group := range instance.SecurityGroups {
						groups[id] = append(groups[id], aws.ToString(group.GroupId))
					}
				}
			}
		}
	}
	return groups, nil
}

// instancesWithout returns those of the instances that have none of the tags.
func (a *account) instancesWithout(ctx context.Context, ids []string, keys clusterTags) ([]string, error) {
	filter := ec2types.Filter{Name: new("tag-key")}
	for _, key := range keys {
		filter.Values = append(filter.Values, literal(key))
	}
	tagged, err := a.instanceGroups(ctx, ids, filter)
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return len(tagged[providers.Instance(id)]) > 0 }), err
}

func (a *account) securityGroups(ctx context.Context, filter string, values ...string) ([]securityGroup, error) {
	var groups []securityGroup
	for batch := range slices.Chunk(values, maxFilterValues) {
		pages := ec2.NewDescribeSecurityGroupsPaginator(a.ec2, &ec2.DescribeSecurityGroupsInput{
			Filters: a.filters(filter, batch...), MaxResults: aws.Int32(ec2PageSize),
		})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			for _, g := range page.SecurityGroups {
				groups = append(groups, securityGroup{
					id: aws.ToString(g.GroupId), name: aws.ToString(g.GroupName), tags: fromEC2Tags(g.Tags), rules: fromPermissions(g.IpPermissions),
				})
			}
		}
	}
	return groups, nil
}

// ownSecurityGroup returns nil if there is no group of that name.
func (a *account) ownSecurityGroup(ctx context.Context, name string, want tags) (*securityGroup, error) {
	groups, err := a.securityGroups(ctx, "group-name", name)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	if err := checkOwnership("security group", name, groups[0].tags, want); err != nil {
		return nil, err
	}
	return &groups[0], nil
}

func (a *account) createSecurityGroup(ctx context.Context, name, description string, t tags) (*securityGroup, error) {
	specification := ec2types.TagSpecification{ResourceType: ec2types.ResourceTypeSecurityGroup, Tags: toEC2Tags(t)}
	out, err := a.ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		GroupName: &name, Description: &description, VpcId: &a.vpc, TagSpecifications: []ec2types.TagSpecification{specification},
	})
	if hasCode(err, "InvalidGroup.Duplicate") {
		// An earlier attempt took effect, and its reply was lost.
		if group, readErr := a.ownSecurityGroup(ctx, name, t); group != nil || readErr != nil {
			return group, readErr
		}
	}
	if err != nil {
		return nil, err
	}
	return &securityGroup{id: aws.ToString(out.GroupId), name: name, tags: t}, nil
}

func (a *account) deleteSecurityGroup(ctx context.Context, id string) error {
	_, err := a.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &id})
	if hasCode(err, "DependencyViolation") {
		return stillInUse("security group", id)
	}
	return ignoreCode(err, codeNoSecurityGroup)
}

// awaitGroup allows for a group that was just made, which takes a moment to be known everywhere.
func awaitGroup(o *ec2.Options) { o.Retryer = retry.AddWithErrorCodes(o.Retryer, codeNoSecurityGroup) }

func (a *account) authorize(ctx context.Context, group string, rules []rule) error {
	return changeRules(rules, "InvalidPermission.Duplicate", func(rules []rule) error {
		_, err := a.ec2.AuthorizeSecurityGroupIngress(ctx,
			&ec2.AuthorizeSecurityGroupIngressInput{GroupId: &group, IpPermissions: toPermissions(rules)}, awaitGroup)
		return err
	})
}

func (a *account) revoke(ctx context.Context, group string, rules []rule) error {
	return changeRules(rules, "InvalidPermission.NotFound", func(rules []rule) error {
		_, err := a.ec2.RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{GroupId: &group, IpPermissions: toPermissions(rules)})
		return ignoreCode(err, codeNoSecurityGroup)
	})
}

// changeRules goes rule by rule when AWS fails the batch because part of it is done already.
func changeRules(rules []rule, doneCode string, change func([]rule) error) error {
	if len(rules) == 0 {
		return nil
	}
	if err := change(rules); !hasCode(err, doneCode) || len(rules) == 1 {
		return ignoreCode(err, doneCode)
	}
	for one := range slices.Chunk(rules, 1) {
		if err := ignoreCode(change(one), doneCode); err != nil {
			return err
		}
	}
	return nil
}

func (a *account) retagSecurityGroup(ctx context.Context, g *securityGroup, change tagChange) error {
	if len(change.remove) > 0 {
		input := &ec2.DeleteTagsInput{Resources: []string{g.id}}
		for _, key := range change.remove {
			input.Tags = append(input.Tags, ec2types.Tag{Key: &key})
		}
		if _, err := a.ec2.DeleteTags(ctx, input); err != nil {
			return err
		}
	}
	if len(change.add) > 0 {
		if _, err := a.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{g.id}, Tags: toEC2Tags(change.add)}, awaitGroup); err != nil {
			return err
		}
	}
	g.tags = change.appliedTo(g.tags)
	return nil
}

// elasticIPs says of each allocation that exists whether it is in use.
func (a *account) elasticIPs(ctx context.Context, allocations []string) (map[string]bool, error) {
	out, err := a.ec2.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{Filters: []ec2types.Filter{{Name: new("allocation-id"), Values: allocations}}})
	if err != nil {
		return nil, err
	}
	inUse := map[string]bool{}
	for _, address := range out.Addresses {
		inUse[aws.ToString(address.AllocationId)] = aws.ToString(address.AssociationId) != ""
	}
	return inUse, nil
}

func toEC2Tags(t tags) (list []ec2types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(t)) {
		list = append(list, ec2types.Tag{Key: &key, Value: new(t[key])})
	}
	return list
}

func fromEC2Tags(list []ec2types.Tag) tags {
	t := tags{}
	for _, tag := range list {
		t[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return t
}

func fromPermissions(permissions []ec2types.IpPermission) []rule {
	var rules []rule
	for _, permission := range permissions {
		p := ports{aws.ToString(permission.IpProtocol), aws.ToInt32(permission.FromPort), aws.ToInt32(permission.ToPort)}
		if p.protocol == "58" {
			p.protocol = pathMTU6.protocol
		}
		for _, source := range permission.IpRanges {
			rules = append(rules, rule{permit{ports: p, cidr: aws.ToString(source.CidrIp)}, aws.ToString(source.Description)})
		}
		for _, source := range permission.Ipv6Ranges {
			rules = append(rules, rule{permit{ports: p, cidr6: aws.ToString(source.CidrIpv6)}, aws.ToString(source.Description)})
		}
		for _, source := range permission.PrefixListIds {
			rules = append(rules, rule{permit{ports: p, prefixList: aws.ToString(source.PrefixListId)}, aws.ToString(source.Description)})
		}
		for _, source := range permission.UserIdGroupPairs {
			rules = append(rules, rule{permit{ports: p, group: aws.ToString(source.GroupId)}, aws.ToString(source.Description)})
		}
	}
	return rules
}

func toPermissions(rules []rule) []ec2types.IpPermission {
	permissions := make([]ec2types.IpPermission, len(rules))
	for i, r := range rules {
		permission := ec2types.IpPermission{IpProtocol: &r.protocol}
		if r.protocol != "-1" {
			permission.FromPort, permission.ToPort = &r.from, &r.to
		}
		var description *string
		if r.mark != "" {
			description = &r.mark
		}
		switch {
		case r.cidr != "":
			permission.IpRanges = []ec2types.IpRange{{CidrIp: &r.cidr, Description: description}}
		case r.cidr6 != "":
			permission.Ipv6Ranges = []ec2types.Ipv6Range{{CidrIpv6: &r.cidr6, Description: description}}
		case r.prefixList != "":
			permission.PrefixListIds = []ec2types.PrefixListId{{PrefixListId: &r.prefixList, Description: description}}
		default:
			permission.UserIdGroupPairs = []ec2types.UserIdGroupPair{{GroupId: &r.group, Description: description}}
		}
		permissions[i] = permission
	}
	return permissions
}
