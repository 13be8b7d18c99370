package annotation

import (
	"cmp"
	"slices"
	"strings"
)

// sharedDomains are those that belong to no other project.
var sharedDomains = []string{"", "kubernetes.io", "service.kubernetes.io", "service.alpha.kubernetes.io", "service.beta.kubernetes.io"}

// misfiled returns the exposure annotations that a name says under another prefix, the likeliest first.
func misfiled(name string, cloud Cloud) (alike []Declaration) {
	domain, rest := splitName(strings.ToLower(name))
	isOurs := domain != "" && looksOurs(name)
	isNobodysElse := slices.Contains(sharedDomains, domain) || slices.Contains(vendorPrefixes[cloud], domain+"/")
	isForABalancer := strings.Contains(rest, "load-balancer-") || strings.HasPrefix(rest, string(cloud)+"-")
	if !isOurs && (!isNobodysElse || !isForABalancer) {
		return nil
	}
	for _, d := range declared {
		if _, theirs := splitName(d.Name); d.Exposure && d.appliesTo(cloud) && subject(theirs, cloud) == subject(rest, cloud) {
			alike = append(alike, d)
		}
	}
	distance := func(d Declaration) int {
		if strings.HasSuffix(d.Name, rest) {
			return 0
		}
		return 1
	}
	slices.SortFunc(alike, func(a, b Declaration) int { return cmp.Or(distance(a)-distance(b), cmp.Compare(a.Name, b.Name)) })
	return alike
}

func splitName(name string) (domain, rest string) {
	if domain, rest, hasDomain := strings.Cut(name, "/"); hasDomain {
		return domain, rest
	}
	return "", name
}

// subject is what a name is about, such as "internal".
func subject(rest string, cloud Cloud) string {
	rest = strings.TrimPrefix(strings.TrimPrefix(rest, string(cloud)+"-"), "load-balancer-")
	if rest == "scheme" {
		return "internal"
	}
	return rest
}
