package gcpsim

import (
	"bytes"
	"context"
	"encoding/json"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// request is a call that the discovery document allows.
type request struct {
	*Cloud
	ctx context.Context
	// method is the discovery ID.
	method  string
	project string
	// link is the resource or the collection that the request is about.
	link  string
	query url.Values
	body  []byte
	// privileged requests are a test's own. They need no permissions.
	privileged bool
}

// verb is like "insert" or "getHealth".
func (r *request) verb() string { return path.Ext(r.method)[1:] }

// decode reads JSON that is valid for the API, so any other field is one that is
// not simulated.
func decode[T any](text []byte) (*T, error) {
	value := new(T)
	if len(text) == 0 {
		return value, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(value); err != nil {
		return nil, notSimulated(err.Error())
	}
	return value, nil
}

var reference = regexp.MustCompile(`^(?:(?:https://(?:www|compute)\.googleapis\.com/compute/v1/)?projects/([^/]+)/)?((?:global|regions/[^/]+|zones/[^/]+)/([^/]+)/[^/]+)$`)

// resolve finds the resource that a field refers to, by a full or a partial URL,
// and rewrites the field to its link. The caller needs the permission.
func resolve[T resource](r *request, field string, value *string, collection, permission string) (T, error) {
	var none T
	match := reference.FindStringSubmatch(*value)
	if match == nil || match[3] != collection {
		return none, invalid(field, *value, "The URL is malformed.")
	}
	if match[1] == "" {
		match[1] = r.project
	}
	link := linkBase + "projects/" + match[1] + "/" + match[2]
	if err := r.require(permission, link); err != nil {
		return none, err
	}
	found, exists := r.resources.byLink[link].(T)
	switch {
	case !exists && (collection == "subnetworks" || collection == "instances"):
		return none, invalid(field, *value, "The referenced "+strings.TrimSuffix(collection, "s")+" resource cannot be found.")
	case !exists:
		return none, notFound(link)
	// A resource that is only being updated can be referred to.
	case found.base().busy && found.base().next == nil:
		return none, notReady(link)
	}
	*value = link
	return found, nil
}

// subject returns the resource that a write is about, if no other is under way.
func subject[T resource](r *request) (T, error) {
	found, exists := r.resources.byLink[r.link].(T)
	switch {
	case !exists:
		return found, notFound(r.link)
	case found.base().busy:
		return found, notReady(r.link)
	}
	return found, nil
}
