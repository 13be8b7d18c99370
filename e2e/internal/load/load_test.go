package load_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/e2e/internal/testapp"
)

// run returns the first few outcomes of a load on the handler.
func run(t *testing.T, handler http.Handler, edit func(*load.Profile)) []load.Outcome {
	server := httptest.NewServer(handler)
	defer server.Close()
	profile := load.Profile{Rate: 50, Timeout: time.Minute, StreamEvery: 1, StreamLength: time.Millisecond, StreamGrace: time.Minute}
	edit(&profile)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var outcomes []load.Outcome
	profile.Run(ctx, server.URL, func(outcome load.Outcome) {
		if outcomes = append(outcomes, outcome); len(outcomes) == 5 {
			stop()
		}
	})
	return outcomes
}

func TestEachRequestHasAConnectionOfItsOwn(t *testing.T) {
	var sources sync.Map
	app := testapp.Handler("web-1", "node1")
	outcomes := run(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, reused := sources.LoadOrStore(r.RemoteAddr, true); reused {
			t.Errorf("%s sent a second request", r.RemoteAddr)
		}
		app.ServeHTTP(w, r)
	}), func(p *load.Profile) { p.StreamEvery = 2 })
	for _, outcome := range outcomes {
		if outcome.Error != "" || outcome.Answer.Node != "node1" || !outcome.Answer.Client.IsLoopback() {
			t.Errorf("got %+v", outcome)
		}
	}
}

func TestEveryKindOfLossIsSeen(t *testing.T) {
	answer := func(w http.ResponseWriter) {
		fmt.Fprintln(w, `{"pod": "web-1"}`)
		w.(http.Flusher).Flush()
	}
	unchanged := func(*load.Profile) {}
	for name, c := range map[string]struct {
		serve http.HandlerFunc
		edit  func(*load.Profile)
		cut   bool
	}{
		"silence": {
			serve: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
			edit:  func(p *load.Profile) { p.Timeout = 20 * time.Millisecond },
		},
		"a closed connection":      {serve: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, edit: unchanged},
		"an error status":          {serve: http.NotFound, edit: unchanged},
		"a stream that ends early": {serve: func(w http.ResponseWriter, _ *http.Request) { answer(w) }, edit: unchanged, cut: true},
		"a stream that stalls": {
			serve: func(w http.ResponseWriter, r *http.Request) { answer(w); <-r.Context().Done() },
			edit:  func(p *load.Profile) { p.StreamGrace = 20 * time.Millisecond },
			cut:   true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, outcome := range run(t, c.serve, c.edit) {
				if outcome.Cut() != c.cut || outcome.Failed() == c.cut {
					t.Errorf("got %+v, want cut=%t and failed=%t", outcome, c.cut, !c.cut)
				}
			}
		})
	}
}

func evenly(count int, apart time.Duration) []load.Outcome {
	outcomes := make([]load.Outcome, count)
	for i := range outcomes {
		outcomes[i] = load.Outcome{Start: time.Unix(0, 0).Add(time.Duration(i) * apart), Answer: testapp.Answer{Pod: "web-1"}}
	}
	return outcomes
}

func TestSummaryCountsLosses(t *testing.T) {
	outcomes := evenly(1000, 5*time.Millisecond)
	for _, i := range []int{10, 20, 900} {
		outcomes[i].Answer, outcomes[i].Error = testapp.Answer{}, "timed out"
	}
	outcomes[400].Stream = true
	outcomes[500].Stream, outcomes[500].Error = true, "reset"
	got, err := load.Summarize(outcomes)
	if want := (load.Result{Sent: 1000, Failed: 3, Streams: 2, Cut: 1, SecondsWithFailures: 2}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestAThinLoadIsNoResult(t *testing.T) {
	paused := evenly(1000, 5*time.Millisecond)
	for want, outcomes := range map[string][]load.Outcome{
		"less than a second": nil,
		"under 100":          evenly(1000, 11*time.Millisecond),
		"stood still":        append(paused[:400], paused[600:]...),
	} {
		if _, err := load.Summarize(outcomes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
