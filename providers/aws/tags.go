package aws

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lameduck-lb/lameduck/internal/annotation"
)

var (
	// With the lengths in it, this would compile to megabytes.
	tagText = regexp.MustCompile(`^[\pL\p{Zs}\pN_.:/=+@-]*$`)

	// controllerTags start the keys by which a controller knows the resources that it changes and deletes.
	controllerTags = []string{
		"lameduck.dev/", "kubernetes.io/service-name", "elbv2.k8s.aws/", "service.k8s.aws/", "ingress.k8s.aws/", "gateway.k8s.aws",
		"service.eks.amazonaws.com/", "ingress.eks.amazonaws.com/",
	}
	reservedTags = append([]string{"aws:", vendorTagPrefix, "kubernetescluster"}, controllerTags...)
)

func startsWithAny(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToLower(key), prefix) })
}

func (p *planner) readTags() {
	pairs, _ := annotation.AWSTags.In(p.Reader)
	p.usersTags = tags{}
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		switch {
		case startsWithAny(key, reservedTags):
			p.Warn(annotation.AWSTags.Name, fmt.Sprintf("tag %.60q is left out, since that key says who owns a resource", key))
		case key == "" || utf8.RuneCountInString(key) > 127 || utf8.RuneCountInString(pairs[key]) > 255 || !tagText.MatchString(key+pairs[key]):
			p.Warn(annotation.AWSTags.Name, fmt.Sprintf(
				"tag %.60q is left out: use letters, digits, spaces and _.:/=+@-, up to 127 in a key and 255 in a value", key))
		default:
			p.usersTags[key] = pairs[key]
		}
	}
}

// tagChange is applied removals first, so that a ledger never lacks a tag that is still there.
type tagChange struct {
	remove []string
	add    tags
}

func (c tagChange) appliedTo(have tags) tags {
	result := merged(have, c.add)
	for _, key := range c.remove {
		delete(result, key)
	}
	return result
}

// withLedger returns the user's tags and the tag that lists them.
func withLedger(users tags) tags {
	if len(users) == 0 {
		return nil
	}
	return merged(users, tags{tagUsersTags: string(ledgerOf(slices.Collect(maps.Keys(users))))})
}

// usersTagChange removes only the tags that the ledger lists, and so keeps those that others put there.
func usersTagChange(have, users tags) tagChange {
	want, before := withLedger(users), ledger(have[tagUsersTags])
	keys := slices.Collect(maps.Keys(want))
	for key := range have {
		if !want.has(key) && (key == tagUsersTags || before.lists(key) && !startsWithAny(key, reservedTags)) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return noteChange(have, want, keys...)
}

// noteChange makes have agree with want on the keys.
func noteChange(have, want tags, keys ...string) tagChange {
	change := tagChange{add: tags{}}
	for _, key := range keys {
		switch {
		case want.has(key) && (!have.has(key) || have[key] != want[key]):
			change.add[key] = want[key]
		case have.has(key) && !want.has(key):
			change.remove = append(change.remove, key)
		}
	}
	return change
}
