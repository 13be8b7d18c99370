package moto

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/providers"
)

// moto takes any IAM certificate on trust.
const certificate = "arn:aws:iam::123456789012:server-certificate/"

func (a *account) certificates(port int32) (list []string) {
	input := &elb.DescribeListenerCertificatesInput{ListenerArn: a.listeners()[port].ListenerArn}
	for _, c := range must(a.elb.DescribeListenerCertificates(a.t.Context(), input)).Certificates {
		list = append(list, fmt.Sprint(*c.CertificateArn, " ", *c.IsDefault))
	}
	return list
}

// moto refuses to modify a TLS listener, so the default certificate and the policy stay as they are.
func TestAnIngressControllersAnnotationsReachTheBalancer(t *testing.T) {
	a := newAccount(t)
	before := a.holdings()
	ingress := func(certificates, backendProtocol string) providers.Spec {
		return annotated(service("ingress", web, secure), "type", "nlb", "backend-protocol", backendProtocol,
			"ssl-cert", certificates, "ssl-ports", "https", "ssl-negotiation-policy", "ELBSecurityPolicy-TLS-1-2-2017-01",
			"connection-idle-timeout", "60", "access-log-enabled", "true", "access-log-s3-bucket-name", "logs",
			"target-group-attributes", "preserve_client_ip.enabled=false")
	}
	spec := ingress(certificate+"first,"+certificate+"second", "tcp")
	a.serve(spec, "node-a")
	equal(t, "forwarding", a.forwarding(), []string{"TCP 80 to TCP [node-a:30080]", "TLS 443 to TCP [node-a:30443]"})
	equal(t, "certificates", a.certificates(443), []string{certificate + "first true", certificate + "second false"})
	equal(t, "policy", *a.listeners()[443].SslPolicy, "ELBSecurityPolicy-TLS-1-2-2017-01")
	idle := must(a.elb.DescribeListenerAttributes(t.Context(), &elb.DescribeListenerAttributesInput{ListenerArn: a.listeners()[80].ListenerArn})).Attributes[0]
	equal(t, "idle timeout", *idle.Key+"="+*idle.Value, "tcp.idle_timeout.seconds=60")
	logs := a.balancerAttributes()
	equal(t, "access logs", logs["access_logs.s3.enabled"]+" "+logs["access_logs.s3.bucket"], "true logs")
	equal(t, "client addresses", a.groupAttributes(443)["preserve_client_ip.enabled"], "false")

	a.serve(ingress(certificate+"first,"+certificate+"third", "tcp"), "node-a")
	equal(t, "certificates after the update", a.certificates(443), []string{certificate + "first true", certificate + "third false"})
	a.delete(spec)

	a.serve(ingress(certificate+"first", "ssl"), "node-a")
	equal(t, "forwarding with TLS to the pods", a.forwarding(), []string{"TCP 80 to TCP [node-a:30080]", "TLS 443 to TLS [node-a:30443]"})
	a.delete(spec)
	equal(t, "what is left", a.holdings(), before)
}

func TestTheUsersSubnetsSecurityGroupsAndTagsAreUsed(t *testing.T) {
	a := newAccount(t)
	a.addSubnet("edge-a", "a")
	edgeB, office, partners := a.addSubnet("edge-b", "b"), a.addSecurityGroup("office"), a.addSecurityGroup("partners")
	before := a.holdings()
	tagged := func() (tags []string) {
		for _, arn := range []*string{a.balancer().LoadBalancerArn, a.groupBehind(a.listeners()[80]).TargetGroupArn} {
			all := a.tags(arn)
			tags = append(tags, all["team"]+"/"+all["stage"])
		}
		return tags
	}
	attached := func() []bool {
		return []bool{slices.Contains(a.balancer().SecurityGroups, office), slices.Contains(a.balancer().SecurityGroups, partners)}
	}

	spec := annotated(service("web", web), "subnets", "edge-a, "+edgeB, "security-groups", office, "additional-resource-tags", "team=blue,stage=test")
	a.serve(spec, "node-a")
	equal(t, "subnets", a.subnets(), []string{"edge-a", "edge-b"})
	equal(t, "the user's groups", attached(), []bool{true, false})
	equal(t, "clients that the user did not admit", a.admitted(a.balancer().SecurityGroups...), nil)
	equal(t, "the nodes admit the balancer", a.reachesNodes("tcp", web.NodePort), true)
	equal(t, "tags", tagged(), []string{"blue/test", "blue/test"})

	a.serve(annotated(spec, "subnets", "edge-a,edge-b", "security-groups", "partners", "additional-resource-tags", "team=green"), "node-a")
	equal(t, "the user's groups after the update", attached(), []bool{false, true})
	equal(t, "tags after the update", tagged(), []string{"green/", "green/"})

	a.delete(spec)
	equal(t, "what is left", a.holdings(), before)
}

// moto forgets a balancer's Elastic IPs, so it can show only that they are looked up and that the request is taken.
func TestElasticIPsMustExistAndBeFree(t *testing.T) {
	a := newAccount(t)
	var ids []string
	for range 3 {
		ids = append(ids, *must(a.ec2.AllocateAddress(t.Context(), &ec2.AllocateAddressInput{Domain: "vpc"})).AllocationId)
	}
	must(a.ec2.AssociateAddress(t.Context(), &ec2.AssociateAddressInput{AllocationId: &ids[2], InstanceId: new(string(a.nodes["node-a"].Instance))}))
	before := a.holdings()
	withSecond := func(id string) providers.Spec {
		return annotated(service("web", web), "eip-allocations", ids[0]+","+id)
	}

	a.wantRefusal(withSecond("eipalloc-00000000"), providers.ReasonAddressUnavailable, "eipalloc-00000000 does not exist")
	a.wantRefusal(withSecond(ids[2]), providers.ReasonAddressUnavailable, ids[2]+" is in use")
	equal(t, "what the refusals left", a.holdings(), before)

	must(a.ensure(withSecond(ids[1])))
	equal(t, "subnets", a.subnets(), []string{"public-a", "public-b"})
	a.delete(withSecond(ids[1]))
	equal(t, "what is left", a.holdings(), before)
}

func TestTCPAndUDPShareAStickyListener(t *testing.T) {
	a, overTCP := newAccount(t), dns
	overTCP.Name, overTCP.Protocol = "dns-tcp", corev1.ProtocolTCP
	spec := service("dns", dns, overTCP)
	spec.ClientIPAffinity = true
	a.serve(spec, "node-a")
	equal(t, "forwarding", a.forwarding(), []string{"TCP_UDP 53 to TCP_UDP [node-a:30053]"})
	equal(t, "stickiness", a.groupAttributes(53)["stickiness.enabled"], "true")
	equal(t, "clients", a.admitted(a.balancer().SecurityGroups...), []string{"tcp 53-53 from 0.0.0.0/0", "udp 53-53 from 0.0.0.0/0"})
}

func TestADualStackBalancerGoesInSubnetsWithIPv6(t *testing.T) {
	a := newAccount(t)
	block := must(a.ec2.AssociateVpcCidrBlock(t.Context(), &ec2.AssociateVpcCidrBlockInput{VpcId: &a.vpc, AmazonProvidedIpv6CidrBlock: new(true)}))
	first := netip.PrefixFrom(netip.MustParsePrefix(*block.Ipv6CidrBlockAssociation.Ipv6CidrBlock).Addr(), 64)
	subnet := a.addSubnet("six-a", "a", "kubernetes.io/role/elb")
	must(a.ec2.AssociateSubnetCidrBlock(t.Context(), &ec2.AssociateSubnetCidrBlockInput{SubnetId: &subnet, Ipv6CidrBlock: new(first.String())}))

	spec := annotated(service("web", web), "ip-address-type", "dualstack")
	spec.SourceRanges = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/32")}
	a.serve(spec, "node-a")
	equal(t, "placement", append(a.subnets(), string(a.balancer().IpAddressType)), []string{"six-a", "dualstack"})
	equal(t, "clients", a.admitted(a.balancer().SecurityGroups...), []string{"tcp 80-80 from 192.0.2.0/24", "tcp 80-80 from 2001:db8::/32"})
}

func TestTheUsersOwnTargetGroupIsFilledAndThenLeftEmpty(t *testing.T) {
	a, ctx := newAccount(t), t.Context()
	balancer := must(a.elb.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		Name: new("mine"), Type: "network", Subnets: []string{a.addSubnet("edge-a", "a"), a.addSubnet("edge-b", "b")},
	})).LoadBalancers[0]
	group := must(a.elb.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
		Name: new("mine"), Protocol: "TCP", Port: new(int32(1)), VpcId: &a.vpc, TargetType: "instance",
	})).TargetGroups[0].TargetGroupArn
	must(a.elb.CreateListener(ctx, &elb.CreateListenerInput{
		LoadBalancerArn: balancer.LoadBalancerArn, Protocol: "TCP", Port: new(int32(80)), DefaultActions: []elbtypes.Action{{Type: "forward", TargetGroupArn: group}},
	}))
	before, attributes := a.holdings(), a.groupAttributes(80)

	spec := service("web", web)
	spec.Annotations = map[string]string{"lameduck.dev/aws-target-groups": *group}
	status := a.serve(spec, "node-a", "node-b")
	equal(t, "hostname", status.Ingress[0].Hostname, *balancer.DNSName)
	equal(t, "members", a.members(group), []string{"node-a:30080", "node-b:30080"})
	a.restart()
	a.serve(spec, "node-b")
	equal(t, "members after a restart and a departure", a.members(group), []string{"node-b:30080"})

	a.delete(spec)
	equal(t, "members at the end", a.members(group), nil)
	equal(t, "attributes", a.groupAttributes(80), attributes)
	equal(t, "what is left", a.holdings(), before)
}
