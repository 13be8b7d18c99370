package aws

import (
	"maps"
	"slices"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

// site is a balancer's place in one zone. AWS chooses the address if neither is set.
type site struct {
	subnet                    string
	elasticIP, privateAddress string
}

// sites is keyed by zone.
type sites map[string]site

func (all sites) any(matches func(site) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(all)), matches)
}

func (all sites) holdsElasticIP(id string) bool {
	return all.any(func(s site) bool { return s.elasticIP == id })
}

// pickSubnets returns the subnets that have those IDs or Name tags, in that order.
func pickSubnets(all []subnet, names []string, vpc string) (picked []subnet, _ error) {
	for _, name := range names {
		found := slices.DeleteFunc(slices.Clone(all), func(s subnet) bool { return s.id != name && s.tags["Name"] != name })
		if len(found) != 1 {
			return nil, refuse(providers.ReasonNoSubnets, "%s has %d subnets called %q: give the ID of one in annotation %s", vpc, len(found), name, annotation.AWSSubnets.Name)
		}
		picked = append(picked, found[0])
	}
	return picked, nil
}

// place returns the sites of the design on the subnets, which pair with the Elastic
// IPs in order. It keeps those of have, and so returns nil if the design has no room for one.
func (d *design) place(subnets []subnet, have sites) (sites, error) {
	if len(d.elasticIPs) > 0 && len(d.elasticIPs) != len(subnets) {
		return nil, refuse(providers.ReasonInvalidService, "annotation %s has %d entries, but the balancer would have %d subnets: give one for each, or name the subnets in %s",
			annotation.AWSElasticIPs.Name, len(d.elasticIPs), len(subnets), annotation.AWSSubnets.Name)
	}
	spare := slices.DeleteFunc(slices.Clone(d.elasticIPs), have.holdsElasticIP)
	want := sites{}
	for _, s := range subnets {
		if twin, taken := want[s.zone]; taken {
			return nil, refuse(providers.ReasonNoSubnets, "subnets %s and %s are both in %s, but a balancer takes one in each zone: drop one", twin.subnet, s.id, s.zone)
		}
		at, err := d.siteIn(s, have[s.zone].subnet == s.id)
		if err != nil {
			return nil, err
		}
		if _, kept := have[s.zone]; !kept && len(spare) > 0 {
			at.elasticIP, spare = spare[0], spare[1:]
		}
		want[s.zone] = at
	}
	if d.gives(want, have) {
		return merged(want, have), nil
	}
	return nil, nil
}

func (d *design) siteIn(s subnet, inUse bool) (site, error) {
	at := site{subnet: s.id}
	for _, address := range d.privateAddresses {
		if !s.cidr.Contains(address) {
			continue
		}
		if !s.cidr.Contains(address.Prev().Prev().Prev().Prev()) || !s.cidr.Contains(address.Next()) {
			return at, refuse(providers.ReasonAddressUnavailable, "annotation %s has %s, but AWS reserves a subnet's first four addresses and its last: give another",
				annotation.AWSPrivateAddresses.Name, address)
		}
		at.privateAddress = address.String()
	}
	switch {
	case len(d.privateAddresses) > 0 && at.privateAddress == "":
		return at, refuse(providers.ReasonAddressUnavailable, "annotation %s has no address in subnet %s (%s): give one in each subnet", annotation.AWSPrivateAddresses.Name, s.id, s.cidr)
	case !inUse && at.privateAddress == "" && s.freeAddresses < minFreeAddresses:
		return at, refuse(providers.ReasonNoSubnets, "subnet %s has %d free addresses, but a balancer needs %d: name another", s.id, s.freeAddresses, minFreeAddresses)
	case d.dualStack && !s.hasIPv6:
		return at, refuse(providers.ReasonNoSubnets, "subnet %s has no IPv6 range, which a dual-stack balancer needs: give it one", s.id)
	}
	return at, nil
}

// gives reports whether want leaves the balancer every address that it has.
func (d *design) gives(want, have sites) bool {
	// Elastic IPs in only some zones were put there by hand, and not by an annotation that has gone.
	checkElasticIPs := len(d.elasticIPs) > 0 || !have.holdsElasticIP("")
	for zone, old := range have {
		next := want[zone]
		if next.subnet != old.subnet || next.privateAddress != "" && next.privateAddress != old.privateAddress ||
			checkElasticIPs && !slices.Contains(d.elasticIPs, old.elasticIP) {
			return false
		}
	}
	return true
}
