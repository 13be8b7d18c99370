package simkit

import (
	"encoding/base64"
	"maps"
	"slices"
	"sort"
	"strings"
)

const tokenPrefix = "after:"

// SortedValues lists a map's values in the order of their keys.
func SortedValues[T any](m map[string]T) []T {
	values := make([]T, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// Page cuts one page from values, which are sorted by key. A token names the
// last key served, so a deletion between two pages skips nothing.
func Page[T any](values []T, key func(T) string, token string, size int) (served []T, next string, ok bool) {
	if token != "" {
		decoded, err := base64.URLEncoding.DecodeString(token)
		after, found := strings.CutPrefix(string(decoded), tokenPrefix)
		if err != nil || !found {
			return nil, "", false
		}
		values = values[sort.Search(len(values), func(i int) bool { return key(values[i]) > after }):]
	}
	if len(values) <= size {
		return values, "", true
	}
	return values[:size], base64.URLEncoding.EncodeToString([]byte(tokenPrefix + key(values[size-1]))), true
}
