package azure

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

var (
	client    = netip.MustParseAddr("203.0.113.10")
	neighbour = netip.MustParseAddr("10.0.7.7")

	web = providers.Port{Protocol: corev1.ProtocolTCP, Port: 80}
	tls = providers.Port{Protocol: corev1.ProtocolTCP, Port: 443}
	dns = providers.Port{Protocol: corev1.ProtocolUDP, Port: 53}

	publicBalancer = fmt.Sprintf("lameduck-%.8x", sha256.Sum256([]byte(cluster)))
)

// fixture is a provider in an account, and the SDK for a person who looks or meddles.
type fixture struct {
	*account
	provider providers.Provider
	sdk      *armnetwork.ClientFactory
	nodes    map[string]providers.Target
	// published is what every plan says.
	published bool
}

type simulatorToken struct{}

func (simulatorToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: azuresim.Token, ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func newFixture(t testing.TB, options azuresim.Options) *fixture {
	a := newAccount(t, options)
	sdk, err := armnetwork.NewClientFactory(azuresim.Subscription, simulatorToken{}, &arm.ClientOptions{
		DisableRPRegistration: true,
		ClientOptions: policy.ClientOptions{InsecureAllowCredentialWithHTTP: true, Cloud: cloud.Configuration{
			Services: map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: a.url, Audience: a.url}},
		}},
	})
	must(t, err)
	return &fixture{account: a, provider: a.NewProvider(cluster), sdk: sdk, nodes: map[string]providers.Target{}}
}

func parallelFixture(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, azuresim.Options{})
}

// service takes annotations as pairs of a key after "azure-" and a value.
func service(name string, annotations ...string) providers.Spec {
	spec := providers.Spec{
		Owner:        providers.Owner{Namespace: "default", Name: name, UID: types.UID("uid-" + name)},
		Ports:        []providers.Port{web},
		SourceRanges: ranges("0.0.0.0/0"),
		Families:     []corev1.IPFamily{corev1.IPv4Protocol},
		Probe:        healthprobe.Probe{Port: healthprobe.DefaultPort, Path: healthprobe.DefaultPath},
		Annotations:  map[string]string{},
	}
	for i := 0; i < len(annotations); i += 2 {
		spec.Annotations["service.beta.kubernetes.io/azure-"+annotations[i]] = annotations[i+1]
	}
	return spec
}

func internal(name string, annotations ...string) providers.Spec {
	return service(name, append(annotations, "load-balancer-internal", "true")...)
}

func services(count int) (specs []providers.Spec) {
	for i := range count {
		specs = append(specs, service(fmt.Sprint("shop", i)))
	}
	return specs
}

func withFamilies(spec providers.Spec, families ...corev1.IPFamily) providers.Spec {
	spec.Families, spec.SourceRanges = families, ranges("0.0.0.0/0", "::/0")
	return spec
}

func ranges(cidrs ...string) (prefixes []netip.Prefix) {
	for _, cidr := range cidrs {
		prefixes = append(prefixes, netip.MustParsePrefix(cidr))
	}
	return prefixes
}

func (f *fixture) restart() { f.provider = f.NewProvider(cluster) }

func (f *fixture) target(providerID string, address netip.Addr) providers.Target {
	instance, err := f.provider.Instance(providerID)
	must(f.t, err)
	return providers.Target{Instance: instance, Addresses: []netip.Addr{address, ipv6Of(address)}}
}

// targets launches the nodes that are new. A leading minus marks one as draining.
func (f *fixture) targets(nodes ...string) (targets []providers.Target) {
	for _, node := range nodes {
		node, draining := strings.CutPrefix(node, "-")
		if _, found := f.nodes[node]; !found {
			machine := f.Launch(node)
			f.nodes[node] = f.target(machine.ProviderID, machine.Address)
		}
		target := f.nodes[node]
		target.Draining = draining
		targets = append(targets, target)
	}
	return targets
}

// poll repeats attempt for as long as it asks to.
func poll(attempt func() (again bool, err error)) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if again, err := attempt(); !again {
			return err
		} else if time.Now().After(deadline) {
			return errors.Join(errors.New("gave up"), err)
		}
	}
}

func (f *fixture) eventually(check func() error) {
	f.t.Helper()
	must(f.t, poll(func() (bool, error) { err := check(); return err != nil, err }))
}

func (f *fixture) tryEnsure(spec providers.Spec) (status providers.Status, err error) {
	plan, err := f.provider.Plan(spec)
	if err != nil {
		return status, err
	}
	plan.Published = f.published
	err = poll(func() (bool, error) {
		status, err = f.provider.Ensure(f.t.Context(), plan)
		return status.Provisioning, err
	})
	return status, err
}

// ensure returns the Service's addresses.
func (f *fixture) ensure(spec providers.Spec) (addresses []netip.Addr) {
	f.t.Helper()
	status, err := f.tryEnsure(spec)
	must(f.t, err)
	for _, ingress := range status.Ingress {
		addresses = append(addresses, netip.MustParseAddr(ingress.IP))
	}
	return addresses
}

func (f *fixture) setTargets(spec providers.Spec, nodes ...string) {
	f.t.Helper()
	must(f.t, f.provider.SetTargets(f.t.Context(), spec.Owner, f.targets(nodes...)))
}

func (f *fixture) serve(spec providers.Spec, nodes ...string) []netip.Addr {
	f.t.Helper()
	addresses := f.ensure(spec)
	f.setTargets(spec, nodes...)
	return addresses
}

// each works on the Services from a pool of workers.
func each(specs []providers.Spec, workers int, work func(providers.Spec) error) error {
	var group errgroup.Group
	group.SetLimit(workers)
	for _, spec := range specs {
		group.Go(func() error { return work(spec) })
	}
	return group.Wait()
}

func (f *fixture) ensureAll(specs []providers.Spec) {
	f.t.Helper()
	must(f.t, each(specs, len(specs), func(spec providers.Spec) error { _, err := f.tryEnsure(spec); return err }))
}

func (f *fixture) setAllTargets(specs []providers.Spec, nodes ...string) {
	f.t.Helper()
	targets := f.targets(nodes...)
	must(f.t, each(specs, 10, func(spec providers.Spec) error { return f.provider.SetTargets(f.t.Context(), spec.Owner, targets) }))
}

func (f *fixture) delete(spec providers.Spec) error {
	return poll(func() (bool, error) {
		err := f.provider.Delete(f.t.Context(), spec.Owner)
		return errors.Is(err, providers.ErrInProgress), err
	})
}

type health = map[string]providers.Health

func (f *fixture) awaitHealth(spec providers.Spec, want health) {
	f.t.Helper()
	f.eventually(func() error {
		observation, err := f.provider.Observe(f.t.Context(), spec.Owner)
		if err != nil {
			return err
		}
		return f.compareHealth(observation, want)
	})
}

func (f *fixture) compareHealth(observation providers.Observation, want health) error {
	wanted := map[providers.Instance]providers.Health{}
	for node, state := range want {
		wanted[f.nodes[node].Instance] = state
	}
	if !maps.Equal(observation.Targets, wanted) {
		return fmt.Errorf("observed %v, want %v", observation.Targets, wanted)
	}
	return nil
}

// wantMembers checks the public IPv4 pool. A leading minus means admin state Down.
func (f *fixture) wantMembers(nodes ...string) {
	f.t.Helper()
	want := map[string]string{}
	for _, target := range f.targets(nodes...) {
		want[target.Addresses[0].String()] = map[bool]string{false: "None", true: "Down"}[target.Draining]
	}
	if got := f.Members(publicBalancer)["v4"]; !maps.Equal(got, want) {
		f.t.Fatalf("the pool holds %v, want %v", got, want)
	}
}

func (f *fixture) wantAdmitted(spec providers.Spec, from netip.Addr, want bool) {
	f.t.Helper()
	if got := f.Admits(spec.Owner, from, web.Protocol, web.Port); got != want {
		f.t.Errorf("%s admits %s: %t, want %t", spec.Owner, from, got, want)
	}
}

func (f *fixture) wantNothingLeft() {
	f.t.Helper()
	if left := f.Report().Resources; left != 0 || !f.VendorUntouched() {
		f.t.Errorf("%d resources are left, and the vendor's are untouched: %t", left, f.VendorUntouched())
	}
}

func (f *fixture) wantRefusal(err error, reason providers.Reason, mention string) {
	f.t.Helper()
	if refusal, ok := errors.AsType[*providers.Error](err); !ok || refusal.Reason != reason || !strings.Contains(refusal.Message, mention) {
		f.t.Fatalf("got %v, want reason %s and a mention of %q", err, reason, mention)
	}
}

func (f *fixture) wantRefused(spec providers.Spec, reason providers.Reason, mention string) {
	f.t.Helper()
	_, err := f.tryEnsure(spec)
	f.wantRefusal(err, reason, mention)
}

func finish[T any](poller *runtime.Poller[T], err error) error {
	if err == nil {
		_, err = poller.PollUntilDone(context.Background(), &runtime.PollUntilDoneOptions{Frequency: 5 * time.Millisecond})
	}
	return err
}

func (f *fixture) readBalancer() armnetwork.LoadBalancer {
	f.t.Helper()
	response, err := f.sdk.NewLoadBalancersClient().Get(f.t.Context(), azuresim.ResourceGroup, publicBalancer, nil)
	must(f.t, err)
	return response.LoadBalancer
}

func (f *fixture) editBalancer(edit func(*armnetwork.LoadBalancer)) {
	f.t.Helper()
	balancer := f.readBalancer()
	edit(&balancer)
	must(f.t, finish(f.sdk.NewLoadBalancersClient().BeginCreateOrUpdate(f.t.Context(), azuresim.ResourceGroup, publicBalancer, balancer, nil)))
}
