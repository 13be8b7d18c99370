package aws

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

const minFreeAddresses = 8

type subnet struct {
	id, zone      string
	freeAddresses int32
	onOutpost     bool
	cidr          netip.Prefix
	hasIPv6       bool
	tags          tags
}

func roleTag(internal bool) string {
	if internal {
		return "kubernetes.io/role/internal-elb"
	}
	return "kubernetes.io/role/elb"
}

// clusterTags are the keys with which subnets and node groups may name this cluster.
type clusterTags []string

func (keys clusterTags) areOn(t tags) bool { return slices.ContainsFunc(keys, t.has) }

// chooseSubnets returns one subnet's ID for each zone that has a usable one.
func chooseSubnets(subnets []subnet, ours clusterTags, internal bool) map[string]string {
	usable := slices.DeleteFunc(slices.Clone(subnets), func(s subnet) bool {
		role, tagged := s.tags[roleTag(internal)]
		return !tagged || (role != "" && role != "1") || s.freeAddresses < minFreeAddresses || s.isAtTheEdge() || s.isForOthers(ours)
	})
	slices.SortFunc(usable, func(a, b subnet) int {
		return cmp.Or(trueFirst(ours.areOn(a.tags), ours.areOn(b.tags)), cmp.Compare(a.id, b.id))
	})
	chosen := map[string]string{}
	for _, s := range usable {
		chosen[s.zone] = cmp.Or(chosen[s.zone], s.id)
	}
	return chosen
}

// isAtTheEdge is true in Outposts and in Local and Wavelength Zones, whose names
// go on after the region's with a hyphen. A balancer cannot mix those with others.
func (s subnet) isAtTheEdge() bool {
	match := zonePattern.FindStringSubmatch(s.zone)
	return s.onOutpost || (match != nil && strings.HasPrefix(s.zone, match[1]+"-"))
}

func (s subnet) isForOthers(ours clusterTags) bool {
	for key := range s.tags {
		if strings.HasPrefix(key, vendorTagPrefix) {
			return !ours.areOn(s.tags)
		}
	}
	return false
}

func (t tags) has(key string) bool {
	_, found := t[key]
	return found
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
