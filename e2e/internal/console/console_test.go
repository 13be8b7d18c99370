package console_test

import (
	"cmp"
	"errors"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/clouds"
	"github.com/lameduck-lb/lameduck/e2e/internal/console"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	cluster = "lab"
	speedup = 100
)

var web = &corev1.Service{
	ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "11111111-2222-4333-8444-555555555555"},
	Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
		Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: 80, NodePort: 30080}},
	},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%s: %v", what, err)
		}
	}
}

func objection(findings []string) error {
	if len(findings) == 0 {
		return nil
	}
	return errors.New(strings.Join(findings, "\n"))
}

// The lab's audits are worth only what an inventory shows.
func TestAnInventoryShowsEveryDamageAndItsRepair(t *testing.T) {
	for name, account := range map[string]sim.Cloud{
		"aws":   awssim.New(awssim.Options{Cluster: cluster, Speedup: speedup}),
		"gcp":   gcpsim.New(gcpsim.Options{Cluster: cluster, Speedup: speedup, Discovery: must(gcpsim.FindDiscovery("."))}),
		"azure": azuresim.New(azuresim.Options{Cluster: cluster, Speedup: speedup}),
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cloud, server := t.Context(), must(clouds.Named(name)), httptest.NewServer(account)
			defer server.Close()
			access := account.Access(server.URL)
			for key, value := range access.Env {
				t.Setenv(key, value)
			}
			person := must(cloud.Console(console.Account{Client: server.Client(), URL: server.URL, Cluster: cluster}))
			if err := person.PlantLookAlikes(ctx); err != nil {
				t.Fatal(err)
			}
			foreign := must(person.Inventory(ctx))

			// A new provider each time has a full rate budget, and no stale reading.
			connect := func() providers.Provider {
				return must(cloud.Provide(ctx, strings.NewReader(access.CloudConfig), cluster))
			}
			address := netip.MustParseAddr("10.0.0.11")
			machine := account.Launch("node1", address)
			targets := []providers.Target{{Instance: must(connect().Instance(machine.ProviderID)), Zone: machine.Zone, Addresses: []netip.Addr{address}}}
			plan := must(providers.PlanFor(connect(), web, providers.Defaults{
				Probe: healthprobe.Probe{Port: healthprobe.DefaultPort, Path: healthprobe.DefaultPath}, DrainTimeout: time.Minute,
			}))
			var ip string
			serve := func() {
				provider := connect()
				eventually(t, "building", func() error {
					status, err := provider.Ensure(ctx, plan)
					if err != nil || status.Provisioning {
						return errors.Join(err, providers.ErrInProgress)
					}
					ip = cmp.Or(status.Ingress[0].IP, status.Ingress[0].Hostname)
					return provider.SetTargets(ctx, plan.Owner, targets)
				})
			}
			serve()
			design := must(person.Inventory(ctx)).Design(ip)
			differences := func() error { return objection(design.Differences(must(person.Inventory(ctx)).Design(ip))) }

			for _, damage := range append(person.Edits(string(web.UID)), person.Deletions(string(web.UID))...) {
				before := ip
				if err := damage.Do(ctx); err != nil || differences() == nil {
					t.Fatalf("nothing shows after a person %s: %v", damage.Name, err)
				}
				serve()
				eventually(t, "after a person "+damage.Name, differences)
				if ip != before && !damage.LosesAddress {
					t.Errorf("after a person %s, the address went from %s to %s", damage.Name, before, ip)
				}
			}

			if len(foreign.Differences(must(person.Inventory(ctx)))) == 0 {
				t.Error("a whole balancer does not show as a leak")
			}
			provider := connect()
			if owners := must(provider.List(ctx)); len(owners) != 1 {
				t.Errorf("among the look-alikes the cluster finds %v", owners)
			}
			eventually(t, "deleting", func() error { return provider.Delete(ctx, plan.Owner) })
			if err := objection(foreign.Differences(must(person.Inventory(ctx)))); err != nil {
				t.Error(err)
			}
		})
	}
}
