package awssim

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

const maxFilterValues = 200

// record is one resource as an EC2 Describe action sees it.
type record struct {
	id   string
	tags tags
	// values gives the record's values for a filter, and whether its kind has that filter.
	values func(filter string) ([]string, bool)
	// body is built only for the records that are served.
	body func() elements
}

// fields holds a record's values for each filter that its kind supports.
type fields map[string][]string

func (f fields) values(filter string) ([]string, bool) {
	values, known := f[filter]
	return values, known
}

// catalog describes one kind of resource to search.
type catalog struct {
	list, idParameter string
	maxResults        int
	// blank stands in for the first record's values when there may be no records.
	blank func(filter string) ([]string, bool)
}

func notFound(id string) error {
	kind, _, _ := strings.Cut(id, "-")
	code, known := map[string]string{
		"i": "InvalidInstanceID.NotFound", "subnet": "InvalidSubnetID.NotFound", "vpc": "InvalidVpcID.NotFound",
		"rtb": "InvalidRouteTableID.NotFound", "sg": "InvalidGroup.NotFound", "eipalloc": "InvalidAllocationID.NotFound",
	}[kind]
	if !known {
		return refuse("InvalidParameterValue", "The ID '%s' is not valid", id)
	}
	return refuse(code, "The ID '%s' does not exist", id)
}

// search answers a Describe action from records, which are sorted by ID.
func (c *Cloud) search(p params, kind catalog, records []record) (elements, error) {
	if kind.blank == nil {
		kind.blank = records[0].values
	}
	if ids := p.strings(kind.idParameter); len(ids) > 0 {
		if p.has("MaxResults") {
			return nil, refuse("InvalidParameterCombination", "The parameter %s cannot be used with the parameter MaxResults", kind.idParameter)
		}
		for _, id := range ids {
			if !slices.ContainsFunc(records, func(r record) bool { return r.id == id }) {
				return nil, notFound(id)
			}
		}
		records = slices.DeleteFunc(records, func(r record) bool { return !slices.Contains(ids, r.id) })
	}
	for _, filter := range p.structs("Filter") {
		name, values := filter.get("Name"), filter.strings("Value")
		if _, known := kind.blank(name); !known && name != "tag-key" && !strings.HasPrefix(name, "tag:") {
			return nil, refuse("InvalidParameterValue", "The filter '%s' is invalid", name)
		}
		if len(values) == 0 {
			return nil, refuse("InvalidParameterValue", "The filter '%s' has no values", name)
		}
		if len(values) > maxFilterValues {
			return nil, refuse("FilterLimitExceeded", "The maximum number of filter values specified on a single call is %d", maxFilterValues)
		}
		matches := wildcards(values)
		records = slices.DeleteFunc(records, func(r record) bool { return !slices.ContainsFunc(r.valuesFor(name), matches) })
	}
	// EC2 pages only for callers that ask.
	size := len(records)
	if p.has("MaxResults") {
		asked, err := p.integer("MaxResults", 0, 5, kind.maxResults)
		if err != nil {
			return nil, refuse("InvalidParameterValue", "MaxResults must be between 5 and %d", kind.maxResults)
		}
		size = min(asked, c.options.PageSize)
	}
	served, next, ok := simkit.Page(records, func(r record) string { return r.id }, p.get("NextToken"), size)
	if !ok {
		return nil, refuse("InvalidPaginationToken", "The pagination token '%s' is not valid", p.get("NextToken"))
	}
	result := elements{items(kind.list, served, func(r record) elements { return r.body() })}
	if next != "" {
		result = append(result, text("nextToken", next))
	}
	return result, nil
}

func (r record) valuesFor(filter string) []string {
	if filter == "tag-key" {
		return sortedKeys(r.tags)
	}
	if key, isTag := strings.CutPrefix(filter, "tag:"); isTag {
		if value, tagged := r.tags[key]; tagged {
			return []string{value}
		}
	}
	values, _ := r.values(filter)
	return values
}

// wildcards matches any of a filter's values, in which * is any text, ? is at
// most one character, and a backslash makes the next character literal.
func wildcards(values []string) func(string) bool {
	if literal(values) {
		return func(value string) bool { return slices.Contains(values, value) }
	}
	alternatives := convert(values, func(value string) string {
		var pattern strings.Builder
		escaped := false
		for _, r := range value {
			switch {
			case escaped || !strings.ContainsRune(`*?\`, r):
				pattern.WriteString(regexp.QuoteMeta(string(r)))
			case r != '\\':
				pattern.WriteString("." + string(r))
			}
			escaped = !escaped && r == '\\'
		}
		return pattern.String()
	})
	return regexp.MustCompile(`(?s)^(?:` + strings.Join(alternatives, "|") + `)$`).MatchString
}

func literal(values []string) bool {
	return !slices.ContainsFunc(values, func(value string) bool { return strings.ContainsAny(value, `*?\`) })
}
