package gcpsim

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
)

const maxBody = 4 << 20

// ServeHTTP serves the Compute API, and the part of the metadata server that
// default credentials need.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, metadataPath) {
		serveProjectMetadata(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	answer, err := c.serve(r, false)
	if err != nil {
		body := bodyOf(err)
		w.WriteHeader(body.Error.Code)
		answer = encode(body)
	}
	_, _ = w.Write(answer) // It fails only if the caller has hung up.
}

// AsUser makes a request as the project's owner, and returns the answer. The path
// follows /compute/v1/projects/. No permission, fault or rate limit applies, the
// call is not counted, and its operation ends at once unless it is a detach.
func (c *Cloud) AsUser(method, path, body string) (string, error) {
	r, err := http.NewRequestWithContext(context.Background(), method, linkBase+"projects/"+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	answer, err := c.serve(r, true)
	return string(answer), err
}

func (c *Cloud) serve(h *http.Request, privileged bool) ([]byte, error) {
	document, err := c.document()
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(h.Body, maxBody))
	if err != nil {
		return nil, refuse("badRequest", "Reading the request: %v", err)
	}
	described, parameters := document.Route(h.Method, h.URL)
	if described == nil {
		return nil, refuse("notFound", "The API has no method at %s %s", h.Method, h.URL.Path)
	}
	r := &request{
		Cloud: c, ctx: h.Context(), method: described.ID, project: parameters["project"],
		query: h.URL.Query(), body: body, privileged: privileged,
	}
	r.link = linkBase + strings.TrimPrefix(h.URL.Path, servicePath)
	if strings.HasSuffix(described.Path, "}/"+r.verb()) {
		r.link = parent(r.link)
	}
	malformed := document.Validate(described, parameters, r.query, body)

	c.lock()
	defer c.mu.Unlock()
	if !privileged {
		if err := r.pass(h.Header.Get("Authorization")); err != nil {
			return nil, err
		}
	}
	if malformed != nil {
		return nil, refuse("invalid", "Invalid request: %v", malformed)
	}
	if err := cmp.Or(r.checkScope(parameters), r.checkQuery()); err != nil {
		return nil, err
	}
	return r.dispatch()
}

// pass counts a request, and takes it past authentication, rates and faults.
func (r *request) pass(authorization string) error {
	group := rateGroupOf(r.method, r.verb())
	r.count(r.method, group)
	if authorization != "Bearer "+Token {
		return refuse("authError", "Request had invalid authentication credentials. Expected OAuth 2 access token.")
	}
	if err := r.spend(group); err != nil {
		return err
	}
	if reason, found := r.faults.Next(r.method); found {
		return refuse(reason, "Injected failure of %s", r.method)
	}
	return nil
}

func (r *request) checkScope(parameters map[string]string) error {
	if r.project != Project && r.project != r.networkProject() {
		return notFound("projects/" + r.project)
	}
	if region, found := parameters["region"]; found && region != Region {
		return refuse("invalid", "Invalid value for field 'region': '%s'. Unknown region.", region)
	}
	if zone, found := parameters["zone"]; found && !slices.Contains(zones, zone) {
		return refuse("invalid", "Invalid value for field 'zone': '%s'. Unknown zone.", zone)
	}
	return nil
}

func (r *request) checkQuery() error {
	for name := range r.query {
		switch name + "=" + r.query.Get(name) {
		case "alt=json", "orderBy=name":
			continue
		}
		if !slices.Contains([]string{"filter", "includeAllScopes", "maxResults", "pageToken", "prettyPrint", "requestId"}, name) {
			return notSimulated("the query parameter " + name)
		}
	}
	return nil
}

func (r *request) dispatch() ([]byte, error) {
	m, simulated := methods[r.method]
	if !simulated {
		return nil, notSimulated(r.method)
	}
	if err := r.require(m.permission, r.link); err != nil {
		return nil, err
	}
	if m.read != nil {
		return m.read(r)
	}
	op, err := r.write(m.write)
	if err != nil {
		return nil, err
	}
	if r.privileged && op.failure != nil {
		return nil, op.failure
	}
	return encode(op), nil
}

// encode is for values that always have a JSON form.
func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
