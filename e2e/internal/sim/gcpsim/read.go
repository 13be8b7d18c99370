package gcpsim

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

const maxResults = 500

// derived is a resource with fields that follow from the rest of the project.
type derived interface {
	// view returns a copy with those fields filled in.
	view(c *Cloud) resource
}

func (c *Cloud) render(r resource) json.RawMessage {
	if d, ok := r.(derived); ok {
		r = d.view(c)
	}
	return encode(r)
}

func get(r *request) ([]byte, error) {
	found := r.resources.byLink[r.link]
	if found == nil {
		return nil, notFound(r.link)
	}
	return r.render(found), nil
}

type page[Items any] struct {
	Items         Items  `json:"items,omitzero"`
	NextPageToken string `json:"nextPageToken,omitempty"`
}

// paginate cuts the page that the request asks for.
func paginate[T any](r *request, values []T, key func(T) string) (served []T, next string, err error) {
	asked, _ := strconv.Atoi(r.query.Get("maxResults")) // The document has checked it.
	if err := between("maxResults", asked, 0, maxResults); err != nil {
		return nil, "", err
	}
	slices.SortFunc(values, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	token := r.query.Get("pageToken")
	served, next, ok := simkit.Page(values, key, token, min(cmp.Or(asked, maxResults), r.options.PageSize))
	if !ok {
		return nil, "", refuse("invalid", "Invalid value for field 'pageToken': '%s'.", token)
	}
	return served, next, nil
}

// search returns a page of the resources that pass the request's filter, from
// the collections that it is told to look in.
func (r *request) search(lookIn func(collection string) bool) ([]resource, string, error) {
	matches, err := parseFilter(r.query.Get("filter"))
	if err != nil {
		return nil, "", err
	}
	var found []resource
	for _, candidate := range r.resources.inOrder {
		if lookIn(parent(candidate.base().SelfLink)) && (matches == nil || matches(r.fieldsIn(candidate))) {
			found = append(found, candidate)
		}
	}
	return paginate(r, found, func(found resource) string { return found.base().SelfLink })
}

func list(r *request) ([]byte, error) {
	found, next, err := r.search(func(collection string) bool { return collection == r.link })
	answer := page[[]json.RawMessage]{NextPageToken: next}
	for _, item := range found {
		answer.Items = append(answer.Items, r.render(item))
	}
	return encode(answer), err
}

func aggregatedList(r *request) ([]byte, error) {
	project, name := parent(parent(r.link))+"/", path.Base(r.link)
	found, next, err := r.search(func(collection string) bool {
		return strings.HasPrefix(collection, project) && path.Base(collection) == name
	})
	// Every page names every scope, the empty ones too.
	scopes := map[string]map[string][]json.RawMessage{"regions/" + Region: {}}
	for _, zone := range zones {
		scopes["zones/"+zone] = map[string][]json.RawMessage{}
	}
	for _, item := range found {
		scope := scopes[strings.TrimPrefix(parent(parent(item.base().SelfLink)), project)]
		scope[name] = append(scope[name], r.render(item))
	}
	return encode(page[map[string]map[string][]json.RawMessage]{scopes, next}), err
}
