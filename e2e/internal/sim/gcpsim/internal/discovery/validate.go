package discovery

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Validate checks a request's parameters and body against its method.
func (d *Document) Validate(m *Method, path map[string]string, query url.Values, body []byte) error {
	for _, name := range slices.Sorted(maps.Keys(path)) {
		if err := m.Parameters[name].checkText(name, path[name]); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		s := cmp.Or(m.Parameters[name], d.Parameters[name])
		if s == nil || s.Location != "query" || len(query[name]) > 1 {
			return fmt.Errorf("the query parameter '%s' is unknown or repeated", name)
		}
		if err := s.checkText(name, query.Get(name)); err != nil {
			return err
		}
	}
	if m.Request == nil {
		if len(body) > 0 {
			return fmt.Errorf("%s takes no body", m.ID)
		}
		return nil
	}
	if len(body) == 0 {
		body = []byte("{}")
	}
	if !json.Valid(body) {
		return errors.New("the body is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	var value map[string]any
	if err := decoder.Decode(&value); err != nil {
		return fmt.Errorf("the body is not a JSON object: %w", err)
	}
	return d.checkValue(m, m.Request, "resource", value)
}

func (d *Document) checkValue(m *Method, s *schema, field string, value any) error {
	if s.Ref != "" {
		s = d.Schemas[s.Ref]
	}
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		if s.Type == "object" {
			return d.checkObject(m, s, field, value)
		}
	case []any:
		if s.Type == "array" {
			var errs []error
			for i, item := range value {
				errs = append(errs, d.checkValue(m, s.Items, fmt.Sprintf("%s[%d]", field, i), item))
			}
			return cmp.Or(errs...)
		}
	case string:
		if s.Type == "string" {
			return s.checkText(field, value)
		}
	case json.Number:
		if s.Type == "integer" || s.Type == "number" {
			return s.checkText(field, value.String())
		}
	case bool:
		if s.Type == "boolean" {
			return nil
		}
	}
	return fmt.Errorf("the field '%s' must be of type %s", field, s.Type)
}

func (d *Document) checkObject(m *Method, s *schema, field string, object map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(object)) {
		property := cmp.Or(s.Properties[name], s.AdditionalProperties)
		if property == nil {
			return fmt.Errorf("the field '%s.%s' is unknown", field, name)
		}
		if err := d.checkValue(m, property, field+"."+name, object[name]); err != nil {
			return err
		}
	}
	for name, property := range s.Properties {
		if object[name] == nil && slices.Contains(property.Annotations.Required, m.ID) {
			return fmt.Errorf("the field '%s.%s' is required", field, name)
		}
	}
	return nil
}

func (s *schema) checkText(field, text string) error {
	if want := s.unmet(text); want != "" {
		return fmt.Errorf("the field '%s' is '%s', but must be %s", field, text, want)
	}
	return nil
}

// unmet returns the demand that a scalar fails, if any.
func (s *schema) unmet(text string) string {
	s.compile.Do(func() { s.compiled = regexp.MustCompile("^(?:" + cmp.Or(s.Pattern, "(?s).*") + ")$") })
	switch {
	case len(s.Enum) > 0 && !slices.Contains(s.Enum, text):
		return "one of " + strings.Join(s.Enum, ", ")
	case !s.compiled.MatchString(text):
		return "a match of regex '" + s.Pattern + "'"
	case s.Type == "boolean" && text != "true" && text != "false":
		return "true or false"
	}
	var err error
	switch s.Format {
	case "int32":
		_, err = strconv.ParseInt(text, 10, 32)
	case "int64":
		_, err = strconv.ParseInt(text, 10, 64)
	case "uint32":
		_, err = strconv.ParseUint(text, 10, 32)
	case "uint64":
		_, err = strconv.ParseUint(text, 10, 64)
	case "byte":
		_, err = base64.URLEncoding.DecodeString(strings.NewReplacer("+", "-", "/", "_").Replace(text))
	}
	if err != nil {
		return "in the format " + s.Format
	}
	return ""
}
