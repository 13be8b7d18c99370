package awssim_test

import (
	"errors"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

const (
	nodePort  = 30080
	probePort = 10256
	// frozen is a speed at which no delay ends and no bucket refills during a test.
	frozen = 1e-6
	// brisk is a speed at which every delay is a small fraction of a second.
	brisk = 200

	resetUnhealthy      = "target_health_state.unhealthy.connection_termination.enabled"
	unhealthyInterval   = "target_health_state.unhealthy.draining_interval_seconds"
	deregistrationDelay = "deregistration_delay.timeout_seconds"
	resetDeregistered   = "deregistration_delay.connection_termination.enabled"
	crossZone           = "load_balancing.cross_zone.enabled"
)

// account is a simulated account and the real SDK's clients for it.
type account struct {
	*awssim.Cloud
	t   *testing.T
	url string
	elb *elb.Client
	ec2 *ec2.Client
}

func newAccount(t *testing.T, options awssim.Options) *account {
	options.Cluster = "test"
	cloud := awssim.New(options)
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	config := aws.Config{
		Region:       awssim.Region,
		BaseEndpoint: &server.URL,
		HTTPClient:   server.Client(),
		Credentials:  credentials.NewStaticCredentialsProvider(awssim.AccessKeyID, awssim.SecretAccessKey, ""),
		Retryer:      func() aws.Retryer { return aws.NopRetryer{} },
	}
	return &account{Cloud: cloud, t: t, url: server.URL, elb: elb.NewFromConfig(config), ec2: ec2.NewFromConfig(config)}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// code is a call's error code, or "" if it succeeded.
func code[T any](_ T, err error) string {
	var refusal smithy.APIError
	switch {
	case err == nil:
		return ""
	case errors.As(err, &refusal):
		return refusal.ErrorCode()
	}
	return err.Error()
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func filter(name string, values ...string) []ec2types.Filter {
	return []ec2types.Filter{{Name: &name, Values: values}}
}

// subnets returns the IDs of the subnets whose names match.
func (a *account) subnets(names ...string) []string {
	var ids []string
	for _, s := range must(a.ec2.DescribeSubnets(a.t.Context(), &ec2.DescribeSubnetsInput{Filters: filter("tag:Name", names...)})).Subnets {
		ids = append(ids, *s.SubnetId)
	}
	return ids
}

func instanceOf(providerID string) string { return providerID[strings.LastIndex(providerID, "/")+1:] }

func (a *account) launch(node, address string) string {
	return instanceOf(a.Launch(node, netip.MustParseAddr(address)).ProviderID)
}

func (a *account) securityGroup(name string) string {
	return *must(a.ec2.CreateSecurityGroup(a.t.Context(), &ec2.CreateSecurityGroupInput{
		GroupName: &name, Description: &name, VpcId: new(awssim.VPC),
	})).GroupId
}

// permit is a rule whose source is a security group's ID or a CIDR block.
func permit(protocol string, port int32, source string) []ec2types.IpPermission {
	p := ec2types.IpPermission{IpProtocol: &protocol, FromPort: &port, ToPort: &port}
	if strings.HasPrefix(source, "sg-") {
		p.UserIdGroupPairs = []ec2types.UserIdGroupPair{{GroupId: &source}}
	} else {
		p.IpRanges = []ec2types.IpRange{{CidrIp: &source}}
	}
	return []ec2types.IpPermission{p}
}

func (a *account) authorize(group string, rules []ec2types.IpPermission) string {
	return code(a.ec2.AuthorizeSecurityGroupIngress(a.t.Context(), &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &group, IpPermissions: rules}))
}

func (a *account) revoke(group string, rules []ec2types.IpPermission) string {
	return code(a.ec2.RevokeSecurityGroupIngress(a.t.Context(), &ec2.RevokeSecurityGroupIngressInput{GroupId: &group, IpPermissions: rules}))
}

func (a *account) ok(errorCode string) {
	a.t.Helper()
	if errorCode != "" {
		a.t.Fatalf("the call failed with %s", errorCode)
	}
}

func (a *account) balancerInput(name string, groups ...string) *elb.CreateLoadBalancerInput {
	return &elb.CreateLoadBalancerInput{
		Name: &name, Type: elbtypes.LoadBalancerTypeEnumNetwork, Subnets: a.subnets("public-*"), SecurityGroups: groups,
		Tags: []elbtypes.Tag{{Key: new("lameduck.dev/service"), Value: new("default/" + name)}},
	}
}

func groupInput(name string, protocol elbtypes.ProtocolEnum) *elb.CreateTargetGroupInput {
	return &elb.CreateTargetGroupInput{
		Name: &name, Protocol: protocol, Port: aws.Int32(nodePort), VpcId: new(awssim.VPC),
		HealthCheckProtocol: elbtypes.ProtocolEnumHttp, HealthCheckPort: new("10256"), HealthCheckPath: new("/healthz"),
		HealthCheckIntervalSeconds: aws.Int32(5), HealthCheckTimeoutSeconds: aws.Int32(4),
		HealthyThresholdCount: aws.Int32(2), UnhealthyThresholdCount: aws.Int32(2),
	}
}

func (a *account) targetGroup(name string, protocol elbtypes.ProtocolEnum) *string {
	return must(a.elb.CreateTargetGroup(a.t.Context(), groupInput(name, protocol))).TargetGroups[0].TargetGroupArn
}

func forwardTo(group *string) []elbtypes.Action {
	return []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: group}}
}

func (a *account) listen(balancer *string, protocol elbtypes.ProtocolEnum, port int32, group *string) (*elb.CreateListenerOutput, error) {
	return a.elb.CreateListener(a.t.Context(), &elb.CreateListenerInput{
		LoadBalancerArn: balancer, Protocol: protocol, Port: &port, DefaultActions: forwardTo(group),
	})
}

// stack is the resources of one Service, whose balancer is open to all on port 80.
type stack struct {
	securityGroup             string
	balancer, group, listener *string
}

func (a *account) stack(name string, protocol elbtypes.ProtocolEnum) stack {
	s := stack{securityGroup: a.securityGroup(name), group: a.targetGroup(name, protocol)}
	s.balancer = must(a.elb.CreateLoadBalancer(a.t.Context(), a.balancerInput(name, s.securityGroup))).LoadBalancers[0].LoadBalancerArn
	s.listener = must(a.listen(s.balancer, protocol, 80, s.group)).Listeners[0].ListenerArn
	a.ok(a.authorize(s.securityGroup, permit(strings.ToLower(string(protocol)), 80, "0.0.0.0/0")))
	a.ok(a.authorize(awssim.NodeSecurityGroup, permit(strings.ToLower(string(protocol)), nodePort, s.securityGroup)))
	a.ok(a.authorize(awssim.NodeSecurityGroup, permit("tcp", probePort, s.securityGroup)))
	return s
}

func targets(ids []string) []elbtypes.TargetDescription {
	var described []elbtypes.TargetDescription
	for _, id := range ids {
		described = append(described, elbtypes.TargetDescription{Id: &id})
	}
	return described
}

func (a *account) register(group *string, ids ...string) string {
	return code(a.elb.RegisterTargets(a.t.Context(), &elb.RegisterTargetsInput{TargetGroupArn: group, Targets: targets(ids)}))
}

func (a *account) deregister(group *string, ids ...string) string {
	return code(a.elb.DeregisterTargets(a.t.Context(), &elb.DeregisterTargetsInput{TargetGroupArn: group, Targets: targets(ids)}))
}

// health is a target's state and reason.
func (a *account) health(group *string, id string) string {
	input := &elb.DescribeTargetHealthInput{TargetGroupArn: group, Targets: targets([]string{id})}
	health := must(a.elb.DescribeTargetHealth(a.t.Context(), input)).TargetHealthDescriptions[0].TargetHealth
	return strings.TrimSpace(string(health.State) + " " + string(health.Reason))
}

func (a *account) awaitHealth(group *string, id, want string) {
	a.t.Helper()
	simtest.Eventually(a.t, id+" is "+want, func() bool { return a.health(group, id) == want })
}

// setAttributes takes keys and values in turn.
func (a *account) setAttributes(group *string, pairs ...string) string {
	input := &elb.ModifyTargetGroupAttributesInput{TargetGroupArn: group}
	for i := 0; i < len(pairs); i += 2 {
		input.Attributes = append(input.Attributes, elbtypes.TargetGroupAttribute{Key: &pairs[i], Value: &pairs[i+1]})
	}
	return code(a.elb.ModifyTargetGroupAttributes(a.t.Context(), input))
}

func (a *account) setBalancerAttribute(balancer *string, key, value string) string {
	return code(a.elb.ModifyLoadBalancerAttributes(a.t.Context(), &elb.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: balancer, Attributes: []elbtypes.LoadBalancerAttribute{{Key: &key, Value: &value}},
	}))
}
