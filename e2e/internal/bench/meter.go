package bench

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

type callKind int

const (
	// healthRead follows targets, and otherRead builds or repairs.
	healthRead callKind = iota
	otherRead
	// operationPoll only learns the end of an earlier call.
	operationPoll
	// removal is a write that can take targets out of a group.
	removal
	otherWrite
	// signIn fetches a token, which is no call of the cloud's API.
	signIn
)

func (k callKind) reads() bool  { return k == healthRead || k == otherRead }
func (k callKind) writes() bool { return k == removal || k == otherWrite }

// call is one request, as the cloud saw it.
type call struct {
	kind              callKind
	name, group       string
	budget            budget
	arrived, answered time.Time
	accepted          bool
	// body is kept for removals alone.
	body []byte
}

// meter stands in front of an account. It delays every call and notes it, the refused ones too.
type meter struct {
	account account
	latency atomic.Int64

	mu    sync.Mutex
	calls []call
}

func (m *meter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := call{arrived: time.Now()}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The caller has hung up.
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if c.kind, c.group = m.account.classify(r, body); c.kind == removal {
		c.body = body
	}
	c.name = cmp.Or(r.PostForm.Get("Action"), r.Method+" "+r.URL.Path)
	c.budget = m.account.readBudget(r)
	time.Sleep(time.Duration(m.latency.Load()) - time.Since(c.arrived))
	answer := &statusWriter{ResponseWriter: w, status: http.StatusOK}
	m.account.ServeHTTP(answer, r)
	c.answered, c.accepted = time.Now(), answer.status < http.StatusMultipleChoices

	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls = append(m.calls, c)
}

// reset forgets the calls so far.
func (m *meter) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls = nil
}

// log returns the calls that were answered since the last reset, in that order.
func (m *meter) log() []call {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clip(m.calls)
}

// noneFor reports whether no such call has been answered for so long.
func (m *meter) noneFor(span time.Duration, such func(callKind) bool) bool {
	for _, c := range slices.Backward(m.log()) {
		if such(c.kind) {
			return time.Since(c.answered) >= span
		}
	}
	return true
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}
