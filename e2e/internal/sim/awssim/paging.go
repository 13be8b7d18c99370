package awssim

import (
	"encoding/base64"
	"slices"
	"strings"
)

const tokenPrefix = "after:"

// page cuts one page from values, which are sorted by key. A token names the
// last key served, so a deletion between two pages skips nothing.
func page[T any](values []T, key func(T) string, token string, size int) (served []T, next string, ok bool) {
	if token != "" {
		decoded, err := base64.URLEncoding.DecodeString(token)
		after, found := strings.CutPrefix(string(decoded), tokenPrefix)
		if err != nil || !found {
			return nil, "", false
		}
		values = slices.DeleteFunc(values, func(v T) bool { return key(v) <= after })
	}
	if len(values) <= size {
		return values, "", true
	}
	return values[:size], base64.URLEncoding.EncodeToString([]byte(tokenPrefix + key(values[size-1]))), true
}

func elbPage[T any](c *Cloud, p params, name string, values []T, key func(T) string, render func(T) elements) (elements, error) {
	size, err := p.integer("PageSize", 400, 1, 400)
	if err != nil {
		return nil, err
	}
	served, next, ok := page(values, key, p.get("Marker"), min(size, c.options.PageSize))
	if !ok {
		return nil, invalid("The marker '%s' is not valid", p.get("Marker"))
	}
	result := elements{members(name, served, render)}
	if next != "" {
		result = append(result, text("NextMarker", next))
	}
	return result, nil
}
