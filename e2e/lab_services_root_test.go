package e2e_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/testapp"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

// wantPublished compares the Service with its balancer, as "lab cloud" prints it.
func (s *site) wantPublished(internal bool) {
	command, service := cli{s.t, s.d.Lab.Options.Name}, s.Object()
	var report sim.Report
	s.d.Must(json.Unmarshal([]byte(command.run("cloud")), &report))
	i := slices.IndexFunc(report.LoadBalancers, func(b sim.LoadBalancer) bool { return b.Service == "default/"+s.Name })
	if i < 0 {
		s.t.Fatalf("%s has no balancer in %+v", s.Name, report)
	}
	balancer, want := report.LoadBalancers[i], sim.Probe{Port: healthprobe.DefaultPort, Path: "/healthz"}
	if port := service.Spec.HealthCheckNodePort; port != 0 {
		want.Port = int(port)
	}
	if balancer.Probe != want {
		s.t.Errorf("%s is probed at %+v, want %+v", s.Name, balancer.Probe, want)
	}
	if balancer.Internal != internal {
		s.t.Errorf("%s has internal=%t", s.Name, balancer.Internal)
	}
	if ingress := service.Status.LoadBalancer.Ingress[0]; ingress.Hostname == "" {
		if ingress.IP != balancer.Address {
			s.t.Errorf("%s has the address %q, want %s", s.Name, ingress.IP, balancer.Address)
		}
	} else if resolved := command.run("client", "--", "getent", "hosts", ingress.Hostname); !strings.HasPrefix(resolved, balancer.Address+" ") {
		s.t.Errorf("%s: its hostname resolves to %q, want %s", s.Name, resolved, balancer.Address)
	}
}

func get(d *scenario.Driver, place lab.Place, address string) (answer testapp.Answer, err error) {
	response, err := d.Lab.HTTPClient(place).Get("http://" + address)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}

// needBalancers is for a step that is run without the conformance, which leaves one of each kind.
func needBalancers(d *scenario.Driver) {
	if len(d.Cloud().LoadBalancers) == 0 {
		d.Deploy()
	}
}

func testControllerRestart(t *testing.T, d *scenario.Driver) {
	needBalancers(d)
	leader := func() string {
		lease, err := d.Lab.Kube.CoordinationV1().Leases(lab.Namespace).Get(t.Context(), healthprobe.DefaultLeaseName, metav1.GetOptions{})
		d.Must(err)
		return ptr.Deref(lease.Spec.HolderIdentity, "")
	}
	former, writes := leader(), d.Cloud().Writes

	d.Kubectl("delete", "pods", "--namespace", lab.Namespace, "--selector", "app.kubernetes.io/component=controller")
	before := d.Cloud()
	d.WaitUntil("a new controller leads and has read every balancer", func() bool {
		current := leader()
		return current != "" && current != former && d.Cloud().Reads >= before.Reads+len(before.LoadBalancers)
	})
	d.Throughout(10*time.Second, "the cloud has had no write", func() bool { return d.Cloud().Writes == writes })
}

func testServiceDeletion(t *testing.T, d *scenario.Driver) {
	needBalancers(d)
	if d.Cloud().Resources == 0 {
		t.Fatal("the cloud counts no resource although Services are served")
	}
	d.Kubectl("delete", "services", "--field-selector", "spec.type=LoadBalancer")
	// Their finalizers held the Services until now, so there is nothing to wait for.
	if report := d.Cloud(); report.Resources != 0 || len(report.LoadBalancers) != 0 {
		t.Errorf("the cloud still holds %+v", report)
	}
	d.Kubectl("delete", "deployments", "--all")
	// With no balancer left, no pod need sleep.
	d.Kubectl("delete", "pods", "--all", "--force")
}
