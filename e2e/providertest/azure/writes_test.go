package azure

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/providers"
)

func writesBalancer(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/loadBalancers/"+publicBalancer)
}

func TestFiftyServicesAtOnceShareAFewWrites(t *testing.T) {
	f := parallelFixture(t)
	specs := services(50)
	// The first write lasts until every Service has its IP, although ten workers
	// offer them, as in the controller. Two reads look for IPs, and one ends the write.
	const lookupsPerIP = 3
	offered := make(chan struct{})
	f.interceptWith(func(_ http.ResponseWriter, r *http.Request) bool {
		if writesBalancer(r) {
			<-offered
		}
		return false
	})
	err := each(specs, 10, func(spec providers.Spec) error {
		plan, err := f.provider.Plan(spec)
		if err == nil {
			_, err = f.provider.Ensure(t.Context(), plan)
		}
		return err
	})
	err = errors.Join(err, poll(func() (bool, error) { return f.Calls()[azuresim.GetPublicIP] < lookupsPerIP*len(specs), nil }))
	close(offered)
	must(t, err)
	f.ensureAll(specs)
	f.setAllTargets(specs, "node1", "node2")

	calls, addresses := f.Calls(), map[string]bool{}
	for _, spec := range specs {
		b, _ := f.Balancer(spec.Owner)
		addresses[b.Address] = true
		f.wantAdmitted(spec, client, true)
	}
	if len(addresses) != len(specs) || calls[azuresim.PutLoadBalancer] > 5 || calls[azuresim.PutPool] != 1 || calls[azuresim.PutSecurityRule] != len(specs) {
		t.Errorf("%d addresses after the calls %v", len(addresses), calls)
	}
	t.Logf("%d balancer writes", calls[azuresim.PutLoadBalancer])
	must(t, each(specs, len(specs), f.delete))
	f.wantNothingLeft()
}

func TestMembersAndAdminStatesSurviveBalancerWrites(t *testing.T) {
	t.Parallel()
	for _, quirks := range []azuresim.Quirks{{}, {DropUnechoedMembers: true}, {DropUnechoedMembers: true, DropInlineAddresses: true}} {
		t.Run(fmt.Sprint(quirks), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, azuresim.Options{Quirks: quirks})
			f.serve(service("shop"), "node1", "node2")
			f.setTargets(service("shop"), "node1", "-node2")
			f.restart()
			calls := f.callsDuring(func() {
				f.ensure(service("other"))
				must(t, f.delete(service("other")))
			})
			f.wantMembers("node1", "-node2")
			if calls[azuresim.PutPool] > 0 {
				t.Errorf("the pool had to be mended: %v", calls)
			}
		})
	}
}

func TestMembersThatABalancerWriteLosesArePutBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, azuresim.Options{Quirks: azuresim.Quirks{DropUnechoedMembers: true}})
	f.serve(service("shop"), "node1", "node2")
	f.setTargets(service("shop"), "node1", "-node2")
	f.interceptWith(func(_ http.ResponseWriter, r *http.Request) bool {
		if writesBalancer(r) {
			rewrite(t, r, func(b *armnetwork.LoadBalancer) {
				b.Properties.BackendAddressPools[0].Properties.LoadBalancerBackendAddresses = nil
			})
		}
		return false
	})
	f.ensure(service("other"))
	f.wantMembers("node1", "-node2")
}

func TestAWriteThatLosesToAnotherProcessLosesNoUpdate(t *testing.T) {
	t.Parallel()
	for name, exists := range map[string]bool{"creating": false, "changing": true} {
		t.Run(name, func(t *testing.T) {
			f := parallelFixture(t)
			want := []string{"default/ours", "default/theirs"}
			if exists {
				f.ensure(service("was"))
				want = append(want, "default/was")
			}
			former := *f
			former.restart()
			var raced atomic.Bool
			f.interceptWith(func(_ http.ResponseWriter, r *http.Request) bool {
				if writesBalancer(r) && !raced.Swap(true) {
					if _, err := former.tryEnsure(service("theirs")); err != nil {
						t.Error(err)
					}
				}
				return false
			})
			f.ensure(service("ours"))
			var got []string
			for _, b := range f.Report().LoadBalancers {
				got = append(got, b.Service)
			}
			if !slices.Equal(got, want) {
				t.Errorf("the cloud has %v, want %v", got, want)
			}
		})
	}
}

var everyWrite = []string{
	azuresim.PutPublicIP, azuresim.PutLoadBalancer, azuresim.PutSecurityRule, azuresim.PutPool,
	azuresim.DeleteLoadBalancer, azuresim.DeleteSecurityRule, azuresim.DeletePublicIP,
}

func TestEveryWriteOutlastsContention(t *testing.T) {
	t.Parallel()
	failTwice := func(status int, code string) func(*fixture, string) {
		return func(f *fixture, call string) { f.FailNext(call, azuresim.Fault{Status: status, Code: code}, 2) }
	}
	for name, disturb := range map[string]func(*fixture, string){
		"cancellation": func(f *fixture, call string) { f.CancelNext(call); f.CancelNext(call) },
		"409":          failTwice(http.StatusConflict, "AnotherOperationInProgress"),
		"412":          failTwice(http.StatusPreconditionFailed, "PreconditionFailed"),
		"429":          failTwice(http.StatusTooManyRequests, "RetryableError"),
		"500":          failTwice(http.StatusInternalServerError, "InternalServerError"),
	} {
		t.Run(name, func(t *testing.T) {
			f := parallelFixture(t)
			for _, call := range everyWrite {
				disturb(f, call)
			}
			spec := service("shop")
			f.serve(spec, "node1")
			f.wantAdmitted(spec, client, true)
			must(t, f.delete(spec))
			f.wantNothingLeft()
			for _, call := range everyWrite {
				if got := f.Calls()[call]; got != 3 {
					t.Errorf("%s was called %d times, want 3", call, got)
				}
			}
		})
	}
}

func TestRetriesAreBounded(t *testing.T) {
	t.Parallel()
	for code, tries := range map[string]int{"RetryableError": 10, "SubscriptionRequestsThrottled": 3} {
		t.Run(code, func(t *testing.T) {
			f := parallelFixture(t)
			spec := service("shop")
			f.ensure(spec)
			f.FailNext(azuresim.PutPool, azuresim.Fault{Status: http.StatusTooManyRequests, Code: code}, tries)
			if err := f.provider.SetTargets(t.Context(), spec.Owner, f.targets("node1")); err == nil || f.Calls()[azuresim.PutPool] != tries {
				t.Fatalf("got %v after %d tries, want an error after %d", err, f.Calls()[azuresim.PutPool], tries)
			}
			f.setTargets(spec, "node1")
			f.wantMembers("node1")
		})
	}
}

func TestRetryAfterHoldsBackEveryCaller(t *testing.T) {
	f := parallelFixture(t)
	f.serve(service("shop"), "node1")
	f.FailNext(azuresim.GetLoadBalancer, azuresim.Fault{Status: http.StatusTooManyRequests, Code: "TooManyRequests", RetryAfter: speedup * time.Hour}, 1)
	calls := f.callsDuring(func() {
		if _, err := f.provider.List(t.Context()); err == nil {
			t.Error("the throttled call succeeded")
		}
		if _, err := f.provider.List(soon(t)); err == nil {
			t.Error("the next call succeeded")
		}
	})
	if len(calls) != 1 || calls[azuresim.GetLoadBalancer] != 1 {
		t.Errorf("got the calls %v, want only the throttled one", calls)
	}
}

func TestADrainGoesAheadOfWaitingFrontendWork(t *testing.T) {
	f := parallelFixture(t)
	spec := service("shop")
	f.serve(spec, "node1", "node2")
	running, release := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(running); <-release })
	f.interceptWith(func(_ http.ResponseWriter, r *http.Request) bool {
		if writesBalancer(r) {
			hold()
		}
		return false
	})
	writes := f.writesDuring(func() {
		for _, name := range []string{"running", "waiting"} {
			plan, err := f.provider.Plan(service(name))
			must(t, err)
			_, err = f.provider.Ensure(t.Context(), plan)
			must(t, err)
			<-running
		}
		if err := f.provider.SetTargets(soon(t), spec.Owner, f.targets("node1", "-node2")); err == nil {
			t.Error("the pool was written during the balancer's write")
		}
		close(release)
		f.ensureAll([]providers.Spec{service("running"), service("waiting")})
	})
	writes = slices.DeleteFunc(writes, func(write string) bool { return !strings.Contains(write, "/loadBalancers/") })
	if len(writes) != 3 || !strings.Contains(writes[1], "/backendAddressPools/") {
		t.Errorf("got %v, want the pool's write between the balancer's two", writes)
	}
	f.wantMembers("node1", "-node2")
}

func TestRulesAndProbesAreAsAskedAndAreMended(t *testing.T) {
	f := parallelFixture(t)
	plain, tuned := service("plain"), service("tuned", "load-balancer-tcp-idle-timeout", "30", "load-balancer-disable-tcp-reset", "true")
	tuned.Local, tuned.ClientIPAffinity, tuned.Probe.Port = true, true, 31999
	check := func() {
		t.Helper()
		f.ensureAll([]providers.Spec{plain, tuned})
		var got []string
		balancer := f.readBalancer().Properties
		for _, rule := range balancer.LoadBalancingRules {
			p := rule.Properties
			got = append(got, fmt.Sprintln(*rule.Name, *p.EnableFloatingIP, *p.DisableOutboundSnat, *p.EnableTCPReset, *p.IdleTimeoutInMinutes, *p.LoadDistribution))
		}
		for _, probe := range balancer.Probes {
			p := probe.Properties
			got = append(got, fmt.Sprintln(*p.Protocol, *p.Port, *p.IntervalInSeconds, *p.ProbeThreshold, *p.NoHealthyBackendsBehavior))
		}
		want := []string{
			"Http 10256 5 2 AllProbedUp\n", "Http 31999 5 2 AllProbedDown\n",
			"uid-plain_v4_tcp_80 true true true 4 Default\n", "uid-tuned_v4_tcp_80 true true false 30 SourceIP\n",
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	check()
	f.editBalancer(func(b *armnetwork.LoadBalancer) {
		b.Tags["team"] = new("web")
		b.Properties.Probes[0].Properties.ProbeThreshold = new(int32(9))
		b.Properties.LoadBalancingRules = b.Properties.LoadBalancingRules[:1]
	})
	check()
	if f.readBalancer().Tags["team"] == nil {
		t.Error("a person's tag was lost")
	}
}
