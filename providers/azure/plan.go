package azure

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	// maxRules is Azure's limit for one network interface, over both balancers.
	maxRules         = 300
	maxFrontendPort  = 65534
	minProbeInterval = 5 * time.Second
	maxProbeInterval = 60 * time.Second
	minThreshold     = 2
	maxThreshold     = 100
)

var forbiddenProbePorts = []int32{19, 21, 25, 70, 110, 119, 143, 220, 993}

// design is a plan in Azure's terms.
type design struct {
	providers.Spec
	options
	// served are the families that get rules, in the Service's order.
	served []family
	probe  probe
}

// probe is an HTTP probe's settings.
type probe struct {
	port, seconds, threshold int32
	path                     string
	failOpen                 bool
}

func (p *provider) Plan(spec providers.Spec) (providers.Plan, error) {
	d, err := designFor(spec)
	if err != nil {
		return providers.Plan{}, err
	}
	return providers.Plan{Spec: d.Spec, Timing: p.tuning.timing(d.probe)}, nil
}

func (t tuning) timing(p probe) providers.Timing {
	interval := time.Duration(p.seconds) * time.Second
	verdict := interval * time.Duration(p.threshold)
	return providers.Timing{
		// A probe that meets silence takes one more interval to time out.
		Detect: verdict + interval + t.healthPropagation + maxReadingAge,
		Notice: verdict + t.healthPropagation,
		Remove: t.poolPropagation,
		Admit:  verdict + max(t.healthPropagation, t.poolPropagation),
	}
}

// designFor gives the same design for a Spec and for the Plan made from it.
func designFor(spec providers.Spec) (*design, error) {
	var mistakes providers.Mistakes
	d := &design{Spec: spec}
	d.readAnnotations(&mistakes)
	invalid := func(format string, args ...any) {
		mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(format, args...))
	}
	if !validUID.MatchString(string(spec.Owner.UID)) {
		invalid("metadata.uid is %.60q, which no name in Azure can hold: let the API server choose it", spec.Owner.UID)
	}
	if d.Internal != nil && d.internal != nil && *d.Internal != *d.internal {
		invalid("annotations %s and %s disagree: remove one", annotation.Internal.Name, annotation.AzureInternal.Name)
	}
	d.Internal = new(value(d.Internal) || value(d.internal))
	d.chooseFamilies(invalid)
	d.checkAddresses(invalid)
	d.completeProbe(invalid)
	d.checkPorts(&mistakes)
	return d, mistakes.Err()
}

type complaint func(format string, args ...any)

func (d *design) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

func (d *design) chooseFamilies(invalid complaint) {
	const why = "an internal balancer on Azure cannot pass IPv6 through to the nodes"
	if *d.Internal && slices.Contains(d.Families, corev1.IPv6Protocol) {
		switch {
		case len(d.Families) == 1:
			invalid("spec.ipFamilies has only IPv6, but %s: add IPv4", why)
		case d.RequireAllFamilies:
			invalid("spec.ipFamilyPolicy is RequireDualStack, but %s: use PreferDualStack or SingleStack", why)
		default:
			d.warn("spec.ipFamilies has IPv6, but %s, so it serves only IPv4", why)
		}
		d.Families = []corev1.IPFamily{corev1.IPv4Protocol}
	}
	for _, version := range d.Families {
		f := family(strings.TrimPrefix(string(version), "IP"))
		d.served = append(d.served, f)
		if d.clients(f).nobody() {
			d.warn("the source ranges hold no %s range, so that address admits nobody", version)
		}
	}
}

// frontends returns the families that need one. Azure takes an IPv6 frontend
// only beside an IPv4 one, so an IPv6-only Service brings its own, with no rules.
func (d *design) frontends() []family {
	if slices.Contains(d.served, ipv6) {
		return families
	}
	return d.served
}

func (d *design) checkAddresses(invalid complaint) {
	if text := strings.TrimSpace(d.RequestedIP); text != "" {
		address, err := netip.ParseAddr(text)
		f := familyOf(address)
		switch {
		case err != nil || address.Zone() != "":
			invalid("spec.loadBalancerIP is %.60q: give one IP address", text)
		case d.addresses[f].IsValid() && d.addresses[f] != address:
			invalid("spec.loadBalancerIP is %s, but annotation %s is %s: remove one", address, addressKeys[f].Name, d.addresses[f])
		default:
			d.addresses[f] = address
		}
	}
	// The vendor's key without a suffix names a single-stack Service's IP of either family.
	if slices.Equal(d.served, []family{ipv6}) {
		d.ipNames = map[family]string{ipv6: cmp.Or(d.ipNames[ipv6], d.ipNames[ipv4])}
	}
	for _, f := range families {
		if d.chooses(f) && !slices.Contains(d.served, f) {
			invalid("spec.loadBalancerIP or an annotation asks for an %s address, but the balancer does not serve that family: remove it", f.version())
		}
		if *d.Internal && d.ipNames[f] != "" {
			invalid("annotation %s names a public IP, but the balancer is internal: remove one of the two", ipNameKeys[f].Name)
		}
	}
	if d.subnet != "" && !*d.Internal {
		d.warn("annotation %s has no effect, because the balancer is public", annotationSubnet)
	}
	chosen := slices.ContainsFunc(d.served, d.chooses)
	if d.ipGroup != "" && (*d.Internal || !chosen) {
		d.warn("annotation %s has no effect: it only says where a public IP of yours is", annotationGroup)
	}
	if value(d.dnsLabel) != "" && (*d.Internal || chosen) {
		d.warn("annotation %s has an effect only on a public IP that Lameduck made", annotation.AzureDNSLabel.Name)
	}
}

// chooses is true if the Service says which address it wants.
func (d *design) chooses(f family) bool { return d.addresses[f].IsValid() || d.ipNames[f] != "" }

func (d *design) completeProbe(invalid complaint) {
	p := &d.Probe
	p.Interval, p.Path = cmp.Or(p.Interval, minProbeInterval), cmp.Or(p.Path, healthprobe.DefaultPath)
	if p.Port < 1 || p.Port > 65535 || slices.Contains(forbiddenProbePorts, p.Port) {
		invalid("the probe port is %d, but Azure allows 1 to 65535, except %v", p.Port, forbiddenProbePorts)
	}
	if p.Path[0] != '/' || strings.ContainsFunc(p.Path, func(r rune) bool { return r <= ' ' || r > '~' }) {
		invalid("the probe path is %.60q, but it must start with / and hold only ASCII characters and no space", p.Path)
	}
	if p.Interval < minProbeInterval || p.Interval > maxProbeInterval || p.Interval%time.Second != 0 {
		invalid("the probe interval is %v, but Azure takes %.0f to %.0f whole seconds: change %s",
			p.Interval, minProbeInterval.Seconds(), maxProbeInterval.Seconds(), annotation.ProbeInterval.Source(d.Annotations, "--probe-interval"))
	}
	threshold := cmp.Or(max(p.HealthyThreshold, p.UnhealthyThreshold), minThreshold)
	if threshold < minThreshold || threshold > maxThreshold {
		source := annotation.ProbeUnhealthyThreshold.Source(d.Annotations, "--probe-unhealthy-threshold")
		if p.HealthyThreshold > p.UnhealthyThreshold {
			source = annotation.ProbeHealthyThreshold.Source(d.Annotations, "--probe-healthy-threshold")
		}
		invalid("the probe threshold is %d, but Azure has one for both directions, from %d to %d: change %s", threshold, minThreshold, maxThreshold, source)
	}
	if cmp.Or(p.HealthyThreshold, threshold) != cmp.Or(p.UnhealthyThreshold, threshold) {
		d.warn("the probe's two thresholds differ, but Azure has only one, so both are %d", threshold)
	}
	p.HealthyThreshold, p.UnhealthyThreshold = threshold, threshold
	// A Local Service's nodes without endpoints would drop what they were sent.
	d.probe = probe{port: p.Port, path: p.Path, seconds: int32(p.Interval / time.Second), threshold: threshold, failOpen: !d.Local}
}

func (d *design) checkPorts(mistakes *providers.Mistakes) {
	for _, port := range d.Ports {
		if port.Protocol != corev1.ProtocolTCP && port.Protocol != corev1.ProtocolUDP {
			mistakes.Add(providers.ReasonUnsupportedProtocol, fmt.Sprintf("port %d is %s: use TCP or UDP", port.Port, port.Protocol))
		}
		if port.Port < 1 || port.Port > maxFrontendPort {
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf("spec.ports has port %d, but Azure allows 1 to %d", port.Port, maxFrontendPort))
		}
	}
	if rules := d.ruleCount(); rules > maxRules {
		mistakes.Add(providers.ReasonQuotaExceeded, fmt.Sprintf(
			"spec.ports needs %d rules, one for each port and IP family, but Azure allows a node %d: use fewer ports", rules, maxRules))
	}
}

func (d *design) ruleCount() int { return len(d.Ports) * len(d.served) }
