package azuresim

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	apiVersion = "2025-03-01"
	maxBody    = 4 << 20
)

// request is a call to ARM.
type request struct {
	call
	// group is as the account spells it, or empty for the whole subscription.
	group string
	// names are what the path has in place of each *.
	names  []string
	body   []byte
	header http.Header
	url    url.URL
}

// target is the top-level resource that the path names.
func (r *request) target() named {
	kind, _, _ := strings.Cut(r.path, "/")
	return nameIn(r.group, kind, r.names[0])
}

func nameIn(group, kind, name string) named {
	return named{id: "/subscriptions/" + Subscription + "/resourceGroups/" + group + "/providers/" + namespace}.child(kind, name)
}

// ServeHTTP answers as ARM, Entra and the managed identity endpoint.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if serveIdentity(w, r) {
		return
	}
	a, err := c.answer(r)
	if err != nil {
		failure, ok := errors.AsType[*refusal](err)
		if !ok {
			failure = refuse(http.StatusInternalServerError, "InternalServerError", "%v", err)
		}
		c.askToWait(w, failure.retryAfter)
		writeJSON(w, failure.status, map[string]*refusal{"error": failure})
		return
	}
	if op := a.started; op != nil {
		if r.Method != http.MethodPost {
			w.Header().Set("Azure-AsyncOperation", op.url(origin(r), operationType))
		}
		if a.status == http.StatusAccepted {
			w.Header().Set("Location", op.url(origin(r), resultType))
		}
	}
	if a.started != nil || a.unfinished {
		c.askToWait(w, c.delays.poll)
	}
	writeJSON(w, a.status, a.body)
}

func origin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// askToWait sets Retry-After. That holds only whole seconds, so a faster clock
// adds a finer header, which the SDK prefers.
func (c *Cloud) askToWait(w http.ResponseWriter, wait time.Duration) {
	if wait <= 0 {
		return
	}
	wall := c.clock.Wall(wait)
	roundedUp := func(unit time.Duration) string { return strconv.Itoa(int((max(wall, 1) + unit - 1) / unit)) }
	w.Header().Set("Retry-After", roundedUp(time.Second))
	if wall != wait {
		w.Header().Set("Retry-After-Ms", roundedUp(time.Millisecond))
	}
}

func (c *Cloud) answer(incoming *http.Request) (answer, error) {
	r, err := parseRequest(incoming)
	if err != nil {
		return answer{}, err
	}
	c.lock()
	defer c.mu.Unlock()
	c.calls[r.name]++
	if r.polls() {
		c.followUps++
	}
	if r.header.Get("Authorization") != "Bearer "+Token {
		return answer{}, refuse(http.StatusUnauthorized, "InvalidAuthenticationToken", "The access token is missing or invalid.")
	}
	if err := c.spend(r.method); err != nil {
		return answer{}, err
	}
	if err := cmp.Or(c.authorize(r.action(), "AuthorizationFailed"), c.resolveGroup(r)); err != nil {
		return answer{}, err
	}
	if err := c.nextFault(r.name); err != nil {
		return answer{}, err
	}
	return r.serve(c, r)
}

func (c *Cloud) resolveGroup(r *request) error {
	if r.group == "" {
		return nil
	}
	i := slices.IndexFunc(c.groups, func(group string) bool { return strings.EqualFold(group, r.group) })
	if i < 0 {
		return refuse(http.StatusNotFound, "ResourceGroupNotFound", "Resource group '%s' could not be found.", r.group)
	}
	r.group = c.groups[i]
	return nil
}

func parseRequest(incoming *http.Request) (*request, error) {
	r := &request{header: incoming.Header}
	self, err := url.Parse(origin(incoming) + incoming.URL.RequestURI())
	if err != nil {
		return nil, invalid("InvalidRequestUri", "%v", err)
	}
	r.url = *self
	if err := r.route(incoming.Method); err != nil {
		return nil, err
	}
	query := self.Query()
	if version := query.Get("api-version"); version != apiVersion {
		return nil, invalid("InvalidApiVersionParameter", "The api-version %q is invalid. The supported version is %s.", version, apiVersion)
	}
	for parameter := range query {
		if parameter != "api-version" && parameter != skipToken {
			return nil, notSimulated("the parameter " + parameter)
		}
	}
	if r.body, err = io.ReadAll(http.MaxBytesReader(nil, incoming.Body, maxBody)); err != nil {
		return nil, refuse(http.StatusRequestEntityTooLarge, "RequestEntityTooLarge", "Reading the request: %v.", err)
	}
	return r, nil
}

// route finds the call. The path alternates between types and names.
func (r *request) route(method string) error {
	rest := strings.Split(strings.TrimPrefix(r.url.EscapedPath(), "/"), "/")
	for i := range rest {
		rest[i], _ = url.PathUnescape(rest[i]) // EscapedPath is always well formed.
	}
	take := func(kind string) (name string) {
		if len(rest) >= 2 && strings.EqualFold(rest[0], kind) {
			name, rest = rest[1], rest[2:]
		}
		return name
	}
	subscription := take("subscriptions")
	r.group = take("resourceGroups")
	provider := take("providers")
	for i := 1; i < len(rest); i += 2 {
		r.names, rest[i] = append(r.names, rest[i]), "*"
	}
	i := slices.IndexFunc(calls, func(c call) bool { return c.method == method && strings.EqualFold(c.path, strings.Join(rest, "/")) })
	if i < 0 || !strings.EqualFold(provider, namespace) || r.group == "" && len(r.names) > 0 && !calls[i].polls() {
		return notSimulated(method + " " + r.url.Path)
	}
	if !strings.EqualFold(subscription, Subscription) {
		return refuse(http.StatusNotFound, "SubscriptionNotFound", "The subscription '%s' could not be found.", subscription)
	}
	r.call = calls[i]
	return nil
}
