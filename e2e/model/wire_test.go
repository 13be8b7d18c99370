package model

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"syscall"
	"time"
)

// call is one request to the cloud.
type call struct {
	request *http.Request
	body    []byte
	name    string
	write   bool
}

type reply struct {
	status int
	header http.Header
	body   []byte
	at     time.Time
}

func (r reply) response(request *http.Request) *http.Response {
	return &http.Response{
		Request: request, StatusCode: r.status, Status: http.StatusText(r.status), Header: r.header.Clone(),
		Body: io.NopCloser(bytes.NewReader(r.body)), ContentLength: int64(len(r.body)),
	}
}

// wire carries one process's calls, and is where faults strike.
type wire struct {
	*world
	// life ends when the process dies, and kill ends it.
	life context.Context
	kill context.CancelFunc
}

func (w wire) RoundTrip(request *http.Request) (*http.Response, error) {
	if w.life.Err() != nil {
		return nil, context.Canceled
	}
	if request.URL.Host != apiHost {
		return w.answerProbe(request)
	}
	c := w.read(request)
	f, there, back := w.fate(c)
	if err := w.wait(request, there); err != nil {
		if c.write && back > there {
			// It had left the caller already.
			go func() { time.Sleep(there); w.deliver(c, "late") }()
		}
		return nil, err
	}
	answer := w.deliver(c, f)
	switch f {
	case crash:
		w.kill()
	case replyLost:
		return nil, syscall.ECONNRESET
	case unanswered, unansweredLate:
		back = time.Hour
	}
	if err := w.wait(request, back); err != nil {
		return nil, err
	}
	return answer.response(request), nil
}

func (w wire) wait(request *http.Request, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-request.Context().Done():
		return request.Context().Err()
	case <-w.life.Done():
		return context.Canceled
	}
}

// answerProbe serves the controller's own probes of the nodes.
func (w wire) answerProbe(request *http.Request) (*http.Response, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.ContainsFunc(w.machines, func(m *machine) bool { return !m.dead && m.address.String() == request.URL.Hostname() }) {
		return nil, context.DeadlineExceeded
	}
	return reply{status: http.StatusOK}.response(request), nil
}

func (w *world) read(request *http.Request) call {
	c := call{request: request}
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		c.body, err = io.ReadAll(request.Body)
		must(err)
	}
	c.name, c.write = w.cloud.classify(request, c.body)
	return c
}

// fate draws the call's fault, and how long it takes each way.
func (w *world) fate(c call) (f fault, there, back time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	there, back = time.Duration(w.random.Int64N(int64(w.weather.latency))), time.Duration(w.random.Int64N(int64(w.weather.latency)))
	if !w.watching {
		// The neighbour has a slow line, so that it seldom polls twice.
		return none, 0, 5 * time.Second
	}
	w.counts[c.name]++
	id := callID{c.name, w.counts[c.name]}
	w.calls = append(w.calls, madeCall{id, c.write})
	return w.weather.draw(w.random, id, len(w.calls), c.write), there, back
}

// deliver has the cloud, or the fault, answer the call.
func (w *world) deliver(c call, f fault) (answer reply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := c.request.Method + c.request.URL.Path + c.request.URL.RawQuery + string(c.body)
	if f == stale && time.Since(w.answers[key].at) > maxStaleness {
		f = none
	}
	switch f {
	case throttled, broken, unanswered:
		answer = w.cloud.refusal(c.body, f == throttled)
	case stale:
		answer = w.answers[key]
	default:
		answer = w.serve(c)
		if !c.write {
			w.answers[key] = answer
		}
	}
	w.struck[f]++
	w.trace = append(w.trace, entry{at: time.Now(), call: &c, answer: answer, fault: f})
	if c.write {
		w.writes++
		w.checkStep()
	}
	if f == brokenLate {
		return w.cloud.refusal(c.body, false)
	}
	return answer
}

func (w *world) serve(c call) reply {
	request := *c.request
	request.Header, request.Host, request.Body = request.Header.Clone(), apiHost, io.NopCloser(bytes.NewReader(c.body))
	if request.Header.Get("Authorization") == "" {
		request.Header.Set("Authorization", w.cloud.authorization(c.body))
	}
	recorder := httptest.NewRecorder()
	w.account.ServeHTTP(recorder, &request)
	return reply{status: recorder.Code, header: recorder.Header(), body: recorder.Body.Bytes(), at: time.Now()}
}
