package awssim

import (
	"regexp"
	"slices"
	"strings"
)

const arnPrefix = "arn:aws:elasticloadbalancing:" + Region + ":" + accountID + ":"

var resourceName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]{0,30}[A-Za-z0-9])?$`)

func checkName(name string) error {
	if !resourceName.MatchString(name) {
		return invalid("The name '%s' must have 1 to 32 alphanumeric characters or hyphens, and no hyphen at either end", name)
	}
	return nil
}

// registry holds the ELB resources of one kind.
type registry[T any] struct {
	// kind is as in an ARN, and notFound an error code.
	kind, notFound string
	// sorted is in the order of arns.
	arns   []string
	sorted []*T
	byName map[string]*T
}

func newRegistry[T any](kind, notFound string) registry[T] {
	return registry[T]{kind: kind, notFound: notFound, byName: map[string]*T{}}
}

// add takes an empty name for a kind that has none.
func (r *registry[T]) add(arn, name string, resource *T) {
	i, _ := slices.BinarySearch(r.arns, arn)
	r.arns, r.sorted = slices.Insert(r.arns, i, arn), slices.Insert(r.sorted, i, resource)
	if name != "" {
		r.byName[name] = resource
	}
}

func (r *registry[T]) remove(arn, name string) {
	if i, found := slices.BinarySearch(r.arns, arn); found {
		r.arns, r.sorted = slices.Delete(r.arns, i, i+1), slices.Delete(r.sorted, i, i+1)
		delete(r.byName, name)
	}
}

// takes reports whether an ARN is of the registry's kind.
func (r *registry[T]) takes(arn string) bool { return strings.HasPrefix(arn, arnPrefix+r.kind+"/") }

// lacks reports whether an ARN is of the registry's kind, but names nothing.
func (r *registry[T]) lacks(arn string) bool {
	_, found := slices.BinarySearch(r.arns, arn)
	return !found && r.takes(arn)
}

func (r *registry[T]) find(arn string) (*T, error) {
	i, found := slices.BinarySearch(r.arns, arn)
	switch {
	case found:
		return r.sorted[i], nil
	case r.takes(arn):
		return nil, refuse(r.notFound, "'%s' not found", arn)
	}
	return nil, invalid("'%s' is not a valid %s ARN", arn, r.kind)
}

func (r *registry[T]) named(name string) (*T, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if r.byName[name] == nil {
		return nil, refuse(r.notFound, "'%s' not found", name)
	}
	return r.byName[name], nil
}
