//go:build linux

package answer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/kubeproxy"
)

const (
	nodeBody    = `{"lastUpdated":"2026-01-01T00:00:00Z","currentTime":"2026-01-01T00:00:01Z","nodeEligible":true,"healthy":true,"status":{"IPv4":{"healthy":true}}}`
	serviceBody = `{"service":{"namespace":"shop","name":"web"},"localEndpoints":2,"serviceProxyHealthy":true}`
	reason      = `node is tainted "a<b>"`
)

// standIn is a kube-proxy on loopback.
type standIn struct {
	*httptest.Server
	port     int32
	requests atomic.Int32
}

func newStandIn(t *testing.T, status int, body string) *standIn {
	s := &standIn{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.requests.Add(1)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set(weightHeader, "2")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(s.Close)
	s.port = int32(s.Listener.Addr().(*net.TCPAddr).Port)
	return s
}

func failing(kubeProxyPort int32, ports ...int32) *Handler {
	handler := NewHandler(kubeproxy.New(), kubeProxyPort)
	handler.Tell(Duty{Failing: ports, Reason: reason})
	return handler
}

func redirected(handler *Handler, port int32, target string) *httptest.ResponseRecorder {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, redirectedAddr{&net.TCPAddr{Port: int(port)}})
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil))
	return recorder
}

func decode(t *testing.T, body string) (decoded map[string]any) {
	t.Helper()
	if err := json.Unmarshal([]byte(body), &decoded); err != nil {
		t.Fatalf("%q: %v", body, err)
	}
	return decoded
}

func TestALeavingNodeAnswersWithKubeProxysFieldsAndAReason(t *testing.T) {
	node, service := newStandIn(t, http.StatusOK, nodeBody), newStandIn(t, http.StatusOK, serviceBody)
	handler := failing(node.port, node.port, service.port)
	for _, c := range []struct {
		port               int32
		path, body, weight string
	}{
		{node.port, "/healthz", strings.Replace(nodeBody, `"nodeEligible":true`, `"nodeEligible":false`, 1), ""},
		{service.port, "/livez", strings.Replace(serviceBody, ":2", ":0", 1), "0"},
	} {
		got := redirected(handler, c.port, c.path)
		header := http.Header{"Content-Type": {"application/json"}, "X-Content-Type-Options": {"nosniff"}}
		if c.weight != "" {
			header.Set(weightHeader, c.weight)
		}
		want := decode(t, c.body)
		want["reason"] = reason
		if diff := cmp.Diff(want, decode(t, got.Body.String())) + cmp.Diff(header, got.Header()); diff != "" || got.Code != http.StatusServiceUnavailable {
			t.Errorf("%s: status %d, %s", c.path, got.Code, diff)
		}
	}
}

func TestPlainFieldsStandInWhenKubeProxyGivesNone(t *testing.T) {
	gone := newStandIn(t, http.StatusOK, nodeBody)
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer hung.Close()
	ports := map[string]int32{
		"gone":     gone.port,
		"hung":     int32(hung.Listener.Addr().(*net.TCPAddr).Port),
		"not JSON": newStandIn(t, http.StatusOK, "ok").port,
		"null":     newStandIn(t, http.StatusOK, "null").port,
		"huge":     newStandIn(t, http.StatusOK, `{"a":"`+strings.Repeat("a", 1<<20)+`"}`).port,
	}
	gone.Close()
	for name, port := range ports {
		for field, kubeProxyPort := range map[string]int32{"currentTime": port, "service": 1} {
			got := redirected(failing(kubeProxyPort, port), port, "/healthz")
			if body := decode(t, got.Body.String()); got.Code != http.StatusServiceUnavailable || body[field] == nil || body["reason"] != reason {
				t.Errorf("%s: got %d %.200s, want 503 with %s and a reason", name, got.Code, got.Body, field)
			}
		}
	}
}

func TestLivezIsKubeProxysOwnAnswer(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		node := newStandIn(t, status, nodeBody)
		if got := redirected(failing(node.port, node.port), node.port, "/livez"); got.Code != status || got.Body.String() != nodeBody {
			t.Errorf("got %d %s, want %d unchanged", got.Code, got.Body, status)
		}
		node.Close()
		if got := redirected(failing(node.port, node.port), node.port, "/livez"); got.Code != http.StatusServiceUnavailable {
			t.Errorf("with kube-proxy gone: got %d", got.Code)
		}
	}
}

func TestAProbeUnderWayWhenTheAgentStepsOutGetsKubeProxysAnswer(t *testing.T) {
	service := newStandIn(t, http.StatusOK, serviceBody)
	handler := failing(1, service.port)
	handler.Tell(Duty{})
	if got := redirected(handler, service.port, "/"); got.Code != http.StatusOK || got.Header().Get(weightHeader) != "2" {
		t.Errorf("got %d %v", got.Code, got.Header())
	}
}

func TestARequestChoosesNeitherAddressNorPortToContact(t *testing.T) {
	service, bystander := newStandIn(t, http.StatusOK, serviceBody), newStandIn(t, http.StatusOK, serviceBody)
	handler := failing(1, service.port)
	redirected(handler, service.port, bystander.URL+"/healthz")
	if got := redirected(handler, bystander.port, "/healthz"); got.Code != http.StatusNotFound || bystander.requests.Load() > 0 {
		t.Errorf("got %d, and the bystander had %d requests", got.Code, bystander.requests.Load())
	}
}

func TestManyProbesCostKubeProxyOneRequestASecond(t *testing.T) {
	service := newStandIn(t, http.StatusOK, serviceBody)
	handler := failing(1, service.port)
	start := time.Now()
	for i := range 500 {
		redirected(handler, service.port, fmt.Sprint("/", i))
	}
	if got, limit := service.requests.Load(), 1+int32(time.Since(start)/time.Second); got > limit {
		t.Errorf("%d requests, want at most %d", got, limit)
	}
}

func serve(t *testing.T, handler *Handler) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- Serve(t.Context(), Redirected(listener), handler) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String()
}

// exchange sends the text and returns all that comes back until the server closes.
func exchange(t *testing.T, address, text string) string {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	_, _ = io.WriteString(conn, text)
	reply, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the server kept the connection open after %q", reply)
	}
	return string(reply)
}

func TestTheOwnPortServesLivenessAndReadinessAlone(t *testing.T) {
	handler := failing(1, 1)
	address := serve(t, handler)
	expect := func(path, status string) {
		t.Helper()
		reply := exchange(t, address, "GET "+path+" HTTP/1.1\r\nHost: node\r\n\r\n")
		if !strings.HasPrefix(reply, "HTTP/1.1 "+status) || !strings.Contains(reply, "Connection: close") {
			t.Errorf("%s: got %q, want %s and Connection: close", path, reply, status)
		}
	}
	expect("/livez", "200")
	expect("/readyz", "503")
	handler.SetReady()
	expect("/readyz", "200")
	for _, path := range []string{"/healthz", "/metrics", "/debug/pprof/"} {
		expect(path, "404")
	}
}

func TestHeaderSizeAndReadTimeAreBounded(t *testing.T) {
	t.Parallel()
	address := serve(t, failing(1))
	if reply := exchange(t, address, "GET /livez HTTP/1.1\r\nHost: node\r\nA: "+strings.Repeat("a", 16<<10)+"\r\n\r\n"); !strings.HasPrefix(reply, "HTTP/1.1 431") {
		t.Errorf("a huge header got %q", reply)
	}
	exchange(t, address, "GET /livez HT")
}

func TestAConnectionBeyondTheLimitWaitsForAnIdleOneToBeDropped(t *testing.T) {
	t.Parallel()
	address := serve(t, failing(1))
	start := time.Now()
	for range maxConnections {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	reply := exchange(t, address, "GET /livez HTTP/1.0\r\n\r\n")
	if waited := time.Since(start); waited < readTimeout || !strings.Contains(reply, " 200 ") {
		t.Errorf("got %q after %s", reply, waited)
	}
}
