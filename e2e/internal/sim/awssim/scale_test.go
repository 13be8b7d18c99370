package awssim_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"runtime"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

// launchFleet spreads the nodes over the zones.
func launchFleet(cloud *awssim.Cloud, size int) (nodes, ids []string) {
	for i := range size {
		node, zone := fmt.Sprint("node", i), []string{awssim.ZoneA, awssim.ZoneB, awssim.ZoneC}[i%3]
		machine := must(cloud.LaunchIn(node, netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), awssim.Placement{Zone: zone}))
		nodes, ids = append(nodes, node), append(ids, instanceOf(machine.ProviderID))
	}
	return nodes, ids
}

func TestTargetsRegisteredTogetherLeaveAndReturnSingly(t *testing.T) {
	for _, unprobed := range []bool{false, true} {
		a := newAccount(t, awssim.Options{Unprobed: unprobed, Speedup: brisk, Quotas: awssim.Quotas{TargetsPerGroup: 9}})
		awaitCounts := func(want map[sim.TargetState]int) {
			t.Helper()
			simtest.Eventually(t, fmt.Sprint(want, " when Unprobed is ", unprobed), func() bool { return maps.Equal(a.TargetCounts(), want) })
		}
		s := a.stack("web", "TCP")
		nodes, ids := launchFleet(a.Cloud, 10)
		a.ok(a.setAttributes(s.group, deregistrationDelay, "3600"))
		if err := a.RegisterInAllGroups(nodes[:9]...); err != nil {
			t.Fatal(err)
		}
		awaitCounts(map[sim.TargetState]int{sim.Healthy: 9})
		equal(t, "over the quota", a.register(s.group, ids[9]), "TooManyTargets")

		a.ok(a.deregister(s.group, ids[0], ids[4]))
		var draining []string
		described := must(a.elb.DescribeTargetHealth(t.Context(), &elb.DescribeTargetHealthInput{TargetGroupArn: s.group})).TargetHealthDescriptions
		for _, d := range described {
			if d.TargetHealth.State != "healthy" {
				draining = append(draining, *d.Target.Id)
			}
		}
		equal(t, "described", len(described), 9)
		equal(t, "draining", draining, []string{ids[0], ids[4]})

		a.ok(a.register(s.group, ids[0], ids[9]))
		awaitCounts(map[sim.TargetState]int{sim.Healthy: 9, sim.Draining: 1})
		a.ok(a.setAttributes(s.group, deregistrationDelay, "0"))
		a.ok(a.deregister(s.group, ids[1], ids[7], ids[2]))
		awaitCounts(map[sim.TargetState]int{sim.Healthy: 6, sim.Draining: 1})
		equal(t, "reported", len(a.Report().LoadBalancers[0].Targets), 7)
		must(a.elb.DeleteListener(t.Context(), &elb.DeleteListenerInput{ListenerArn: s.listener}))
		awaitCounts(map[sim.TargetState]int{sim.Pending: 6})
	}
}

// post calls ELB without the SDK, whose cost would hide the simulator's. It takes keys and values in turn.
func post(cloud *awssim.Cloud, w http.ResponseWriter, action string, pairs ...string) {
	form := url.Values{"Action": {action}, "Version": {"2015-12-01"}}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	r := httptest.NewRequest(http.MethodPost, "/", nil)
	r.PostForm = form
	r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+awssim.AccessKeyID+"/20260101/"+awssim.Region+
		"/elasticloadbalancing/aws4_request, SignedHeaders=host, Signature="+strings.Repeat("0", 64))
	cloud.ServeHTTP(w, r)
}

func BenchmarkFiveMillionTargets(b *testing.B) {
	cloud := awssim.New(awssim.Options{Unprobed: true, Quotas: awssim.NoQuotas, Speedup: 100})
	cloud.SetRateLimitPercent(1e6)
	create := func(kind string, pairs ...string) (arn string) {
		w := httptest.NewRecorder()
		post(cloud, w, "Create"+kind, pairs...)
		_, arn, found := strings.Cut(w.Body.String(), "<"+kind+"Arn>")
		if !found {
			b.Fatal(w.Body)
		}
		arn, _, _ = strings.Cut(arn, "<")
		return arn
	}
	nodes, ids := launchFleet(cloud, 5000)
	var groups []string
	for i := range 1000 {
		name := fmt.Sprint("web", i)
		groups = append(groups, create("TargetGroup", "Name", name, "Protocol", "TCP", "Port", "30080", "VpcId", awssim.VPC))
		balancer := create("LoadBalancer", "Name", name, "Type", "network", "Subnets.member.1", "subnet-0000000000000000d",
			"Subnets.member.2", "subnet-0000000000000000e", "Subnets.member.3", "subnet-0000000000000000f")
		create("Listener", "LoadBalancerArn", balancer, "Protocol", "TCP", "Port", "80",
			"DefaultActions.member.1.Type", "forward", "DefaultActions.member.1.TargetGroupArn", groups[i])
	}
	if err := cloud.RegisterInAllGroups(nodes...); err != nil {
		b.Fatal(err)
	}
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)

	for _, action := range []string{"DescribeTargetHealth", "DeregisterTargets", "RegisterTargets"} {
		b.Run(action, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				pairs := []string{"TargetGroupArn", groups[i%len(groups)]}
				if action != "DescribeTargetHealth" {
					pairs = append(pairs, "Targets.member.1.Id", ids[i/len(groups)%len(ids)])
				}
				w := &httptest.ResponseRecorder{}
				if post(cloud, w, action, pairs...); w.Code != http.StatusOK {
					b.Fatalf("status %d", w.Code)
				}
			}
			b.ReportMetric(float64(memory.HeapAlloc>>20), "account-MiB")
		})
	}
}
