package e2e_test

import (
	"encoding/json"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/testapp"
	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

// step is one of several tests that share a lab. Each can be run alone, and all
// but a lab's last leave the nodes serving.
type step struct {
	name string
	run  func(*testing.T, *scenario.Driver)
}

var serviceSteps = []step{
	{"every kind of Service serves the client", testKindsOfService},
	{"restarting the controller writes nothing to the cloud", testControllerRestart},
	{"deleting the Services leaves no resource", testServiceDeletion},
}

func runSteps(t *testing.T, cloud string, more ...step) {
	l := bootOn(t, cloud, cloud, t.Output())
	for _, step := range slices.Concat(serviceSteps, more) {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, drive(t, l)) }) {
			return
		}
	}
}

func TestRootLameduckOnAWS(t *testing.T) {
	t.Parallel()
	runSteps(t, "aws",
		step{"a cordoned node leaves, and returns when uncordoned", testCordonAndUncordon},
		step{"serving nodes do not need their agents", testAgentFaultsWhileServing},
		step{"kube-proxy answers again when a draining node's agent fails", testAgentFaultsWhileDraining},
		step{"cordoning every node keeps the floor", testCordonAll},
		step{"tainted and deleted nodes leave", testUnstoppableDepartures},
	)
}

func TestRootLameduckOnPassthroughClouds(t *testing.T) {
	for _, cloud := range []string{"azure", "gcp"} {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			runSteps(t, cloud, lossless(scenario.LocalRolloutSingle), lossless(scenario.NodeDrain))
		})
	}
}

// lossless plays a scenario, without what earlier steps have deployed.
func lossless(s scenario.Scenario) step {
	return step{s.Name + " loses nothing", func(t *testing.T, d *scenario.Driver) {
		d.Kubectl("delete", "--ignore-not-found", "--cascade=foreground", "service/web", "deployment/web")
		wantLossless(t, s.Play(d))
	}}
}

func sourceRange(cidr string) func(*scenario.App) {
	return func(app *scenario.App) { app.Service.Spec.LoadBalancerSourceRanges = []string{cidr} }
}

func internal(app *scenario.App) {
	app.Service.Annotations = map[string]string{providers.InternalAnnotation: "true"}
}

func udp(app *scenario.App) { app.Service.Spec.Ports[0].Protocol = corev1.ProtocolUDP }

// fewestNodePorts allocates none where the balancer needs none.
func fewestNodePorts(d *scenario.Driver) func(*scenario.App) {
	return func(app *scenario.App) {
		app.Service.Spec.AllocateLoadBalancerNodePorts = new(d.Lab.Options.Cloud == "aws")
	}
}

// deployed is one Service of each kind.
type deployed struct {
	cluster, local, internal, udp, admits, refuses *scenario.Service
}

func deployEveryKind(d *scenario.Driver) deployed {
	s := deployed{
		cluster:  d.Apply(),
		local:    d.Apply(scenario.ServiceName("local"), scenario.Local, fewestNodePorts(d)),
		internal: d.Apply(scenario.ServiceName("internal"), internal),
		udp:      d.Apply(scenario.ServiceName("udp"), udp),
		admits:   d.Apply(scenario.ServiceName("admits"), sourceRange(netip.PrefixFrom(lab.ClientAddress, 32).String())),
		refuses:  d.Apply(scenario.ServiceName("refuses"), sourceRange("192.0.2.0/24")),
	}
	for _, service := range []*scenario.Service{s.cluster, s.local, s.internal, s.udp, s.admits, s.refuses} {
		service.WaitUntilServing()
		d.WaitUntil(service.Name+" is LoadBalancerReady", func() bool {
			return meta.IsStatusConditionTrue(service.Object().Status.Conditions, "LoadBalancerReady")
		})
	}
	return s
}

func testKindsOfService(t *testing.T, d *scenario.Driver) {
	s := deployEveryKind(d)
	command := cli{t, d.Lab.Options.Name}
	var report sim.Report
	d.Must(json.Unmarshal([]byte(command.run("cloud")), &report))
	printed := map[string]sim.LoadBalancer{}
	for _, balancer := range report.LoadBalancers {
		printed[strings.TrimPrefix(balancer.Service, "default/")] = balancer
	}

	for service, port := range map[*scenario.Service]int32{
		s.cluster:  healthprobe.DefaultPort,
		s.internal: healthprobe.DefaultPort,
		s.admits:   healthprobe.DefaultPort,
		s.local:    s.local.Object().Spec.HealthCheckNodePort,
	} {
		balancer := printed[service.Name]
		if want := (sim.Probe{Port: int(port), Path: "/healthz"}); balancer.Probe != want {
			t.Errorf("%s is probed at %+v, want %+v", service.Name, balancer.Probe, want)
		}
		if balancer.Internal != (service == s.internal) {
			t.Errorf("%s has internal=%t", service.Name, balancer.Internal)
		}
		if ingress := service.Object().Status.LoadBalancer.Ingress[0]; ingress.Hostname == "" {
			if ingress.IP != balancer.Address {
				t.Errorf("%s has the address %q, want %s", service.Name, ingress.IP, balancer.Address)
			}
		} else if resolved := command.run("client", "--", "getent", "hosts", ingress.Hostname); !strings.HasPrefix(resolved, balancer.Address+" ") {
			t.Errorf("%s: its hostname resolves to %q, want %s", service.Name, resolved, balancer.Address)
		}
		answer, err := get(d, balancer.Address)
		if err != nil {
			t.Errorf("%s does not serve the client: %v", service.Name, err)
		} else if service == s.local && answer.Client != lab.ClientAddress {
			t.Errorf("a Local pod saw the client as %s, want %s", answer.Client, lab.ClientAddress)
		}
	}
	if answer, err := get(d, printed[s.refuses.Name].Address); err == nil {
		t.Errorf("a client outside the source ranges was served: %+v", answer)
	}

	conn, err := d.Lab.Dialer(lab.Client)(t.Context(), "udp", printed[s.udp.Name].Address+":80")
	d.Must(err)
	defer conn.Close()
	d.Must(conn.SetDeadline(time.Now().Add(time.Second)))
	_, err = io.WriteString(conn, "ping")
	d.Must(err)
	echo := make([]byte, 16)
	if n, err := conn.Read(echo); err != nil || string(echo[:n]) != "ping" {
		t.Errorf("UDP echo: got %q, %v", echo[:n], err)
	}
}

func get(d *scenario.Driver, address string) (answer testapp.Answer, err error) {
	response, err := d.Lab.HTTPClient(lab.Client).Get("http://" + address)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}

func testControllerRestart(t *testing.T, d *scenario.Driver) {
	deployEveryKind(d)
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
	deployEveryKind(d)
	if d.Cloud().Resources == 0 {
		t.Fatal("the cloud counts no resource although Services are served")
	}
	d.Kubectl("delete", "services", "--field-selector", "spec.type=LoadBalancer")
	// Their finalizers held the Services until now, so there is nothing to wait for.
	if report := d.Cloud(); report.Resources != 0 || len(report.LoadBalancers) != 0 {
		t.Errorf("the cloud still holds %+v", report)
	}
}
