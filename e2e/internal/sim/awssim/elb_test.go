package awssim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

func tagged(key, value string) []elbtypes.Tag { return []elbtypes.Tag{{Key: &key, Value: &value}} }

func TestBadBalancersAreRefused(t *testing.T) {
	type input = elb.CreateLoadBalancerInput
	for name, c := range map[string]struct {
		change func(*account, *input)
		want   string
	}{
		"long name":        {func(_ *account, in *input) { in.Name = new(strings.Repeat("a", 33)) }, "ValidationError"},
		"edge hyphen":      {func(_ *account, in *input) { in.Name = new("web-") }, "ValidationError"},
		"reserved prefix":  {func(_ *account, in *input) { in.Name = new("internal-web") }, "ValidationError"},
		"no type":          {func(_ *account, in *input) { in.Type = "" }, "ValidationError"},
		"dual stack":       {func(_ *account, in *input) { in.IpAddressType = "dualstack" }, "ValidationError"},
		"no subnets":       {func(_ *account, in *input) { in.Subnets = nil }, "ValidationError"},
		"unknown subnet":   {func(_ *account, in *input) { in.Subnets = []string{"subnet-1"} }, "SubnetNotFound"},
		"full subnet":      {func(a *account, in *input) { in.Subnets = a.subnets("full-public-*") }, "InvalidSubnet"},
		"zone twice":       {func(a *account, in *input) { in.Subnets = a.subnets("p*-1a") }, "InvalidConfigurationRequest"},
		"unknown group":    {func(_ *account, in *input) { in.SecurityGroups = []string{"sg-1"} }, "InvalidSecurityGroup"},
		"reserved tag":     {func(_ *account, in *input) { in.Tags = tagged("aws:x", "y") }, "ValidationError"},
		"comma in a tag":   {func(_ *account, in *input) { in.Tags = tagged("ports", "80,443") }, "ValidationError"},
		"the same tag key": {func(_ *account, in *input) { in.Tags = slices.Repeat(in.Tags, 2) }, "DuplicateTagKeys"},
		"51 tags": {func(_ *account, in *input) {
			for i := range 50 {
				in.Tags = append(in.Tags, tagged(fmt.Sprint(i), "")...)
			}
		}, "TooManyTags"},
	} {
		a := newAccount(t, awssim.Options{})
		in := a.balancerInput("web")
		c.change(a, in)
		equal(t, name, code(a.elb.CreateLoadBalancer(t.Context(), in)), c.want)
		equal(t, name+": resources", a.Report().Resources, 0)
	}
}

func TestBadTargetGroupsAreRefused(t *testing.T) {
	type input = elb.CreateTargetGroupInput
	a := newAccount(t, awssim.Options{})
	for name, change := range map[string]func(*input){
		"no port":               func(in *input) { in.Port = nil },
		"another VPC":           func(in *input) { in.VpcId = new("vpc-1") },
		"short interval":        func(in *input) { in.HealthCheckIntervalSeconds = aws.Int32(4) },
		"timeout over interval": func(in *input) { in.HealthCheckTimeoutSeconds = aws.Int32(6) },
		"threshold of one":      func(in *input) { in.UnhealthyThresholdCount = aws.Int32(1) },
		"relative path":         func(in *input) { in.HealthCheckPath = new("healthz") },
		"path on TCP":           func(in *input) { in.HealthCheckProtocol = "TCP" },
		"UDP probe":             func(in *input) { in.HealthCheckProtocol = "UDP" },
		"named port":            func(in *input) { in.HealthCheckPort = new("http") },
		"matcher":               func(in *input) { in.Matcher = &elbtypes.Matcher{HttpCode: new("100-200")} },
	} {
		in := groupInput("web", "TCP")
		change(in)
		equal(t, name, code(a.elb.CreateTargetGroup(t.Context(), in)), "ValidationError")
	}
}

func TestARepeatedCreateSucceedsOnlyWithTheSameSettings(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{}), t.Context()
	s := a.stack("web", "TCP")
	again := a.balancerInput("web", s.securityGroup)
	again.Tags = tagged("lameduck.dev/service", "someone/else")
	equal(t, "balancer", must(a.elb.CreateLoadBalancer(ctx, again)).LoadBalancers[0].LoadBalancerArn, s.balancer)
	equal(t, "owner", a.Report().LoadBalancers[0].Service, "default/web")
	equal(t, "group", a.targetGroup("web", "TCP"), s.group)
	equal(t, "listener", must(a.listen(s.balancer, "TCP", 80, s.group)).Listeners[0].ListenerArn, s.listener)

	again.Scheme = "internal"
	equal(t, "another scheme", code(a.elb.CreateLoadBalancer(ctx, again)), "DuplicateLoadBalancerName")
	equal(t, "another protocol", code(a.elb.CreateTargetGroup(ctx, groupInput("web", "UDP"))), "DuplicateTargetGroupName")
	equal(t, "UDP on a TCP port", code(a.listen(s.balancer, "UDP", 80, a.targetGroup("dns", "UDP"))), "DuplicateListener")
}

func TestAListenerNeedsAFittingGroupOfItsOwn(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	web, other := a.stack("web", "TCP"), a.stack("other", "TCP")
	equal(t, "protocol", code(a.listen(web.balancer, "UDP", 53, web.group)), "IncompatibleProtocols")
	equal(t, "shared group", code(a.listen(web.balancer, "TCP", 81, other.group)), "TargetGroupAssociationLimit")

	next := a.targetGroup("next", "TCP")
	must(a.elb.ModifyListener(t.Context(), &elb.ModifyListenerInput{ListenerArn: web.listener, DefaultActions: forwardTo(next)}))
	listeners := must(a.elb.DescribeListeners(t.Context(), &elb.DescribeListenersInput{LoadBalancerArn: web.balancer})).Listeners
	equal(t, "the listener's group", listeners[0].DefaultActions[0].TargetGroupArn, next)
	groups := must(a.elb.DescribeTargetGroups(t.Context(), &elb.DescribeTargetGroupsInput{LoadBalancerArn: web.balancer})).TargetGroups
	equal(t, "the balancer's groups", len(groups), 1)
	equal(t, "the group's balancers", groups[0].LoadBalancerArns, []string{*web.balancer})
}

func TestAttributesAreCheckedTogether(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	web, dns := a.targetGroup("web", "TCP"), a.targetGroup("dns", "UDP")
	equal(t, "unknown key", a.setAttributes(web, "colour", "red"), "ValidationError")
	equal(t, "out of range", a.setAttributes(web, resetDeregistered, "true", deregistrationDelay, "3601"), "ValidationError")
	equal(t, "interval with resets on", a.setAttributes(web, unhealthyInterval, "90"), "ValidationError")
	equal(t, "interval with resets off", a.setAttributes(web, unhealthyInterval, "90", resetUnhealthy, "false"), "")
	equal(t, "resets on UDP", a.setAttributes(dns, resetUnhealthy, "false"), "InvalidConfigurationRequest")
	equal(t, "hiding UDP clients", a.setAttributes(dns, "preserve_client_ip.enabled", "false"), "InvalidConfigurationRequest")
	got := map[string]string{}
	for _, attribute := range must(a.elb.DescribeTargetGroupAttributes(t.Context(), &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: web})).Attributes {
		got[*attribute.Key] = *attribute.Value
	}
	equal(t, "attributes", []string{got[unhealthyInterval], got[resetDeregistered], got[deregistrationDelay]}, []string{"90", "false", "300"})
}

func TestTagsAreAddedAndRemoved(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{}), t.Context()
	s := a.stack("web", "TCP")
	arns := []string{*s.balancer, *s.group, *s.listener}
	must(a.elb.AddTags(ctx, &elb.AddTagsInput{ResourceArns: arns, Tags: tagged("team", "blue")}))
	must(a.elb.RemoveTags(ctx, &elb.RemoveTagsInput{ResourceArns: arns, TagKeys: []string{"lameduck.dev/service"}}))
	var got []string
	for _, described := range must(a.elb.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: arns})).TagDescriptions {
		for _, tag := range described.Tags {
			got = append(got, *tag.Key+"="+*tag.Value)
		}
	}
	equal(t, "tags", got, []string{"team=blue", "team=blue", "team=blue"})
	equal(t, "21 ARNs", code(a.elb.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: slices.Repeat(arns, 7)})), "ValidationError")
}

func TestSecurityGroupsAreForLifeOrNever(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{}), t.Context()
	s := a.stack("web", "TCP")
	bare := must(a.elb.CreateLoadBalancer(ctx, a.balancerInput("bare"))).LoadBalancers[0].LoadBalancerArn
	set := func(balancer *string, groups ...string) string {
		return code(a.elb.SetSecurityGroups(ctx, &elb.SetSecurityGroupsInput{LoadBalancerArn: balancer, SecurityGroups: append([]string{}, groups...)}))
	}
	equal(t, "adding the first", set(bare, s.securityGroup), "InvalidConfigurationRequest")
	equal(t, "removing the last", set(s.balancer), "InvalidConfigurationRequest")
	equal(t, "replacing", set(s.balancer, a.securityGroup("other")), "")
}

func TestABalancerKeepsItsAddressAndItsReplacementGetsAnother(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{}), t.Context()
	s := a.stack("web", "TCP")
	address := a.Report().LoadBalancers[0].Address
	zones := must(a.elb.SetSubnets(ctx, &elb.SetSubnetsInput{LoadBalancerArn: s.balancer, Subnets: a.subnets("public-*a", "public-*c")})).AvailabilityZones
	equal(t, "zones", len(zones), 2)
	equal(t, "address", a.Report().LoadBalancers[0].Address, address)
	must(a.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: s.balancer}))
	must(a.elb.CreateLoadBalancer(ctx, a.balancerInput("web")))
	if a.Report().LoadBalancers[0].Address == address {
		t.Errorf("the replacement also has the address %s", address)
	}
}

func TestABalancerProvisionsBeforeItIsActive(t *testing.T) {
	for speed, want := range map[float64]elbtypes.LoadBalancerStateEnum{frozen: "provisioning", brisk: "active"} {
		a := newAccount(t, awssim.Options{Speedup: speed})
		a.stack("web", "TCP")
		simtest.Eventually(t, string(want), func() bool {
			return must(a.elb.DescribeLoadBalancers(t.Context(), &elb.DescribeLoadBalancersInput{Names: []string{"web"}})).LoadBalancers[0].State.Code == want
		})
	}
}

func (a *account) deleteStack(s stack) (balancer, group, securityGroup string) {
	ctx := a.t.Context()
	return code(a.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: s.balancer})),
		code(a.elb.DeleteTargetGroup(ctx, &elb.DeleteTargetGroupInput{TargetGroupArn: s.group})),
		code(a.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &s.securityGroup}))
}

func (a *account) revokeNodeRules(s stack) {
	a.ok(a.revoke(awssim.NodeSecurityGroup, slices.Concat(permit("tcp", nodePort, s.securityGroup), permit("tcp", probePort, s.securityGroup))))
}

func TestADeletedBalancerStillHoldsWhatItUsed(t *testing.T) {
	a := newAccount(t, awssim.Options{Speedup: frozen})
	s := a.stack("web", "TCP")
	a.revokeNodeRules(s)
	a.ok(a.setBalancerAttribute(s.balancer, "deletion_protection.enabled", "true"))
	equal(t, "protected", fmt.Sprintln(a.deleteStack(s)), "OperationNotPermitted ResourceInUse DependencyViolation\n")
	a.ok(a.setBalancerAttribute(s.balancer, "deletion_protection.enabled", "false"))
	equal(t, "just deleted", fmt.Sprintln(a.deleteStack(s)), " ResourceInUse DependencyViolation\n")
	equal(t, "its listener", code(a.elb.DeleteListener(t.Context(), &elb.DeleteListenerInput{ListenerArn: s.listener})), "ListenerNotFound")
}

func TestResourcesAreCountedUntilTheLastIsDeleted(t *testing.T) {
	a := newAccount(t, awssim.Options{Speedup: brisk})
	s := a.stack("web", "TCP")
	equal(t, "four resources and two node rules", a.Report().Resources, 6)
	simtest.Eventually(t, "only the node rules hold the security group", func() bool {
		return fmt.Sprintln(a.deleteStack(s)) == "  DependencyViolation\n"
	})
	a.revokeNodeRules(s)
	equal(t, "resources", a.Report().Resources, 1)
	simtest.Eventually(t, "nothing is left", func() bool {
		a.deleteStack(s)
		return a.Report().Resources == 0
	})
}

func TestQuotasAreEnforced(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{Quotas: awssim.Quotas{
		LoadBalancers: 1, TargetGroups: 2, ListenersPerBalancer: 2, TargetsPerGroup: 2, TargetsWithCrossZone: 3, RulesPerSecurityGroup: 3,
	}}), t.Context()
	s, second := a.stack("web", "TCP"), a.targetGroup("second", "TCP")
	must(a.listen(s.balancer, "TCP", 81, second))
	equal(t, "balancers", code(a.elb.CreateLoadBalancer(ctx, a.balancerInput("more"))), "TooManyLoadBalancers")
	equal(t, "groups", code(a.elb.CreateTargetGroup(ctx, groupInput("more", "TCP"))), "TooManyTargetGroups")
	equal(t, "listeners", code(a.listen(s.balancer, "TCP", 82, second)), "TooManyListeners")
	equal(t, "rules", a.authorize(awssim.NodeSecurityGroup, permit("tcp", 1, "10.0.0.0/8")), "RulesPerSecurityGroupLimitExceeded")

	one, two, three := a.launch("1", "10.0.0.1"), a.launch("2", "10.0.0.2"), a.launch("3", "10.0.0.3")
	equal(t, "targets in a group", a.register(s.group, one, two, three), "TooManyTargets")
	a.ok(a.setBalancerAttribute(s.balancer, crossZone, "true"))
	a.ok(a.register(s.group, one, two))
	equal(t, "targets across zones", a.register(second, one, two), "TooManyTargets")
	a.ok(a.deregister(s.group, one))
	equal(t, "after making room", a.register(second, one, two), "")
}

func TestAccessLogsNeedABucketThatTakesThem(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	s := a.stack("web", "TCP")
	enableWith := func(bucket string) string {
		a.ok(a.setBalancerAttribute(s.balancer, "access_logs.s3.bucket", bucket))
		return a.setBalancerAttribute(s.balancer, "access_logs.s3.enabled", "true")
	}
	equal(t, "codes", []string{enableWith(""), enableWith("other"), enableWith(awssim.LogBucket)}, []string{"ValidationError", "InvalidConfigurationRequest", ""})
	equal(t, "a prefix with a slash", a.setBalancerAttribute(s.balancer, "access_logs.s3.prefix", "logs/"), "ValidationError")
}
