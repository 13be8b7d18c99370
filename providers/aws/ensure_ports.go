package aws

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/providers"
)

// readTargetGroups searches the whole region only if a group may be detached or is missing.
func (b *build) readTargetGroups(ctx context.Context) error {
	read := func(balancerARN string) error {
		groups, err := b.account.ownTargetGroups(ctx, balancerARN, b.name, b.tags)
		if err == nil {
			// Read now, so that they are known even if a step fails.
			err = b.account.readAttributes(ctx, groups)
		}
		b.groups = map[string]targetGroup{}
		for _, g := range groups {
			b.groups[g.name] = g
		}
		return err
	}
	history, counted := &b.state.history, -1
	if !history.looked {
		var err error
		if counted, err = b.census.groupsOf(ctx, b.account, b.name); err != nil {
			return err
		}
		history.looked, history.doubtedAt = true, time.Now()
	} else if !history.doubtedAt.IsZero() && time.Since(history.doubtedAt) > 2*censusLife {
		var err error
		if counted, err = b.census.groupsOf(ctx, b.account, b.name); err != nil {
			return err
		}
		history.tidy, history.doubtedAt = history.tidy && counted == len(b.design.listeners), time.Time{}
	}
	if b.balancer == nil && b.clients == nil && counted == 0 {
		b.groups = map[string]targetGroup{}
		return nil
	}
	if b.balancer != nil && (history.tidy || counted == len(b.design.listeners)) {
		if err := read(b.balancer.arn); err != nil || len(b.wantedGroups()) == len(b.design.listeners) {
			return err
		}
	}
	return read("")
}

func (b *build) groupName(l listener) string {
	return b.cluster.targetGroupName(b.design.Owner, b.design.groupKind(l))
}

// wantedGroups returns those of the design's groups that exist.
func (b *build) wantedGroups() []targetGroup {
	var groups []targetGroup
	for _, l := range b.design.listeners {
		if g, found := b.groups[b.groupName(l)]; found {
			groups = append(groups, g)
		}
	}
	return groups
}

func (b *build) attachedGroups() []targetGroup {
	var groups []targetGroup
	for _, name := range slices.Sorted(maps.Keys(b.groups)) {
		if b.isAttached(b.groups[name]) {
			groups = append(groups, b.groups[name])
		}
	}
	return groups
}

func (b *build) isAttached(g targetGroup) bool {
	for _, l := range b.listeners {
		if l.targetGroup == g.arn {
			return true
		}
	}
	return false
}

func (b *build) instancesIn(ctx context.Context, groups []targetGroup) (map[providers.Instance]bool, error) {
	instances := map[providers.Instance]bool{}
	for _, g := range groups {
		members, err := b.knownMembers(ctx, b.state, g)
		if err != nil {
			return nil, err
		}
		members.addInstancesTo(instances)
	}
	return instances, nil
}

func (b *build) ensureTargetGroups(ctx context.Context) error {
	for _, l := range b.design.listeners {
		if err := b.ensureTargetGroup(ctx, l); err != nil {
			return err
		}
	}
	return nil
}

func (b *build) ensureTargetGroup(ctx context.Context, l listener) (err error) {
	check := b.design.healthCheck()
	g, found := b.groups[b.groupName(l)]
	if !found {
		kind := b.design.groupKind(l)
		g = targetGroup{name: b.groupName(l), protocol: kind.protocol, nodePort: kind.nodePort, ipv6: kind.ipv6, check: check}
		b.state.history.doubtedAt = time.Now()
		g, err = b.account.createTargetGroup(ctx, g, b.tagsForNew())
		if err != nil {
			return err
		}
		b.groups[g.name] = g
		b.state.membership(g).read(nil, time.Now())
	}
	// A group behind a TLS listener cannot be sticky, even if that listener is about to go.
	for _, live := range b.listeners {
		if live.targetGroup == g.arn && live.protocol == elbtypes.ProtocolEnumTls {
			l.protocol = live.protocol
		}
	}
	// Attributes come first, since a new probe may fail targets that have connections.
	if want := b.design.targetGroupAttributes(l, b.propagation, b.setBefore()); !want.metBy(g.attributes) {
		if err := b.account.setTargetGroupAttributes(ctx, g.arn, want); err != nil {
			return err
		}
		g.attributes = merged(g.attributes, want)
		b.groups[g.name] = g
	}
	if g.check != check {
		if err := b.account.setHealthCheck(ctx, g.arn, check); err != nil {
			return err
		}
		g.check = check
		b.groups[g.name] = g
	}
	return nil
}

func (b *build) ensureListeners(ctx context.Context) error {
	serving, err := b.instancesIn(ctx, b.attachedGroups())
	if err != nil {
		return err
	}
	if slices.ContainsFunc(b.design.listeners, b.mustMove) {
		if len(serving) == 0 {
			// The first targets must not arrive between this look and the move.
			if err := b.state.writing.Lock(ctx); err != nil {
				return err
			}
			defer b.state.writing.Unlock()
		}
		if err := b.addOffered(serving); err != nil {
			return err
		}
	}
	for _, l := range b.design.listeners {
		err := b.ensureListener(ctx, l, serving)
		if hasCode(err, "TooManyListeners", codeTooManyTargets) && len(b.staleListeners()) > 0 {
			if err = b.deleteStaleListeners(ctx); err == nil {
				err = b.ensureListener(ctx, l, serving)
			}
		}
		if err != nil {
			return err
		}
	}
	return b.deleteStaleListeners(ctx)
}

// mustMove is true if the port's listener forwards to another group than it should.
func (b *build) mustMove(l listener) bool {
	old, live := b.listeners[l.port]
	return live && old.targetGroup != b.groups[b.groupName(l)].arn
}

// offerWait is how long a restarted provider doubts a reading that shows no target.
const offerWait = 20 * time.Second

// addOffered adds the targets whose registration a stale reading or a lost reply may hide.
func (b *build) addOffered(serving map[providers.Instance]bool) error {
	history := &b.state.history
	if offered := b.state.lastOffer(); offered != nil {
		for instance := range offered.all() {
			serving[instance] = true
		}
	} else if len(serving) == 0 && !history.unborn {
		if history.emptySince.IsZero() {
			history.emptySince = time.Now()
		}
		if time.Since(history.emptySince) < offerWait {
			return providers.ErrInProgress
		}
	}
	return nil
}

func (b *build) ensureListener(ctx context.Context, l listener, serving map[providers.Instance]bool) error {
	g, old := b.groups[b.groupName(l)], b.listeners[l.port]
	want := liveListener{arn: old.arn, protocol: l.protocol, port: l.port, targetGroup: g.arn}
	if l.isTLS() {
		want.certificate, want.policy = b.design.tls.certificates[0], b.design.tls.policy
	}
	if old == want {
		return nil
	}
	if !b.isAttached(g) && len(serving) > 0 {
		if copied, err := b.copyTargets(ctx, g, serving); err != nil {
			return err
		} else if !copied && b.mustMove(l) {
			return providers.ErrInProgress
		}
	}
	live, err := b.account.putListener(ctx, b.balancer.arn, want, b.tagsForNew())
	if err != nil {
		return err
	}
	b.listeners[l.port] = live
	if history := &b.state.history; old.targetGroup != "" && old.targetGroup != g.arn {
		if history.replacedUntil == nil {
			history.replacedUntil = map[string]time.Time{}
		}
		history.replacedUntil[old.targetGroup] = time.Now().Add(b.design.DrainTimeout)
	}
	return nil
}

func (b *build) ensureExtraCertificates(ctx context.Context) error {
	for _, l := range b.design.listeners {
		if l.isTLS() {
			if err := b.account.setExtraCertificates(ctx, b.listeners[l.port], b.design.tls.certificates); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyTargets gives a group the balancer's present targets before it gets a
// listener. One that cannot be copied is left for SetTargets to report, and
// copied is false if AWS refused them all.
func (b *build) copyTargets(ctx context.Context, g targetGroup, serving map[providers.Instance]bool) (copied bool, err error) {
	members, err := b.knownMembers(ctx, b.state, g)
	if err != nil {
		return false, err
	}
	change := &targetChange{arn: g.arn, members: members, failed: failures{}}
	change.add, change.remove = members.changes(serving, g.nodePort)
	b.applyChange(ctx, b.state, change)
	refused := 0
	for _, err := range change.failed {
		if hasCode(err, codeInvalidTarget) {
			refused++
		} else if !hasCode(err, codeTooManyTargets) {
			return false, err
		}
	}
	return refused < len(serving), nil
}

func (b *build) staleListeners() []int32 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.listeners)), func(port int32) bool {
		return slices.ContainsFunc(b.design.listeners, func(l listener) bool { return l.port == port })
	})
}

func (b *build) deleteStaleListeners(ctx context.Context) error {
	for _, port := range b.staleListeners() {
		if err := b.account.deleteListener(ctx, b.listeners[port].arn); err != nil {
			return err
		}
		delete(b.listeners, port)
	}
	return nil
}

// pruneTargetGroups leaves to a later Ensure the groups that may still carry
// connections, and those that AWS has not let go of.
func (b *build) pruneTargetGroups(ctx context.Context) error {
	// SetTargets must stop using a group before it goes.
	b.publish()
	history, tidy := &b.state.history, true
	maps.DeleteFunc(history.replacedUntil, func(_ string, until time.Time) bool { return !time.Now().Before(until) })
	for _, g := range b.groups {
		if b.isAttached(g) {
			continue
		}
		if _, draining := history.replacedUntil[g.arn]; draining {
			tidy = false
		} else if err := b.account.deleteTargetGroup(ctx, g); errors.Is(err, providers.ErrInProgress) {
			tidy = false
		} else if err != nil {
			return err
		}
	}
	history.tidy = tidy
	return nil
}
