package gcp

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	annotationType         = "networking.gke.io/load-balancer-type"
	annotationSubnet       = "networking.gke.io/load-balancer-subnet"
	annotationAddresses    = "networking.gke.io/load-balancer-ip-addresses"
	annotationGlobalAccess = "networking.gke.io/internal-load-balancer-allow-global-access"
	annotationWeighted     = "networking.gke.io/weighted-load-balancing"
	annotationTier         = "cloud.google.com/network-tier"

	region    = gcpsim.Project + "/regions/" + gcpsim.Region
	addresses = region + "/addresses"
	rules     = region + "/forwardingRules"
	services  = region + "/backendServices"
	checks    = region + "/healthChecks"
	firewalls = gcpsim.Project + "/global/firewalls"
	network   = "projects/" + gcpsim.Project + "/global/networks/" + gcpsim.Network

	attach = "compute.networkEndpointGroups.attachNetworkEndpoints"
	detach = "compute.networkEndpointGroups.detachNetworkEndpoints"
)

var (
	client  = netip.MustParseAddr("203.0.113.10")
	client6 = netip.MustParseAddr("2001:db8::10")

	web = providers.Port{Protocol: corev1.ProtocolTCP, Port: 80}
	tls = providers.Port{Protocol: corev1.ProtocolTCP, Port: 443}
	dns = providers.Port{Protocol: corev1.ProtocolUDP, Port: 53}
)

type health = map[string]providers.Health

// fixture is a provider in a project, and a person who looks or meddles.
type fixture struct {
	*project
	provider providers.Provider
	// subnet is where new nodes go.
	subnet string
	nodes  map[string]providers.Target
	// published is what every plan says.
	published bool
}

func newFixture(t testing.TB, options gcpsim.Options) *fixture {
	p := newProject(t, options)
	return &fixture{project: p, provider: p.NewProvider(cluster), subnet: options.Subnet, nodes: map[string]providers.Target{}}
}

// inParallel runs each case in a project of its own.
func inParallel[Case any](t *testing.T, options gcpsim.Options, cases map[string]Case, run func(*fixture, Case)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newFixture(t, options), c)
		})
	}
}

func service(name string, ports ...providers.Port) providers.Spec {
	return providers.Spec{
		Owner:        providers.Owner{Namespace: "default", Name: name, UID: types.UID("uid-" + name)},
		Probe:        healthprobe.Probe{Port: healthprobe.DefaultPort},
		Ports:        ports,
		Families:     []corev1.IPFamily{corev1.IPv4Protocol},
		SourceRanges: ranges("0.0.0.0/0"),
		Annotations:  map[string]string{},
		DrainTimeout: 50 * time.Minute,
	}
}

func internal(spec providers.Spec) providers.Spec {
	spec.Annotations[annotationType] = "Internal"
	return spec
}

func dualStack(spec providers.Spec) providers.Spec {
	spec.Families, spec.RequireAllFamilies = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}, true
	spec.SourceRanges = ranges("0.0.0.0/0", "::/0")
	return spec
}

func ranges(cidrs ...string) (prefixes []netip.Prefix) {
	for _, cidr := range cidrs {
		prefixes = append(prefixes, netip.MustParsePrefix(cidr))
	}
	return prefixes
}

func (f *fixture) restart() { f.provider = f.NewProvider(cluster) }

func (f *fixture) addNode(node string, placement gcpsim.Placement) {
	placement.DualStack = placement.Subnet == gcpsim.ExternalIPv6Subnet || placement.Subnet == gcpsim.InternalIPv6Subnet
	instance, err := f.provider.Instance(f.launchIn(node, placement).ProviderID)
	must(f.t, err)
	f.nodes[node] = providers.Target{Instance: instance}
}

// targets launches the nodes that are new, all in one zone.
func (f *fixture) targets(nodes ...string) (targets []providers.Target) {
	for _, node := range nodes {
		if _, found := f.nodes[node]; !found {
			f.addNode(node, gcpsim.Placement{Zone: gcpsim.ZoneA, Subnet: f.subnet})
		}
		targets = append(targets, f.nodes[node])
	}
	return targets
}

// ensure returns the balancer's addresses.
func (f *fixture) ensure(spec providers.Spec) (ips []string, err error) {
	plan, err := f.provider.Plan(spec)
	if err != nil {
		return nil, err
	}
	plan.Published = f.published
	status, err := f.provider.Ensure(f.t.Context(), plan)
	for _, ingress := range status.Ingress {
		if ips = append(ips, ingress.IP); *ingress.IPMode != corev1.LoadBalancerIPModeVIP {
			f.t.Errorf("%s has the ipMode %s", ingress.IP, *ingress.IPMode)
		}
	}
	return ips, err
}

func (f *fixture) setTargets(spec providers.Spec, nodes ...string) error {
	return f.provider.SetTargets(f.t.Context(), spec.Owner, f.targets(nodes...))
}

func (f *fixture) serve(spec providers.Spec, nodes ...string) (ips []string) {
	f.t.Helper()
	ips, err := f.ensure(spec)
	must(f.t, err)
	f.converge(spec, nodes...)
	return ips
}

// converge does what the controller does, until the nodes are healthy and no other takes flows.
func (f *fixture) converge(spec providers.Spec, nodes ...string) {
	f.t.Helper()
	want := health{}
	for _, node := range nodes {
		want[node] = providers.Healthy
	}
	f.eventually(func() error {
		_, err := f.provider.Observe(f.t.Context(), spec.Owner)
		if err = errors.Join(err, f.setTargets(spec, nodes...)); err != nil {
			return err
		}
		b, _ := f.Balancer(spec.Owner)
		maps.DeleteFunc(b.Targets, func(_ string, h providers.Health) bool { return h == providers.Draining })
		if !maps.Equal(b.Targets, want) {
			return fmt.Errorf("the targets are %v, want %v", b.Targets, want)
		}
		return nil
	})
}

func (f *fixture) observe(spec providers.Spec, node string) providers.Health {
	f.t.Helper()
	observation, err := f.provider.Observe(f.t.Context(), spec.Owner)
	must(f.t, err)
	return observation.Targets[f.nodes[node].Instance]
}

// await only observes.
func (f *fixture) await(spec providers.Spec, node string, want providers.Health) {
	f.t.Helper()
	f.eventually(func() error {
		if got := f.observe(spec, node); got != want {
			return fmt.Errorf("%s is %q, want %s", node, got, want)
		}
		return nil
	})
}

func (f *fixture) delete(spec providers.Spec) error {
	return f.provider.Delete(f.t.Context(), spec.Owner)
}

func (f *fixture) eventually(check func() error) {
	f.t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			f.t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// during counts the calls that work makes, apart from polls of operations.
func (f *fixture) during(work func()) map[string]int {
	before := f.Calls()
	work()
	calls := map[string]int{}
	for method, count := range f.Calls() {
		if count > before[method] && !strings.Contains(method, "Operations.") {
			calls[method] = count - before[method]
		}
	}
	return calls
}

func (f *fixture) wantNoWrites(work func()) {
	f.t.Helper()
	before := f.Usage().Writes
	if calls := f.during(work); f.Usage().Writes != before {
		f.t.Errorf("there are writes among %v", calls)
	}
}

func (f *fixture) wantEqual(what string, got, want any) {
	f.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		f.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) wantResources(want int) {
	f.t.Helper()
	f.wantEqual("resources", f.Usage().Resources, want)
}

func (f *fixture) wantAdmitted(spec providers.Spec, client netip.Addr, want bool, ports ...providers.Port) {
	f.t.Helper()
	for _, port := range ports {
		f.wantEqual(fmt.Sprintf("admission of %v to %s port %d", client, port.Protocol, port.Port), f.Admits(spec.Owner, client, port.Protocol, port.Port), want)
	}
}

func (f *fixture) wantReason(err error, reason providers.Reason, mention string) {
	f.t.Helper()
	if refusal, ok := errors.AsType[*providers.Error](err); !ok || refusal.Reason != reason || !strings.Contains(refusal.Message, mention) {
		f.t.Fatalf("got error %v, want reason %s and a mention of %q", err, reason, mention)
	}
}

func (f *fixture) wantRefused(spec providers.Spec, reason providers.Reason, mention string) {
	f.t.Helper()
	_, err := f.ensure(spec)
	f.wantReason(err, reason, mention)
}
