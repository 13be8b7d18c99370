package moto

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// balancer returns the account's only one.
func (a *account) balancer() elbtypes.LoadBalancer {
	a.t.Helper()
	all := must(a.elb.DescribeLoadBalancers(a.t.Context(), nil)).LoadBalancers
	if len(all) != 1 {
		a.t.Fatalf("moto holds %d balancers", len(all))
	}
	return all[0]
}

func (a *account) subnets() (names []string) {
	for _, zone := range a.balancer().AvailabilityZones {
		names = append(names, a.names[*zone.SubnetId])
	}
	return names
}

func (a *account) listeners() map[int32]elbtypes.Listener {
	byPort := map[int32]elbtypes.Listener{}
	for _, l := range must(a.elb.DescribeListeners(a.t.Context(), &elb.DescribeListenersInput{LoadBalancerArn: a.balancer().LoadBalancerArn})).Listeners {
		if _, repeated := byPort[*l.Port]; repeated {
			a.t.Errorf("port %d has two listeners", *l.Port)
		}
		byPort[*l.Port] = l
	}
	return byPort
}

func (a *account) groupBehind(l elbtypes.Listener) elbtypes.TargetGroup {
	arn := l.DefaultActions[0].TargetGroupArn
	if arn == nil {
		arn = l.DefaultActions[0].ForwardConfig.TargetGroups[0].TargetGroupArn
	}
	return must(a.elb.DescribeTargetGroups(a.t.Context(), &elb.DescribeTargetGroupsInput{TargetGroupArns: []string{*arn}})).TargetGroups[0]
}

// members lists a group's targets as "node:port".
func (a *account) members(group *string) (members []string) {
	for _, d := range must(a.elb.DescribeTargetHealth(a.t.Context(), &elb.DescribeTargetHealthInput{TargetGroupArn: group})).TargetHealthDescriptions {
		members = append(members, fmt.Sprintf("%s:%d", a.names[*d.Target.Id], *d.Target.Port))
	}
	slices.Sort(members)
	return members
}

// forwarding follows each listener to its targets.
func (a *account) forwarding() (lines []string) {
	for port, l := range a.listeners() {
		group := a.groupBehind(l)
		lines = append(lines, fmt.Sprintf("%s %d to %s %v", l.Protocol, port, group.Protocol, a.members(group.TargetGroupArn)))
	}
	return lines
}

func (a *account) probe(port int32) string {
	g := a.groupBehind(a.listeners()[port])
	return fmt.Sprintf("%s :%s%s", g.HealthCheckProtocol, aws.ToString(g.HealthCheckPort), aws.ToString(g.HealthCheckPath))
}

func (a *account) groupAttributes(port int32) map[string]string {
	input, all := &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: a.groupBehind(a.listeners()[port]).TargetGroupArn}, map[string]string{}
	for _, attribute := range must(a.elb.DescribeTargetGroupAttributes(a.t.Context(), input)).Attributes {
		all[*attribute.Key] = aws.ToString(attribute.Value)
	}
	return all
}

func (a *account) balancerAttributes() map[string]string {
	input, all := &elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: a.balancer().LoadBalancerArn}, map[string]string{}
	for _, attribute := range must(a.elb.DescribeLoadBalancerAttributes(a.t.Context(), input)).Attributes {
		all[*attribute.Key] = aws.ToString(attribute.Value)
	}
	return all
}

func (a *account) tags(arn *string) map[string]string {
	all := map[string]string{}
	for _, tag := range must(a.elb.DescribeTags(a.t.Context(), &elb.DescribeTagsInput{ResourceArns: []string{*arn}})).TagDescriptions[0].Tags {
		all[*tag.Key] = aws.ToString(tag.Value)
	}
	return all
}

// admitted lists what the security groups let in over TCP and UDP. A group of the provider's shows as "ours".
func (a *account) admitted(groups ...string) (rules []string) {
	for _, g := range must(a.ec2.DescribeSecurityGroups(a.t.Context(), &ec2.DescribeSecurityGroupsInput{GroupIds: groups})).SecurityGroups {
		for _, p := range g.IpPermissions {
			if strings.HasPrefix(*p.IpProtocol, "icmp") {
				continue
			}
			ports := fmt.Sprintf("%s %d-%d from ", *p.IpProtocol, aws.ToInt32(p.FromPort), aws.ToInt32(p.ToPort))
			for _, r := range p.IpRanges {
				rules = append(rules, ports+*r.CidrIp)
			}
			for _, r := range p.Ipv6Ranges {
				rules = append(rules, ports+*r.CidrIpv6)
			}
			for _, pair := range p.UserIdGroupPairs {
				rules = append(rules, ports+cmp.Or(a.names[*pair.GroupId], "ours"))
			}
		}
	}
	return rules
}

// reachesNodes reports whether the nodes' group admits one of the balancer's on a port.
func (a *account) reachesNodes(protocol string, port int32) bool {
	balancers := a.balancer().SecurityGroups
	nodes := must(a.ec2.DescribeSecurityGroups(a.t.Context(), &ec2.DescribeSecurityGroupsInput{GroupIds: []string{a.nodeGroup}})).SecurityGroups[0]
	return slices.ContainsFunc(nodes.IpPermissions, func(p ec2types.IpPermission) bool {
		return *p.IpProtocol == protocol && *p.FromPort <= port && port <= *p.ToPort &&
			slices.ContainsFunc(p.UserIdGroupPairs, func(pair ec2types.UserIdGroupPair) bool { return slices.Contains(balancers, *pair.GroupId) })
	})
}

// holdings names everything of the kinds that a provider makes.
func (a *account) holdings() []string {
	all := a.admitted(a.nodeGroup)
	for _, b := range must(a.elb.DescribeLoadBalancers(a.t.Context(), nil)).LoadBalancers {
		all = append(all, *b.LoadBalancerArn)
	}
	for _, g := range must(a.elb.DescribeTargetGroups(a.t.Context(), nil)).TargetGroups {
		all = append(all, *g.TargetGroupArn)
	}
	for _, g := range must(a.ec2.DescribeSecurityGroups(a.t.Context(), nil)).SecurityGroups {
		all = append(all, "security group "+*g.GroupName)
	}
	for _, address := range must(a.ec2.DescribeAddresses(a.t.Context(), nil)).Addresses {
		all = append(all, *address.AllocationId)
	}
	return all
}
