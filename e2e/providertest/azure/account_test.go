package azure

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/azure"
	"github.com/lameduck-lb/lameduck/providers/conformance"
)

const (
	cluster = "test"
	speedup = 100
)

// TestMain replaces the user's Azure settings before any client exists, so that
// every token comes from a simulator.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if prefix, _, _ := strings.Cut(name, "_"); slices.Contains([]string{"AZURE", "IDENTITY", "MSI", "IMDS"}, prefix) {
			os.Unsetenv(name)
		}
	}
	issuer := azuresim.New(azuresim.Options{})
	identity, entra := httptest.NewServer(issuer), httptest.NewTLSServer(issuer)
	defer identity.Close()
	defer entra.Close()

	folder, err := os.MkdirTemp("", "entra")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(folder)
	roots := filepath.Join(folder, "roots.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: entra.Certificate().Raw}), 0o600); err != nil {
		log.Panic(err)
	}
	env := issuer.Access(identity.URL).Env
	env["AZURE_AUTHORITY_HOST"], env["SSL_CERT_FILE"] = entra.URL, roots
	for name, value := range env {
		os.Setenv(name, value)
	}
	m.Run()
}

func TestConformance(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.Harness {
		return newAccount(t, azuresim.Options{Quirks: azuresim.Quirks{DropUnechoedMembers: true, DropInlineAddresses: true}})
	})
}

// account is a simulated subscription on loopback.
type account struct {
	*azuresim.Cloud
	t   testing.TB
	url string
	// config holds the keys that new providers read.
	config map[string]any

	mu       sync.Mutex
	machines byte
	// writes holds the method and path of each request that changes something.
	writes    []string
	intercept interceptor
}

// An interceptor sees each request first, and returns true if it has answered.
type interceptor func(w http.ResponseWriter, r *http.Request) bool

func newAccount(t testing.TB, options azuresim.Options) *account {
	options.Cluster, options.Seed, options.Speedup = cluster, 1, speedup
	a := &account{Cloud: azuresim.New(options), t: t}
	// It stays up until the process ends: a health call may outlive its test, and
	// must not reach whoever gets the port next.
	server := httptest.NewServer(http.HandlerFunc(a.serve))
	a.url = server.URL
	must(t, json.Unmarshal([]byte(a.Access(server.URL).CloudConfig), &a.config))
	a.config["lameduck"] = map[string]int{"rateLimitPercent": 100 * speedup}
	return a
}

func (a *account) serve(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	if r.Method == http.MethodPut || r.Method == http.MethodDelete {
		a.writes = append(a.writes, r.Method+" "+r.URL.Path)
	}
	intercept := a.intercept
	a.mu.Unlock()
	if intercept == nil || !intercept(w, r) {
		a.ServeHTTP(w, r)
	}
}

func (a *account) interceptWith(intercept interceptor) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.intercept = intercept
}

// writesDuring returns the writes that work made, in order.
func (a *account) writesDuring(work func()) []string {
	a.mu.Lock()
	a.writes = nil
	a.mu.Unlock()
	work()
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.writes)
}

// callsDuring counts the calls that work made.
func (a *account) callsDuring(work func()) map[string]int {
	before := a.Calls()
	work()
	calls := a.Calls()
	for call := range calls {
		calls[call] -= before[call]
	}
	maps.DeleteFunc(calls, func(_ string, count int) bool { return count == 0 })
	return calls
}

func (a *account) NewProvider(cluster string) providers.Provider {
	a.t.Helper()
	text, err := json.Marshal(a.config)
	must(a.t, err)
	config, err := azure.ParseConfig(bytes.NewReader(text))
	must(a.t, err)
	provider, err := azure.New(a.t.Context(), config, cluster)
	must(a.t, err)
	return provider
}

func (a *account) Launch(node string) conformance.Machine {
	a.machines++
	return a.launchAt(node, netip.AddrFrom4([4]byte{10, 0, 100, a.machines}))
}

// launchAt makes every other machine a standalone one.
func (a *account) launchAt(node string, address netip.Addr) conformance.Machine {
	a.t.Helper()
	machine, err := a.LaunchIn(node, address, azuresim.Placement{Standalone: a.machines%2 == 0, IPv6: ipv6Of(address)})
	must(a.t, err)
	return conformance.Machine{ProviderID: machine.ProviderID, Zone: machine.Zone, Address: address}
}

func ipv6Of(address netip.Addr) netip.Addr {
	octets := netip.MustParseAddr("fd00:10::100:0").As16()
	octets[15] = address.As4()[3]
	return netip.AddrFrom16(octets)
}

func (a *account) Stop(node string) { must(a.t, a.PowerOff(node)) }

func (a *account) SetProbeAnswer(node string, port int32, pass bool) {
	a.Cloud.SetProbeAnswer(node, int(port), pass)
}

// Usage leaves out health calls, which change nothing although Azure meters
// them as writes, and the polls for them, since both go on after Observe returns.
func (a *account) Usage() conformance.Usage {
	usage := conformance.Usage{Resources: a.Report().Resources}
	var calls map[string]int
	for !maps.Equal(calls, a.Calls()) || calls == nil {
		calls, usage.FollowUps = a.Calls(), a.FollowUps()
	}
	usage.FollowUps -= calls[azuresim.GetOperationResult]
	for call, count := range calls {
		switch {
		case call == azuresim.RuleHealth || call == azuresim.GetOperationResult:
		case strings.HasPrefix(call, "Put") || strings.HasPrefix(call, "Delete"):
			usage.Writes += count
		default:
			usage.Reads += count
		}
	}
	return usage
}

func (a *account) Balancer(owner providers.Owner) (conformance.Balancer, bool) {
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

func (a *account) Admits(owner providers.Owner, client netip.Addr, protocol corev1.Protocol, port int32) bool {
	b, found := a.Balancer(owner)
	return found && a.Cloud.Admits(client, netip.AddrPortFrom(netip.MustParseAddr(b.Address), uint16(port)), string(protocol))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rewrite changes the balancer that a request carries.
func rewrite(t *testing.T, r *http.Request, edit func(*armnetwork.LoadBalancer)) {
	var balancer armnetwork.LoadBalancer
	if err := json.NewDecoder(r.Body).Decode(&balancer); err != nil {
		t.Error(err)
		return
	}
	edit(&balancer)
	text, err := json.Marshal(balancer)
	if err != nil {
		t.Error(err)
	}
	r.Body = io.NopCloser(bytes.NewReader(text))
}

// soon is for a call that cannot finish.
func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
