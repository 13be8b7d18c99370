package kubeproxy

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyKubeProxysLivezCountsAsKubeProxy(t *testing.T) {
	const body = `{"lastUpdated":"2026-01-01T00:00:00Z","currentTime":"2026-01-01T00:00:01Z"}`
	for name, c := range map[string]struct {
		path, body string
		status     int
		want       bool
	}{
		"healthy":          {Livez, body, http.StatusOK, true},
		"stale":            {Livez, body, http.StatusServiceUnavailable, true},
		"/healthz alone":   {Healthz, body, http.StatusOK, false},
		"another's /livez": {Livez, "ok", http.StatusOK, false},
	} {
		mux := http.NewServeMux()
		mux.HandleFunc(c.path, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		if got := New().RunsOn(serve(t, mux)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestHTTPRedirectsAreNotFollowed(t *testing.T) {
	elsewhere := httptest.NewServer(http.NotFoundHandler())
	defer elsewhere.Close()
	if got := New().Ask(serve(t, http.RedirectHandler(elsewhere.URL, http.StatusFound)), Healthz); got.Status != http.StatusFound {
		t.Errorf("got %d", got.Status)
	}
}

func TestTheNodesFirstInternalAddressIsPreferred(t *testing.T) {
	addresses := []corev1.NodeAddress{
		{Type: corev1.NodeHostName, Address: "node1"},
		{Type: corev1.NodeExternalIP, Address: "203.0.113.1"},
		{Type: corev1.NodeInternalIP, Address: "2001:db8::1"},
		{Type: corev1.NodeInternalIP, Address: "192.0.2.1"},
	}
	for known, want := range map[int]string{1: "127.0.0.1", 2: "203.0.113.1", 4: "2001:db8::1"} {
		if got := nodeIP(&corev1.Node{Status: corev1.NodeStatus{Addresses: addresses[:known]}}); got.String() != want {
			t.Errorf("of %v: got %s, want %s", addresses[:known], got, want)
		}
	}
}

func serve(t *testing.T, handler http.Handler) int32 {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return int32(server.Listener.Addr().(*net.TCPAddr).Port)
}
