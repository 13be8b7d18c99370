package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

// A rollback's pauses double, and come to about three seconds.
const (
	firstRollbackPause = 100 * time.Millisecond
	lastRollbackPause  = 2 * time.Second
)

// build is one Ensure: the design, and the balancer as read and then as changed.
type build struct {
	*provider
	design design
	state  *balancerState
	name   string
	tags   tags

	balancer   *balancer
	attributes attributes
	listeners  map[int32]liveListener
	// groups is keyed by name.
	groups  map[string]targetGroup
	clients *securityGroup
	// sites and usersGroups are what the design's names were found to mean.
	sites       sites
	usersGroups []string
	backendID   string
	// warnings are about the settings that AWS refused and the balancer can do without.
	warnings []string
	// began is set once anything of the balancer may exist.
	began bool
}

func (p *provider) Ensure(ctx context.Context, plan providers.Plan) (providers.Status, error) {
	d, err := designFor(plan.Spec, p.propagation)
	if err != nil {
		return providers.Status{}, err
	}
	// The controller holds a change back until the nodes can answer the probes.
	d.proxyProtocol = plan.ProxyProtocol
	b := &build{
		provider: p, design: d, state: p.keptState(d.Owner),
		name: p.cluster.balancerName(d.Owner), tags: p.cluster.tags(d.Owner),
	}
	history := &b.state.history
	if history.rollingBack != nil {
		return providers.Status{}, b.rollBack(ctx, history.rollingBack)
	}
	if len(d.bindings) > 0 {
		status, err := b.bind(ctx)
		return status, explain(err)
	}
	if err := b.read(ctx); err != nil {
		return providers.Status{}, explain(err)
	}
	if len(b.clients.bindings()) > 0 {
		return providers.Status{}, explain(b.refuseUnbinding(ctx))
	}
	history.unborn = history.unborn || b.balancer == nil
	history.addressed = history.addressed || plan.Published

	err = explain(b.apply(ctx))
	b.publish()
	if needsPerson(err) && b.began && history.unborn && !history.addressed {
		return providers.Status{}, b.rollBack(ctx, err)
	}
	if err != nil {
		return providers.Status{}, err
	}
	history.addressed = true
	return providers.Status{
		Ingress:      []corev1.LoadBalancerIngress{{Hostname: b.balancer.hostname}},
		Provisioning: b.balancer.provisioning(),
		Warnings:     b.warnings,
	}, nil
}

// read checks the ownership of all that apply may change.
func (b *build) read(ctx context.Context) (err error) {
	if b.balancer, err = b.account.ownBalancer(ctx, b.name, b.tags); err != nil {
		return err
	}
	if b.clients, err = b.account.ownSecurityGroup(ctx, b.name, b.tags); err != nil {
		return err
	}
	b.listeners = map[int32]liveListener{}
	if b.balancer != nil {
		if b.listeners, err = b.account.listeners(ctx, b.balancer.arn); err != nil {
			return err
		}
		if b.attributes, err = b.account.balancerAttributes(ctx, b.balancer.arn); err != nil {
			return err
		}
	}
	if err := b.readTargetGroups(ctx); err != nil {
		return err
	}
	b.began = b.balancer != nil || b.clients != nil || len(b.groups) > 0
	return nil
}

// resolve finds what the design names. It writes nothing, and reports a change of
// address only if the new balancer could be built, since consent deletes the old.
func (b *build) resolve(ctx context.Context) (err error) {
	if err := b.checkIPv6Stays(); err != nil {
		return err
	}
	if b.usersGroups, err = b.findUsersGroups(ctx); err != nil {
		return err
	}
	b.sites, err = b.findSites(ctx)
	if refusal, found := errors.AsType[*providers.Error](err); found && refusal.Reason == providers.ReasonNoSubnets && b.canForgoIPv6() {
		b.forgoIPv6(refusal.Message)
		b.sites, err = b.findSites(ctx)
	}
	return err
}

// apply makes before it breaks. The balancer itself comes as late as it can,
// since AWS allows few creations and a rollback would waste one.
func (b *build) apply(ctx context.Context) error {
	if b.balancer != nil && b.balancer.state == elbtypes.LoadBalancerStateEnumFailed {
		return fmt.Errorf("AWS failed to set up load balancer %s (%s): delete it, and it will be made again", b.name, b.balancer.stateReason)
	}
	if err := b.resolve(ctx); err != nil {
		return b.onlyNarrow(ctx, err)
	}
	if err := b.tryIPv6(ctx); err != nil {
		return b.onlyNarrow(ctx, err)
	}
	b.began, b.state.history.tidy = true, false
	for _, step := range []func(context.Context) error{
		b.claimSecurityGroups,
		b.secureBalancer,
		b.repairNodeRules,
		b.extendLedger,
		b.ensureTargetGroups,
		b.ensureBalancer,
		b.ensureAddressType,
		b.ensureRouting,
		b.ensureListeners,
		// What the old listeners stood in the way of.
		b.ensureAddressType,
		b.ensureTargetGroups,
		b.admitClients,
		b.pruneTargetGroups,
		b.addZones,
		b.ensureExtraCertificates,
		b.ensureOptionalSettings,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// publish tells SetTargets and Observe how things stand, even after a failed step.
func (b *build) publish() {
	if b.balancer == nil {
		b.state.setLayout(nil)
		return
	}
	l := b.balancer.layout(b.attachedGroups(), b.attributes)
	l.probeIsNodePort = b.design.Local && !slices.ContainsFunc(l.groups, func(g targetGroup) bool { return g.check.Port != b.design.Probe.Port })
	b.state.setLayout(l)
}

// rollBack returns cause. If AWS is slow to let go, the next Ensure carries on
// with it rather than build again.
func (b *build) rollBack(ctx context.Context, cause error) error {
	err := b.deleteAll(ctx, b.design.Owner, b.state)
	for pause := firstRollbackPause; pause <= lastRollbackPause && errors.Is(err, providers.ErrInProgress) && pace.Sleep(ctx, pause) == nil; pause *= 2 {
		err = b.deleteAll(ctx, b.design.Owner, b.state)
	}
	b.state.history.rollingBack = nil
	if errors.Is(err, providers.ErrInProgress) {
		b.state.history.rollingBack = cause
	} else if err != nil {
		return errors.Join(cause, fmt.Errorf("removing the unfinished balancer: %w", explain(err)))
	}
	return cause
}

// onlyNarrow returns cause. It narrows the source ranges but never widens them:
// wider ones may have been written for an internal balancer that this is not.
func (b *build) onlyNarrow(ctx context.Context, cause error) error {
	if b.balancer != nil && b.clients != nil {
		if err := b.setClientRules(ctx, narrowedRules(b.clients.rules, b.design.SourceRanges)); err != nil {
			return err
		}
		if needsPerson(cause) {
			if err := b.detachUnnamedGroups(ctx); err != nil {
				return err
			}
		}
	}
	return cause
}

func (b *build) ensureBalancer(ctx context.Context) (err error) {
	if b.balancer == nil {
		want := balancer{name: b.name, scheme: b.design.scheme(), dualStack: b.design.dualStack, sites: b.sites, securityGroups: b.wantedSecurityGroups()}
		if b.balancer, err = b.account.createBalancer(ctx, want, merged(b.tagsForNew(), b.balancerNotes())); err != nil {
			return err
		}
		b.attributes = attributes{attributeCrossZone: "false"}
	}
	return nil
}

// ensureAddressType keeps IPv6 for as long as a listener forwards to IPv6 targets.
func (b *build) ensureAddressType(ctx context.Context) error {
	want := b.design.dualStack || slices.ContainsFunc(b.attachedGroups(), func(g targetGroup) bool { return g.ipv6 })
	if b.balancer.dualStack != want {
		if err := b.account.setAddressType(ctx, b.balancer.arn, want); err != nil {
			return err
		}
		b.balancer.dualStack = want
	}
	return nil
}

func (b *build) ensureRouting(ctx context.Context) error {
	return b.setBalancerAttributes(ctx, b.design.routingAttributes(b.setBefore()))
}

func (b *build) setBalancerAttributes(ctx context.Context, want attributes) error {
	if want.metBy(b.attributes) {
		return nil
	}
	if err := b.account.setBalancerAttributes(ctx, b.balancer.arn, want); err != nil {
		return err
	}
	b.attributes = merged(b.attributes, want)
	return nil
}

func (b *build) addZones(ctx context.Context) error {
	if b.balancer.provisioning() || len(b.sites) <= len(b.balancer.sites) {
		return nil
	}
	if err := b.account.setSubnets(ctx, b.balancer.arn, b.sites); err != nil {
		return err
	}
	b.balancer.sites = b.sites
	return nil
}
