package aws

import (
	"slices"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/providers"
)

// restPerRead is a twentieth of AWS's default of ten reads a second.
const restPerRead = 2 * time.Second

// describe adds what follows from the balancer's settings. registrations is the
// sum of its groups' sizes.
func (l *layout) describe(o *providers.Observation, registrations int, t tuning) {
	o.Zonal = slices.ContainsFunc(l.groups, func(g targetGroup) bool { return !l.crossesZones(g) })
	o.Capacity = l.capacity(registrations, t.quotas)
	o.RestInterval = restPerRead * time.Duration(max(len(l.groups), 1)) * 100 / time.Duration(t.ratePercent)
	if !l.isBound() {
		return
	}
	// The probe that the user's groups have may be on any port, a node port
	// included, and is not one for the agent to fail.
	o.ProbePort, o.ProbePath, o.ProxyProtocol = l.boundProbePort, "", false
	for _, g := range l.groups {
		if g.check.hears(l.boundProbePort) {
			o.ProxyProtocol = o.ProxyProtocol || g.attributes[attributeProxyProtocol] == "true"
		} else {
			o.ResetsOnFailedProbe, o.Timing.Notice = true, max(o.Timing.Notice, o.Timing.Remove)
		}
		o.ResetsOnFailedProbe = o.ResetsOnFailedProbe || g.resetsUnhealthy()
	}
	if !slices.ContainsFunc(l.groups, func(g targetGroup) bool { return g.check.hears(l.boundProbePort) }) {
		o.ProbePort = 0
	}
}

func (l *layout) crossesZones(g targetGroup) bool {
	own := g.attributes[attributeCrossZone]
	return own == "true" || own != "false" && l.crossZone
}

// capacity shares the quotas among the groups, since a node counts once in each.
// A balancer that holds more than a quota allows shows that it was raised, and
// is not made to shrink.
func (l *layout) capacity(registrations int, quotas targetQuotas) providers.Capacity {
	groups := len(l.groups)
	if groups == 0 {
		return providers.Capacity{}
	}
	total, perZone := min(quotas.perGroup*groups, quotas.perBalancer), quotas.perZone
	if slices.ContainsFunc(l.groups, l.crossesZones) {
		total, perZone = min(total, quotas.crossZone), 0
	}
	if registrations > total || perZone > 0 && l.zones > 0 && registrations > perZone*l.zones {
		return providers.Capacity{}
	}
	capacity := providers.Capacity{Total: max(total/groups, 1)}
	if perZone > 0 {
		capacity.PerZone = max(perZone/groups, 1)
	}
	return capacity
}

// resetsUnhealthy is true if a target's TCP connections end as soon as it fails its probe.
func (g targetGroup) resetsUnhealthy() bool {
	switch g.protocol {
	case elbtypes.ProtocolEnumTcp, elbtypes.ProtocolEnumTls, elbtypes.ProtocolEnumTcpUdp:
		return g.attributes[attributeResetUnhealthy] != "false" || g.attributes[attributeUnhealthyDraining] == "0"
	default:
		return false
	}
}
