package providertest

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/aws"
)

// subnets returns the ID of each subnet by its name.
func (a *awsTest) subnets() map[string]string {
	out, err := a.ec2.DescribeSubnets(a.t.Context(), &ec2.DescribeSubnetsInput{})
	must(a.t, err)
	ids := map[string]string{}
	for _, subnet := range out.Subnets {
		name := slices.IndexFunc(subnet.Tags, func(tag ec2types.Tag) bool { return *tag.Key == "Name" })
		ids[*subnet.Tags[name].Value] = *subnet.SubnetId
	}
	return ids
}

func (a *awsTest) wantSubnets(names ...string) {
	a.t.Helper()
	var got, want []string
	for _, zone := range a.nlb().AvailabilityZones {
		got = append(got, *zone.SubnetId)
	}
	for _, name := range names {
		want = append(want, a.subnets()[name])
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		a.t.Errorf("the balancer is in %v, want %v (%v)", got, want, names)
	}
}

func TestAWSChoosesUsableSubnetsForTheScheme(t *testing.T) {
	t.Parallel()
	for kind, internal := range map[string]string{"public-": "false", "private-": "0.0.0.0/0"} {
		a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
		spec.Annotations = map[string]string{awsAnnotation + "internal": internal}
		must(t, a.ensure(spec))
		a.wantSubnets(kind+awssim.ZoneA, kind+awssim.ZoneB, kind+awssim.ZoneC)
	}
}

func TestAWSNeedsASubnetAndThenOnlyEverAddsZones(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{NoTaggedSubnets: true}), service("shop", web)
	wantReason(t, a.ensure(spec), providers.ReasonNoSubnets, "kubernetes.io/role/elb")
	if writes := a.Usage().Writes; writes != 0 {
		t.Errorf("%d writes with no subnet", writes)
	}

	first, second := "public-"+awssim.ZoneA, "public-"+awssim.ZoneB
	role := []ec2types.Tag{{Key: new("kubernetes.io/role/elb"), Value: new("")}}
	_, err := a.ec2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: []string{a.subnets()[first]}, Tags: role})
	must(t, err)
	a.serve(spec, "node1")

	_, err = a.ec2.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: []string{a.subnets()[first]}, Tags: role})
	must(t, err)
	must(t, a.ensure(spec))
	a.wantSubnets(first)

	_, err = a.ec2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: []string{a.subnets()[second]}, Tags: role})
	must(t, err)
	must(t, a.ensure(spec))
	a.wantSubnets(first, second)
}

func TestAWSTargetGroupsKeepConnectionsFromTheStart(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	spec.ClientIPAffinity = true
	actions := a.during(func() { a.serve(spec, "node1") })
	set := slices.Index(actions, "ModifyTargetGroupAttributes")
	if set < 0 || set > slices.Index(actions, "CreateListener") || set > slices.Index(actions, "RegisterTargets") {
		t.Errorf("the attributes were not set before the listener and the targets: %v", writesIn(actions))
	}
	got := a.attributes(web.NodePort)
	for key, want := range map[string]string{
		"target_health_state.unhealthy.connection_termination.enabled": "false",
		"target_health_state.unhealthy.draining_interval_seconds":      "105",
		"deregistration_delay.timeout_seconds":                         "105",
		"stickiness.enabled":                                           "true",
	} {
		if got[key] != want {
			t.Errorf("%s is %q, want %q", key, got[key], want)
		}
	}
}

func TestAWSObservesTimingAndZones(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	timing := providers.Timing{Detect: 15 * time.Second, Notice: 15 * time.Second, Remove: 15 * time.Second, Admit: 25 * time.Second}
	for _, crossZone := range []bool{false, true, false} {
		spec.Annotations = map[string]string{awsAnnotation + "cross-zone-load-balancing-enabled": fmt.Sprint(crossZone)}
		a.serve(spec, "node1")
		for _, provider := range []providers.Provider{a.provider, a.NewProvider(awsCluster)} {
			got, err := provider.Observe(t.Context(), spec.Owner)
			must(t, err)
			if got.Zonal == crossZone || got.Timing != timing {
				t.Errorf("with cross-zone %v, observed %+v", crossZone, got)
			}
		}
	}
}

func TestAWSIsProvisioningUntilActive(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{Speedup: 0.01})
	a.config += "RateLimitPercent = 100\n"
	a.restart()
	plan, err := a.provider.Plan(service("shop", web))
	must(t, err)
	status, err := a.provider.Ensure(t.Context(), plan)
	must(t, err)
	want := providers.Status{Ingress: []corev1.LoadBalancerIngress{{Hostname: *a.nlb().DNSName}}, Provisioning: true}
	if diff := cmp.Diff(want, status); diff != "" {
		t.Error(diff)
	}
}

func TestAWSServesTCPAndUDPOnOnePort(t *testing.T) {
	t.Parallel()
	a, overTCP := newAWSTest(t, awssim.Options{}), dns
	overTCP.Protocol = corev1.ProtocolTCP
	for _, spec := range []providers.Spec{service("dns", dns), service("dns", dns, overTCP), service("dns", overTCP)} {
		a.serve(spec, "node1")
		a.wantAdmitted(spec)
	}
}

func TestAWSEditsMakeBeforeTheyBreak(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		edit func(*providers.Spec)
		want []string
	}{
		"a renumbered port keeps its target group": {
			func(s *providers.Spec) { s.Ports[0].Port = 8080 },
			[]string{"AuthorizeSecurityGroupIngress", "CreateListener", "DeleteListener", "RevokeSecurityGroupIngress"},
		},
		"a new node port has targets before it has the listener": {
			func(s *providers.Spec) { s.Ports[0].NodePort = 31080 },
			[]string{"CreateTargetGroup", "ModifyTargetGroupAttributes", "RegisterTargets", "ModifyListener"},
		},
		"the nodes admit a probe before it is sent": {
			func(s *providers.Spec) { s.Probe.Port = 10300 },
			[]string{"AuthorizeSecurityGroupIngress", "ModifyTargetGroup"},
		},
		"new ranges come before the old ones go": {
			func(s *providers.Spec) { s.SourceRanges = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")} },
			[]string{"AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
			a.serve(spec, "node1")
			test.edit(&spec)
			if diff := cmp.Diff(test.want, writesIn(a.during(func() { a.serve(spec, "node1") }))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAWSDeletesAReplacedTargetGroupAfterTheDrainTimeout(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	spec.DrainTimeout = 500 * time.Millisecond
	a.serve(spec, "node1")
	resources := a.Usage().Resources

	spec.Ports[0].NodePort = 31080
	a.eventually(func() error {
		must(t, a.ensure(spec))
		if _, found := a.targetGroups()[web.NodePort]; found {
			return errors.New("the old target group is still there")
		}
		return nil
	})
	a.wantResources(resources)
}

func TestAWSRenumbersAPortAtTheListenerQuota(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{Quotas: awssim.Quotas{ListenersPerBalancer: 2}})
	spec := service("shop", web, tls)
	a.serve(spec, "node1")
	spec.Ports[0].Port = 8080
	a.serve(spec, "node1")
	a.wantAdmitted(spec)
}

func TestAWSFindsItsRegionAndVPCInTheInstanceMetadata(t *testing.T) {
	a := newAWSTest(t, awssim.Options{})
	a.Cloud.Launch("self", netip.MustParseAddr("127.0.0.1"))
	var asked sync.Map
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(path.Base(r.URL.Path), true)
		a.Metadata().ServeHTTP(w, r)
	}))
	defer metadata.Close()
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.URL)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
	a.config += "[Global]\nRegion =\nVPC =\n"
	a.restart()
	a.serve(service("shop", web), "node1")
	for _, document := range []string{"region", "vpc-id"} {
		if _, found := asked.Load(document); !found {
			t.Errorf("%s was not read", document)
		}
	}
}

func TestAWSNamesTheCureWhenItCannotTellWhereItIs(t *testing.T) {
	_, err := aws.New(t.Context(), aws.Config{}, awsCluster)
	if err == nil || !strings.Contains(err.Error(), "set Region") || !strings.Contains(err.Error(), "set VPC") {
		t.Errorf("got %v, want both cures", err)
	}
	t.Setenv("AWS_REGION", awssim.Region)
	if _, err = aws.New(t.Context(), aws.Config{}, awsCluster); err == nil || strings.Contains(err.Error(), "set Region") {
		t.Errorf("with AWS_REGION, got %v, want only the VPC's cure", err)
	}
}

func TestAWSListsTheRegionsTargetGroupsOnceForManyServices(t *testing.T) {
	t.Parallel()
	a, names := newAWSTest(t, awssim.Options{}), []string{"one", "two", "three"}
	// After the restart, each Service also reads the groups of its own balancer.
	for _, want := range []int{1, 1 + 1 + len(names)} {
		for _, name := range names {
			must(t, a.ensure(service(name, web)))
		}
		if got := a.Calls()["DescribeTargetGroups"]; got != want {
			t.Errorf("%d reads of target groups, want %d", got, want)
		}
		a.restart()
	}
}

func TestAWSStartsWithoutCallingTheAPI(t *testing.T) {
	t.Parallel()
	if calls := newAWSTest(t, awssim.Options{}).Calls(); len(calls) != 0 {
		t.Errorf("start-up called %v", calls)
	}
}

func TestAWSAssumesTheConfiguredRole(t *testing.T) {
	t.Parallel()
	const role = "arn:aws:iam::123456789012:role/balancers"
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.PostFormValue("RoleArn"); got != role {
			t.Errorf("asked for role %q", got)
		}
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
			<SessionToken>assumed</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`, awssim.AccessKeyID)
	}))
	defer sts.Close()
	a := newAWSTest(t, awssim.Options{})
	a.config += fmt.Sprintf("[Global]\nRoleARN = %s\n[ServiceOverride \"sts\"]\nService = sts\nURL = %s\n", role, sts.URL)
	a.restart()
	tokens := make(chan string, 1)
	a.interceptNext("DescribeLoadBalancers", func(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
		tokens <- r.Header.Get("X-Amz-Security-Token")
		cloud.ServeHTTP(w, r)
	})
	_, err := a.provider.List(t.Context())
	must(t, err)
	if token := <-tokens; token != "assumed" {
		t.Errorf("the call carried the token %q", token)
	}
}
