package model

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
)

const (
	firstUID    = "uid-1-web"
	squattedUID = "uid-0-squatted"
	mainPort    = 80

	selectorAnnotation = "lameduck.dev/node-selector"
	tierLabel          = "tier"
)

func tcp(port int32) corev1.ServicePort {
	return corev1.ServicePort{Protocol: corev1.ProtocolTCP, Port: port}
}
func udp(port int32) corev1.ServicePort {
	return corev1.ServicePort{Protocol: corev1.ProtocolUDP, Port: port}
}

var (
	allPorts = []corev1.ServicePort{tcp(mainPort), tcp(443), udp(53)}
	portSets = [][]corev1.ServicePort{{tcp(mainPort)}, {tcp(mainPort), tcp(443)}, {tcp(mainPort), udp(53)}, {tcp(mainPort), tcp(443)}, {tcp(443)}, {udp(53)}}
	tiers    = []string{"front", "back"}
	// rangeSets start with no restriction.
	rangeSets = [][]string{nil, {"203.0.113.0/24"}, {"192.0.2.0/24"}, {"192.0.2.0/24", "203.0.113.0/24"}}
)

// tenant is what the test remembers of one Service, which may have been deleted.
type tenant struct {
	name string
	uid  types.UID
	// ended is set once the Service no longer wants a balancer.
	ended bool
	// internal is the scheme that it was made with.
	internal bool
	// steady means that it has always had mainPort, and confined that it has always had source ranges.
	steady, confined bool
	// ingress is from its status, and address is the cloud's as of then.
	ingress, address string
	// serving holds the entrances that have had targets, with the latest of those.
	serving map[string][]string
}

func (w *world) createService(name string, choice int) {
	if old := w.service(name); old != nil {
		w.tenantOf(old.UID).ended = true
		w.erase(serviceResource, old)
	}
	t := &tenant{name: name, uid: types.UID(fmt.Sprintf("uid-%d-%s", len(w.tenants)+1, name)), internal: choice&isInternal != 0, steady: true, confined: true}
	if name == squatted && w.tenantOf(squattedUID) == nil {
		t.uid = squattedUID
	}
	w.tenants = append(w.tenants, t)
	s := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: t.uid, Annotations: map[string]string{providers.InternalAnnotation: strconv.FormatBool(t.internal)}},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new("lameduck.dev/lb"), ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyCluster,
		},
	}
	w.setPorts(s, portSets[min(choice&hasMorePorts, 1)])
	s.Spec.LoadBalancerSourceRanges = rangeSets[min(choice&isRestricted, 1)]
	if choice&isLocal != 0 {
		w.flipPolicy(s)
	}
	w.saveService(s)
	w.publishEndpoints()
}

// editService reports whether the event could happen.
func (w *world) editService(e event) bool {
	s := w.service(e.subject)
	if s == nil || w.tenantOf(s.UID).ended {
		return false
	}
	t := w.tenantOf(s.UID)
	switch e.verb {
	case setPorts:
		w.setPorts(s, portSets[e.choice%len(portSets)])
	case renumber:
		for i := range s.Spec.Ports {
			s.Spec.Ports[i].NodePort = w.newNodePort()
		}
	case flipPolicy:
		w.flipPolicy(s)
	case setRanges:
		s.Spec.LoadBalancerSourceRanges = rangeSets[e.choice%len(rangeSets)]
	case setSelector:
		if s.Annotations[selectorAnnotation] = tierLabel + "=" + tiers[e.choice%len(tiers)]; e.choice%3 == 0 {
			delete(s.Annotations, selectorAnnotation)
		}
	case flipSetting:
		w.cloud.settings[e.choice%len(w.cloud.settings)].flip(s)
	case flipScheme:
		if t.ingress == "" {
			// Either scheme would be right.
			return false
		}
		s.Annotations[providers.InternalAnnotation] = strconv.FormatBool(s.Annotations[providers.InternalAnnotation] != "true")
	case purge:
		t.ended, s.DeletionTimestamp, s.Finalizers = true, new(metav1.Now()), nil
	case remove:
		t.ended, s.DeletionTimestamp = true, new(metav1.Now())
	case retype:
		t.ended, s.Spec, s.Status.LoadBalancer = true, corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP}, corev1.LoadBalancerStatus{}
	}
	w.saveService(s)
	return true
}

// undoImpossibleEdits leaves each Service asking for what it can have.
func (w *world) undoImpossibleEdits() {
	for _, s := range w.wantedServices() {
		if !slices.ContainsFunc(w.machines, func(m *machine) bool { return m.sound() && selects(s, m) }) {
			w.note("remove the node selector of %s", s.Name)
			delete(s.Annotations, selectorAnnotation)
			w.saveService(s)
		}
		if scheme := strconv.FormatBool(w.tenantOf(s.UID).internal); s.Annotations[providers.InternalAnnotation] != scheme {
			w.note("restore the scheme of %s", s.Name)
			s.Annotations[providers.InternalAnnotation] = scheme
			w.saveService(s)
		}
	}
}

func selects(s *corev1.Service, m *machine) bool {
	return s.Annotations[selectorAnnotation] == "" || s.Annotations[selectorAnnotation] == tierLabel+"="+m.tier
}

func (w *world) saveService(s *corev1.Service) {
	if t := w.tenantOf(s.UID); !t.ended {
		t.steady = t.steady && portLike(s, tcp(mainPort)) != nil
		t.confined = t.confined && len(s.Spec.LoadBalancerSourceRanges) > 0
	}
	s.Generation++
	w.store(serviceResource, s)
}

// setPorts keeps the node port of a port that stays, as the API server does.
func (w *world) setPorts(s *corev1.Service, ports []corev1.ServicePort) {
	ports = slices.Clone(ports)
	for i, port := range ports {
		ports[i].Name, ports[i].NodePort = fmt.Sprint("p", port.Port), w.newNodePort()
		if old := portLike(s, port); old != nil {
			ports[i] = *old
		}
	}
	s.Spec.Ports = ports
}

func portLike(s *corev1.Service, like corev1.ServicePort) *corev1.ServicePort {
	for _, port := range s.Spec.Ports {
		if port.Protocol == like.Protocol && port.Port == like.Port {
			return &port
		}
	}
	return nil
}

func (w *world) flipPolicy(s *corev1.Service) {
	if s.Spec.HealthCheckNodePort == 0 {
		s.Spec.ExternalTrafficPolicy, s.Spec.HealthCheckNodePort = corev1.ServiceExternalTrafficPolicyLocal, w.newNodePort()
	} else {
		s.Spec.ExternalTrafficPolicy, s.Spec.HealthCheckNodePort = corev1.ServiceExternalTrafficPolicyCluster, 0
	}
}

func (w *world) newNodePort() int32 {
	w.nodePorts++
	return 30000 + w.nodePorts
}

func (w *world) tenantOf(uid types.UID) *tenant {
	if i := slices.IndexFunc(w.tenants, func(t *tenant) bool { return t.uid == uid }); i >= 0 {
		return w.tenants[i]
	}
	return nil
}

func (w *world) wantedServices() (services []*corev1.Service) {
	for _, t := range w.tenants {
		if !t.ended {
			services = append(services, w.service(t.name))
		}
	}
	return services
}
