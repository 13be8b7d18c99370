package aws

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	attributeCrossZone         = "load_balancing.cross_zone.enabled"
	attributeProxyProtocol     = "proxy_protocol_v2.enabled"
	attributeResetUnhealthy    = "target_health_state.unhealthy.connection_termination.enabled"
	attributeUnhealthyDraining = "target_health_state.unhealthy.draining_interval_seconds"

	maxDeregistrationDelay = time.Hour
	maxUnhealthyDraining   = 100 * time.Hour
	probeTimeout           = 4 * time.Second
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

func (d *design) balancerAttributes() attributes {
	return attributes{attributeCrossZone: strconv.FormatBool(d.crossZone)}
}

func (d *design) targetGroupAttributes(protocol elbtypes.ProtocolEnum, delays propagation) attributes {
	timing := delays.timing(d.Probe)
	want := attributes{
		"deregistration_delay.timeout_seconds": secondsText(min(d.DrainTimeout+timing.Remove, maxDeregistrationDelay)),
		"stickiness.enabled":                   strconv.FormatBool(d.ClientIPAffinity),
		attributeCrossZone:                     "use_load_balancer_configuration",
		attributeProxyProtocol:                 strconv.FormatBool(d.proxyProtocol && protocol == elbtypes.ProtocolEnumTcp),
	}
	if d.ClientIPAffinity {
		want["stickiness.type"] = "source_ip"
	}
	// Groups that carry UDP accept no say in these, or need the default: a UDP
	// flow has no end of its own, and would stay with a target that has left.
	if protocol == elbtypes.ProtocolEnumTcp {
		want["preserve_client_ip.enabled"] = "true"
		want["deregistration_delay.connection_termination.enabled"] = "false"
		want["target_health_state.unhealthy.connection_termination.enabled"] = "false"
		want["target_health_state.unhealthy.draining_interval_seconds"] = secondsText(
			min(d.DrainTimeout+max(timing.Notice, timing.Remove), maxUnhealthyDraining))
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
	return healthCheck{Probe: d.Probe, protocol: elbtypes.ProtocolEnumHttp, timeout: probeTimeout, matcher: "200-399"}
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
