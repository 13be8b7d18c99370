//go:build linux

package agent_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/pires/go-proxyproto"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

var bothFamilies = []string{testnet.NodeIPv4, testnet.NodeIPv6}

// probeWithHeader claims other ports than it uses, which must change nothing.
func (r *rig) probeWithHeader(version byte, url string) (int, string) {
	return probe(&http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := r.balancer.Dial(ctx, network, address)
		if err == nil {
			_, err = proxyproto.HeaderProxyFromAddrs(version, conn.RemoteAddr(), conn.LocalAddr()).WriteTo(conn)
		}
		return conn, err
	}}, url)
}

func (r *rig) relaying() *rig {
	r.api.locked(func() { r.api.relayed = fmt.Sprint(healthprobe.DefaultPort, ",", servicePort) })
	return r
}

func (r *rig) expectRelayed(target string, want int) {
	r.t.Helper()
	for _, version := range []byte{1, 2} {
		testnet.Within(r.t, patience, fmt.Sprintf("%s answers %d after a v%d header", target, want, version), func() bool {
			status, _ := r.probeWithHeader(version, target)
			return status == want
		})
	}
}

func TestRootProbesWithAProxyHeaderAreRelayedOnListedPortsAlone(t *testing.T) {
	r := newRig(t).relaying().start()
	for _, ip := range bothFamilies {
		r.expectRelayed(url(ip, healthprobe.DefaultPort, "/healthz"), passes)
		r.expectRelayed(url(ip, servicePort, "/healthz"), passes)
		r.expect(0, url(ip, servicePort, "/healthz"), passes)
		r.expectRelayed(url(ip, otherPort, "/healthz"), http.StatusBadRequest)
	}
	r.noEndpoints.Store(true)
	r.expectRelayed(serviceHealth, fails)
	r.drain()
	r.expectRelayed(healthz, fails)
}

func TestRootBindingServesThePortByItsUpstreamAndDrainsWithNoNFTables(t *testing.T) {
	r := newRig(t)
	testnet.Must(t, r.kubeProxy.Close())
	var sick atomic.Bool
	r.serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if sick.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}), r.node.Listen("127.0.0.1:9879"))
	r.config.Bind, r.config.UpstreamURL = true, "http://127.0.0.1:9879/healthz"
	r.startWith()
	for _, ip := range bothFamilies {
		if body := r.expect(patience, url(ip, healthprobe.DefaultPort, "/healthz"), passes); !strings.Contains(body, `"nodeEligible":true`) {
			t.Errorf("%s is not kube-proxy's shape", body)
		}
	}
	r.expectRelayed(healthz, passes)
	r.expectCondition(healthprobe.ConditionRedirectFailing, "NET_ADMIN")

	sick.Store(true)
	r.expect(patience, healthz, fails)
	sick.Store(false)
	r.expect(patience, healthz, passes)

	r.drain()
	r.expect(patience, healthz, fails)
	r.expect(0, url(testnet.NodeIPv4, healthprobe.DefaultPort, "/livez"), passes)
}

func TestRootBindingGivesWayToWhatHoldsThePortUntilThatGoes(t *testing.T) {
	r := newRig(t)
	r.config.Bind = true
	r.start()
	if body := r.expect(patience, healthz, passes); !strings.Contains(body, `"lastUpdated":"2026-01-01T00:00:00Z"`) {
		t.Errorf("%s is not from kube-proxy", body)
	}
	testnet.Must(t, r.kubeProxy.Close())
	r.expect(patience, healthz, passes)
}

func TestRootARedirectThatAFirewallSwallowsIsWithdrawnAndReported(t *testing.T) {
	r := newRig(t).start()
	firewall := r.node.Nftables()
	chain := firewall.AddChain(&nftables.Chain{
		Table: firewall.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "firewall"}),
		Name:  "input", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookInput, Priority: nftables.ChainPriorityRef(10),
	})
	firewall.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: []expr.Any{
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2, DestRegister: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binaryutil.BigEndian.PutUint16(agent.DefaultPort)},
		&expr.Verdict{Kind: expr.VerdictDrop},
	}})
	testnet.Must(t, firewall.Flush())

	r.drain()
	testnet.Within(t, patience, "the agent has stepped in", func() bool { return r.flows() == healthprobe.ReasonNewFlows })
	r.expect(patience, healthz, passes)
	r.expectCondition(healthprobe.ConditionRedirectFailing, "host firewall")
	r.expectFlows(healthprobe.ReasonCannotFailProbes)
	r.expectAlways(1500*time.Millisecond, healthz, passes)
}

func (r *rig) expectTakenOver() {
	r.t.Helper()
	testnet.Within(r.t, patience, r.config.Instance+" has taken over", func() bool {
		return r.node.Do(func() error { return agent.Started(r.config.Instance) }) == nil
	})
}

func TestRootUpgradesDropNoProbeAndReadmitNoLeavingNode(t *testing.T) {
	for name, want := range map[string]int{"relaying": passes, "binding": passes, "leaving": fails} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).relaying()
			if r.config.Bind = name == "binding"; r.config.Bind {
				testnet.Must(t, r.kubeProxy.Close())
			}
			if want == fails {
				r.drain()
			}
			r.start().expectRelayed(healthz, want)

			probing, stop := context.WithCancel(t.Context())
			defer stop()
			sent := make(chan int, 1)
			go func() {
				count := 0
				for ; probing.Err() == nil; count++ {
					if status, body := r.probeWithHeader(2, healthz); status != want && probing.Err() == nil {
						t.Errorf("probe %d got %d %s", count, status, body)
					}
					time.Sleep(time.Millisecond)
				}
				sent <- count
			}()
			// The second upgrade goes back to the first table's name.
			for _, instance := range []string{"second", "third"} {
				old, exited := r.agent, r.exited
				r.config.Instance = instance
				r.launch(netAdmin)
				r.expectTakenOver()
				testnet.Must(t, old.Signal(syscall.SIGTERM))
				<-exited
			}
			time.Sleep(200 * time.Millisecond)
			stop()
			if count := <-sent; count == 0 {
				t.Error("no probe was sent")
			}
		})
	}
}

func TestRootAnAgentWaitsOutAPredecessorThatSharesNoPort(t *testing.T) {
	r := newRig(t)
	predecessor := r.serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok\n") }),
		r.node.Listen(hostPort("", agent.DefaultPort)))
	r.drain()
	r.config.Instance = "next"
	r.launch(netAdmin)
	r.expectTakenOver()
	if r.node.HasTable("lameduck") {
		t.Error("probes are redirected to the predecessor")
	}
	testnet.Must(t, predecessor.Close())
	r.expect(patience, healthz, fails)
}
