package gcpsim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
)

const maxDescription = 2048

var validName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)

// editable is a resource that the API makes.
type editable interface {
	resource
	traits(Quotas) traits
	// admit checks the resource as it would be, and fills in its defaults. Its
	// SelfLink is set. Nothing else changes, unless it is an address pool.
	admit(r *request) error
	// uses reports whether the resource keeps the other from being deleted.
	uses(other resource) bool
}

// traits is what differs between the kinds of editable resource.
type traits struct {
	kind string
	// quota is the name of the limit on their number.
	quota string
	limit int
	// fixed lists the fields that no update may change.
	fixed []string
	// fingerprinted resources refuse an update that is based on an older version.
	fingerprinted bool
}

type pointerTo[T any] interface {
	*T
	editable
}

func insert[T any, P pointerTo[T]](r *request) (change, error) {
	value, err := decode[T](r.body)
	if err != nil {
		return change{}, err
	}
	fresh := P(value)
	m, kind := fresh.base(), fresh.traits(r.options.Quotas)
	if !validName.MatchString(m.Name) {
		return change{}, invalid("name", m.Name, "Must be a match of regex '"+validName.String()+"'")
	}
	m.SelfLink = r.link + "/" + m.Name
	if r.resources.byLink[m.SelfLink] != nil {
		return change{}, refuse("alreadyExists", "The resource '%s' already exists", relative(m.SelfLink))
	}
	if r.project != Project && kind.kind != firewallKind {
		return change{}, notSimulated("anything but firewall rules in the host project")
	}
	if err := admit(r, fresh); err != nil {
		return change{}, err
	}
	if len(all[P](r.Cloud)) >= kind.limit {
		return change{}, quotaExceeded(kind.quota, kind.limit)
	}
	r.add(fresh, kind.kind, m.SelfLink)
	if kind.fingerprinted {
		m.Fingerprint = r.newFingerprint()
	}
	m.creating, m.busy = true, true
	return change{target: m, apply: func() { m.creating, m.busy = false, false }}, nil
}

func admit(r *request, e editable) error {
	if description := e.base().Description; len(description) > maxDescription {
		return invalid("description", description, "Must be at most 2048 characters.")
	}
	return e.admit(r)
}

// update serves both update, which replaces a resource, and patch.
func update[T any, P pointerTo[T]](r *request) (change, error) {
	old, err := subject[P](r)
	if err != nil {
		return change{}, err
	}
	m, kind := old.base(), old.traits(r.options.Quotas)
	if kind.fingerprinted && !bytes.Equal(fieldsOf(r.body)["fingerprint"], encode(m.Fingerprint)) {
		return change{}, refuse("conditionNotMet", "Invalid fingerprint.")
	}
	text := r.body
	if r.verb() == "patch" {
		text = mergePatch(encode(old), r.body)
	}
	value, err := decode[T](text)
	if err != nil {
		return change{}, err
	}
	next := P(value)
	if name := next.base().Name; name != m.Name {
		return change{}, invalid("name", name, "The name cannot be changed.")
	}
	description := next.base().Description
	*next.base() = *m
	next.base().Description = description
	if err := cmp.Or(admit(r, next), keepsFields(old, next, kind.fixed)); err != nil {
		return change{}, err
	}
	if kind.fingerprinted {
		next.base().Fingerprint = r.newFingerprint()
	}
	m.busy, m.next = true, next
	return change{target: m, apply: func() { *old = *next }}, nil
}

func keepsFields(old, next resource, fields []string) error {
	before, after := fieldsOf(encode(old)), fieldsOf(encode(next))
	for _, field := range fields {
		if !bytes.Equal(before[field], after[field]) {
			return invalid(field, string(after[field]), "The field cannot be changed.")
		}
	}
	return nil
}

// fieldsOf returns nil unless the text is a JSON object.
func fieldsOf(text []byte) (fields map[string]json.RawMessage) {
	if json.Unmarshal(text, &fields) != nil {
		return nil
	}
	return fields
}

// mergePatch follows RFC 7396: objects merge, null deletes, and the rest replaces.
func mergePatch(target, patch []byte) []byte {
	changes := fieldsOf(patch)
	if changes == nil {
		return patch
	}
	merged := map[string]json.RawMessage{}
	maps.Copy(merged, fieldsOf(target))
	for field, value := range changes {
		if merged[field] = mergePatch(merged[field], value); string(value) == "null" {
			delete(merged, field)
		}
	}
	return encode(merged)
}

func deleteResource(r *request) (change, error) {
	doomed, err := subject[editable](r)
	if err != nil {
		return change{}, err
	}
	if users := r.usersOf(doomed); len(users) > 0 {
		return change{}, refuse("resourceInUseByAnotherResource", "The resource '%s' is already being used by '%s'", relative(r.link), relative(users[0]))
	}
	doomed.base().busy = true
	return change{target: doomed.base(), apply: func() { r.remove(doomed) }}, nil
}

// usersOf lists the links of the resources that use one, or are about to.
func (c *Cloud) usersOf(used resource) []string {
	var links []string
	for _, e := range all[editable](c) {
		if next := e.base().next; e.uses(used) || next != nil && next.uses(used) {
			links = append(links, e.base().SelfLink)
		}
	}
	return links
}
