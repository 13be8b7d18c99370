package gcp

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	purposeShared = "SHARED_LOADBALANCER_VIP"
	// An IPv6 balancer gets a range, and the Service is given its first address.
	ipv6RangeBits = 96

	undoOrMove = "undo the edit, or move the clients to a second Service"
)

// frontend is the balancer's address in one family.
type frontend struct {
	family  corev1.IPFamily
	address *computepb.Address
	// missing means that address is yet to be reserved.
	missing bool
}

func (f *frontend) ip() netip.Addr { return ipIn(f.address.GetAddress()) }

func (f *frontend) prefix() netip.Prefix {
	return netip.PrefixFrom(f.ip(), min(f.ip().BitLen(), ipv6RangeBits)).Masked()
}

// chooseFrontends settles on the addresses, and writes nothing.
func (b *balancer) chooseFrontends(ctx context.Context, d *design, have *inventory) ([]*frontend, error) {
	frontends, err := b.frontendsFrom(ctx, d, have)
	if _, consent := annotation.ReplaceAddress.Of(d.Annotations); consent && reasonOf(err) == providers.ReasonAddressChangeRefused {
		// The refusal will have the balancer deleted, so its successor must be possible.
		if _, obstacle := b.frontendsFrom(ctx, d, &inventory{}); obstacle != nil {
			return nil, obstacle
		}
	}
	return frontends, err
}

func (b *balancer) frontendsFrom(ctx context.Context, d *design, have *inventory) ([]*frontend, error) {
	if err := have.keepsScheme(d); err != nil {
		return nil, err
	}
	named, err := b.namedAddresses(ctx, d)
	if err != nil {
		return nil, err
	}
	var frontends []*frontend
	for _, family := range d.Families {
		f, err := b.chooseFrontend(ctx, d, have, family, named[family])
		optional := family == corev1.IPv6Protocol && len(d.Families) > 1 && !d.RequireAllFamilies &&
			!d.requestedIP.Is6() && !b.heldIP(have, family).IsValid()
		switch {
		case err == nil:
			frontends = append(frontends, f)
		case optional && reasonOf(err) == providers.ReasonNoSubnets:
			klog.FromContext(ctx).Info("Serving only IPv4", "service", d.Owner, "cause", err)
		default:
			return nil, err
		}
	}
	return frontends, nil
}

func (have *inventory) keepsScheme(d *design) error {
	var schemes []string
	for _, address := range have.addresses {
		schemes = append(schemes, cmp.Or(address.GetAddressType(), schemeExternal))
	}
	for _, service := range have.services {
		schemes = append(schemes, service.GetLoadBalancingScheme())
	}
	for _, scheme := range schemes {
		if scheme != d.scheme() {
			return refuse(providers.ReasonAddressChangeRefused, "the balancer is %s, and making it %s would change its address: %s",
				strings.ToLower(scheme), strings.ToLower(d.scheme()), undoOrMove)
		}
	}
	return nil
}

// anyRule returns one of the family's forwarding rules, or nil.
func (b *balancer) anyRule(have *inventory, family corev1.IPFamily) *computepb.ForwardingRule {
	return cmp.Or(have.rules[b.ruleName(corev1.ProtocolTCP, family)], have.rules[b.ruleName(corev1.ProtocolUDP, family)])
}

// heldIP is the address that the balancer already has, if any.
func (b *balancer) heldIP(have *inventory, family corev1.IPFamily) netip.Addr {
	return ipIn(cmp.Or(have.addresses[b.addressName(family)].GetAddress(), b.anyRule(have, family).GetIPAddress()))
}

func (b *balancer) chooseFrontend(ctx context.Context, d *design, have *inventory, family corev1.IPFamily, named *computepb.Address) (f *frontend, err error) {
	held, asked := b.heldIP(have, family), ipIn(named.GetAddress())
	if d.requestedIP.IsValid() && familyOf(d.requestedIP) == family {
		if named != nil && asked != d.requestedIP {
			return nil, refuse(providers.ReasonInvalidService, "spec.loadBalancerIP is %v, but annotation %s names %s, which is %v: remove one",
				d.requestedIP, annotationAddresses, named.GetName(), asked)
		}
		asked = d.requestedIP
	}
	if held.IsValid() && asked.IsValid() && held != asked {
		return nil, refuse(providers.ReasonAddressChangeRefused, "the Service asks for %v, but the balancer has %v: %s", asked, held, undoOrMove)
	}

	f = &frontend{family: family, address: cmp.Or(have.addresses[b.addressName(family)], named)}
	if f.address.GetStatus() == "RESERVING" {
		// It has no IP yet for the firewall rules to name.
		return nil, providers.ErrInProgress
	}
	if f.address == nil {
		if f, err = b.findOrDescribe(ctx, d, family, cmp.Or(held, asked), b.anyRule(have, family)); err != nil {
			return nil, err
		}
	}
	switch difference := d.differenceFrom(f); {
	case difference != "" && held.IsValid():
		return nil, refuse(providers.ReasonAddressChangeRefused, "the balancer's address %v %s, and would have to change: %s", held, difference, undoOrMove)
	case difference != "":
		return nil, refuse(providers.ReasonAddressUnavailable, "address %s (%v) %s: name another, or change the Service to match", f.address.GetName(), f.ip(), difference)
	}
	return f, b.checkFree(d, have, f)
}

// differenceFrom says how the address is not what the Service asks for.
func (d *design) differenceFrom(f *frontend) string {
	kind, tier := cmp.Or(f.address.GetAddressType(), schemeExternal), cmp.Or(f.address.GetNetworkTier(), premiumTier)
	switch subnet := nameIn(f.address.GetSubnetwork()); {
	case kind != d.scheme():
		return fmt.Sprintf("is %s rather than %s", strings.ToLower(kind), strings.ToLower(d.scheme()))
	case d.tier != "" && tier != d.tier:
		return fmt.Sprintf("is in the %s tier rather than %s", tier, d.tier)
	case d.subnet != "" && subnet != "" && subnet != d.subnet:
		return fmt.Sprintf("is in subnet %s rather than %s", subnet, d.subnet)
	}
	return ""
}

// checkFree runs before any firewall rule is written, because our deny rule
// would cut off whatever else serves at the address.
func (b *balancer) checkFree(d *design, have *inventory, f *frontend) error {
	unavailable := func(format string, args ...any) error {
		return refuse(providers.ReasonAddressUnavailable, "address %s (%v) %s", f.address.GetName(), f.ip(), fmt.Sprintf(format, args...))
	}
	if other := marksOf(f.address); other.UID != "" && !b.owns(f.address) {
		return unavailable("belongs to Service %s of cluster %s, and goes when that does: reserve one of your own", other.Service, other.Cluster)
	}
	users := len(f.address.GetUsers())
	for _, protocol := range d.protocols() {
		if have.rules[b.ruleName(protocol, f.family)] != nil {
			continue
		}
		for _, user := range f.address.GetUsers() {
			if match := forwardingRulePattern.FindStringSubmatch(user); match == nil || strings.EqualFold(match[1], string(protocol)) {
				return unavailable("is in use by %s: free it, or name another", nameIn(user))
			}
		}
		if users++; users > 1 && d.internal && f.address.GetPurpose() != purposeShared {
			return unavailable("cannot carry both TCP and UDP: reserve it with the purpose %s", purposeShared)
		}
	}
	return nil
}
