package awssim_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
)

func (a *account) publicRoleSubnets() (found []ec2types.Subnet, pages int) {
	input := &ec2.DescribeSubnetsInput{Filters: filter("tag-key", "kubernetes.io/role/elb"), MaxResults: aws.Int32(1000)}
	for pager := ec2.NewDescribeSubnetsPaginator(a.ec2, input); pager.HasMorePages(); pages++ {
		found = append(found, must(pager.NextPage(a.t.Context())).Subnets...)
	}
	return found, pages
}

func TestTheUsableSubnetsComeAfterTheDecoys(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	subnets, pages := a.publicRoleSubnets()
	equal(t, "subnets and pages", []int{len(subnets), pages}, []int{9, 2})
	var usable []string
	for i, s := range subnets {
		foreign := slices.ContainsFunc(s.Tags, func(tag ec2types.Tag) bool { return *tag.Key == "kubernetes.io/cluster/someone-else" })
		if !foreign && *s.AvailableIpAddressCount >= 8 && i >= 6 {
			usable = append(usable, *s.AvailabilityZone)
		}
	}
	equal(t, "zones", usable, []string{awssim.ZoneA, awssim.ZoneB, awssim.ZoneC})
}

func TestSubnetsCanBeTaggedLater(t *testing.T) {
	a := newAccount(t, awssim.Options{NoTaggedSubnets: true})
	count := func() int {
		subnets, _ := a.publicRoleSubnets()
		return len(subnets)
	}
	equal(t, "at first", count(), 0)
	ids, role := a.subnets("public-*"), []ec2types.Tag{{Key: new("kubernetes.io/role/elb")}}
	must(a.ec2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: ids, Tags: role}))
	equal(t, "tagged", count(), 3)
	must(a.ec2.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: ids[:1], Tags: role}))
	equal(t, "one untagged", count(), 2)
}

func TestFiltersTakeWildcards(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	for pattern, want := range map[string]int{"public-us-east-1?": 3, "*public*": 9, `public\*`: 0, `public\-*`: 3, "public.*": 0, "PUBLIC*": 0} {
		equal(t, pattern, len(a.subnets(pattern)), want)
	}
}

func TestOnlyPublicSubnetsRouteToTheInternetGateway(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	tables := func(name string, values ...string) []ec2types.RouteTable {
		return must(a.ec2.DescribeRouteTables(t.Context(), &ec2.DescribeRouteTablesInput{Filters: filter(name, values...)})).RouteTables
	}
	equal(t, "public exit", (*tables("association.subnet-id", a.subnets("public-*")...)[0].Routes[1].GatewayId)[:4], "igw-")
	equal(t, "private associations", len(tables("association.subnet-id", a.subnets("private-*")...)), 0)
	equal(t, "main exit", (*tables("association.main", "true")[0].Routes[1].NatGatewayId)[:4], "nat-")
	zones := must(a.ec2.DescribeAvailabilityZones(t.Context(), &ec2.DescribeAvailabilityZonesInput{ZoneIds: []string{"use1-az2"}}))
	equal(t, "zone", *zones.AvailabilityZones[0].ZoneName, awssim.ZoneB)
	equal(t, "VPC", *must(a.ec2.DescribeVpcs(t.Context(), nil)).Vpcs[0].CidrBlockAssociationSet[0].CidrBlock, "172.31.0.0/16")
}

func TestInstancesShowTheirPlacementAndState(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	extra := a.securityGroup("extra")
	id := instanceOf(must(a.LaunchIn("node1", netip.MustParseAddr("10.0.0.1"), awssim.Placement{Zone: awssim.ZoneB, SecurityGroups: []string{extra}})).ProviderID)
	if err := a.PowerOff("node1"); err != nil {
		t.Fatal(err)
	}
	if a.launch("node1", "10.0.0.1") == id {
		t.Error("a relaunched node has its old instance ID")
	}
	found := must(a.ec2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{Filters: filter("instance-id", id, "i-00000000")})).Reservations
	equal(t, "matches", len(found), 1)
	i := found[0].Instances[0]
	equal(t, "instance",
		[]string{*i.Placement.AvailabilityZone, string(i.State.Name), *i.SecurityGroups[0].GroupId, *i.NetworkInterfaces[0].Groups[1].GroupId},
		[]string{awssim.ZoneB, "stopped", extra, awssim.NodeSecurityGroup})
	equal(t, "unknown ID", code(a.ec2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{id, "i-00000000"}})), "InvalidInstanceID.NotFound")
	equal(t, "a group in use", code(a.ec2.DeleteSecurityGroup(t.Context(), &ec2.DeleteSecurityGroupInput{GroupId: &extra})), "DependencyViolation")
}

func TestRuleChangesAreAllOrNothing(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	group := a.securityGroup("web")
	first, second := permit("tcp", 80, "10.0.0.0/24"), permit("tcp", 80, awssim.NodeSecurityGroup)
	a.ok(a.authorize(group, first))
	equal(t, "the same block with host bits", a.authorize(group, slices.Concat(second, permit("6", 80, "10.0.0.1/24"))), "InvalidPermission.Duplicate")
	equal(t, "one absent", a.revoke(group, slices.Concat(first, second)), "InvalidPermission.NotFound")
	equal(t, "repeated", a.authorize(group, slices.Concat(second, second)), "InvalidParameterValue")
	equal(t, "IPv6 as IPv4", a.authorize(group, permit("tcp", 80, "::/0")), "InvalidParameterValue")
	equal(t, "unknown source", a.authorize(group, permit("tcp", 80, "sg-1")), "InvalidGroup.NotFound")
	a.ok(a.authorize(group, second))

	input := &ec2.DescribeSecurityGroupsInput{Filters: slices.Concat(filter("ip-permission.group-id", awssim.NodeSecurityGroup), filter("group-name", "w*"))}
	described := must(a.ec2.DescribeSecurityGroups(t.Context(), input)).SecurityGroups[0]
	equal(t, "merged permissions", len(described.IpPermissions), 1)
	equal(t, "egress", *described.IpPermissionsEgress[0].IpRanges[0].CidrIp, "0.0.0.0/0")
	equal(t, "revoking what was described", a.revoke(group, described.IpPermissions), "")
	equal(t, "revoking it again", a.revoke(group, first), "InvalidPermission.NotFound")
}

func TestSecurityGroupsAreTaggedAtBirthAndUniquelyNamed(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	input := &ec2.CreateSecurityGroupInput{
		GroupName: new("web"), Description: new("web"), VpcId: new(awssim.VPC),
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: "security-group", Tags: []ec2types.Tag{{Key: new("owner"), Value: new("<a&b>")}}}},
	}
	must(a.ec2.CreateSecurityGroup(t.Context(), input))
	found := must(a.ec2.DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{Filters: filter("tag:owner", "*")})).SecurityGroups
	equal(t, "tag", *found[0].Tags[0].Value, "<a&b>")
	equal(t, "again", code(a.ec2.CreateSecurityGroup(t.Context(), input)), "InvalidGroup.Duplicate")
	input.Description = new("the Service's group")
	equal(t, "apostrophe", code(a.ec2.CreateSecurityGroup(t.Context(), input)), "InvalidParameterValue")
}
