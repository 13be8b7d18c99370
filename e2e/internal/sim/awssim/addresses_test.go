package awssim_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

// mapped pairs the subnets of a name, in the order of their zones, with allocation IDs or private addresses.
func (a *account) mapped(subnets string, addresses ...string) (mappings []elbtypes.SubnetMapping) {
	for i, id := range a.subnets(subnets)[:len(addresses)] {
		mapping := elbtypes.SubnetMapping{SubnetId: &id}
		if strings.HasPrefix(addresses[i], "eipalloc-") {
			mapping.AllocationId = &addresses[i]
		} else if addresses[i] != "" {
			mapping.PrivateIPv4Address = &addresses[i]
		}
		mappings = append(mappings, mapping)
	}
	return mappings
}

func (a *account) createMapped(name string, scheme elbtypes.LoadBalancerSchemeEnum, mappings []elbtypes.SubnetMapping) (*elb.CreateLoadBalancerOutput, error) {
	return a.elb.CreateLoadBalancer(a.t.Context(), &elb.CreateLoadBalancerInput{Name: &name, Type: "network", Scheme: scheme, SubnetMappings: mappings})
}

func (a *account) elasticIP(id string) ec2types.Address {
	return must(a.ec2.DescribeAddresses(a.t.Context(), &ec2.DescribeAddressesInput{Filters: filter("allocation-id", id)})).Addresses[0]
}

func TestAnElasticIPServesOneBalancerAtATime(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{Speedup: brisk}), t.Context()
	id := *must(a.ec2.AllocateAddress(ctx, nil)).AllocationId
	equal(t, "resources", a.Report().Resources, 1)
	mappings, free := a.mapped("public-*", id, awssim.ElasticIP1), a.elasticIP(id)
	first := must(a.createMapped("first", "internet-facing", mappings)).LoadBalancers[0]
	shown := first.AvailabilityZones[0].LoadBalancerAddresses[0]
	equal(t, "addresses", []string{*shown.AllocationId, *shown.IpAddress, a.Report().LoadBalancers[0].Address}, []string{id, *free.PublicIp, *free.PublicIp})
	equal(t, "associated", []bool{free.AssociationId != nil, a.elasticIP(id).AssociationId != nil}, []bool{false, true})
	equal(t, "the same request again", code(a.createMapped("first", "internet-facing", mappings)), "")
	equal(t, "another balancer", code(a.createMapped("second", "internet-facing", mappings)), "ResourceInUse")
	equal(t, "releasing it", code(a.ec2.ReleaseAddress(ctx, &ec2.ReleaseAddressInput{AllocationId: &id})), "InvalidIPAddress.InUse")

	must(a.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: first.LoadBalancerArn}))
	simtest.Eventually(t, "the addresses are free", func() bool {
		return a.elasticIP(id).AssociationId == nil && a.elasticIP(awssim.ElasticIP1).AssociationId == nil
	})
	a.ok(code(a.createMapped("second", "internet-facing", mappings)))
	equal(t, "the address handed over", a.Report().LoadBalancers[0].Address, *free.PublicIp)
}

func TestElasticIPsCountAgainstAQuota(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	equal(t, "a ready-made one", *a.elasticIP(awssim.ElasticIP1).PublicIp, "198.18.255.252")
	must(a.ec2.AllocateAddress(t.Context(), nil))
	fifth := must(a.ec2.AllocateAddress(t.Context(), nil))
	equal(t, "the sixth", code(a.ec2.AllocateAddress(t.Context(), nil)), "AddressLimitExceeded")
	must(a.ec2.ReleaseAddress(t.Context(), &ec2.ReleaseAddressInput{AllocationId: fifth.AllocationId}))
	equal(t, "after a release", code(a.ec2.AllocateAddress(t.Context(), nil)), "")
}

func TestChosenAddressesMustSuitTheSchemeAndTheSubnet(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	const inside = "172.31.64.10"
	for name, c := range map[string]struct {
		scheme    elbtypes.LoadBalancerSchemeEnum
		addresses []string
		want      string
	}{
		"internal with an Elastic IP":   {"internal", []string{awssim.ElasticIP1}, "InvalidConfigurationRequest"},
		"public with a private address": {"internet-facing", []string{inside}, "InvalidConfigurationRequest"},
		"unknown allocation":            {"internet-facing", []string{"eipalloc-1"}, "AllocationIdNotFound"},
		"one allocation twice":          {"internet-facing", []string{awssim.ElasticIP1, awssim.ElasticIP1}, "ValidationError"},
		"in another subnet":             {"internal", []string{"", inside}, "ValidationError"},
		"reserved":                      {"internal", []string{"172.31.64.3"}, "ValidationError"},
		"broadcast":                     {"internal", []string{"172.31.67.255"}, "ValidationError"},
		"no address":                    {"internal", []string{"web"}, "ValidationError"},
	} {
		equal(t, name, code(a.createMapped("web", c.scheme, a.mapped("private-*", c.addresses...))), c.want)
	}
	created := must(a.createMapped("web", "internal", a.mapped("private-*", inside))).LoadBalancers[0]
	equal(t, "address", *created.AvailabilityZones[0].LoadBalancerAddresses[0].PrivateIPv4Address, inside)
	equal(t, "taken", code(a.createMapped("other", "internal", a.mapped("private-*", inside))), "InvalidConfigurationRequest")
}

func TestAZoneKeepsItsSubnetAndAddressUntilItsRemovalIsComplete(t *testing.T) {
	a := newAccount(t, awssim.Options{Speedup: frozen})
	arn := must(a.createMapped("web", "internet-facing", a.mapped("public-*", awssim.ElasticIP1))).LoadBalancers[0].LoadBalancerArn
	set := func(mappings []elbtypes.SubnetMapping) string {
		return code(a.elb.SetSubnets(t.Context(), &elb.SetSubnetsInput{LoadBalancerArn: arn, SubnetMappings: mappings}))
	}
	const refused = "InvalidConfigurationRequest"
	equal(t, "another Elastic IP", set(a.mapped("public-*", awssim.ElasticIP2)), refused)
	equal(t, "no Elastic IP", set(a.mapped("public-*", "")), refused)
	equal(t, "another subnet", set(a.mapped("private-*", "")), refused)
	equal(t, "a second zone", set(a.mapped("public-*", awssim.ElasticIP1, awssim.ElasticIP2)), "")
	equal(t, "only the second", set(a.mapped("public-*b", awssim.ElasticIP2)), "")
	equal(t, "the first again at once", set(a.mapped("public-*", "", awssim.ElasticIP2)), refused)
	equal(t, "its address elsewhere at once", code(a.createMapped("other", "internet-facing", a.mapped("public-*", awssim.ElasticIP1))), "ResourceInUse")
}

func (a *account) setAddressType(balancer *string, kind elbtypes.IpAddressType) string {
	return code(a.elb.SetIpAddressType(a.t.Context(), &elb.SetIpAddressTypeInput{LoadBalancerArn: balancer, IpAddressType: kind}))
}

func (a *account) ipv6Group(name string, protocol elbtypes.ProtocolEnum) *string {
	input := groupInput(name, protocol)
	input.IpAddressType = "ipv6"
	return must(a.elb.CreateTargetGroup(a.t.Context(), input)).TargetGroups[0].TargetGroupArn
}

func TestIPv6GroupsNeedADualStackBalancerAndPrimaryAddresses(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{IPv6: true, Speedup: brisk}), t.Context()
	s, group := a.stack("web", "TCP"), a.ipv6Group("six", "TCP")
	equal(t, "on an IPv4 balancer", code(a.listen(s.balancer, "TCP", 81, group)), "InvalidConfigurationRequest")
	a.ok(a.setAddressType(s.balancer, "dualstack"))
	must(a.listen(s.balancer, "TCP", 81, group))
	equal(t, "back to IPv4", a.setAddressType(s.balancer, "ipv4"), "InvalidConfigurationRequest")

	with := a.launch("with", "10.0.0.1")
	without := instanceOf(must(a.LaunchIn("without", netip.MustParseAddr("10.0.0.2"), awssim.Placement{NoIPv6: true})).ProviderID)
	equal(t, "no primary address", a.register(group, without), "InvalidTarget")
	a.ok(a.register(group, with))
	a.awaitHealth(group, with, "healthy")
	instance := must(a.ec2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{with}})).Reservations[0].Instances[0]
	subnet := must(a.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: []string{*instance.SubnetId}})).Subnets[0]
	block := netip.MustParsePrefix(*subnet.Ipv6CidrBlockAssociationSet[0].Ipv6CidrBlock)
	equal(t, "the address is in the subnet", block.Contains(netip.MustParseAddr(aws.ToString(instance.Ipv6Address))), true)
}

func TestUDPOnADualStackBalancerNeedsIPv6GroupsAndSourceNAT(t *testing.T) {
	a := newAccount(t, awssim.Options{IPv6: true})
	web, dns, six := a.stack("web", "TCP"), a.stack("dns", "UDP"), a.ipv6Group("six", "UDP")
	const refused = "InvalidConfigurationRequest"
	equal(t, "with a UDP listener already", a.setAddressType(dns.balancer, "dualstack"), refused)
	a.ok(a.setAddressType(web.balancer, "dualstack"))
	equal(t, "no source NAT", code(a.listen(web.balancer, "UDP", 53, six)), refused)
	must(a.elb.SetSubnets(t.Context(), &elb.SetSubnetsInput{LoadBalancerArn: web.balancer, Subnets: a.subnets("public-*"), EnablePrefixForIpv6SourceNat: "on"}))
	equal(t, "an IPv4 group", code(a.listen(web.balancer, "UDP", 53, a.targetGroup("four", "UDP"))), refused)
	equal(t, "both", code(a.listen(web.balancer, "UDP", 53, six)), "")
}

func TestIPv6ClientsNeedADualStackBalancerAndARuleOfTheirOwn(t *testing.T) {
	a := newAccount(t, awssim.Options{IPv6: true})
	s := a.stack("web", "TCP")
	a.ok(a.register(s.group, a.launch("node1", "10.0.0.1")))
	admitted := func() string {
		return fmt.Sprint(a.Admits("web", netip.MustParseAddr("2001:db8:1::1"), "TCP", 80), a.Admits("web", netip.MustParseAddr("2001:db8:2::1"), "TCP", 80))
	}
	a.ok(a.authorize(s.securityGroup, []ec2types.IpPermission{{IpProtocol: new("-1"), Ipv6Ranges: []ec2types.Ipv6Range{{CidrIpv6: new("2001:db8:1::/48")}}}}))
	equal(t, "IPv4 only", admitted(), "false false")
	a.ok(a.setAddressType(s.balancer, "dualstack"))
	equal(t, "dual stack", admitted(), "true false")
}
