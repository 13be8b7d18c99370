package providertest

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
)

var creationSteps = []string{
	"CreateSecurityGroup", "AuthorizeSecurityGroupIngress", "CreateTargetGroup",
	"ModifyTargetGroupAttributes", "CreateLoadBalancer", "CreateListener",
}

func TestAWSLeavesNothingOfABalancerThatItMayNotBuild(t *testing.T) {
	t.Parallel()
	for _, action := range creationSteps {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			a, spec := newAWSTest(t, awssim.Options{}), service("shop", web, dns)
			a.Deny(action)
			wantReason(t, a.ensure(spec), providers.ReasonPermissionDenied, ":"+action)
			a.wantResources(0)
			a.Allow(action)
			a.serve(spec, "node1")
		})
	}
}

func TestAWSNamesTheQuotaAndRollsBackOnlyTheNewBalancer(t *testing.T) {
	t.Parallel()
	for quota, quotas := range map[string]awssim.Quotas{
		"Network Load Balancers per Region":   {LoadBalancers: 1},
		"Target Groups per Region":            {TargetGroups: 2},
		"Listeners per Network Load Balancer": {ListenersPerBalancer: 1},
		"VPC security groups per Region":      {SecurityGroups: 3},
	} {
		t.Run(quota, func(t *testing.T) {
			t.Parallel()
			a, live := newAWSTest(t, awssim.Options{Quotas: quotas}), service("live", web)
			a.serve(live, "node1")
			resources := a.Usage().Resources
			wantReason(t, a.ensure(service("new", tls, dns)), providers.ReasonQuotaExceeded, quota)
			a.wantResources(resources)
			a.wantAdmitted(live)
		})
	}
}

func TestAWSNeverRollsBackALiveBalancer(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.serve(spec, "node1")
	a.Deny("CreateListener")
	edited := service("shop", web, tls)
	wantReason(t, a.ensure(edited), providers.ReasonPermissionDenied, "CreateListener")

	// Not even if a stale read hides it.
	hideOnce := func() {
		a.interceptNext("DescribeLoadBalancers", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			http.Error(w, "<ErrorResponse><Error><Code>LoadBalancerNotFound</Code></Error></ErrorResponse>", http.StatusBadRequest)
		})
	}
	hideOnce()
	wantReason(t, a.ensure(edited), providers.ReasonPermissionDenied, "CreateListener")
	a.restart()
	wantReason(t, a.ensure(edited), providers.ReasonPermissionDenied, "CreateListener")
	a.wantAdmitted(spec)

	// When the stale read is a process's first, only the Service's address tells.
	a.restart()
	hideOnce()
	plan, err := a.provider.Plan(edited)
	must(t, err)
	plan.Published = true
	_, err = a.provider.Ensure(t.Context(), plan)
	wantReason(t, err, providers.ReasonPermissionDenied, "CreateListener")
	a.wantAdmitted(spec)
}

func TestAWSFinishesASlowRollbackBeforeBuildingAgain(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.FailNext("CreateListener", "InvalidConfigurationRequest", 1)
	if err := a.ensure(spec); err == nil || a.Calls()["DeleteLoadBalancer"] > 0 {
		t.Fatalf("got %v, want an error that leaves the work so far in place", err)
	}
	a.Deny("CreateListener")
	a.FailNext("DeleteSecurityGroup", "DependencyViolation", 7)
	a.eventually(func() error {
		wantReason(t, a.ensure(spec), providers.ReasonPermissionDenied, "CreateListener")
		if a.Usage().Resources > 0 {
			return errors.New("resources are left")
		}
		return nil
	})
	if creations := a.Calls()["CreateLoadBalancer"]; creations != 1 {
		t.Errorf("%d balancers were made", creations)
	}
}

// loseReply lets the call take effect, and answers that it failed.
func loseReply(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
	cloud.ServeHTTP(httptest.NewRecorder(), r)
	w.WriteHeader(http.StatusServiceUnavailable)
}

func TestAWSMakesNothingTwiceWhenAReplyIsLost(t *testing.T) {
	t.Parallel()
	for _, action := range creationSteps {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
			a.interceptNext(action, loseReply)
			a.serve(spec, "node1")
			// A balancer, a listener, a target group, two security groups and two node rules.
			a.wantResources(7)
			must(t, a.delete(spec))
			a.wantResources(0)
		})
	}
}

func TestAWSCountsNoFailureAsDeleted(t *testing.T) {
	t.Parallel()
	for action, code := range map[string]string{
		"DescribeLoadBalancers":      "AccessDenied",
		"DescribeTags":               "AccessDenied",
		"DeleteLoadBalancer":         "ServiceUnavailable",
		"DescribeTargetGroups":       "AccessDenied",
		"DeleteTargetGroup":          "Throttling",
		"DescribeSecurityGroups":     "UnauthorizedOperation",
		"RevokeSecurityGroupIngress": "UnauthorizedOperation",
		"DeleteSecurityGroup":        "UnauthorizedOperation",
	} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
			a.serve(spec, "node1")
			a.FailNext(action, code, 3)
			if err := a.delete(spec); err == nil {
				t.Fatal("Delete succeeded")
			}
			a.eventually(func() error { return a.delete(spec) })
			a.wantResources(0)
		})
	}
}

func TestAWSNamesDeletionProtection(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.serve(spec, "node1")
	must(t, a.turnOn("deletion_protection.enabled"))
	wantReason(t, a.delete(spec), providers.ReasonPermissionDenied, "deletion protection")
	a.wantAdmitted(spec)
}

func TestAWSGivesUpOnThrottlingAfterThreeAttempts(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.serve(spec, "node1", "node2")
	a.FailNext("DeregisterTargets", "Throttling", 3)
	var err error
	attempts := a.during(func() { err = a.setTargets(spec, "node1") })
	if failure, ok := errors.AsType[*providers.TargetError](err); !ok || failure.Instance != a.nodes["node2"].Instance || len(attempts) != 3 {
		t.Fatalf("got %v after %v", err, attempts)
	}
	if _, needsPerson := errors.AsType[*providers.Error](err); needsPerson {
		t.Errorf("throttling needs no person: %v", err)
	}
	if retry := a.during(func() { must(t, a.setTargets(spec, "node1")) }); !slices.Equal(retry, []string{"DeregisterTargets"}) {
		t.Errorf("the next call made %v", retry)
	}
}

func TestAWSStaysWithinTheAccountsRateLimits(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{Speedup: 1}), service("shop", web)
	// More than the burst of 40, with no pause. A throttled call would be sent again.
	const calls = 55
	for range calls {
		if _, err := a.provider.Observe(t.Context(), spec.Owner); !errors.Is(err, providers.ErrNotFound) {
			t.Fatal(err)
		}
	}
	if reads := a.Calls()["DescribeLoadBalancers"]; reads != calls {
		t.Errorf("%d calls took %d requests", calls, reads)
	}
}

func TestAWSFinishesAnEditOfEverySettingWhenAReplyIsLost(t *testing.T) {
	t.Parallel()
	shop := service("shop", web, tls)
	before := annotated(shop, "subnets", publicA, "eip-allocations", awssim.ElasticIP1, "additional-resource-tags", "old=1")
	after := annotated(shop, "subnets", publicA+","+publicB, "eip-allocations", awssim.ElasticIP1+","+awssim.ElasticIP2, "additional-resource-tags", "new=1",
		"ip-address-type", "dualstack", "connection-idle-timeout", "60", "ssl-ports", "443", "ssl-cert", awssim.Certificate+","+awssim.SecondCertificate)
	for _, action := range []string{
		"SetSubnets", "SetIpAddressType", "ModifyListener", "AddListenerCertificates", "ModifyListenerAttributes", "AddTags", "RemoveTags", "CreateTags", "DeleteTags",
	} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			a, lost := newAWSTest(t, awssim.Options{IPv6: true}), make(chan bool, 1)
			a.serve(before, "node1")
			a.interceptNext(action, func(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
				lost <- true
				cloud.ServeHTTP(httptest.NewRecorder(), r)
				// The SDK does not retry this, so the Ensure ends here.
				w.WriteHeader(http.StatusTeapot)
			})
			if err := a.ensure(after); err == nil || len(lost) == 0 {
				t.Fatalf("%d replies were lost, and Ensure returned %v", len(lost), err)
			}
			a.restart()
			a.settle(after)
			a.wantSubnets(publicA, publicB)
			a.wantIdleTimeout("60")
			wantValues(t, a.tagsOn(a.listener(443).ListenerArn), map[string]string{"old": "", "new": "1"})
		})
	}
}
