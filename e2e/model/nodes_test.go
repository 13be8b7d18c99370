package model

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// machine is what the test remembers of one node, which may have gone.
type machine struct {
	name, tier            string
	address               netip.Addr
	condemned, dead, gone bool
	// terminatedAt is when the cloud itself took it out of every balancer, if it did.
	terminatedAt time.Time
	// failing are the ports on which its agent fails probes.
	failing []int32
}

func (m *machine) sound() bool { return !m.condemned && !m.dead }

func (w *world) joinNode(name string, choice int) {
	m := &machine{name: name, tier: tiers[choice/2%2], address: w.cloud.nodeAddress(byte(10 + len(w.machines)))}
	w.machines = append(w.machines, m)
	identity, err := w.account.launch(name, m.address, choice%2)
	must(err)
	w.store(nodeResource, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{corev1.LabelTopologyZone: identity.Zone, tierLabel: m.tier}},
		Spec:       corev1.NodeSpec{ProviderID: identity.ProviderID},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: m.address.String()}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	})
	w.publishEndpoints()
}

// editNode reports whether the event could happen. One sound node always stays.
func (w *world) editNode(e event) bool {
	node := w.node(e.subject)
	m := w.machineNamed(e.subject)
	spare := slices.ContainsFunc(w.machines, func(other *machine) bool { return other != m && other.sound() })
	switch {
	case node == nil:
		return false
	case e.verb == cordon || e.verb == uncordon:
		node.Spec.Unschedulable = e.verb == cordon
	case !spare:
		return false
	case e.verb == condemn:
		m.condemned, node.Spec.Taints = true, []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule}}
	default:
		must(w.account.PowerOff(m.name))
		m.dead, m.gone = true, e.verb == depart
		node.Status.Conditions[slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })].Status = corev1.ConditionUnknown
	}
	if m.gone {
		node.DeletionTimestamp = new(metav1.Now())
		if w.account.terminate != nil && e.choice%2 == 1 {
			w.checkStep()
			must(w.account.terminate(m.name))
			m.terminatedAt = time.Now()
		}
	}
	w.store(nodeResource, node)
	w.publishEndpoints()
	return true
}

func (w *world) machineNamed(name string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.name == name })]
}

// publishEndpoints gives every Service an endpoint on each running node.
func (w *world) publishEndpoints() {
	for _, s := range w.wantedServices() {
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Namespace: namespace, Name: s.Name, Labels: map[string]string{discoveryv1.LabelServiceName: s.Name}},
			AddressType: discoveryv1.AddressTypeIPv4,
		}
		for _, m := range w.machines {
			if !m.dead {
				slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{m.address.String()}, NodeName: &m.name})
			}
		}
		w.store(sliceResource, slice)
	}
}

// playAgent fails the probes that the node's verdict names.
func (w *world) playAgent(node *corev1.Node) {
	m := w.machineNamed(node.Name)
	verdict, err := healthprobe.VerdictOn(node)
	must(err)
	var failing []int32
	if verdict != nil && w.agents {
		failing = verdict.ProbePorts
	}
	if slices.Equal(failing, m.failing) {
		return
	}
	for _, port := range slices.Concat(m.failing, failing) {
		w.account.SetProbeAnswer(m.name, int(port), !slices.Contains(failing, port))
	}
	m.failing = failing
}
