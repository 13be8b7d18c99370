package gcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/providers"
)

func (p *provider) Ensure(ctx context.Context, plan providers.Plan) (providers.Status, error) {
	d, err := designFor(plan.Spec, p.propagation)
	if err != nil {
		return providers.Status{}, err
	}
	b, done := p.open(plan.Owner)
	defer done()

	have, err := p.cloud.inventory(ctx, b.name)
	if err == nil {
		err = have.keepOurs(b.identity)
	}
	if err != nil {
		return providers.Status{}, explain(err)
	}
	// A stale list can show nothing of a balancer that serves.
	served := b.born || plan.Published || len(have.rules) > 0
	b.unborn = !served && (b.unborn || len(have.all()) == 0)

	frontends, err := b.chooseFrontends(ctx, d, have)
	if err == nil {
		err = each(frontends, func(f *frontend) error { return b.reserve(ctx, d, have, f) })
	}
	if err != nil {
		err = errors.Join(explain(err), explain(b.narrowSources(ctx, d, have)))
	} else {
		err = explain(b.build(ctx, d, have, frontends))
	}
	if err != nil {
		return providers.Status{}, b.abandon(ctx, err)
	}

	b.unborn, b.born = false, true
	var status providers.Status
	for _, f := range frontends {
		status.Ingress = append(status.Ingress, corev1.LoadBalancerIngress{IP: f.ip().String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
	}
	return status, nil
}

// abandon removes a balancer that never served and needs a person. One that waits
// for hand-made firewall rules stays, since those rules name its address.
func (b *balancer) abandon(ctx context.Context, cause error) error {
	if _, waiting := errors.AsType[handWork](cause); !b.unborn || waiting || reasonOf(cause) == "" {
		return cause
	}
	if err := b.delete(ctx); err != nil {
		return fmt.Errorf("%w; what was built of it remains: %s", cause, err.Error())
	}
	if reasonOf(cause) == providers.ReasonAddressChangeRefused {
		// Nobody was given the old address, so the next call starts afresh.
		return providers.ErrInProgress
	}
	return cause
}

// build keeps one order: an address is confined before it forwards anything, and
// for as long as it does.
func (b *balancer) build(ctx context.Context, d *design, have *inventory, frontends []*frontend) error {
	for _, step := range []func() error{
		func() error { return b.setFirewalls(ctx, have, b.interimFirewalls(d, have, frontends)) },
		func() error { return b.ensureCheck(ctx, d, have.checks[b.name]) },
		func() error { return b.ensureService(ctx, d, have.services[b.name]) },
		func() error { return b.ensureRules(ctx, d, have, frontends) },
		func() error {
			return b.setFirewalls(ctx, have, firewallsFor(b.cloud.site, b.identity, d, frontends, d.Probe.Port))
		},
	} {
		if err := step(); err != nil {
			return err
		}
	}
	for _, f := range frontends {
		delete(have.addresses, f.address.GetName())
	}
	return each(names(have.addresses), func(name string) error { return b.cloud.deleteAddress(ctx, name) })
}

// interimFirewalls also admit the probe that is still in use, and confine an
// address that is about to go.
func (b *balancer) interimFirewalls(d *design, have *inventory, frontends []*frontend) map[string]*computepb.Firewall {
	ports := []int32{d.Probe.Port}
	if old := have.checks[b.name].GetHttpHealthCheck().GetPort(); old != 0 {
		ports = append(ports, old)
	}
	want := firewallsFor(b.cloud.site, b.identity, d, frontends, ports...)
	for _, family := range allFamilies {
		if name := b.firewallName(denyOthers, family); want[name] == nil && have.firewalls[name] != nil {
			want[name] = have.firewalls[name]
		}
	}
	return want
}

// ensureRules gives each address one rule per protocol, for all ports. A rule's
// ports cannot be edited, so it is the firewall that follows the Service's.
func (b *balancer) ensureRules(ctx context.Context, d *design, have *inventory, frontends []*frontend) error {
	stale := maps.Clone(have.rules)
	for _, f := range frontends {
		for _, protocol := range d.protocols() {
			want := b.ruleFor(d, f, protocol)
			delete(stale, want.GetName())
			if err := b.ensureRule(ctx, f, have.rules[want.GetName()], want); err != nil {
				return err
			}
		}
	}
	return each(names(stale), func(name string) error { return b.cloud.deleteRule(ctx, name) })
}

func (b *balancer) ruleFor(d *design, f *frontend, protocol corev1.Protocol) *computepb.ForwardingRule {
	rule := &computepb.ForwardingRule{
		Name: new(b.ruleName(protocol, f.family)), Description: b.description(),
		LoadBalancingScheme: new(d.scheme()), IPProtocol: new(string(protocol)), AllPorts: new(true),
		IPAddress:      new(b.cloud.regional("addresses", f.address.GetName())),
		Subnetwork:     f.address.Subnetwork,
		BackendService: new(b.cloud.regional("backendServices", b.name)),
	}
	if d.internal {
		rule.Network, rule.AllowGlobalAccess = b.cloud.networkLink(), new(d.globalAccess)
	} else {
		rule.NetworkTier = f.address.NetworkTier
	}
	if f.family == corev1.IPv6Protocol {
		rule.IpVersion = new("IPV6")
	}
	return rule
}

func (b *balancer) ensureRule(ctx context.Context, f *frontend, have, want *computepb.ForwardingRule) error {
	c, name := b.cloud, want.GetName()
	if have != nil && have.GetIPAddress() == "" {
		// It was listed while still being made, and may be serving by now.
		return providers.ErrInProgress
	}
	if have.GetAllPorts() && ipIn(have.GetIPAddress()) == f.ip() && have.GetIPProtocol() == want.GetIPProtocol() && nameIn(have.GetBackendService()) == b.name {
		if have.GetAllowGlobalAccess() == want.GetAllowGlobalAccess() {
			return nil
		}
		patch := &computepb.ForwardingRule{AllowGlobalAccess: want.AllowGlobalAccess, Fingerprint: have.Fingerprint}
		return c.write(ctx, "update forwarding rule "+name, func(id *string) (*compute.Operation, error) {
			return c.rules.Patch(ctx, &computepb.PatchForwardingRuleRequest{Project: c.project, Region: c.region, RequestId: id, ForwardingRule: name, ForwardingRuleResource: patch})
		})
	}
	if have != nil {
		if err := c.deleteRule(ctx, name); err != nil {
			return err
		}
	}
	err := c.write(ctx, "create forwarding rule "+name, func(id *string) (*compute.Operation, error) {
		return c.rules.Insert(ctx, &computepb.InsertForwardingRuleRequest{Project: c.project, Region: c.region, RequestId: id, ForwardingRuleResource: want})
	})
	// The API has no reason of its own for an address that was taken meanwhile.
	if isRejected(err) && (hasReason(err, "ipinusebyanotherresource") || strings.Contains(err.Error(), "IPAddress")) {
		return refuse(providers.ReasonAddressUnavailable, "%v (free %v, or name another address)", err, f.ip())
	}
	return err
}

func (c *cloud) deleteRule(ctx context.Context, name string) error {
	return c.remove(ctx, kindRule, name, func(id *string) (*compute.Operation, error) {
		return c.rules.Delete(ctx, &computepb.DeleteForwardingRuleRequest{Project: c.project, Region: c.region, RequestId: id, ForwardingRule: name})
	})
}

func names[T any](named map[string]T) []string { return slices.Sorted(maps.Keys(named)) }
