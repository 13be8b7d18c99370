package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

// A Service that names the user's target groups has nothing in the cloud but its
// security group, which is empty and attached to nothing. Its tags record the
// bindings, so that they outlive this process with no mark on the user's groups.

// binder keeps two Services from taking one group at once.
type binder struct {
	// mu is held from looking for a rival until the binding is recorded.
	mu pace.Mutex
	// holders is keyed by ARN, and has the bindings that a search may not show yet.
	holders map[string]providers.Owner
}

// forget drops the owner's groups, but for those to keep.
func (b *binder) forget(ctx context.Context, owner providers.Owner, keep []targetGroup) error {
	if err := b.mu.Lock(ctx); err != nil {
		return err
	}
	defer b.mu.Unlock()
	maps.DeleteFunc(b.holders, func(arn string, holder providers.Owner) bool {
		return holder.UID == owner.UID && !slices.ContainsFunc(keep, func(g targetGroup) bool { return g.arn == arn })
	})
	return nil
}

// boundGroups is the user's groups that exist, and the balancers that forward to them.
type boundGroups struct {
	groups    []targetGroup
	balancers []balancer
}

func (a *account) readBound(ctx context.Context, bindings []binding) (bound boundGroups, _ error) {
	var arns []string
	for _, b := range bindings {
		g, err := a.boundGroup(ctx, b)
		if err != nil {
			return bound, err
		}
		if g != nil {
			bound.groups, arns = append(bound.groups, *g), append(arns, g.balancers...)
		}
	}
	slices.Sort(arns)
	for _, arn := range slices.Compact(arns) {
		b, err := a.balancerAt(ctx, arn)
		if err != nil {
			return bound, err
		}
		if b != nil {
			bound.balancers = append(bound.balancers, *b)
		}
	}
	return bound, nil
}

func (a *account) boundLayout(ctx context.Context, bound boundGroups, probePort int32) (*layout, error) {
	l := &layout{groups: bound.groups, crossZone: len(bound.balancers) > 0, skipNodeRules: true, boundProbePort: probePort}
	for _, b := range bound.balancers {
		have, err := a.balancerAttributes(ctx, b.arn)
		if ignoreCode(err, codeNoBalancer) != nil {
			return nil, err
		}
		l.crossZone, l.zones = l.crossZone && have[attributeCrossZone] == "true", max(l.zones, len(b.sites))
	}
	return l, nil
}

// readBoundLayout returns nil if the owner has none of the user's groups.
func (p *provider) readBoundLayout(ctx context.Context, owner providers.Owner) (*layout, error) {
	record, err := p.account.ownSecurityGroup(ctx, p.cluster.balancerName(owner), p.cluster.tags(owner))
	if record == nil {
		return nil, err
	}
	bound, err := p.account.readBound(ctx, record.bindings())
	if err != nil || len(bound.groups) == 0 {
		return nil, err
	}
	probePort, _ := strconv.ParseUint(record.tags[tagProbePort], 10, 16) // The next Ensure mends a tag that was edited.
	return p.account.boundLayout(ctx, bound, cmp.Or(int32(probePort), healthprobe.DefaultPort))
}

// leave deregisters our members from a group of the user's.
func (p *provider) leave(ctx context.Context, state *balancerState, b binding) error {
	if err := state.writing.Lock(ctx); err != nil {
		return err
	}
	defer state.writing.Unlock()
	if state.unbound == nil {
		state.unbound = map[binding]bool{}
	}
	state.unbound[b] = true
	g := targetGroup{arn: b.arn, nodePort: b.nodePort, bound: true}
	members := state.membership(g)
	if _, err := p.readMembers(ctx, g, members); err != nil {
		return ignoreCode(err, codeNoTargetGroup)
	}
	change := &targetChange{arn: g.arn, members: members, failed: failures{}}
	_, change.remove = members.changes(nil, g.nodePort)
	p.applyChange(ctx, state, change)
	for _, err := range change.failed {
		if !hasCode(err, codeNoTargetGroup) {
			return fmt.Errorf("leaving target group %s: %w", b.arn, err)
		}
	}
	return nil
}

// carries reports whether the group can take a port of that protocol.
func (g targetGroup) carries(port providers.Port) bool {
	if g.protocol == elbtypes.ProtocolEnumGeneve {
		return false
	}
	if port.Protocol == "UDP" {
		return slices.Contains([]elbtypes.ProtocolEnum{"UDP", "TCP_UDP", "QUIC", "TCP_QUIC"}, g.protocol)
	}
	return g.protocol != "UDP" && g.protocol != "QUIC"
}
