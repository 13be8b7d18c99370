package model

import (
	"cmp"
	"net/http"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/clouds"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

// cloud is all that differs between the clouds.
type cloud struct {
	name        string
	open        func(seed uint64) account
	provide     clouds.Provide
	nodeAddress func(host byte) netip.Addr
	// classify names a call, and says whether it may change something.
	classify func(r *http.Request, body []byte) (name string, write bool)
	// authorization is for the calls that come without.
	authorization func(body []byte) string
	// refusal is the cloud's way to throttle a call, or else to break down.
	refusal    func(body []byte, throttled bool) reply
	lookAlikes []handWrite
	settings   []setting
	// parts counts, by kind, the resources that the Services need. It leaves out
	// the kinds whose number depends on the past.
	parts func([]*corev1.Service) map[string]int
}

type simulator interface {
	sim.Cloud
	sim.Inventory
	SetProbeAnswer(node string, port int, ok bool)
}

type account struct {
	simulator
	launch func(node string, address netip.Addr, zone int) (sim.Machine, error)
	// terminate is set where deleting a machine takes it out of its balancers.
	terminate func(node string) error
	admits    func(service, address string, client netip.Addr, port corev1.ServicePort) bool
}

func providerOf(name string) clouds.Provide {
	found, err := clouds.Named(name)
	must(err)
	return found.Provide
}

func refusal(status int, contentType, body string) reply {
	return reply{status: status, header: http.Header{"Content-Type": {contentType}}, body: []byte(body)}
}

// setting is an annotation that can be turned on and off, or with no key sessionAffinity.
type setting struct {
	key, on, off string
	// evidence is in the state of one of the Service's resources while it is on.
	evidence string
	// applies is nil if it does for every Service.
	applies func(*corev1.Service) bool
}

func (t setting) isOn(s *corev1.Service) bool {
	if t.key == "" {
		return s.Spec.SessionAffinity == corev1.ServiceAffinityClientIP
	}
	return s.Annotations[t.key] == t.on
}

func (t setting) flip(s *corev1.Service) {
	switch on := t.isOn(s); {
	case t.key == "" && on:
		s.Spec.SessionAffinity = corev1.ServiceAffinityNone
	case t.key == "":
		s.Spec.SessionAffinity = corev1.ServiceAffinityClientIP
	case on && t.off == "":
		delete(s.Annotations, t.key)
	case on:
		s.Annotations[t.key] = t.off
	default:
		s.Annotations[t.key] = t.on
	}
}

func internal(s *corev1.Service) bool { return s.Annotations[providers.InternalAnnotation] == "true" }

func hasProtocol(s *corev1.Service, protocol corev1.Protocol) bool {
	for _, port := range s.Spec.Ports {
		if port.Protocol == protocol {
			return true
		}
	}
	return false
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

func protocolCount(s *corev1.Service) int {
	return count(hasProtocol(s, corev1.ProtocolTCP), hasProtocol(s, corev1.ProtocolUDP))
}

func probePort(s *corev1.Service) int32 {
	return cmp.Or(s.Spec.HealthCheckNodePort, healthprobe.DefaultPort)
}
