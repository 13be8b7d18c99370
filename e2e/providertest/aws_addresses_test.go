package providertest

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	publicA, publicB   = "public-" + awssim.ZoneA, "public-" + awssim.ZoneB
	privateA, privateB = "private-" + awssim.ZoneA, "private-" + awssim.ZoneB
)

// addresses returns each zone's Elastic IP or private address.
func (a *awsTest) addresses() map[string]string {
	byZone := map[string]string{}
	for _, zone := range a.nlb().AvailabilityZones {
		for _, address := range zone.LoadBalancerAddresses {
			byZone[*zone.ZoneName] += aws.ToString(address.AllocationId) + aws.ToString(address.PrivateIPv4Address)
		}
	}
	return byZone
}

func (a *awsTest) addressIn(subnet string, host int) string {
	out, err := a.ec2.DescribeSubnets(a.t.Context(), &ec2.DescribeSubnetsInput{SubnetIds: []string{a.subnets()[subnet]}})
	must(a.t, err)
	address := netip.MustParsePrefix(*out.Subnets[0].CidrBlock).Addr()
	for range host {
		address = address.Next()
	}
	return address.String()
}

func TestAWSPairsElasticIPsWithSubnetsAndOnlyLendsThem(t *testing.T) {
	t.Parallel()
	a, shop := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.settle(annotated(shop, "subnets", publicA, "eip-allocations", awssim.ElasticIP2))
	hostname := *a.nlb().DNSName

	both := annotated(shop, "subnets", a.subnets()[publicB]+",\n"+publicA, "eip-allocations", awssim.ElasticIP1+" "+awssim.ElasticIP2)
	a.settle(both)
	wantValues(t, a.addresses(), map[string]string{awssim.ZoneA: awssim.ElasticIP2, awssim.ZoneB: awssim.ElasticIP1})
	if *a.nlb().DNSName != hostname {
		t.Error("a new zone replaced the balancer")
	}

	heir := annotated(service("heir", tls), "subnets", publicA, "eip-allocations", awssim.ElasticIP2)
	a.wantRefusal(heir, providers.ReasonAddressUnavailable, "is in use")
	must(t, a.delete(both))
	a.wantResources(0)
	a.eventually(func() error { return a.ensure(heir) })
	wantValues(t, a.addresses(), map[string]string{awssim.ZoneA: awssim.ElasticIP2})
}

func TestAWSGivesDiscoveredSubnetsTheElasticIPsInZoneOrder(t *testing.T) {
	t.Parallel()
	a, shop := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.wantRefusal(annotated(shop, "eip-allocations", awssim.ElasticIP1), providers.ReasonInvalidService, "3 subnets")
	a.settle(annotated(shop, "eip-allocations", strings.Join([]string{awssim.ElasticIP3, awssim.ElasticIP1, awssim.ElasticIP2}, ",")))
	wantValues(t, a.addresses(), map[string]string{awssim.ZoneA: awssim.ElasticIP3, awssim.ZoneB: awssim.ElasticIP1, awssim.ZoneC: awssim.ElasticIP2})
}

func TestAWSPutsPrivateAddressesInTheSubnetsThatHoldThem(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{})
	at := func(addresses string) providers.Spec {
		return annotated(service("shop", web), "scheme", "internal", "private-ipv4-addresses", addresses)
	}
	first, second := a.addressIn(privateA, 20), a.addressIn(privateB, 20)
	a.wantRefusal(at("192.0.2.1"), providers.ReasonAddressUnavailable, "192.0.2.1")
	a.settle(at(first))
	a.settle(at(second + "," + first))
	wantValues(t, a.addresses(), map[string]string{awssim.ZoneA: first, awssim.ZoneB: second})
	a.wantRefusal(at(second+","+a.addressIn(privateA, 21)), providers.ReasonAddressChangeRefused, "private address")
}

func TestAWSAsksForConsentOnlyIfTheNewBalancerCouldBeBuilt(t *testing.T) {
	t.Parallel()
	a, shop := newAWSTest(t, awssim.Options{}), service("shop", web)
	must(t, a.ensure(annotated(service("other", tls), "subnets", publicA, "eip-allocations", awssim.ElasticIP3)))
	a.serve(annotated(shop, "subnets", publicA, "eip-allocations", awssim.ElasticIP1), "node1")
	for _, test := range []struct {
		pairs   []string
		reason  providers.Reason
		mention string
	}{
		{[]string{"subnets", publicA, "eip-allocations", awssim.ElasticIP2}, providers.ReasonAddressChangeRefused, "Elastic IP"},
		{[]string{"subnets", publicB, "eip-allocations", awssim.ElasticIP1}, providers.ReasonAddressChangeRefused, "subnet"},
		{[]string{"subnets", publicA}, providers.ReasonAddressChangeRefused, "Elastic IP"},
		{[]string{"scheme", "internal"}, providers.ReasonAddressChangeRefused, "internal"},
		{[]string{"subnets", publicA, "eip-allocations", awssim.ElasticIP3}, providers.ReasonAddressUnavailable, "is in use"},
		{[]string{"subnets", publicA, "eip-allocations", "eipalloc-0"}, providers.ReasonAddressUnavailable, "does not exist"},
		{[]string{"scheme", "internal", "subnets", "private-*"}, providers.ReasonNoSubnets, "0 subnets called"},
		{[]string{"subnets", publicA + "," + privateA}, providers.ReasonNoSubnets, "one in each zone"},
		{[]string{"scheme", "internal", "security-groups", "*"}, providers.ReasonInvalidService, "0 security groups called"},
		{[]string{"scheme", "internal", "private-ipv4-addresses", a.addressIn(privateA, 3)}, providers.ReasonAddressUnavailable, "AWS reserves"},
		{[]string{"scheme", "internal", "ip-address-type", "dualstack"}, providers.ReasonAddressChangeRefused, "internal"},
	} {
		a.wantRefusal(annotated(shop, test.pairs...), test.reason, test.mention)
	}
	a.wantAdmitted(shop)

	both := awssim.Certificate + "," + awssim.SecondCertificate
	for _, certificates := range []string{awssim.Certificate, both} {
		a.wantRefusal(annotated(shop, "scheme", "internal", "ssl-cert", certificates), providers.ReasonInvalidService, "TLS edit first")
		must(t, a.ensure(annotated(shop, "eip-allocations", awssim.ElasticIP1, "ssl-cert", certificates)))
		a.wantRefusal(annotated(shop, "scheme", "internal", "ssl-cert", certificates), providers.ReasonAddressChangeRefused, "internal")
	}
}

func TestAWSTakesTheVendorsSubnetAndClusterID(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{NoTaggedSubnets: true})
	_, err := a.ec2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: []string{a.subnets()[publicA]}, Tags: []ec2types.Tag{
		{Key: new("kubernetes.io/role/elb"), Value: new("1")}, {Key: new("kubernetes.io/cluster/vendors"), Value: new("owned")},
	}})
	must(t, err)
	_, err = a.ec2.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: []string{a.subnets()[publicA]}, Tags: []ec2types.Tag{{Key: new("kubernetes.io/cluster/" + awsCluster)}}})
	must(t, err)
	public, internal := service("shop", web), annotated(service("shop", web), "internal", "true")
	a.wantRefusal(public, providers.ReasonNoSubnets, "no subnet")

	a.config += "[Global]\nKubernetesClusterID = vendors\nSubnetID = " + a.subnets()[privateA] + "\n"
	a.restart()
	must(t, a.ensure(public))
	a.wantSubnets(publicA)
	must(t, a.delete(public))
	must(t, a.ensure(internal))
	a.wantSubnets(privateA)
}

func TestAWSServesIPv6OnlyWhereItIsAskedFor(t *testing.T) {
	t.Parallel()
	a, shop := newAWSTest(t, awssim.Options{IPv6: true}), service("shop", web)
	near, far := netip.MustParseAddr("2001:db8:1::1"), netip.MustParseAddr("2001:db8:2::1")
	want := func(spec providers.Spec, admitted ...netip.Addr) {
		t.Helper()
		a.dropReplacedGroups(spec)
		a.settle(spec)
		for _, from := range []netip.Addr{client, near, far} {
			if got := a.Admits(spec.Owner, from, web.Protocol, web.Port); got != slices.Contains(admitted, from) {
				t.Errorf("with %v and %v, admitting %s is %v", spec.Families, spec.Annotations, from, got)
			}
		}
	}
	want(annotated(shop, "ip-address-type", "dualstack"), client, near, far)

	shop.Families, shop.SourceRanges = []corev1.IPFamily{"IPv6", "IPv4"}, append(shop.SourceRanges, netip.PrefixFrom(near, 48).Masked())
	want(shop, client)
	shop.RequireAllFamilies = true
	want(shop, client, near)
	shop.Families, shop.SourceRanges = shop.Families[:1], shop.SourceRanges[1:]
	want(shop, near)
	want(service("shop", web), client)
	if creations := a.Calls()["CreateLoadBalancer"]; creations != 1 || a.nlb().IpAddressType != "ipv4" {
		t.Errorf("%d balancers were made, and the last is %s", creations, a.nlb().IpAddressType)
	}
}

func (a *awsTest) usersSecurityGroup(name, admits string) string {
	out, err := a.ec2.CreateSecurityGroup(a.t.Context(), &ec2.CreateSecurityGroupInput{GroupName: &name, Description: &name, VpcId: new(awssim.VPC)})
	must(a.t, err)
	a.authorize(out.GroupId, tcpRule(web.Port, web.Port, admits))
	return *out.GroupId
}

func TestAWSLetsTheUsersSecurityGroupsDecideAndNeverChangesThem(t *testing.T) {
	t.Parallel()
	a, shop := newAWSTest(t, awssim.Options{}), service("shop", web)
	office, partner := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("198.51.100.1")
	ids := []string{a.usersSecurityGroup("head office", "192.0.2.0/24"), a.usersSecurityGroup("partner", "198.51.100.0/24")}
	resources := a.Usage().Resources
	want := func(spec providers.Spec, admitted ...netip.Addr) {
		t.Helper()
		a.settle(spec)
		for _, from := range []netip.Addr{client, office, partner} {
			if got := a.Admits(spec.Owner, from, web.Protocol, web.Port); got != slices.Contains(admitted, from) {
				t.Errorf("with %v, admitting %s is %v", spec.Annotations, from, got)
			}
		}
	}
	want(annotated(shop, "security-groups", "head office"), office)
	want(shop, client, office, partner)
	want(annotated(shop, "security-groups", strings.Join(ids, " ")), office, partner)
	shop.SourceRanges = []netip.Prefix{netip.PrefixFrom(client, 32)}
	want(annotated(shop, "extra-security-groups", ids[1]), client, partner)
	a.wantRefusal(annotated(service("other", tls), "security-groups", *a.clientGroup()), providers.ReasonOwnershipConflict, "Lameduck made")

	must(t, a.delete(shop))
	a.wantResources(resources)
	for _, id := range ids {
		if g := a.securityGroup("group-id", id); len(g.Tags) > 0 || len(g.IpPermissions) != 1 {
			t.Errorf("group %s was changed", *g.GroupName)
		}
	}
}

func TestAWSLeavesOneBalancersNodeRulesToTheUser(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{})
	theirs := a.usersSecurityGroup("front", "0.0.0.0/0")
	a.authorize(new(awssim.NodeSecurityGroup), tcpRule(1024, 65535, theirs))
	spec := annotated(service("shop", web), "security-groups", theirs, "manage-backend-security-group-rules", "false")
	a.settle(spec)
	a.restart()
	must(t, a.setTargets(spec, "node1", "node2"))
	if rules, groups := a.ourRules(awssim.NodeSecurityGroup), a.nlb().SecurityGroups; len(rules) > 0 || !slices.Equal(groups, []string{theirs}) {
		t.Errorf("the nodes have the rules %v and the balancer the groups %v", rules, groups)
	}
	a.settle(annotated(spec, "security-groups", theirs))
	if len(a.ourRules(awssim.NodeSecurityGroup)) == 0 {
		t.Error("the nodes got no rules once the annotation had gone")
	}
}
