package providers

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/internal/annotation"
)

// InternalAnnotation asks for a balancer that only the private network reaches.
const InternalAnnotation = "lameduck.dev/internal"

// Defaults are the cluster-wide settings that complete a Service.
type Defaults struct {
	Probe        healthprobe.Probe
	DrainTimeout time.Duration
}

// OwnerOf returns the Service's identity.
func OwnerOf(service *corev1.Service) Owner {
	return Owner{Namespace: service.Namespace, Name: service.Name, UID: service.UID}
}

// PlanFor reads a Service and has the provider plan it. It makes no calls.
func PlanFor(provider Provider, service *corev1.Service, defaults Defaults) (Plan, error) {
	_, passthrough := provider.(Passthrough)
	spec, err := readSpec(service, defaults, !passthrough)
	if err != nil {
		return Plan{}, err
	}
	return provider.Plan(spec)
}

// SpecFor reads a Service for a balancer that sends to node ports. Its error is
// an *Error that lists everything for which no such balancer could be built.
func SpecFor(service *corev1.Service, defaults Defaults) (Spec, error) {
	return readSpec(service, defaults, true)
}

func readSpec(service *corev1.Service, defaults Defaults, needNodePorts bool) (Spec, error) {
	spec := Spec{
		Owner:              OwnerOf(service),
		Families:           service.Spec.IPFamilies,
		RequireAllFamilies: ptr.Deref(service.Spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack,
		Local:              service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		ClientIPAffinity:   service.Spec.SessionAffinity == corev1.ServiceAffinityClientIP,
		RequestedIP:        service.Spec.LoadBalancerIP,
		Probe:              defaults.Probe,
		DrainTimeout:       defaults.DrainTimeout,
		Annotations:        service.Annotations,
	}
	if len(spec.Families) == 0 {
		spec.Families = []corev1.IPFamily{corev1.IPv4Protocol}
	}
	if spec.Local {
		spec.Probe.Port, spec.Probe.Path = service.Spec.HealthCheckNodePort, healthprobe.DefaultPath
	}

	var mistakes Mistakes
	spec.SourceRanges, spec.Warnings = sourceRanges(service, spec.Families, &mistakes)
	spec.Ports = readPorts(service.Spec.Ports, needNodePorts, &mistakes)
	readAnnotations(&spec, &mistakes)
	return spec, mistakes.Err()
}

// readAnnotations reads the ones that mean the same on every cloud.
func readAnnotations(spec *Spec, mistakes *Mistakes) {
	r := annotation.NewReader(spec.Annotations)
	if internal, found := annotation.Internal.In(r); found {
		spec.Internal = &internal
	}
	spec.NodeSelector, _ = annotation.NodeSelector.In(r)
	override(&spec.Probe.Interval, annotation.ProbeInterval, r)
	override(&spec.Probe.HealthyThreshold, annotation.ProbeHealthyThreshold, r)
	override(&spec.Probe.UnhealthyThreshold, annotation.ProbeUnhealthyThreshold, r)
	override(&spec.DrainTimeout, annotation.DrainTimeout, r)
	annotation.FloorPercent.In(r) // Only checked: it is the planner's business.
	for _, mistake := range r.Mistakes {
		mistakes.Add(ReasonInvalidService, mistake)
	}
	spec.Warnings = append(spec.Warnings, r.Warnings...)
}

func override[T int32 | time.Duration](setting *T, key annotation.Key[T], r *annotation.Reader) {
	if value, found := key.In(r); found {
		*setting = value
	}
}

func readPorts(servicePorts []corev1.ServicePort, needNodePorts bool, mistakes *Mistakes) []Port {
	ports := make([]Port, len(servicePorts))
	for i, port := range servicePorts {
		ports[i] = Port{Name: port.Name, Protocol: port.Protocol, Port: port.Port, NodePort: port.NodePort}
		if port.Protocol != corev1.ProtocolTCP && port.Protocol != corev1.ProtocolUDP {
			mistakes.Add(ReasonUnsupportedProtocol, fmt.Sprintf(
				"spec.ports[%d].protocol is %s, which the balancer cannot carry: use TCP or UDP", i, port.Protocol))
		}
		if needNodePorts && port.NodePort == 0 {
			mistakes.Add(ReasonNoNodePorts, fmt.Sprintf(
				"spec.ports[%d] has no nodePort to send traffic to: set one, or set spec.allocateLoadBalancerNodePorts to true", i))
		}
	}
	return ports
}

// sourceRanges drops what it cannot read rather than failing, so that a typo
// in one entry cannot keep the others from closing an open balancer.
func sourceRanges(service *corev1.Service, families []corev1.IPFamily, mistakes *Mistakes) (ranges []netip.Prefix, warnings []string) {
	field, entries := "spec.loadBalancerSourceRanges", service.Spec.LoadBalancerSourceRanges
	if len(entries) == 0 {
		r := annotation.NewReader(service.Annotations)
		field = "annotation " + annotation.SourceRanges.Name
		entries, _ = annotation.SourceRanges.In(r)
		for _, mistake := range r.Mistakes {
			mistakes.Add(ReasonInvalidService, mistake)
		}
	}
	if len(entries) > annotation.MaxEntries {
		mistakes.Add(ReasonInvalidService, fmt.Sprintf("%s has %d entries: merge them into %d or fewer", field, len(entries), annotation.MaxEntries))
		return nil, nil
	}
	if len(entries) == 0 {
		everyone := map[corev1.IPFamily]string{corev1.IPv4Protocol: "0.0.0.0/0", corev1.IPv6Protocol: "::/0"}
		for _, family := range families {
			entries = append(entries, everyone[family])
		}
	}
	for _, entry := range entries {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(entry))
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: %.60q admits nobody: write a CIDR such as 192.0.2.0/24", field, entry))
			continue
		}
		ranges = append(ranges, prefix.Masked())
	}
	slices.SortFunc(ranges, netip.Prefix.Compare)
	return slices.Compact(ranges), warnings
}

// ParseBool reads an annotation's yes or no as people type it.
func ParseBool(text string) (bool, error) { return annotation.ParseBool(text) }
