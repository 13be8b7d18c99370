package providertest

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestAWSNodeRulesDoNotGrowWithServices(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{PageSize: 20})
	var specs []providers.Spec
	for i := range int32(20) {
		spec := service(fmt.Sprint("shop", i),
			providers.Port{Protocol: corev1.ProtocolTCP, Port: 80, NodePort: 29990 + i},
			providers.Port{Protocol: corev1.ProtocolUDP, Port: 53, NodePort: 32760 + i})
		if i%2 == 1 {
			spec.Local, spec.Probe.Port = true, 40000+i
		}
		must(t, a.ensure(spec))
		must(t, a.setTargets(spec, "node1"))
		specs = append(specs, spec)
	}
	want := []string{"tcp 10256-10256", "tcp 29990-40019", "udp 30000-32779"}
	if diff := cmp.Diff(want, a.ourRules(awssim.NodeSecurityGroup)); diff != "" {
		t.Error(diff)
	}
	for _, spec := range specs {
		a.awaitHealthy(spec, "node1")
		a.wantAdmitted(spec)
		must(t, a.delete(spec))
	}
	a.wantResources(0)
}

func TestAWSOpensTheGroupOfANodeThatJoinsLater(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.serve(spec, "node1")
	pool, err := a.ec2.CreateSecurityGroup(t.Context(), &ec2.CreateSecurityGroupInput{GroupName: new("pool"), Description: new("pool"), VpcId: new(awssim.VPC)})
	must(t, err)
	a.addNode("node2", awssim.Placement{SecurityGroups: []string{*pool.GroupId}})
	// The simulator gives every machine the usual group too, so the reply is made to leave it out.
	a.interceptNext("DescribeInstances", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprintf(w, `<DescribeInstancesResponse><reservationSet><item><instancesSet><item><instanceId>%s</instanceId>
			<groupSet><item><groupId>%s</groupId></item></groupSet></item></instancesSet></item></reservationSet></DescribeInstancesResponse>`,
			a.nodes["node2"].Instance, *pool.GroupId)
	})
	must(t, a.setTargets(spec, "node1", "node2"))
	if diff := cmp.Diff([]string{"tcp 10256-10256", "tcp 30000-32767"}, a.ourRules(*pool.GroupId)); diff != "" {
		t.Error(diff)
	}

	a.restart()
	must(t, a.delete(spec))
	if rules := a.ourRules(*pool.GroupId); len(rules) > 0 {
		t.Errorf("rules are left: %v", rules)
	}
	a.wantResources(1)
}

func TestAWSLeavesTheUsersNodeRulesAlone(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.authorize(new(awssim.NodeSecurityGroup), tcpRule(30000, 32767, "10.0.0.0/8"))
	before := a.securityGroup("group-id", awssim.NodeSecurityGroup).IpPermissions
	a.serve(spec, "node1")
	must(t, a.delete(spec))
	if after := a.securityGroup("group-id", awssim.NodeSecurityGroup).IpPermissions; len(after) != len(before) {
		t.Errorf("the group went from %d permissions to %d", len(before), len(after))
	}
	a.wantResources(1)
}

func TestAWSLetsTheUserKeepTheNodeRules(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.config += "[Global]\nDisableSecurityGroupIngress = true\n"
	a.restart()
	must(t, a.ensure(spec))
	must(t, a.setTargets(spec, "node1"))
	must(t, a.ensure(spec))
	if rules := a.ourRules(awssim.NodeSecurityGroup); len(rules) > 0 || a.Calls()["DescribeInstances"] > 0 {
		t.Errorf("the provider read the instances or made the rules %v", rules)
	}

	a.authorize(new(awssim.NodeSecurityGroup), tcpRule(1024, 65535, *a.backendGroup()))
	a.awaitHealthy(spec, "node1")
	must(t, a.delete(spec))
	// The user's rule stays, and so must the group that it names.
	a.wantResources(2)
	a.serve(spec, "node1")
}

func TestAWSNamesTheQuotaWhenTheNodesGroupIsFull(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{Quotas: awssim.Quotas{RulesPerSecurityGroup: 3}})
	serving, added := service("serving", web), service("added", dns)
	a.serve(serving, "node1")
	must(t, a.ensure(added))
	wantReason(t, a.setTargets(added, "node1"), providers.ReasonQuotaExceeded, "rules per security group")
	wantReason(t, a.ensure(added), providers.ReasonQuotaExceeded, awssim.NodeSecurityGroup)
	a.wantAdmitted(serving)

	a.SetQuotas(awssim.Quotas{})
	a.serve(added, "node1")
}

func hostRanges(first, count byte) (ranges []netip.Prefix) {
	for i := range count {
		ranges = append(ranges, netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, first + i}), 32))
	}
	return ranges
}

func TestAWSSourceRangesCloseEvenAtTheQuota(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	admitted := func(ranges []netip.Prefix) int {
		return len(slices.DeleteFunc(slices.Clone(ranges), func(r netip.Prefix) bool { return !a.Admits(spec.Owner, r.Addr(), web.Protocol, web.Port) }))
	}
	a.serve(spec, "node1")

	spec.SourceRanges = hostRanges(0, 70)
	wantReason(t, a.ensure(spec), providers.ReasonQuotaExceeded, "rules per security group")
	if got := admitted(spec.SourceRanges); got != 59 || a.Admits(spec.Owner, client, web.Protocol, web.Port) {
		t.Errorf("want the 59 ranges that fit and nobody else, got %d", got)
	}

	spec.SourceRanges = hostRanges(100, 50)
	must(t, a.ensure(spec))
	if now, old := admitted(spec.SourceRanges), admitted(hostRanges(0, 70)); now != 50 || old != 0 {
		t.Errorf("%d new and %d old ranges are admitted", now, old)
	}
}

func TestAWSNarrowsRangesEvenIfTheRestOfAnEditFails(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{})
	a.serve(service("shop", web), "node1")
	a.Deny("CreateListener")
	edited := service("shop", tls)
	edited.SourceRanges = hostRanges(1, 1)
	wantReason(t, a.ensure(edited), providers.ReasonPermissionDenied, "CreateListener")
	if !a.Admits(edited.Owner, edited.SourceRanges[0].Addr(), web.Protocol, web.Port) || a.Admits(edited.Owner, client, web.Protocol, web.Port) {
		t.Error("the old port must serve the new range, and only that")
	}
}

func TestAWSKeepsNodeRulesForABalancerMadeWhileTheLastOneGoes(t *testing.T) {
	t.Parallel()
	a, going, coming := newAWSTest(t, awssim.Options{}), service("going", web), service("coming", tls)
	a.serve(going, "node1")
	created := make(chan error, 1)
	// Listing every balancer is Delete's last look before it removes the rules.
	var atLastLook interceptor
	atLastLook = func(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
		cloud.ServeHTTP(w, r)
		if r.PostForm.Has("Names.member.1") {
			a.interceptNext("DescribeLoadBalancers", atLastLook)
			return
		}
		go func() { created <- errors.Join(a.ensure(coming), a.setTargets(coming, "node1")) }()
		// The reply waits long enough for a creation that nothing holds back.
		time.Sleep(500 * time.Millisecond)
	}
	a.interceptNext("DescribeLoadBalancers", atLastLook)
	must(t, a.delete(going))
	must(t, <-created)
	a.awaitHealthy(coming, "node1")
	a.wantAdmitted(coming)
}

func TestAWSKeepsNodeRulesForABalancerWhoseGroupLostItsTags(t *testing.T) {
	t.Parallel()
	a, staying, going := newAWSTest(t, awssim.Options{}), service("staying", web), service("going", tls)
	a.serve(staying, "node1")
	a.untag(*a.clientGroup())
	a.restart()
	a.serve(going, "node1")
	must(t, a.delete(going))
	a.wantAdmitted(staying)
}
