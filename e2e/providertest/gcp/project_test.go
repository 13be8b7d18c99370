package gcp

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/conformance"
	"github.com/lameduck-lb/lameduck/providers/gcp"
)

const (
	cluster = "test"
	speedup = 100
)

// discovery is the path of the document against which requests are checked.
var discovery string

// TestMain leads the SDK's default credentials away from the user's files, to a
// simulated metadata server. Every simulator takes its token.
func TestMain(m *testing.M) {
	// The go command that finds it needs the home directory.
	var err error
	if discovery, err = gcpsim.FindDiscovery("."); err != nil {
		panic(err)
	}
	issuer := gcpsim.New(gcpsim.Options{})
	metadata := httptest.NewServer(issuer)
	defer metadata.Close()
	for name, value := range issuer.Access(metadata.URL).Env {
		os.Setenv(name, value)
	}
	// The tests mostly wait, so more of them can run at once than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestConformance(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.Harness { return newProject(t, gcpsim.Options{}) })
}

// project is a simulated project on loopback.
type project struct {
	*gcpsim.Cloud
	t testing.TB
	// config is the text that new providers read.
	config   string
	machines int

	mu           sync.Mutex
	interceptors map[string]interceptor
}

// An interceptor stands between a provider and the cloud, for one call.
type interceptor func(w http.ResponseWriter, r *http.Request)

var _ conformance.Terminator = (*project)(nil)

func newProject(t testing.TB, options gcpsim.Options) *project {
	options.Cluster, options.Seed, options.Speedup, options.Discovery = cluster, 1, speedup, discovery
	p := &project{Cloud: gcpsim.New(options), t: t, interceptors: map[string]interceptor{}}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(server.Close)
	p.config = p.Access(server.URL).CloudConfig + fmt.Sprintf("[lameduck]\nrate-limit = %d\n", 20*speedup)
	return p
}

func (p *project) serve(w http.ResponseWriter, r *http.Request) {
	call := r.Method + " " + r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]
	p.mu.Lock()
	handle := p.interceptors[call]
	delete(p.interceptors, call)
	p.mu.Unlock()
	if handle == nil {
		handle = p.ServeHTTP
	}
	handle(w, r)
}

// interceptNext takes a call as its HTTP method and the last part of its path.
func (p *project) interceptNext(call string, with interceptor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interceptors[call] = with
	p.t.Cleanup(func() {
		if p.interceptors[call] != nil {
			p.t.Errorf("no call was %s", call)
		}
	})
}

func (p *project) NewProvider(cluster string) providers.Provider {
	p.t.Helper()
	config, err := gcp.ParseConfig(strings.NewReader(p.config))
	must(p.t, err)
	provider, err := gcp.New(p.t.Context(), config, cluster)
	must(p.t, err)
	return provider
}

// Launch puts all but two nodes in one zone, because the suite expects one write
// to remove several, and here that holds within a zone.
func (p *project) Launch(node string) conformance.Machine {
	zone, spread := map[string]string{"node1": gcpsim.ZoneA, "node2": gcpsim.ZoneB}[node]
	if !spread {
		zone = gcpsim.ZoneC
	}
	return p.launchIn(node, gcpsim.Placement{Zone: zone})
}

func (p *project) launchIn(node string, placement gcpsim.Placement) conformance.Machine {
	p.t.Helper()
	p.machines++
	subnet := map[string]byte{gcpsim.OtherSubnet: 1, gcpsim.ExternalIPv6Subnet: 2, gcpsim.InternalIPv6Subnet: 3}[placement.Subnet]
	address := netip.AddrFrom4([4]byte{10, subnet, byte(100 + p.machines/200), byte(2 + p.machines%200)})
	machine, err := p.LaunchIn(node, address, placement)
	must(p.t, err)
	return conformance.Machine{ProviderID: machine.ProviderID, Zone: machine.Zone, Address: address}
}

func (p *project) Stop(node string) { must(p.t, p.PowerOff(node)) }

func (p *project) Terminate(node string) { must(p.t, p.Cloud.Terminate(node)) }

func (p *project) SetProbeAnswer(node string, port int32, pass bool) {
	p.Cloud.SetProbeAnswer(node, int(port), pass)
}

func (p *project) Usage() conformance.Usage {
	report := p.Report()
	return conformance.Usage{Resources: report.Resources, Reads: report.Reads, Writes: report.Writes, FollowUps: p.FollowUps()}
}

func (p *project) Balancer(owner providers.Owner) (conformance.Balancer, bool) {
	for _, b := range p.Report().LoadBalancers {
		if b.Service == owner.String() {
			found := conformance.Balancer{Address: b.Address, Internal: b.Internal, ProbePort: int32(b.Probe.Port), ProbePath: b.Probe.Path}
			found.Targets = make(map[string]providers.Health, len(b.Targets))
			for _, target := range b.Targets {
				found.Targets[target.Node] = providers.Health(target.State)
			}
			return found, true
		}
	}
	return conformance.Balancer{}, false
}

func (p *project) Admits(owner providers.Owner, client netip.Addr, protocol corev1.Protocol, port int32) bool {
	return p.Cloud.Admits(owner.String(), client, string(protocol), int(port))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
