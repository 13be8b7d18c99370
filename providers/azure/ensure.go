package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/providers"
)

func (p *provider) Ensure(ctx context.Context, plan providers.Plan) (providers.Status, error) {
	d, err := designFor(plan.Spec)
	if err != nil {
		return providers.Status{}, err
	}
	p.departures.allow(plan.DrainTimeout)
	status, err := p.jobs.run(ctx, d.Owner.UID, &plan, func(ctx context.Context, detach func()) (providers.Status, error) {
		if plan.Published {
			p.jobs.addressed(d.Owner.UID)
		}
		b := &build{provider: p, design: d, balancer: p.public, began: time.Now(), frontends: map[family]frontend{}, held: map[family]netip.Addr{}}
		if *d.Internal {
			b.balancer = p.internal
		}
		return b.run(ctx, detach)
	})
	if errors.Is(err, providers.ErrInProgress) {
		return providers.Status{Provisioning: true}, nil
	}
	return status, err
}

// build is one attempt at making the cloud match a design.
type build struct {
	provider *provider
	*design
	balancer *balancer
	began    time.Time

	// tenant and ownIPs are what the Service had at the start.
	tenant tenant
	ownIPs map[family]*armnetwork.PublicIPAddress
	// frontends and the addresses that they hold are filled in as they become known.
	frontends map[family]frontend
	held      map[family]netip.Addr
}

func (b *build) run(ctx context.Context, detach func()) (status providers.Status, err error) {
	p, uid := b.provider, b.Owner.UID
	b.balancer.forget(uid)
	if err = b.survey(ctx); err == nil {
		if p.jobs.isUnborn(uid) {
			detach()
		}
		err = b.construct(ctx)
	}
	if err = explain(p.vetRefusal(ctx, b.design, err)); err != nil {
		return status, b.retreat(ctx, err)
	}
	p.jobs.addressed(uid)
	for _, f := range b.served {
		status.Ingress = append(status.Ingress, corev1.LoadBalancerIngress{IP: b.held[f].String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
	}
	return status, nil
}

// retreat follows a failure that may last. A Service that never had an address
// keeps nothing, and any other still loses the clients that it has dropped.
func (b *build) retreat(ctx context.Context, cause error) error {
	if !needsPerson(cause) {
		return cause
	}
	var err error
	if b.provider.jobs.isUnborn(b.Owner.UID) {
		err = b.provider.remove(ctx, b.Owner.UID)
	} else {
		err = b.narrow(ctx)
	}
	if err = explain(err); err != nil && err.Error() != cause.Error() {
		return fmt.Errorf("%w; tidying up failed too: %w", cause, err)
	}
	return cause
}

// survey reads what the Service has, and refuses what cannot be built from there.
func (b *build) survey(ctx context.Context) error {
	p, uid := b.provider, b.Owner.UID
	l, err := b.balancer.layout.get(ctx, b.began)
	if err != nil {
		return err
	}
	other, err := b.balancer.sibling.layout.get(ctx, b.began)
	if err != nil {
		return err
	}
	if moving, found := other.tenants[uid]; found {
		b.held[ipv4] = moving.frontends[ipv4].address
		return changeRefused("the Service asks for a move between the public and the internal balancer")
	}
	if l.foreign {
		return b.balancer.conflict()
	}
	b.tenant = l.tenants[uid]
	b.held[ipv4] = b.tenant.frontends[ipv4].address

	group, err := p.firewall.group.get(ctx, b.began)
	if err != nil {
		return err
	}
	if !group.exists {
		return fmt.Errorf("resource group %s has no network security group %s: correct securityGroupName in the cloud config",
			p.account.securityGroupGroup, p.account.securityGroup)
	}
	if b.ownIPs, err = p.ips.named(ctx, uid); err != nil {
		return err
	}
	if len(b.tenant.frontends) == 0 && len(b.ownIPs) == 0 && len(group.ours[uid]) == 0 {
		p.jobs.foundNothing(uid)
	}
	_, err = checkRoom(l.ruleCount()+other.ruleCount(), b.tenant, b.ruleCount())
	return err
}

// construct closes, then changes the balancer, and only then opens.
func (b *build) construct(ctx context.Context) error {
	obtain := b.obtainPublic
	if b.balancer.internal {
		obtain = b.obtainPrivate
	}
	if err := obtain(ctx); err != nil {
		return err
	}
	if s := b.shareOn(b.frontends); !b.balancer.layout.last().has(s) {
		if err := b.narrow(ctx); err != nil {
			return err
		}
		if b.balancer.internal && b.held[ipv4].IsValid() {
			if err := b.provider.firewall.evict(ctx, b.Owner.UID, b.began, b.held[ipv4].String()); err != nil {
				return err
			}
		}
		if err := b.apply(ctx, s); err != nil {
			return err
		}
	}
	if err := b.learnAddress(); err != nil {
		return err
	}
	wanted := b.securityRules(b.balancer.cluster, b.held)
	if err := b.provider.firewall.set(ctx, b.Owner.UID, b.began, func(securityRules) securityRules { return wanted }); err != nil {
		return err
	}
	for f, ip := range b.ownIPs {
		if !strings.EqualFold(b.frontends[f].publicIP, value(ip.ID)) {
			if err := b.provider.ips.release(ctx, b.Owner.UID, ip); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *build) apply(ctx context.Context, s share) error {
	if err := b.balancer.apply(ctx, s); err != nil {
		return err
	}
	return b.learnAddress()
}

// learnAddress takes the address that Azure gave an internal frontend, which
// the survey's reading may have been too old to show.
func (b *build) learnAddress() error {
	if !b.balancer.internal {
		return nil
	}
	current, found := b.balancer.layout.last().tenants[b.Owner.UID].frontends[ipv4]
	if found {
		b.held[ipv4] = current.address
	}
	if !b.held[ipv4].IsValid() {
		return fmt.Errorf("frontend %s has no address yet", b.frontends[ipv4].name)
	}
	return nil
}

func (b *build) obtainPrivate(ctx context.Context) (err error) {
	if b.frontends[ipv4], err = b.provider.privateFrontend(ctx, b.design, b.tenant); err != nil {
		return err
	}
	// The network reaches a rule at once, so the address must be known and closed before it has one.
	if len(b.tenant.frontends) == 0 && !b.clients(ipv4).everyone() {
		return b.apply(ctx, share{uid: b.Owner.UID, frontends: b.frontends})
	}
	return nil
}

func (b *build) obtainPublic(ctx context.Context) (err error) {
	p, chosen := b.provider, map[family]*armnetwork.PublicIPAddress{}
	for _, f := range b.design.frontends() {
		if chosen[f], err = p.choosePublicIP(ctx, b.design, f, b.tenant, b.ownIPs[f]); err != nil {
			return err
		}
	}
	for _, f := range b.design.frontends() {
		ip, current := chosen[f], b.tenant.frontends[f]
		// Removing the tags of an IP in use is how a person takes it over.
		takenOver := ip != nil && (current.name != "" || b.chooses(f)) && !p.ips.madeFor(b.Owner.UID, ip)
		if ip == b.ownIPs[f] && !takenOver {
			label := b.dnsLabel
			if !slices.Contains(b.served, f) {
				label = new("")
			}
			if ip, err = p.ips.ensure(ctx, b.Owner, f, label, ip); err != nil {
				return err
			}
		}
		if b.held[f] = addressOf(ip); !b.held[f].IsValid() {
			return fmt.Errorf("public IP %s has no address yet", value(ip.Name))
		}
		b.frontends[f] = frontend{name: cmp.Or(current.name, frontendName(b.Owner, f)), publicIP: value(ip.ID)}
	}
	return nil
}

// narrow shuts out the clients whom the design does not admit, and opens nothing.
func (b *build) narrow(ctx context.Context) error {
	firewall, uid := b.provider.firewall, b.Owner.UID
	decide := func(existing securityRules) securityRules { return b.narrowed(firewall.cluster, existing, b.held) }
	err := firewall.set(ctx, uid, b.began, decide)
	if !rejected(err) {
		return err
	}
	// A rule that Azure will not narrow must go, or it would stay open.
	return errors.Join(err, firewall.revoke(ctx, uid, b.began, func(name string, r securityRule) bool {
		return r.allow && !r.equal(decide(securityRules{name: r})[name])
	}))
}
