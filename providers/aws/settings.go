package aws

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	attributeCrossZone       = "load_balancing.cross_zone.enabled"
	attributeDenyInternet    = "ipv6.deny_all_igw_traffic"
	attributeAccessLogs      = "access_logs.s3.enabled"
	attributeAccessLogBucket = "access_logs.s3.bucket"
	attributeAccessLogPrefix = "access_logs.s3.prefix"

	attributeIdleTimeout = "tcp.idle_timeout.seconds"

	attributeProxyProtocol       = "proxy_protocol_v2.enabled"
	attributeClientIP            = "preserve_client_ip.enabled"
	attributeStickiness          = "stickiness.enabled"
	attributeStickinessType      = "stickiness.type"
	attributeDeregistrationDelay = "deregistration_delay.timeout_seconds"
	attributeResetDeregistered   = "deregistration_delay.connection_termination.enabled"
	attributeResetUnhealthy      = "target_health_state.unhealthy.connection_termination.enabled"
	attributeUnhealthyDraining   = "target_health_state.unhealthy.draining_interval_seconds"
	dnsMinimum                   = "target_group_health.dns_failover.minimum_healthy_targets."
	routingMinimum               = "target_group_health.unhealthy_state_routing.minimum_healthy_targets."

	followBalancer = "use_load_balancer_configuration"

	maxDeregistrationDelay = time.Hour
	maxUnhealthyDraining   = 100 * time.Hour
	defaultIdleTimeout     = 350 * time.Second
)

// attributes are the ones that we manage. Any other is the user's to set.
type attributes map[string]string

func (want attributes) metBy(have attributes) bool {
	for key, value := range want {
		if have[key] != value {
			return false
		}
	}
	return true
}

// isBelow is true of an attribute in seconds that is shorter than least.
func (want attributes) isBelow(key string, least time.Duration) bool {
	n, err := strconv.Atoi(want[key])
	return err == nil && n < int(seconds(least))
}

// merged returns have with want on top.
func merged[M ~map[string]V, V any](have, want M) M {
	all := M{}
	maps.Copy(all, have)
	maps.Copy(all, want)
	return all
}

// initialValues undoes the settings that an annotation has set before.
func initialValues(known map[string]setting, setBefore ledger) attributes {
	initial := attributes{}
	for key, s := range known {
		if s.initial != "" && setBefore.lists(key) {
			initial[key] = s.initial
		}
	}
	return initial
}

// routingAttributes are those of the balancer's that decide where traffic goes.
func (d *design) routingAttributes(setBefore ledger) attributes {
	want := attributes{attributeCrossZone: cmp.Or(d.askedOfBalancer[attributeCrossZone], "false")}
	if deny, asked := d.askedOfBalancer[attributeDenyInternet]; asked {
		want[attributeDenyInternet] = deny
	} else if d.dualStack && (*d.Internal || setBefore.lists(attributeDenyInternet)) {
		want[attributeDenyInternet] = strconv.FormatBool(*d.Internal)
	}
	return want
}

// optionalAttributes are the rest of the balancer's.
func (d *design) optionalAttributes(setBefore ledger) attributes {
	want := merged(initialValues(balancerSettings, setBefore), d.askedOfBalancer)
	if want[attributeAccessLogs] == "true" && setBefore.lists(attributeAccessLogPrefix) {
		want[attributeAccessLogPrefix] = d.askedOfBalancer[attributeAccessLogPrefix]
	}
	maps.DeleteFunc(want, func(key, _ string) bool { return !setBefore.lists(key) })
	delete(want, attributeCrossZone)
	delete(want, attributeDenyInternet)
	return want
}

// attributesToUndo names what would stay set if its annotation went.
func (d *design) attributesToUndo() []string {
	keys := slices.Collect(maps.Keys(d.askedOfBalancer))
	keys = slices.DeleteFunc(keys, func(key string) bool { return key == attributeCrossZone })
	for key := range d.askedOfGroups {
		if groupSettings[key].initial != "" {
			keys = append(keys, key)
		}
	}
	if d.idleTimeout != 0 {
		keys = append(keys, attributeIdleTimeout)
	}
	return keys
}

// drainingTimes is how long a group must keep the connections of a target that is deregistered, and of one that is unhealthy.
func (d *design) drainingTimes(delays propagation) (deregistered, unhealthy time.Duration) {
	timing := delays.timing(d.Probe)
	return min(d.DrainTimeout+timing.Remove, maxDeregistrationDelay), min(d.DrainTimeout+max(timing.Notice, timing.Remove), maxUnhealthyDraining)
}

func (d *design) isSticky() bool {
	return d.ClientIPAffinity || d.askedOfGroups[attributeStickiness] == "true"
}

func (d *design) targetGroupAttributes(l listener, delays propagation, setBefore ledger) attributes {
	deregistered, unhealthy := d.drainingTimes(delays)
	want := merged(initialValues(groupSettings, setBefore), attributes{
		attributeDeregistrationDelay: secondsText(deregistered),
		attributeCrossZone:           followBalancer,
		attributeProxyProtocol:       strconv.FormatBool(d.proxyProtocol && !l.carriesUDP()),
		attributeClientIP:            "true",
		attributeResetDeregistered:   "false",
		attributeResetUnhealthy:      "false",
		attributeUnhealthyDraining:   secondsText(unhealthy),
	})
	for key, value := range d.askedOfGroups {
		if groupSettings[key].initial == "" || setBefore.lists(key) {
			want[key] = value
		}
	}
	sticky := d.isSticky() && !l.isTLS()
	if want[attributeStickiness] = strconv.FormatBool(sticky); sticky {
		want[attributeStickinessType] = "source_ip"
	}
	// Groups that carry UDP accept no say in these, or need the default: a UDP
	// flow has no end of its own, and would stay with a target that has left.
	if l.carriesUDP() {
		for _, key := range []string{attributeClientIP, attributeResetDeregistered, attributeResetUnhealthy, attributeUnhealthyDraining} {
			delete(want, key)
		}
	}
	return want
}

// healthCheck is a target group's probe, with the settings that only AWS has.
type healthCheck struct {
	healthprobe.Probe
	protocol elbtypes.ProtocolEnum
	timeout  time.Duration
	matcher  string
}

func (d *design) healthCheck() healthCheck {
	return healthCheck{Probe: d.Probe, protocol: elbtypes.ProtocolEnumHttp, timeout: d.probeTimeout, matcher: "200-399"}
}

// hears reports whether the check fails when the agent answers 503 on port.
func (c healthCheck) hears(port int32) bool {
	if c.protocol != elbtypes.ProtocolEnumHttp || c.Port != port {
		return false
	}
	for codes := range strings.SplitSeq(c.matcher, ",") {
		// Codes have three digits, so they sort as text.
		if from, to, _ := strings.Cut(codes, "-"); from <= "503" && "503" <= cmp.Or(to, from) {
			return false
		}
	}
	return c.Path != "/livez" && c.Path != "/readyz"
}

func (p propagation) timing(probe healthprobe.Probe) providers.Timing {
	failing := probe.Interval * time.Duration(probe.UnhealthyThreshold)
	return providers.Timing{
		Detect: failing + probe.Interval,
		Notice: failing + p.unhealthy,
		Remove: p.deregistration,
		Admit:  probe.Interval*time.Duration(probe.HealthyThreshold) + p.registration,
	}
}

func secondsText(d time.Duration) string { return strconv.Itoa(int(seconds(d))) }
