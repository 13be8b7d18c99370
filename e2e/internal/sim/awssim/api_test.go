package awssim_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"gopkg.in/gcfg.v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
)

func TestOnlyTheAccountsKeyAndRegionAreAccepted(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{}), t.Context()
	stranger := credentials.NewStaticCredentialsProvider("OTHER", "secret", "")
	equal(t, "ELB, another key", code(a.elb.DescribeLoadBalancers(ctx, nil, func(o *elb.Options) { o.Credentials = stranger })), "InvalidClientTokenId")
	equal(t, "EC2, another key", code(a.ec2.DescribeVpcs(ctx, nil, func(o *ec2.Options) { o.Credentials = stranger })), "AuthFailure")
	equal(t, "another region", code(a.ec2.DescribeVpcs(ctx, nil, func(o *ec2.Options) { o.Region = "eu-west-1" })), "AuthFailure")
	response, err := http.PostForm(a.url, url.Values{"Action": {"DescribeLoadBalancers"}, "Version": {"2015-12-01"}})
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	equal(t, "unsigned", response.StatusCode, http.StatusForbidden)
}

func TestWhatIsNotSimulatedIsRefused(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{}), t.Context()
	equal(t, "ELB action", code(a.elb.DescribeSSLPolicies(ctx, nil)), "InvalidAction")
	equal(t, "EC2 action with an ELB action's name", code(a.ec2.DescribeTags(ctx, nil)), "InvalidAction")
	equal(t, "parameter", code(a.ec2.DescribeVpcs(ctx, &ec2.DescribeVpcsInput{DryRun: new(true)})), "UnknownParameter")
	equal(t, "filter", code(a.ec2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{Filters: filter("colour", "red")})), "InvalidParameterValue")
}

func TestEachBucketAllowsItsBurst(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{Speedup: frozen}), t.Context()
	burst := func(refusal string, call func() string) int {
		for n := range 200 {
			if call() == refusal {
				return n
			}
		}
		return -1
	}
	missing := new("arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/missing/0")
	equal(t, "registrations", burst("Throttling", func() string { return a.register(missing, "i-00000000") }), 20)
	input := a.balancerInput("web")
	equal(t, "balancer creations", burst("Throttling", func() string { return code(a.elb.CreateLoadBalancer(ctx, input)) }), 10)
	equal(t, "what ELB has left for reads", burst("Throttling", func() string { return code(a.elb.DescribeLoadBalancers(ctx, nil)) }), 10)
	equal(t, "unfiltered EC2 reads", burst("RequestLimitExceeded", func() string { return code(a.ec2.DescribeVpcs(ctx, nil)) }), 50)
	a.SetRateLimitPercent(150)
	equal(t, "registrations under a higher limit", burst("Throttling", func() string { return a.register(missing, "i-00000000") }), 30)
}

func TestInjectedFaultsHaveNoEffectAndAreCounted(t *testing.T) {
	a := newAccount(t, awssim.Options{})
	create := func() string { return code(a.elb.CreateTargetGroup(t.Context(), groupInput("web", "TCP"))) }
	a.FailNext("CreateTargetGroup", "InternalFailure", 2)
	equal(t, "failures", []string{create(), create()}, []string{"InternalFailure", "InternalFailure"})
	a.Deny("CreateTargetGroup")
	a.Deny("DescribeVpcs")
	equal(t, "denied in ELB", create(), "AccessDenied")
	equal(t, "denied in EC2", code(a.ec2.DescribeVpcs(t.Context(), nil)), "UnauthorizedOperation")
	equal(t, "report", string(must(json.Marshal(a.Report()))), `{"resources":0,"reads":1,"writes":3,"loadBalancers":[]}`)
	a.Allow("CreateTargetGroup")
	equal(t, "allowed", create(), "")
	equal(t, "calls", a.Calls(), map[string]int{"CreateTargetGroup": 4, "DescribeVpcs": 1})
}

func TestDeletingBetweenPagesSkipsNothing(t *testing.T) {
	a := newAccount(t, awssim.Options{PageSize: 2})
	for i := range 5 {
		a.targetGroup(fmt.Sprint("group", i), "TCP")
	}
	var sizes []int
	for pages := elb.NewDescribeTargetGroupsPaginator(a.elb, nil); pages.HasMorePages(); {
		groups := must(pages.NextPage(t.Context())).TargetGroups
		sizes = append(sizes, len(groups))
		for _, g := range groups {
			must(a.elb.DeleteTargetGroup(t.Context(), &elb.DeleteTargetGroupInput{TargetGroupArn: g.TargetGroupArn}))
		}
	}
	equal(t, "page sizes", sizes, []int{2, 2, 1})
	equal(t, "bad marker", code(a.elb.DescribeTargetGroups(t.Context(), &elb.DescribeTargetGroupsInput{Marker: new("x")})), "ValidationError")
}

func TestOnlyAFastAccountStatesItsOwnBounds(t *testing.T) {
	const endpoint = "http://127.0.0.1:1"
	for timing, want := range map[sim.Timing]string{sim.Fast: "5s 15s 15s", sim.Realistic: ""} {
		var config struct {
			Global          struct{ Region, VPC string }
			ServiceOverride map[string]*struct{ Service, Region, URL string }
			Lameduck        struct{ UnhealthyPropagation, DeregistrationPropagation, RegistrationPropagation string }
		}
		if err := gcfg.ReadStringInto(&config, awssim.New(awssim.Options{Timing: timing}).Access(endpoint).CloudConfig); err != nil {
			t.Fatal(err)
		}
		equal(t, "bounds", strings.Trim(fmt.Sprint(config.Lameduck), "{ }"), want)
		equal(t, "VPC", config.Global.VPC, awssim.VPC)
		equal(t, "endpoints", []string{config.ServiceOverride["1"].URL, config.ServiceOverride["2"].URL}, []string{endpoint, endpoint})
	}
}
