package e2e_test

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
	"github.com/lameduck-lb/lameduck/e2e/internal/testapp"
)

const (
	class     = "lameduck.dev/lb"
	finalizer = "lameduck.dev/load-balancer-cleanup"
)

// testConformance is what docs/conformance.md lists. Steps share a Service where
// they can, and the short ones take turns, since AWS soon slows the making of balancers.
func testConformance(t *testing.T, d *scenario.Driver) {
	demanding.Lock()
	defer demanding.Unlock()
	d.Kubectl("label", "namespace/default", "lameduck.dev/graceful-rollout=enabled")
	defer d.Kubectl("label", "namespace/default", "lameduck.dev/graceful-rollout-")
	short := []step{{"a UDP flow outlives its pod", testUDPFlow}, {"internal", testInternal}}
	if onAWS(d) {
		short = append(short, step{"the Service of ingress-nginx serves HTTP and HTTPS", testIngressNginxService})
	}
	sideBySide(t, d, [][]step{
		{{"a Local rolling update loses nothing", func(t *testing.T, d *scenario.Driver) { wantLossless(t, scenario.LocalRolloutSingle.Play(d)) }}},
		{{"a Cluster rolling update and a move to a twin and back lose nothing", testClusterUnderLoad}},
		{{"TCP changes type and ports", typeAndPorts(corev1.ProtocolTCP, 30001)}},
		{{"UDP changes type and ports", typeAndPorts(corev1.ProtocolUDP, 30002)}},
		{{"Cluster", testClusterPolicy}},
		{{"Local", testLocalPolicy}},
		short,
	})
}

func over(protocol corev1.Protocol) func(*scenario.App) {
	return func(app *scenario.App) { app.Service.Spec.Ports[0].Protocol = protocol }
}

// onAWS is where balancers have hostnames, and forward to node ports.
func onAWS(d *scenario.Driver) bool { return d.Lab.Options.Cloud == "aws" }

// typeAndPorts takes a node port from the band that Kubernetes allocates last.
func typeAndPorts(protocol corev1.Protocol, nodePort int32) func(*testing.T, *scenario.Driver) {
	return func(t *testing.T, d *scenario.Driver) {
		s := newSite(t, d, strings.ToLower(string(protocol)), over(protocol), func(app *scenario.App) {
			app.Service.Spec.Type, app.Service.Spec.LoadBalancerClass = corev1.ServiceTypeNodePort, nil
		})
		pod := s.startPods("node1")[0]
		s.nodePort("node2").waitUntilOpen()
		s.wantNoBalancer()

		s.becomeLoadBalancer()
		status, oldFront, oldNodePort := s.Object().Status.LoadBalancer, s.front(), s.nodePort("node2")

		s.edit("moves the node port", func(spec *corev1.ServiceSpec) { spec.Ports[0].NodePort = nodePort })
		s.nodePort("node2").waitUntilOpen()
		oldNodePort.waitUntilShut()
		oldFront.waitUntilOpen()

		s.edit("moves the port", func(spec *corev1.ServiceSpec) { spec.Ports[0].Port++ })
		front := s.front()
		front.waitUntilOpen()
		oldFront.waitUntilShut()

		s.stopPod(pod)
		front.waitUntilShut()
		s.startPods("node3")
		front.waitUntilOpen()
		if now := s.Object().Status.LoadBalancer; !reflect.DeepEqual(now, status) || front.address.Addr() != oldFront.address.Addr() {
			t.Errorf("the edits moved the balancer from %s (%+v) to %s (%+v)", oldFront, status, front, now)
		}

		s.becomeClusterIP()
		front.waitUntilShut()
		if protocol == corev1.ProtocolTCP {
			s.step("the finalizer returns with the balancer and holds a deletion", func(s *site) {
				s.becomeLoadBalancer()
				s.delete()
			}).passes(t, d)
		}
	}
}

func (s *site) becomeLoadBalancer() {
	s.edit("makes it a LoadBalancer", func(spec *corev1.ServiceSpec) {
		spec.Type, spec.LoadBalancerClass = corev1.ServiceTypeLoadBalancer, new(class)
	})
	s.waitUntilReady()
	if finalizers := s.Object().Finalizers; !slices.Equal(finalizers, []string{finalizer}) {
		s.t.Errorf("a Service with a balancer has the finalizers %v, want %s", finalizers, finalizer)
	}
	s.front().waitUntilOpen()
}

func (s *site) becomeClusterIP() {
	s.edit("makes it a ClusterIP", func(spec *corev1.ServiceSpec) { spec.Type = corev1.ServiceTypeClusterIP })
	s.d.WaitUntil("the finalizer has gone", func() bool { return len(s.Object().Finalizers) == 0 })
	s.wantNoBalancer()
}

func (s *site) wantNoBalancer() {
	if balancer, ingress := s.Balancer(), s.Object().Status.LoadBalancer.Ingress; balancer.Service != "" || len(ingress) > 0 {
		s.t.Errorf("%s should have no balancer, but has %+v and publishes %+v", s.Name, balancer, ingress)
	}
}

// testUDPFlow keeps one source port, so every hop has an entry for the old pod.
func testUDPFlow(t *testing.T, d *scenario.Driver) {
	s := newSite(t, d, "flow", over(corev1.ProtocolUDP))
	pod := s.startPods("node2")[0]
	s.waitUntilReady()
	s.wantPublished(false)
	s.front().waitUntilOpen()
	flow, err := s.front().dialUDP()
	d.Must(err)
	defer flow.Close()
	reach := func(s *site, pod string) {
		s.d.WaitUntil("the flow reaches "+pod, func() bool {
			answer, err := askOver(flow)
			return err == nil && answer.Pod == pod
		})
	}
	replaceOn := func(node string) func(*site) {
		return func(s *site) {
			reach(s, pod)
			old := pod
			pod = s.startPods(node)[0]
			s.stopPod(old)
			reach(s, pod)
		}
	}
	inTurn(t, d, s.step("on the same node", replaceOn("node2")), s.step("on another node", replaceOn("node4")))
}

func withAffinity(app *scenario.App) {
	app.Service.Spec.SessionAffinity = corev1.ServiceAffinityClientIP
}

var (
	onlyClient = []string{netip.PrefixFrom(lab.ClientAddress, 32).String()}
	onlyOthers = []string{"192.0.2.0/24"}
)

func testClusterPolicy(t *testing.T, d *scenario.Driver) {
	s := newSite(t, d, "cluster", withAffinity, func(app *scenario.App) { app.Service.Spec.LoadBalancerSourceRanges = onlyOthers })
	s.startPods("node1", "node2", "node3", "node4")
	s.waitUntilReady()
	s.wantPublished(false)
	// A balancer that was ever open would be so now, with its targets just admitted.
	if !s.front().isShut() {
		t.Error("a client outside the source ranges was served")
	}
	admit := func(s *site, ranges []string) door {
		s.edit("sets the source ranges to ["+strings.Join(ranges, ", ")+"]", func(spec *corev1.ServiceSpec) { spec.LoadBalancerSourceRanges = ranges })
		return s.front()
	}
	admit(s, nil).waitUntilOpen()
	inTurn(t, d,
		s.step("affinity holds and can be switched", testAffinity),
		s.step("only the source ranges are admitted", func(s *site) {
			admit(s, onlyOthers).waitUntilShut()
			admit(s, onlyClient).waitUntilOpen()
		}),
	)
}

// testAffinity needs the balancer's help: each node's kube-proxy remembers a pod of its own.
func testAffinity(s *site) {
	sticks := func() {
		s.front().waitUntil("keeps the client on one pod", func(a answers) bool { return len(a.pods()) == 1 })
	}
	sticks()
	s.edit("turns affinity off", func(spec *corev1.ServiceSpec) { spec.SessionAffinity = corev1.ServiceAffinityNone })
	s.front().waitUntil("spreads the client over nodes and pods", func(a answers) bool {
		// Under Cluster a pod sees an address of the node that the balancer chose.
		otherNode := func(b testapp.Answer) bool { return lab.NodeAt(b.Client) != lab.NodeAt(a[0].Client) }
		isLocal := s.app.Service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
		return len(a.pods()) > 1 && (isLocal || slices.ContainsFunc(a, otherNode))
	})
	s.edit("turns affinity on", func(spec *corev1.ServiceSpec) { spec.SessionAffinity = corev1.ServiceAffinityClientIP })
	sticks()
}

func testLocalPolicy(t *testing.T, d *scenario.Driver) {
	s := newSite(t, d, "local", scenario.Local, withAffinity, func(app *scenario.App) {
		app.Service.Spec.AllocateLoadBalancerNodePorts = new(onAWS(d))
	})
	pods := s.startPods("node1", "node2")
	s.waitUntilReady()
	s.wantPublished(false)
	inTurn(t, d,
		s.step("pods see the client's address", func(s *site) {
			s.front().waitUntil("passes on the client's address", func(a answers) bool {
				return !slices.ContainsFunc(a, func(b testapp.Answer) bool { return b.Client != lab.ClientAddress })
			})
		}),
		s.step("affinity holds and can be switched", testAffinity),
		s.step("a pod on a node with no endpoint is served", testFromPod),
		s.step("all nodes with endpoints are targeted and no others", func(s *site) {
			s.edit("turns affinity off", func(spec *corev1.ServiceSpec) { spec.SessionAffinity = corev1.ServiceAffinityNone })
			s.waitUntilOnlyFrom(pods)
			s.stopPod(pods[0])
			s.waitUntilOnlyFrom(append(s.startPods("node3", "node4"), pods[1]))
		}),
	)
}

// waitUntilOnlyFrom wants the probes, the balancer and the traffic to agree on the pods' nodes.
func (s *site) waitUntilOnlyFrom(pods []string) {
	nodes, port := s.PodNodes(), int(s.Object().Spec.HealthCheckNodePort)
	s.d.WaitUntil("just "+strings.Join(nodes, ", ")+" are healthy", func() bool {
		return slices.Equal(slices.Sorted(slices.Values(s.Healthy())), nodes)
	})
	for _, node := range s.d.Nodes() {
		want := http.StatusServiceUnavailable
		if slices.Contains(nodes, node) {
			want = http.StatusOK
		}
		if got := s.d.Lab.Probe(node, port); got != want {
			s.t.Errorf("%s answers the Service's probe with %d, want %d", node, got, want)
		}
	}
	s.front().waitUntil("answers every request, from each pod", func(a answers) bool {
		return slices.Equal(a.pods(), slices.Sorted(slices.Values(pods)))
	})
}

func testFromPod(s *site) {
	ingress := s.Object().Status.LoadBalancer.Ingress[0]
	if onAWS(s.d) {
		// With no IP, kube-proxy cannot take a pod's traffic past the balancer.
		if ingress.Hostname == "" || ingress.IP != "" || ingress.IPMode != nil {
			s.t.Errorf("the Service publishes %+v, want only a hostname", ingress)
		}
		return
	}
	if mode := ptr.Deref(ingress.IPMode, ""); mode != corev1.LoadBalancerIPModeVIP {
		s.t.Errorf("ipMode is %q, want VIP", mode)
	}
	client := s.podOn("node4")
	client.Labels, client.Spec.RestartPolicy = nil, corev1.RestartPolicyNever
	container := &client.Spec.Containers[0]
	container.Args, container.ReadinessProbe = []string{"get", "http://" + ingress.IP}, nil
	name := s.create(client)
	s.d.WaitUntil(name+" has ended", func() bool {
		client = s.pod(name)
		return client.Status.Phase == corev1.PodSucceeded || client.Status.Phase == corev1.PodFailed
	})
	var answer testapp.Answer
	output := s.d.Kubectl("logs", name)
	if err := json.Unmarshal([]byte(output), &answer); err != nil || answer.Client.String() != client.Status.PodIP {
		s.t.Errorf("the pod at %s got %q, want an answer that has its address", client.Status.PodIP, output)
	}
}

func testInternal(t *testing.T, d *scenario.Driver) {
	s := newSite(t, d, "internal", func(app *scenario.App) {
		app.Service.Annotations = map[string]string{"lameduck.dev/internal": "true"}
		app.Service.Spec.AllocateLoadBalancerNodePorts = new(false)
	})
	s.startPods("node3")
	s.step("node ports can be left out or are asked for", func(s *site) {
		if port := s.Object().Spec.Ports[0].NodePort; port != 0 {
			s.t.Fatalf("the Service has the node port %d", port)
		}
		if !onAWS(d) {
			s.waitUntilReady()
			s.front().waitUntilOpen()
			return
		}
		if message := s.waitForCondition(metav1.ConditionFalse, "NoNodePorts"); !strings.Contains(message, "allocateLoadBalancerNodePorts") {
			s.t.Errorf("the refusal names no cure: %s", message)
		}
		s.wantNoBalancer()
	}).passes(t, d)

	s.edit("allocates node ports", func(spec *corev1.ServiceSpec) { spec.AllocateLoadBalancerNodePorts = new(true) })
	s.nodePort("node1").waitUntilOpen()
	s.waitUntilReady()
	s.wantPublished(true)
	s.front().waitUntilOpen()
}

// testClusterUnderLoad keeps one load going through its steps, since each load
// takes a good part of a core.
func testClusterUnderLoad(t *testing.T, d *scenario.Driver) {
	const name = "shop"
	shop := newSite(t, d, name)
	d.Deploy(named(name), func(app *scenario.App) {
		app.Deployment.Spec.Replicas = new(int32(2))
		// The pods stop listening at once, so only the sleep that Lameduck adds protects them.
		app.Deployment.Spec.Template.Spec.Containers[0].Lifecycle = nil
	})
	traffic := shop.StartLoad()
	traffic.WaitUntilServedBy(d.Nodes()...)
	twin := shop.twin("twin")
	for range 3 {
		d.Kubectl("rollout", "restart", "deployment/"+name)
		d.Kubectl("rollout", "status", "deployment/"+name)
	}
	d.WaitUntil("the old pods have gone", func() bool {
		pods, err := shop.pods.List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + name})
		d.Must(err)
		return len(pods.Items) == 2
	})

	// The way back is by a twin too, which is built while the clients move.
	back := shop.twin("back")
	traffic = shop.handOver(traffic, twin)
	traffic = twin.handOver(traffic, back)
	wantLossless(t, traffic.Finish())
}
