// Package answer serves the agent's port: its own health, and the probes that
// were redirected to it.
package answer

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/kubeproxy"
)

const weightHeader = "X-Load-Balancing-Endpoint-Weight"

// Handler answers by the port that a connection was first addressed to.
type Handler struct {
	kubeProxy     *kubeproxy.Client
	kubeProxyPort int32
	ready         atomic.Bool

	mu sync.Mutex
	// A port stays in stances for good, for the probes under way when the agent steps out.
	stances map[int32]stance
	told    chan struct{}
}

// NewHandler returns a handler that is not ready and fails no port.
func NewHandler(kubeProxy *kubeproxy.Client, kubeProxyPort int32) *Handler {
	return &Handler{kubeProxy: kubeProxy, kubeProxyPort: kubeProxyPort, stances: map[int32]stance{kubeProxyPort: {}}, told: make(chan struct{})}
}

// SetReady makes /readyz pass.
func (h *Handler) SetReady() { h.ready.Store(true) }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var port int32
	if address, ok := r.Context().Value(http.LocalAddrContextKey).(redirectedAddr); ok {
		port = int32(address.Port)
	}
	_, known, _ := h.stanceOn(port)
	switch {
	case !known:
		h.serveOwn(w, r)
	case port != h.kubeProxyPort:
		h.serveProbe(w, port, leavingService)
	case r.URL.Path == kubeproxy.Healthz:
		h.serveProbe(w, port, leavingNode)
	case r.URL.Path == kubeproxy.Livez:
		passOn(w, h.kubeProxy.Ask(port, kubeproxy.Livez))
	default:
		http.NotFound(w, r)
	}
}

func (h *Handler) serveOwn(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path != "/livez" && r.URL.Path != "/readyz":
		http.NotFound(w, r)
	case r.URL.Path == "/readyz" && !h.ready.Load():
		http.Error(w, "the agent has not read its Node yet", http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ok\n")
	}
}

type fields = map[string]json.RawMessage

// leaving turns kube-proxy's fields, or nil, into those of a node that leaves.
type leaving func(http.Header, fields) fields

func (h *Handler) serveProbe(w http.ResponseWriter, port int32, leave leaving) {
	own := h.kubeProxy.Ask(port, kubeproxy.Healthz)
	body := own.Fields()
	s, _, _ := h.stanceOn(port)
	if s.answer == healthprobe.AnswerStandBy && lacksOnlyEndpoints(body) {
		s = h.awaitOrder(port)
	}
	switch {
	case s.answer == healthprobe.AnswerFail:
		fail(w, leave(w.Header(), body), s.reason)
	case s.answer == healthprobe.AnswerPass && lacksOnlyEndpoints(body):
		// A weight of 0 would send nothing here.
		w.Header().Set(weightHeader, "1")
		respond(w, http.StatusOK, body, s.reason)
	default:
		passOn(w, own)
	}
}

// lacksOnlyEndpoints is false of a stale kube-proxy, whose rules cannot be trusted.
func lacksOnlyEndpoints(body fields) bool {
	return string(body["localEndpoints"]) == "0" && string(body["serviceProxyHealthy"]) != "false"
}

func leavingNode(_ http.Header, body fields) fields {
	if body == nil {
		body = silentProxy()
	}
	body["nodeEligible"] = encode(false)
	return body
}

func leavingService(header http.Header, body fields) fields {
	if body == nil {
		body = fields{"service": json.RawMessage(`{"namespace":"","name":""}`), "serviceProxyHealthy": encode(false)}
	}
	body["localEndpoints"] = encode(0)
	header.Set(weightHeader, "0")
	return body
}

func silentProxy() fields {
	return fields{"lastUpdated": encode(time.Time{}), "currentTime": encode(time.Now()), "healthy": encode(false)}
}

func fail(w http.ResponseWriter, body fields, reason string) {
	respond(w, http.StatusServiceUnavailable, body, reason)
}

func respond(w http.ResponseWriter, status int, body fields, reason string) {
	body["reason"] = encode(reason)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func passOn(w http.ResponseWriter, own kubeproxy.Answer) {
	if own.Status == 0 {
		fail(w, silentProxy(), "kube-proxy does not answer")
		return
	}
	for _, name := range []string{"Content-Type", "X-Content-Type-Options", weightHeader} {
		if value := own.Header.Get(name); value != "" {
			w.Header().Set(name, value)
		}
	}
	w.WriteHeader(own.Status)
	_, _ = w.Write(own.Body)
}

func encode[T bool | int | string | time.Time](value T) json.RawMessage {
	text, _ := json.Marshal(value) // These types always encode.
	return text
}

// redirectedAddr is the local address of a redirected connection, with the
// port that its client asked for.
type redirectedAddr struct{ *net.TCPAddr }
