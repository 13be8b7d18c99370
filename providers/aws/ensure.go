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
	// subnets is what discovery chose, by zone.
	subnets   map[string]string
	backendID string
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
	if err := b.read(ctx); err != nil {
		return providers.Status{}, explain(err)
	}
	history.unborn = history.unborn || b.balancer == nil

	err = explain(b.apply(ctx))
	b.publish()
	if _, needsPerson := errors.AsType[*providers.Error](err); needsPerson && b.began && history.unborn && !history.addressed {
		return providers.Status{}, b.rollBack(ctx, err)
	}
	if err != nil {
		return providers.Status{}, err
	}
	history.addressed = true
	return providers.Status{
		Ingress:      []corev1.LoadBalancerIngress{{Hostname: b.balancer.hostname}},
		Provisioning: b.balancer.provisioning(),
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
	if b.balancer == nil {
		return b.discoverSubnets(ctx)
	}
	return nil
}

func (b *build) discoverSubnets(ctx context.Context) error {
	subnets, err := b.account.subnets(ctx, roleTag(*b.design.Internal))
	b.subnets = chooseSubnets(subnets, b.cluster, *b.design.Internal)
	return err
}

// apply makes before it breaks. The balancer itself comes as late as it can,
// since AWS allows few creations and a rollback would waste one.
func (b *build) apply(ctx context.Context) error {
	switch {
	case b.balancer == nil && len(b.subnets) == 0:
		return noSubnets(b.account.vpc, b.cluster, *b.design.Internal)
	case b.balancer == nil:
	case b.balancer.state == elbtypes.LoadBalancerStateEnumFailed:
		return fmt.Errorf("AWS failed to set up load balancer %s (%s): delete it, and it will be made again", b.name, b.balancer.stateReason)
	case b.balancer.scheme != b.design.scheme():
		return b.refuseSchemeChange(ctx)
	}
	b.began, b.state.history.tidy = true, false
	for _, step := range []func(context.Context) error{
		b.claimSecurityGroups,
		b.admitClientsToOldAndNewPorts,
		b.repairNodeRules,
		b.ensureTargetGroups,
		b.ensureBalancer,
		b.ensureListeners,
		b.admitClients,
		b.pruneTargetGroups,
		b.addZones,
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
	l := &layout{groups: b.attachedGroups(), crossZone: b.attributes[attributeCrossZone] == "true"}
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

// refuseSchemeChange narrows the source ranges but never widens them: wider
// ones may have been written for the internal balancer that this is not.
func (b *build) refuseSchemeChange(ctx context.Context) error {
	if b.clients != nil {
		if err := b.setClientRules(ctx, narrowedRules(b.clients.rules, b.design.SourceRanges)); err != nil {
			return err
		}
	}
	return &providers.Error{Reason: providers.ReasonAddressChangeRefused, Message: fmt.Sprintf(
		"load balancer %s is %s, and making it %s would change its address: undo the annotation's change, or create another Service",
		b.name, b.balancer.scheme, b.design.scheme())}
}

func (b *build) ensureBalancer(ctx context.Context) (err error) {
	groups := []string{b.clients.id, b.backendID}
	slices.Sort(groups)
	if b.balancer == nil {
		want := balancer{name: b.name, scheme: b.design.scheme(), subnets: b.subnets, securityGroups: groups}
		if b.balancer, err = b.account.createBalancer(ctx, want, b.tags); err != nil {
			return err
		}
		b.attributes = attributes{attributeCrossZone: "false"}
	} else if !slices.Equal(slices.Sorted(slices.Values(b.balancer.securityGroups)), groups) {
		if err := b.account.setSecurityGroups(ctx, b.balancer.arn, groups); err != nil {
			return err
		}
	}
	if want := b.design.balancerAttributes(); !want.metBy(b.attributes) {
		if err := b.account.setBalancerAttributes(ctx, b.balancer.arn, want); err != nil {
			return err
		}
		b.attributes = want
	}
	return nil
}

func (b *build) addZones(ctx context.Context) error {
	if b.balancer.provisioning() {
		return nil
	}
	if err := b.discoverSubnets(ctx); err != nil {
		return err
	}
	all := withNewZones(b.balancer.subnets, b.subnets)
	if len(all) == len(b.balancer.subnets) {
		return nil
	}
	return b.account.setSubnets(ctx, b.balancer.arn, all)
}
