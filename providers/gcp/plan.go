package gcp

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	maxProbeInterval = 300 * time.Second
	maxProbeTimeout  = 5 * time.Second
	maxThreshold     = 10
	maxDraining      = time.Hour

	schemeInternal = "INTERNAL"
	schemeExternal = "EXTERNAL"
)

var (
	allProtocols = []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP}
	allFamilies  = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}

	probePathPattern = regexp.MustCompile(`^/[-A-Za-z0-9._~!$&'()*+,;=:@%/?]*$`)
)

// design is a plan in Google Cloud's terms.
type design struct {
	providers.Spec
	options
	requestedIP netip.Addr
	// ports are sorted.
	ports    map[corev1.Protocol][]int32
	draining time.Duration
}

func (p *provider) Plan(spec providers.Spec) (providers.Plan, error) {
	d, err := designFor(spec, p.propagation)
	if err != nil {
		return providers.Plan{}, err
	}
	return providers.Plan{Spec: d.Spec, Timing: p.propagation.timing(d.Probe)}, nil
}

// designFor gives the same balancer for a Spec and for the Plan made from it.
func designFor(spec providers.Spec, delays propagation) (*design, error) {
	var mistakes providers.Mistakes
	options, warnings := readAnnotations(spec, &mistakes)
	d := &design{Spec: spec, options: options, draining: min(spec.DrainTimeout+delays.detach, maxDraining)}
	d.Warnings = slices.Concat(spec.Warnings, warnings)
	d.Internal = new(d.internal)
	d.completeProbe(&mistakes)
	d.readPorts(&mistakes)
	d.dropIdleOptions()
	d.chooseFamilies(&mistakes)
	d.readRequestedIP(&mistakes)
	if spec.DrainTimeout+delays.detach > maxDraining {
		d.warn("the drain timeout of %v and detach-propagation exceed the %v for which Google Cloud drains an endpoint", spec.DrainTimeout, maxDraining)
	}
	return d, mistakes.Err()
}

func (d *design) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// scheme is also the type of the address, and the IPv6 access type of its subnet.
func (d *design) scheme() string {
	if d.internal {
		return schemeInternal
	}
	return schemeExternal
}

func (d *design) protocols() []corev1.Protocol {
	return slices.DeleteFunc(slices.Clone(allProtocols), func(p corev1.Protocol) bool { return len(d.ports[p]) == 0 })
}

func (d *design) sources(family corev1.IPFamily) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(d.SourceRanges), func(r netip.Prefix) bool { return familyOf(r.Addr()) != family })
}

func familyOf(ip netip.Addr) corev1.IPFamily {
	if ip.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

func (d *design) completeProbe(mistakes *providers.Mistakes) {
	probe := &d.Probe
	probe.Path = cmp.Or(probe.Path, healthprobe.DefaultPath)
	probe.Interval = cmp.Or(probe.Interval, time.Second)
	probe.HealthyThreshold = cmp.Or(probe.HealthyThreshold, 1)
	probe.UnhealthyThreshold = cmp.Or(probe.UnhealthyThreshold, 2)

	between := func(setting string, value, least, most int32, source string) {
		if value < least || value > most {
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(
				"the probe %s is %d, but Google Cloud takes %d to %d: change %s", setting, value, least, most, source))
		}
	}
	between("port", probe.Port, 1, 65535, "the controller's --probe-port")
	between("healthy threshold", probe.HealthyThreshold, 1, maxThreshold,
		annotation.ProbeHealthyThreshold.Source(d.Annotations, "--probe-healthy-threshold"))
	between("unhealthy threshold", probe.UnhealthyThreshold, 2, maxThreshold,
		annotation.ProbeUnhealthyThreshold.Source(d.Annotations, "--probe-unhealthy-threshold"))
	if probe.Interval < time.Second || probe.Interval > maxProbeInterval || probe.Interval%time.Second != 0 {
		mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf("the probe interval is %v, but Google Cloud takes 1 to %d whole seconds: change %s",
			probe.Interval, seconds(maxProbeInterval), annotation.ProbeInterval.Source(d.Annotations, "--probe-interval")))
	}
	if !probePathPattern.MatchString(probe.Path) {
		mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf("the probe path is %.60q: start it with /, and escape it as in a URL", probe.Path))
	}
}

func (d *design) readPorts(mistakes *providers.Mistakes) {
	d.ports = map[corev1.Protocol][]int32{}
	for _, port := range d.Ports {
		switch {
		case !slices.Contains(allProtocols, port.Protocol):
			mistakes.Add(providers.ReasonUnsupportedProtocol, fmt.Sprintf("port %d is %s: use TCP or UDP", port.Port, port.Protocol))
		case port.Protocol == corev1.ProtocolTCP && port.Port == d.Probe.Port:
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(
				"spec.ports has TCP port %d, where Google Cloud sends its probes, so the pods would answer for the nodes: use another port", port.Port))
		}
		d.ports[port.Protocol] = append(d.ports[port.Protocol], port.Port)
	}
	for protocol, ports := range d.ports {
		d.ports[protocol] = sortedSet(ports)
	}
	if len(d.Ports) == 0 {
		mistakes.Add(providers.ReasonInvalidService, "spec.ports is empty: add a port")
	}
}

func (d *design) dropIdleOptions() {
	idle := func(name, where string) { d.warn("annotation %s has no effect %s", name, where) }
	if d.globalAccess && !d.internal {
		idle(annotation.GCPGlobalAccess.Name, "on a public balancer")
		d.globalAccess = false
	}
	if d.internal {
		if d.tier == standardTier {
			idle(annotation.GCPTier.Name, "on an internal balancer")
		}
		d.tier = ""
	}
	if d.weighted && (d.internal || !d.Local) {
		idle(annotation.GCPWeighted.Name, "unless the balancer is public and spec.externalTrafficPolicy is Local")
		d.weighted = false
	}
	if d.subnet != "" && !d.internal && !slices.Contains(d.Families, corev1.IPv6Protocol) {
		d.warn("the annotation that names subnet %s has no effect on a public IPv4 balancer", d.subnet)
	}
}

func (d *design) chooseFamilies(mistakes *providers.Mistakes) {
	if d.tier == standardTier && slices.Contains(d.Families, corev1.IPv6Protocol) {
		if d.RequireAllFamilies || len(d.Families) == 1 {
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf("annotation %s is Standard, but IPv6 needs Premium: remove it", annotation.GCPTier.Name))
		} else {
			d.warn("spec.ipFamilies has IPv6, but the Standard tier serves only IPv4")
			d.Families = []corev1.IPFamily{corev1.IPv4Protocol}
		}
	}
	for _, family := range d.Families {
		if len(d.SourceRanges) > 0 && len(d.sources(family)) == 0 {
			d.warn("spec.loadBalancerSourceRanges has no %s range, so the balancer admits no %[1]s client", family)
		}
	}
}

func (d *design) readRequestedIP(mistakes *providers.Mistakes) {
	text := strings.TrimSpace(d.RequestedIP)
	if text == "" {
		return
	}
	if d.requestedIP = ipIn(text); !d.requestedIP.IsValid() || !slices.Contains(d.Families, familyOf(d.requestedIP)) {
		mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf("spec.loadBalancerIP is %.60q: write an IP address of a family in %v", text, d.Families))
	}
}

// ipIn reads an address, which for IPv6 Google Cloud writes as a range. It is invalid if there is none.
func ipIn(text string) netip.Addr {
	text, _, _ = strings.Cut(text, "/")
	ip, _ := netip.ParseAddr(text)
	return ip.Unmap().WithZone("")
}

func probeTimeout(probe healthprobe.Probe) time.Duration { return min(probe.Interval, maxProbeTimeout) }

func (p propagation) timing(probe healthprobe.Probe) providers.Timing {
	detect := time.Duration(probe.UnhealthyThreshold)*probe.Interval + probeTimeout(probe)
	return providers.Timing{
		Detect: detect,
		Notice: detect + p.health,
		Remove: p.detach,
		Admit:  p.attach + time.Duration(probe.HealthyThreshold)*probe.Interval + p.health,
	}
}

// seconds rounds up.
func seconds(d time.Duration) int32 { return int32((d + time.Second - 1) / time.Second) }

func sortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
