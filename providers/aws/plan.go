package aws

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	maxListeners     = 50
	minProbeInterval = 5 * time.Second
	maxProbeInterval = 300 * time.Second
	minThreshold     = 2
	maxThreshold     = 10
	maxProbePath     = 1024
)

// design is a plan in AWS's terms.
type design struct {
	providers.Spec
	listeners     []listener
	crossZone     bool
	proxyProtocol bool
}

type listener struct {
	protocol       elbtypes.ProtocolEnum
	port, nodePort int32
}

func (p *provider) Plan(spec providers.Spec) (providers.Plan, error) {
	d, err := designFor(spec, p.propagation)
	if err != nil {
		return providers.Plan{}, err
	}
	return providers.Plan{Spec: d.Spec, Timing: p.propagation.timing(d.Probe), ProxyProtocol: d.proxyProtocol}, nil
}

// designFor gives the same balancer for a Spec and for the Plan made from it.
func designFor(spec providers.Spec, delays propagation) (design, error) {
	var mistakes providers.Mistakes
	d := design{Spec: spec}
	options, warnings := readAnnotations(spec.Annotations, &mistakes)
	d.Warnings = slices.Concat(spec.Warnings, warnings)
	d.crossZone, d.proxyProtocol = options.crossZone, options.proxyProtocol
	d.Internal = new(isInternal(spec.Internal, options, &mistakes))
	d.Probe = completeProbe(spec.Probe, &mistakes)
	d.listeners = listenersFor(spec.Ports, &mistakes)
	d.keepIPv4(&mistakes)

	if spec.RequestedIP != "" {
		mistakes.Add(providers.ReasonInvalidService,
			"spec.loadBalancerIP is set, but a Network Load Balancer has a hostname rather than a chosen address: remove it")
	}
	if spec.DrainTimeout+delays.deregistration > maxDeregistrationDelay {
		d.warn("the drain timeout of %v and DeregistrationPropagation exceed the %v for which AWS drains a target", spec.DrainTimeout, maxDeregistrationDelay)
	}
	for _, l := range d.listeners {
		if d.proxyProtocol && l.protocol != elbtypes.ProtocolEnumTcp {
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(
				"annotation %sproxy-protocol is supported only for TCP, but port %d carries UDP: move that port to another Service", annotationPrefix, l.port))
		}
		if l.protocol == elbtypes.ProtocolEnumTcpUdp {
			d.warn("port %d carries both TCP and UDP, so AWS may reset its connections to a node that fails its probe", l.port)
		}
	}
	return d, mistakes.Err()
}

func (d *design) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

func (d *design) scheme() elbtypes.LoadBalancerSchemeEnum {
	if *d.Internal {
		return elbtypes.LoadBalancerSchemeEnumInternal
	}
	return elbtypes.LoadBalancerSchemeEnumInternetFacing
}

func isInternal(neutral *bool, o options, mistakes *providers.Mistakes) bool {
	if neutral != nil {
		o.internal[providers.InternalAnnotation] = *neutral
	}
	keys := map[bool][]string{}
	for _, key := range slices.Sorted(maps.Keys(o.internal)) {
		keys[o.internal[key]] = append(keys[o.internal[key]], key)
	}
	switch {
	case len(keys) == 2:
		mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(
			"annotation %s asks for an internal balancer and %s for a public one: remove one", keys[true][0], keys[false][0]))
	case len(keys) == 0 && o.needsScheme:
		mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(
			`annotation %stype is written for a controller whose default is internal, while ours is public: set %[1]sscheme to "internal" or "internet-facing"`,
			annotationPrefix))
	}
	return len(keys[true]) > 0
}

func completeProbe(probe healthprobe.Probe, mistakes *providers.Mistakes) healthprobe.Probe {
	probe.Interval = cmp.Or(probe.Interval, minProbeInterval)
	probe.HealthyThreshold = cmp.Or(probe.HealthyThreshold, minThreshold)
	probe.UnhealthyThreshold = cmp.Or(probe.UnhealthyThreshold, minThreshold)
	probe.Path = cmp.Or(probe.Path, healthprobe.DefaultPath)

	check := func(ok bool, setting, allowed string) {
		if !ok {
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf("the probe %s, but AWS allows %s", setting, allowed))
		}
	}
	thresholds := fmt.Sprintf("%d to %d", minThreshold, maxThreshold)
	check(probe.Port >= 1 && probe.Port <= 65535, fmt.Sprintf("port is %d", probe.Port), "1 to 65535")
	check(probe.Path[0] == '/' && len(probe.Path) <= maxProbePath && !strings.ContainsFunc(probe.Path, func(r rune) bool { return r <= ' ' || r > '~' }),
		fmt.Sprintf("path is %.60q", probe.Path), fmt.Sprintf("up to %d ASCII characters that start with / and hold no space", maxProbePath))
	check(probe.Interval >= minProbeInterval && probe.Interval <= maxProbeInterval && probe.Interval%time.Second == 0,
		fmt.Sprintf("interval is %v", probe.Interval), fmt.Sprintf("whole seconds from %ds to %ds", seconds(minProbeInterval), seconds(maxProbeInterval)))
	check(probe.HealthyThreshold >= minThreshold && probe.HealthyThreshold <= maxThreshold,
		fmt.Sprintf("healthy threshold is %d", probe.HealthyThreshold), thresholds)
	check(probe.UnhealthyThreshold >= minThreshold && probe.UnhealthyThreshold <= maxThreshold,
		fmt.Sprintf("unhealthy threshold is %d", probe.UnhealthyThreshold), thresholds)
	return probe
}

func listenersFor(ports []providers.Port, mistakes *providers.Mistakes) []listener {
	byPort := map[int32]listener{}
	for _, port := range ports {
		l := listener{protocol: elbtypes.ProtocolEnum(port.Protocol), port: port.Port, nodePort: port.NodePort}
		twin, shared := byPort[port.Port]
		switch {
		case port.Protocol != corev1.ProtocolTCP && port.Protocol != corev1.ProtocolUDP:
			mistakes.Add(providers.ReasonUnsupportedProtocol, fmt.Sprintf("port %d is %s: use TCP or UDP", port.Port, port.Protocol))
		case port.NodePort == 0:
			mistakes.Add(providers.ReasonNoNodePorts, fmt.Sprintf("port %d has no nodePort: set one", port.Port))
		case shared && twin.nodePort != l.nodePort:
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(
				"spec.ports has port %d twice, with nodePorts %d and %d, but AWS sends a port's TCP and UDP to one place: give both the same nodePort",
				l.port, twin.nodePort, l.nodePort))
		case shared && twin.protocol != l.protocol:
			l.protocol = elbtypes.ProtocolEnumTcpUdp
		}
		byPort[l.port] = l
	}
	if len(byPort) == 0 || len(byPort) > maxListeners {
		mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(
			"spec.ports has %d port numbers, but a Network Load Balancer takes 1 to %d: use one Service for each %[2]d", len(byPort), maxListeners))
	}
	return slices.SortedFunc(maps.Values(byPort), func(a, b listener) int { return cmp.Compare(a.port, b.port) })
}

func (d *design) keepIPv4(mistakes *providers.Mistakes) {
	hasIPv6 := slices.Contains(d.Families, corev1.IPv6Protocol)
	switch {
	case hasIPv6 && !slices.Contains(d.Families, corev1.IPv4Protocol):
		mistakes.Add(providers.ReasonInvalidService, "spec.ipFamilies has only IPv6, but balancers on AWS serve only IPv4: add IPv4")
	case hasIPv6 && d.RequireAllFamilies:
		mistakes.Add(providers.ReasonInvalidService,
			"spec.ipFamilyPolicy is RequireDualStack, but balancers on AWS serve only IPv4: use PreferDualStack or SingleStack")
	case hasIPv6:
		d.warn("spec.ipFamilies has IPv6, but the balancer serves only IPv4")
	}
	ipv4 := slices.DeleteFunc(slices.Clone(d.SourceRanges), func(r netip.Prefix) bool { return !r.Addr().Is4() })
	if len(ipv4) == 0 && len(d.SourceRanges) > 0 {
		d.warn("spec.loadBalancerSourceRanges has no IPv4 range, so the balancer admits nobody")
	}
	d.Families, d.SourceRanges = []corev1.IPFamily{corev1.IPv4Protocol}, ipv4
}

// seconds rounds up.
func seconds(d time.Duration) int32 { return int32((d + time.Second - 1) / time.Second) }
