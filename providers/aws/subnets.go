package aws

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/providers"
)

const minFreeAddresses = 8

type subnet struct {
	id, zone      string
	freeAddresses int32
	onOutpost     bool
	tags          tags
}

func roleTag(internal bool) string {
	if internal {
		return "kubernetes.io/role/internal-elb"
	}
	return "kubernetes.io/role/elb"
}

// chooseSubnets returns one subnet's ID for each zone that has a usable one.
func chooseSubnets(subnets []subnet, c cluster, internal bool) map[string]string {
	usable := slices.DeleteFunc(slices.Clone(subnets), func(s subnet) bool {
		role, tagged := s.tags[roleTag(internal)]
		return !tagged || (role != "" && role != "1") || s.freeAddresses < minFreeAddresses || s.isAtTheEdge() || s.isForOthers(c)
	})
	slices.SortFunc(usable, func(a, b subnet) int {
		return cmp.Or(trueFirst(a.tags.has(c.vendorTag()), b.tags.has(c.vendorTag())), cmp.Compare(a.id, b.id))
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

func (s subnet) isForOthers(c cluster) bool {
	for key := range s.tags {
		if strings.HasPrefix(key, vendorTagPrefix) {
			return !s.tags.has(c.vendorTag())
		}
	}
	return false
}

// withNewZones keeps every subnet in use, since removing one cuts its connections.
func withNewZones(inUse, chosen map[string]string) map[string]string {
	all := maps.Clone(chosen)
	maps.Copy(all, inUse)
	return all
}

func noSubnets(vpc string, c cluster, internal bool) error {
	return &providers.Error{Reason: providers.ReasonNoSubnets, Message: fmt.Sprintf(
		"%s has no subnet for the balancer: tag one in each zone with %s=1; it needs %d free addresses, and the tag %s if it has another cluster's",
		vpc, roleTag(internal), minFreeAddresses, c.vendorTag())}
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
