package awssim

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
)

// apiError is an error as the API reports it.
type apiError struct{ code, message string }

func (e *apiError) Error() string { return e.code + ": " + e.message }

func refuse(code, format string, args ...any) error {
	return &apiError{code, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return refuse("ValidationError", format, args...) }

func misconfigured(format string, args ...any) error {
	return refuse("InvalidConfigurationRequest", format, args...)
}

// params is a request's form, or one structure within it.
type params struct {
	form   url.Values
	prefix string
	// present holds every key and each of its dotted prefixes.
	present map[string]bool
}

func newParams(form url.Values) params {
	present := map[string]bool{}
	for key := range form {
		present[key] = true
		for i, r := range key {
			if r == '.' {
				present[key[:i]] = true
			}
		}
	}
	return params{form: form, present: present}
}

func (p params) has(name string) bool { return p.present[p.prefix+name] }

func (p params) get(name string) string { return p.form.Get(p.prefix + name) }

func (p params) getOr(name, fallback string) string {
	if !p.has(name) {
		return fallback
	}
	return p.get(name)
}

// integer reads a number between low and high, which is fallback if absent.
func (p params) integer(name string, fallback, low, high int) (int, error) {
	value := p.getOr(name, strconv.Itoa(fallback))
	n, err := strconv.Atoi(value)
	if err != nil || n < low || n > high {
		return 0, invalid("Value '%s' at '%s' must be between %d and %d", p.get(name), p.prefix+name, low, high)
	}
	return n, nil
}

// structs reads the list name.1, name.2 and so on.
func (p params) structs(name string) []params {
	var items []params
	for i := 1; p.has(name + "." + strconv.Itoa(i)); i++ {
		item := p
		item.prefix += name + "." + strconv.Itoa(i) + "."
		items = append(items, item)
	}
	return items
}

func (p params) strings(name string) []string {
	var items []string
	for i := 1; p.has(name + "." + strconv.Itoa(i)); i++ {
		items = append(items, p.get(name+"."+strconv.Itoa(i)))
	}
	return items
}

func convert[T, U any](values []T, f func(T) U) []U {
	converted := make([]U, len(values))
	for i, v := range values {
		converted[i] = f(v)
	}
	return converted
}

func sortedKeys[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }

// lookUp resolves every key, or fails for the first that it cannot.
func lookUp[T any](keys []string, find func(string) (T, error)) ([]T, error) {
	var found []T
	for i, key := range keys {
		value, err := find(key)
		if err != nil {
			return nil, err
		}
		if slices.Index(keys, key) == i {
			found = append(found, value)
		}
	}
	return found, nil
}
