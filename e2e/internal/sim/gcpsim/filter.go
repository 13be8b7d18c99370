package gcpsim

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// predicate judges a resource by its fields.
type predicate func(resource fields) bool

// fields returns a field such as "labels.owner" as text.
type fields func(field string) (text string, defined bool)

var (
	// clause is a comparison in parentheses, and the word that joins it to the last.
	clause     = regexp.MustCompile(`^\s*(AND|OR|)\s*\(((?:"(?:[^"\\]|\\.)*"|'[^']*'|[^()"'])*)\)\s*`)
	comparison = regexp.MustCompile(`^\s*([A-Za-z][-\w.]*)(\s+eq\s+|\s+ne\s+|\s*!=\s*|\s*=\s*|:)(\S.*?)\s*$`)
	quoted     = regexp.MustCompile(`^(?:"((?:[^"\\]|\\.)*)"|'([^']*)')$`)
	escape     = regexp.MustCompile(`\\(.)`)
)

// parseFilter returns nil for the empty filter. As in AIP-160, OR binds more
// tightly than AND.
func parseFilter(filter string) (predicate, error) {
	if filter == "" {
		return nil, nil
	}
	malformed := refuse("invalid", "Invalid value for field 'filter': '%s'. Invalid list filter expression, or one that is not simulated.", filter)
	if !strings.HasPrefix(filter, "(") {
		if p, _ := parseComparison(filter); p != nil {
			return p, nil
		}
		return nil, malformed
	}
	var (
		allOf    [][]predicate
		anyRegex bool
		anyAIP   bool
	)
	for rest := filter; rest != ""; {
		match := clause.FindStringSubmatch(rest)
		if match == nil {
			return nil, malformed
		}
		rest = rest[len(match[0]):]
		p, isRegex := parseComparison(match[2])
		anyRegex, anyAIP = anyRegex || isRegex, anyAIP || !isRegex || match[1] != ""
		if p == nil || anyRegex && anyAIP {
			return nil, malformed
		}
		if match[1] != "OR" {
			allOf = append(allOf, nil)
		}
		allOf[len(allOf)-1] = append(allOf[len(allOf)-1], p)
	}
	return func(resource fields) bool {
		for _, anyOf := range allOf {
			if !slices.ContainsFunc(anyOf, func(p predicate) bool { return p(resource) }) {
				return false
			}
		}
		return true
	}, nil
}

// parseComparison returns nil if it cannot.
func parseComparison(text string) (p predicate, isRegex bool) {
	match := comparison.FindStringSubmatch(text)
	if match == nil {
		return nil, false
	}
	field, operator, literal := match[1], strings.TrimSpace(match[2]), match[3]
	inner := quoted.FindStringSubmatch(literal)
	if inner != nil {
		literal = inner[1] + inner[2]
	}
	switch {
	case operator == "eq" || operator == "ne":
		pattern, err := regexp.Compile("^(?:" + literal + ")$")
		if err != nil {
			return nil, true
		}
		return func(resource fields) bool {
			value, _ := resource(field)
			return pattern.MatchString(value) == (operator == "eq")
		}, true
	case operator == ":" && literal == "*":
		return func(resource fields) bool {
			_, defined := resource(field)
			return defined
		}, false
	case operator == ":" || strings.Contains(literal, "*") || inner == nil && strings.ContainsAny(literal, ` "'`):
		return nil, false
	}
	literal = escape.ReplaceAllString(literal, "$1")
	return func(resource fields) bool {
		value, _ := resource(field)
		return (value == literal) == (operator == "=")
	}, false
}

func (c *Cloud) fieldsIn(r resource) fields {
	return func(field string) (text string, defined bool) {
		if field == "name" {
			return r.base().Name, true
		}
		value := c.render(r)
		for name := range strings.SplitSeq(field, ".") {
			value = fieldsOf(value)[name]
		}
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		return text, value != nil
	}
}
