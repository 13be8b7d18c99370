package azuresim

import (
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

const skipToken = "$skiptoken"

func page[Item identified, Model any](r *request, size int, items []Item, render func(Item) Model) (answer, error) {
	key := func(item Item) string { return strings.ToLower(item.identity().id) }
	items = slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return r.group != "" && !item.identity().isIn(r.group) })
	slices.SortFunc(items, func(a, b Item) int { return strings.Compare(key(a), key(b)) })
	link, query := r.url, r.url.Query()
	served, next, ok := simkit.Page(items, key, query.Get(skipToken), size)
	if !ok {
		return answer{}, invalid("InvalidSkipToken", "The skip token %q is invalid.", query.Get(skipToken))
	}
	list := struct {
		Value    []Model `json:"value"`
		NextLink string  `json:"nextLink,omitempty"`
	}{Value: convert(served, render)}
	if next != "" {
		query.Set(skipToken, next)
		link.RawQuery = query.Encode()
		list.NextLink = link.String()
	}
	return found(list)
}

func (n named) isIn(group string) bool {
	return strings.HasPrefix(n.id, "/subscriptions/"+Subscription+"/resourceGroups/"+group+"/")
}
