package aws

import (
	"context"
	"maps"
	"slices"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

// findSites returns where the balancer is to be.
func (b *build) findSites(ctx context.Context) (sites, error) {
	all, err := b.candidateSubnets(ctx)
	if err != nil {
		return nil, err
	}
	if b.balancer != nil && b.balancer.scheme == b.design.scheme() {
		if kept, err := b.sitesAmong(ctx, all, b.balancer.sites); kept != nil || err != nil {
			return kept, err
		}
	}
	fresh, err := b.sitesAmong(ctx, all, nil)
	if err != nil || b.balancer == nil {
		return fresh, err
	}
	if err := b.checkTLSIsProven(ctx); err != nil {
		return nil, err
	}
	if b.balancer.scheme != b.design.scheme() {
		return nil, refuse(providers.ReasonAddressChangeRefused, "load balancer %s is %s, and making it %s would change its address: undo the edit, or create another Service",
			b.name, b.balancer.scheme, b.design.scheme())
	}
	return nil, refuse(providers.ReasonAddressChangeRefused, "load balancer %s would lose a subnet, an Elastic IP or a private address, and so must be replaced: undo the edit, or create another Service", b.name)
}

// checkTLSIsProven keeps a balancer from being given up for one whose certificates
// AWS may refuse. Only a listener that has them shows that it will not.
func (b *build) checkTLSIsProven(ctx context.Context) error {
	want := b.design.tls
	if len(want.certificates) == 0 {
		return nil
	}
	for _, port := range slices.Sorted(maps.Keys(b.listeners)) {
		if l := b.listeners[port]; l.policy == want.policy {
			have, err := b.account.certificates(ctx, l)
			if err != nil || !slices.ContainsFunc(want.certificates, func(arn string) bool { return !slices.Contains(have, arn) }) {
				return err
			}
		}
	}
	return refuse(providers.ReasonInvalidService,
		"the edit would replace load balancer %s with one whose certificates or TLS policy are untried: make the TLS edit first, and then change the address", b.name)
}

// candidateSubnets reads all of the VPC's only if an annotation may mean any of them.
func (b *build) candidateSubnets(ctx context.Context) ([]subnet, error) {
	if d := b.design; len(d.subnetNames)+len(d.privateAddresses) > 0 || d.dualStack || b.fallbackSubnet != "" {
		return b.account.subnets(ctx, "vpc-id", b.account.vpc)
	}
	return b.account.subnets(ctx, "tag-key", roleTag(*b.design.Internal))
}

// sitesAmong returns nil if the design would take one of have away.
func (b *build) sitesAmong(ctx context.Context, all []subnet, have sites) (sites, error) {
	subnets, err := b.subnetsFor(all, have)
	if err != nil {
		return nil, err
	}
	want, err := b.design.place(subnets, have)
	if want == nil {
		return nil, err
	}
	return want, b.checkElasticIPs(ctx)
}

func (b *build) subnetsFor(all []subnet, have sites) ([]subnet, error) {
	d := b.design
	if len(d.subnetNames) > 0 {
		return pickSubnets(all, d.subnetNames, b.account.vpc)
	}
	var subnets []subnet
	for _, address := range d.privateAddresses {
		i := slices.IndexFunc(all, func(s subnet) bool { return s.cidr.Contains(address) })
		if i < 0 {
			return nil, refuse(providers.ReasonAddressUnavailable, "no subnet of %s holds %s: correct annotation %s", b.account.vpc, address, annotation.AWSPrivateAddresses.Name)
		}
		subnets = append(subnets, all[i])
	}
	if len(subnets) == 0 {
		subnets = b.discover(all, have)
	}
	if len(subnets) == 0 {
		needs := ""
		if d.dualStack {
			needs = "an IPv6 range, "
		}
		return nil, refuse(providers.ReasonNoSubnets,
			"%s has no subnet for the balancer: tag one in each zone with %s=1; it needs %s%d free addresses, and the tag %s if it has another cluster's",
			b.account.vpc, roleTag(*d.Internal), needs, minFreeAddresses, b.cluster.vendorTag())
	}
	return subnets, nil
}

// discover returns subnets in the order of their zones. It keeps every one in use,
// since removing one cuts its connections.
func (b *build) discover(all []subnet, have sites) (subnets []subnet) {
	d := b.design
	usable := slices.DeleteFunc(slices.Clone(all), func(s subnet) bool { return d.dualStack && !s.hasIPv6 })
	chosen := chooseSubnets(usable, b.clusterTagsFor(all, have), *d.Internal)
	if i := slices.IndexFunc(usable, func(s subnet) bool { return s.id == b.fallbackSubnet }); i >= 0 && len(chosen)+len(have) == 0 && *d.Internal {
		chosen[usable[i].zone] = usable[i].id
	}
	if len(have) > 0 && len(d.elasticIPs) == len(have) {
		// No address is left for a zone that has gained a subnet.
		clear(chosen)
	}
	for zone, s := range have {
		chosen[zone] = s.subnet
	}
	for _, zone := range slices.Sorted(maps.Keys(chosen)) {
		s := subnet{id: chosen[zone], zone: zone}
		if i := slices.IndexFunc(all, func(other subnet) bool { return other.id == s.id }); i >= 0 {
			s = all[i]
		}
		subnets = append(subnets, s)
	}
	return subnets
}

// clusterTagsFor lets KubernetesClusterID add zones only to a balancer that was placed by it.
func (b *build) clusterTagsFor(all []subnet, have sites) clusterTags {
	own := clusterTags{b.cluster.vendorTag()}
	if len(have) == 0 || slices.ContainsFunc(all, func(s subnet) bool { return have[s.zone].subnet == s.id && s.isForOthers(own) }) {
		return b.clusterTags
	}
	return own
}

// checkElasticIPs reads only those that the balancer does not have yet.
func (b *build) checkElasticIPs(ctx context.Context) error {
	wanted := slices.Clone(b.design.elasticIPs)
	if b.balancer != nil {
		wanted = slices.DeleteFunc(wanted, b.balancer.sites.holdsElasticIP)
	}
	if len(wanted) == 0 {
		return nil
	}
	inUse, err := b.account.elasticIPs(ctx, wanted)
	if err != nil {
		return err
	}
	for _, id := range wanted {
		if used, exists := inUse[id]; !exists {
			return refuse(providers.ReasonAddressUnavailable, "Elastic IP %s does not exist in this region: correct annotation %s", id, annotation.AWSElasticIPs.Name)
		} else if used {
			return refuse(providers.ReasonAddressUnavailable, "Elastic IP %s is in use: free it, or name another in annotation %s", id, annotation.AWSElasticIPs.Name)
		}
	}
	return nil
}
