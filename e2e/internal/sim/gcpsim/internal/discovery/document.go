// Package discovery routes and validates requests by a Google API's discovery
// document, so that what is accepted is Google's word and not the simulator's.
package discovery

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
)

// Document describes one API.
type Document struct {
	ServicePath string
	Parameters  map[string]*schema
	Schemas     map[string]*schema
	Resources   map[string]struct{ Methods map[string]*Method }

	// routes narrows the search for a request's method.
	routes map[route][]*Method
}

// route is a request's method, and the last part of its path that is no parameter.
type route struct{ httpMethod, literal string }

// Method is one call of the API.
type Method struct {
	// ID is like "compute.addresses.insert".
	ID         string
	HTTPMethod string
	Path       string
	Parameters map[string]*schema
	Request    *schema

	segments []string
}

// schema describes a parameter or a JSON value.
type schema struct {
	Ref                  string `json:"$ref"`
	Type, Format         string
	Location             string
	Pattern              string
	Enum                 []string
	Items                *schema
	Properties           map[string]*schema
	AdditionalProperties *schema
	// Annotations lists the methods that require a property.
	Annotations struct{ Required []string }

	compile  sync.Once
	compiled *regexp.Regexp
}

var (
	loading sync.Mutex
	loaded  = map[string]*Document{}
)

// Load parses the document at path, once in each process.
func Load(path string) (*Document, error) {
	loading.Lock()
	defer loading.Unlock()
	if d := loaded[path]; d != nil {
		return d, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the discovery document: %w", err)
	}
	d := &Document{routes: map[route][]*Method{}}
	if err := json.Unmarshal(text, d); err != nil {
		return nil, fmt.Errorf("parsing the discovery document %s: %w", path, err)
	}
	for _, resource := range d.Resources {
		for _, m := range resource.Methods {
			m.segments = strings.Split("/"+d.ServicePath+m.Path, "/")
			last := len(m.segments) - 1
			for strings.HasPrefix(m.segments[last], "{") {
				last--
			}
			key := route{m.HTTPMethod, m.segments[last]}
			d.routes[key] = append(d.routes[key], m)
		}
	}
	loaded[path] = d
	return d, nil
}

// Route finds a request's method and path parameters. The method is nil if the
// API has none there.
func (d *Document) Route(httpMethod string, u *url.URL) (*Method, map[string]string) {
	segments := strings.Split(u.EscapedPath(), "/")
	var (
		best       *Method
		parameters map[string]string
	)
	for _, segment := range segments {
		for _, m := range d.routes[route{httpMethod, segment}] {
			if !m.matches(segments) {
				continue
			}
			// A literal such as backendServices/listUsable beats a name.
			if found := m.bind(segments); best == nil || len(found) < len(parameters) {
				best, parameters = m, found
			}
		}
	}
	return best, parameters
}

func (m *Method) matches(segments []string) bool {
	if len(segments) != len(m.segments) {
		return false
	}
	for i, want := range m.segments {
		if segments[i] != want && (segments[i] == "" || !strings.HasPrefix(want, "{")) {
			return false
		}
	}
	return true
}

func (m *Method) bind(segments []string) map[string]string {
	parameters := map[string]string{}
	for i, want := range m.segments {
		if strings.HasPrefix(want, "{") {
			parameters[strings.Trim(want, "{+}")] = segments[i]
		}
	}
	return parameters
}
