package providertest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/aws"
	"github.com/lameduck-lb/lameduck/providers/conformance"
)

const (
	awsCluster = "test"
	awsSpeedup = 100
)

// TestMain replaces the user's AWS settings. Each provider's config names its own
// simulator, and a call that ignored the config would meet a server that refuses it.
func TestMain(m *testing.M) {
	stray := httptest.NewServer(http.NotFoundHandler())
	defer stray.Close()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range awssim.New(awssim.Options{}).Access(stray.URL).Env {
		os.Setenv(name, value)
	}
	m.Run()
}

func TestAWSConformance(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.Harness { return newAWSAccount(t, awssim.Options{}) })
}

// awsAccount is a simulated account on loopback.
type awsAccount struct {
	*awssim.Cloud
	t   *testing.T
	url string
	// config is the text that new providers read.
	config string

	mu        sync.Mutex
	machines  byte
	log       []string
	intercept map[string]interceptor
}

// An interceptor stands between a provider and the cloud, for one call.
type interceptor func(w http.ResponseWriter, r *http.Request, cloud http.Handler)

func newAWSAccount(t *testing.T, options awssim.Options) *awsAccount {
	options.Cluster, options.Seed = awsCluster, 1
	if options.Speedup == 0 {
		options.Speedup = awsSpeedup
	}
	a := &awsAccount{Cloud: awssim.New(options), t: t, intercept: map[string]interceptor{}}
	server := httptest.NewServer(http.HandlerFunc(a.serve))
	t.Cleanup(server.Close)
	a.url = server.URL
	a.config = a.Access(server.URL).CloudConfig + fmt.Sprintf("[Lameduck]\nRateLimitPercent = %.0f\n", 100*options.Speedup)
	return a
}

func (a *awsAccount) serve(w http.ResponseWriter, r *http.Request) {
	action := r.PostFormValue("Action")
	a.mu.Lock()
	a.log = append(a.log, action)
	intercept := a.intercept[action]
	delete(a.intercept, action)
	a.mu.Unlock()
	if intercept != nil {
		intercept(w, r, a.Cloud)
	} else {
		a.ServeHTTP(w, r)
	}
}

func (a *awsAccount) interceptNext(action string, with interceptor) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.intercept[action] = with
}

// during returns the actions that work called, in order.
func (a *awsAccount) during(work func()) []string {
	a.mu.Lock()
	start := len(a.log)
	a.mu.Unlock()
	work()
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.log[start:])
}

func (a *awsAccount) NewProvider(cluster string) providers.Provider {
	a.t.Helper()
	config, err := aws.ParseConfig(strings.NewReader(a.config))
	must(a.t, err)
	provider, err := aws.New(a.t.Context(), config, cluster)
	must(a.t, err)
	return provider
}

func (a *awsAccount) Launch(node string) conformance.Machine {
	return a.launchIn(node, awssim.Placement{})
}

func (a *awsAccount) launchIn(node string, placement awssim.Placement) conformance.Machine {
	a.t.Helper()
	a.machines++
	address := netip.AddrFrom4([4]byte{172, 31, 100, a.machines})
	machine, err := a.LaunchIn(node, address, placement)
	must(a.t, err)
	return conformance.Machine{ProviderID: machine.ProviderID, Zone: machine.Zone, Address: address}
}

func (a *awsAccount) Stop(node string) { must(a.t, a.PowerOff(node)) }

func (a *awsAccount) SetProbeAnswer(node string, port int32, pass bool) {
	a.Cloud.SetProbeAnswer(node, int(port), pass)
}

func (a *awsAccount) Usage() conformance.Usage {
	report := a.Report()
	return conformance.Usage{Resources: report.Resources, Reads: report.Reads, Writes: report.Writes}
}

func (a *awsAccount) Balancer(owner providers.Owner) (conformance.Balancer, bool) {
	balancers := a.Report().LoadBalancers
	i := slices.IndexFunc(balancers, func(b sim.LoadBalancer) bool { return b.Service == owner.String() })
	if i < 0 {
		return conformance.Balancer{}, false
	}
	b := balancers[i]
	targets := map[string]providers.Health{}
	for _, target := range b.Targets {
		targets[target.Node] = providers.Health(target.State)
	}
	return conformance.Balancer{Address: b.Address, Internal: b.Internal, ProbePort: int32(b.Probe.Port), ProbePath: b.Probe.Path, Targets: targets}, true
}

func (a *awsAccount) Admits(owner providers.Owner, client netip.Addr, protocol corev1.Protocol, port int32) bool {
	return a.Cloud.Admits(owner.String(), client, string(protocol), int(port))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
