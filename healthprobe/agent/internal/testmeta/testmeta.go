// Package testmeta gives tests a metadata service that speaks for all three
// clouds, and fails the test on a request that its cloud would refuse.
package testmeta

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// The documents.
const (
	Token       = "/latest/api/token"
	Spot        = "/latest/meta-data/spot/instance-action"
	Lifecycle   = "/latest/meta-data/autoscaling/target-lifecycle-state"
	Maintenance = "/latest/meta-data/events/maintenance/scheduled"
	Preempted   = "/computeMetadata/v1/instance/preempted"
	HostEvent   = "/computeMetadata/v1/instance/maintenance-event"
	VMName      = "/metadata/instance/compute/name"
	Events      = "/metadata/scheduledevents"
)

// NoEvents is Azure's answer when nothing is planned.
const NoEvents = `{"DocumentIncarnation":1,"Events":[]}`

// Service is an http.Handler. It starts with no notice, as the VM "pool_3".
type Service struct {
	t        testing.TB
	mu       sync.Mutex
	bodies   map[string]string
	faults   map[string]http.HandlerFunc
	requests map[string]int
	token    int
	changed  chan struct{}
}

// New returns a service that listens nowhere.
func New(t testing.TB) *Service {
	return &Service{
		t: t, faults: map[string]http.HandlerFunc{}, requests: map[string]int{}, changed: make(chan struct{}),
		bodies: map[string]string{
			Lifecycle: "InService", Maintenance: "[]", Preempted: "FALSE", HostEvent: "NONE", VMName: "pool_3", Events: NoEvents,
		},
	}
}

func (s *Service) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Set replaces a document. An empty body makes it 404.
func (s *Service) Set(path, body string) { s.change(func() { s.bodies[path] = body }) }

// Break has the handler answer for a document, or mends it if the handler is nil.
func (s *Service) Break(path string, handler http.HandlerFunc) {
	s.change(func() { s.faults[path] = handler })
}

// RevokeToken makes the AWS tokens given so far invalid.
func (s *Service) RevokeToken() { s.change(func() { s.token++ }) }

// Requests counts the requests whose path has the prefix.
func (s *Service) Requests(prefix string) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, n := range s.requests {
		if strings.HasPrefix(path, prefix) {
			count += n
		}
	}
	return count
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !wellFormed(r) {
		s.t.Errorf("the cloud would refuse %s %s with %v", r.Method, r.URL, r.Header)
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	path, query := r.URL.Path, r.URL.Query()
	s.mu.Lock()
	s.requests[path]++
	s.mu.Unlock()
	seconds, _ := strconv.Atoi(query.Get("timeout_sec"))
	waiting, timeout := query.Get("wait_for_change") == "true", time.After(time.Duration(seconds)*time.Second)
	for {
		s.mu.Lock()
		body, fault, token, changed := s.bodies[path], s.faults[path], fmt.Sprint("token-", s.token), s.changed
		s.mu.Unlock()
		etag := fmt.Sprintf("%.8x", sha256.Sum256([]byte(body)))
		switch {
		case fault != nil:
			fault(w, r)
		case path == Token:
			fmt.Fprint(w, token)
		case strings.HasPrefix(path, "/latest/") && r.Header.Get("X-aws-ec2-metadata-token") != token:
			w.WriteHeader(http.StatusUnauthorized)
		case body == "":
			w.WriteHeader(http.StatusNotFound)
		case waiting && query.Get("last_etag") == etag:
			select {
			case <-changed:
			case <-timeout:
				waiting = false
			case <-r.Context().Done():
				return
			}
			continue
		default:
			w.Header().Set("ETag", etag)
			fmt.Fprint(w, body)
		}
		return
	}
}

func wellFormed(r *http.Request) bool {
	get, query := r.Method == http.MethodGet, r.URL.Query()
	switch r.URL.Path {
	case Token:
		ttl, _ := strconv.Atoi(r.Header.Get("X-aws-ec2-metadata-token-ttl-seconds"))
		return r.Method == http.MethodPut && ttl >= 1 && ttl <= 21600
	case Spot, Lifecycle, Maintenance:
		return get && r.Header.Get("X-aws-ec2-metadata-token") != ""
	case Preempted, HostEvent:
		return get && r.Header.Get("Metadata-Flavor") == "Google"
	case VMName:
		return get && r.Header.Get("Metadata") == "true" && query.Has("api-version") && query.Get("format") == "text"
	case Events:
		return get && r.Header.Get("Metadata") == "true" && query.Get("api-version") == "2020-07-01"
	default:
		return false
	}
}
