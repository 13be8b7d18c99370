package conformance

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	clusterName = "conformance"
	patience    = 30 * time.Second
	pollEvery   = 25 * time.Millisecond
)

var (
	insider  = netip.MustParseAddr("192.0.2.10")
	outsider = netip.MustParseAddr("203.0.113.10")

	web = providers.Port{Name: "web", Protocol: corev1.ProtocolTCP, Port: 80, NodePort: 30080}
	tls = providers.Port{Name: "tls", Protocol: corev1.ProtocolTCP, Port: 443, NodePort: 30443}
	dns = providers.Port{Name: "dns", Protocol: corev1.ProtocolUDP, Port: 53, NodePort: 30053}
)

type health = map[string]providers.Health

type fixture struct {
	*testing.T
	cloud    Harness
	provider providers.Provider
	launched map[string]providers.Target
}

func service(name string, ports ...providers.Port) providers.Spec {
	return providers.Spec{
		Owner:        providers.Owner{Namespace: "default", Name: name, UID: types.UID("uid-" + name)},
		Ports:        ports,
		SourceRanges: ranges("0.0.0.0/0"),
		Families:     []corev1.IPFamily{corev1.IPv4Protocol},
		Probe:        healthprobe.Probe{Port: healthprobe.DefaultPort, Path: healthprobe.DefaultPath},
		// Long, so that a target stays draining in a cloud whose clock runs fast.
		DrainTimeout: 50 * time.Minute,
	}
}

func ranges(cidrs ...string) []netip.Prefix {
	prefixes := make([]netip.Prefix, len(cidrs))
	for i, cidr := range cidrs {
		prefixes[i] = netip.MustParsePrefix(cidr)
	}
	return prefixes
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// restarted is the same account and machines under a new process of that cluster.
func (f *fixture) restarted(cluster string) *fixture {
	return &fixture{T: f.T, cloud: f.cloud, provider: f.cloud.NewProvider(cluster), launched: f.launched}
}

// targets launches the nodes that are new.
func (f *fixture) targets(nodes ...string) []providers.Target {
	f.Helper()
	targets := make([]providers.Target, len(nodes))
	for i, node := range nodes {
		if _, found := f.launched[node]; !found {
			machine := f.cloud.Launch(node)
			instance, err := f.provider.Instance(machine.ProviderID)
			f.must(err)
			f.launched[node] = providers.Target{Instance: instance, Zone: machine.Zone, Addresses: []netip.Addr{machine.Address}}
		}
		targets[i] = f.launched[node]
	}
	return targets
}

// poll repeats attempt for as long as it asks to.
func poll(attempt func() (again bool, err error)) error {
	deadline := time.Now().Add(patience)
	for {
		again, err := attempt()
		if !again {
			return err
		}
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("gave up after %v", patience), err)
		}
		time.Sleep(pollEvery)
	}
}

func (f *fixture) tryEnsure(spec providers.Spec) (status providers.Status, err error) {
	plan, err := f.provider.Plan(spec)
	if err != nil {
		return status, err
	}
	err = poll(func() (bool, error) {
		status, err = f.provider.Ensure(f.Context(), plan)
		return err == nil && status.Provisioning, err
	})
	return status, err
}

func (f *fixture) ensure(spec providers.Spec) providers.Status {
	f.Helper()
	status, err := f.tryEnsure(spec)
	f.must(err)
	return status
}

func (f *fixture) setTargets(spec providers.Spec, targets []providers.Target) {
	f.Helper()
	f.must(f.provider.SetTargets(f.Context(), spec.Owner, targets))
}

// serve does what the controller does, until the nodes are healthy targets.
func (f *fixture) serve(spec providers.Spec, nodes ...string) providers.Status {
	f.Helper()
	status := f.ensure(spec)
	f.setTargets(spec, f.targets(nodes...))
	want := health{}
	for _, node := range nodes {
		want[node] = providers.Healthy
	}
	f.await(spec, want)
	return status
}

// await waits until the provider and the cloud both show the targets so.
func (f *fixture) await(spec providers.Spec, want health) (observation providers.Observation) {
	f.Helper()
	f.must(poll(func() (again bool, err error) {
		if observation, err = f.provider.Observe(f.Context(), spec.Owner); err != nil {
			return false, err
		}
		observed := health{}
		for node, target := range f.launched {
			if state, found := observation.Targets[target.Instance]; found {
				observed[node] = state
			}
		}
		actual := f.balancer(spec).Targets
		if len(observation.Targets) != len(want) || !maps.Equal(observed, want) || !maps.Equal(actual, want) {
			return true, fmt.Errorf("the provider shows %v and the cloud has %v, want %v", observed, actual, want)
		}
		return false, nil
	}))
	return observation
}

func (f *fixture) balancer(spec providers.Spec) Balancer {
	f.Helper()
	balancer, found := f.cloud.Balancer(spec.Owner)
	if !found {
		f.Fatalf("the cloud has no balancer for %s", spec.Owner)
	}
	return balancer
}

func (f *fixture) tryDelete(spec providers.Spec) error {
	return poll(func() (bool, error) {
		err := f.provider.Delete(f.Context(), spec.Owner)
		return errors.Is(err, providers.ErrInProgress), err
	})
}

// cost returns how much work changes the account's usage.
func (f *fixture) cost(work func()) Usage {
	before := f.cloud.Usage()
	work()
	after := f.cloud.Usage()
	return Usage{
		Resources: after.Resources - before.Resources, Writes: after.Writes - before.Writes,
		Reads: after.Reads - before.Reads, FollowUps: after.FollowUps - before.FollowUps,
	}
}

// lookups are the reads that no write made necessary.
func (u Usage) lookups() int { return u.Reads - u.FollowUps }

func (f *fixture) wantAdmitted(spec providers.Spec, client netip.Addr, want bool, ports ...providers.Port) {
	f.Helper()
	for _, port := range ports {
		if got := f.cloud.Admits(spec.Owner, client, port.Protocol, port.Port); got != want {
			f.Errorf("%s admits %v to %s port %d: %v, want %v", spec.Owner, client, port.Protocol, port.Port, got, want)
		}
	}
}

func (f *fixture) wantOwners(specs ...providers.Spec) {
	f.Helper()
	owners, err := f.provider.List(f.Context())
	f.must(err)
	if len(owners) != len(specs) || slices.ContainsFunc(specs, func(s providers.Spec) bool { return !slices.Contains(owners, s.Owner) }) {
		f.Errorf("List returned %#v, want the owners of %d Services", owners, len(specs))
	}
}

func (f *fixture) wantNoResources() {
	f.Helper()
	if left := f.cloud.Usage().Resources; left != 0 {
		f.Errorf("%d resources are left", left)
	}
}

func (f *fixture) wantReason(err error, want providers.Reason) {
	f.Helper()
	if refusal, ok := errors.AsType[*providers.Error](err); !ok || refusal.Reason != want {
		f.Fatalf("got error %v, want one with reason %s", err, want)
	}
}
