// Package load is a client that forgives nothing: a new connection for each
// request, no retry, and a timeout shorter than TCP's first retransmission.
package load

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/testapp"
)

// Profile is the shape of a load.
type Profile struct {
	// Rate is new connections a second.
	Rate int
	// Timeout bounds the wait for a connection's first line.
	Timeout time.Duration
	// One connection in StreamEvery is a stream of StreamLength. It is cut if
	// it has not finished StreamGrace after that.
	StreamEvery               int
	StreamLength, StreamGrace time.Duration
	Ports                     Ports
}

// Standard is the load of every scenario.
var Standard = Profile{
	Rate: 110, Timeout: 900 * time.Millisecond,
	StreamEvery: 22, StreamLength: 8 * time.Second, StreamGrace: 2 * time.Second,
	// All below the kernel's own range. A round takes 288 s, and conntrack remembers for 120 s.
	Ports: Ports{First: 1024, Count: 32768 - 1024},
}

// Outcome is how one connection ended.
type Outcome struct {
	Start  time.Time
	Stream bool
	// Answer is the zero value if none came.
	Answer testapp.Answer
	// Error is empty on success.
	Error string
}

// Failed reports whether the connection got no answer in time.
func (o Outcome) Failed() bool { return o.Error != "" && o.Answer.Pod == "" }

// Cut reports whether the connection was answered but did not finish.
func (o Outcome) Cut() bool { return o.Error != "" && o.Answer.Pod != "" }

// Run loads the test application at baseURL until ctx ends, then waits for the
// open connections. It calls report for one outcome at a time.
func (p Profile) Run(ctx context.Context, baseURL string, report func(Outcome)) {
	var open sync.WaitGroup
	var reporting sync.Mutex
	transport := &http.Transport{DisableKeepAlives: true, DialContext: p.dialerFor(baseURL)}
	began := time.Now()
	for i := 0; ctx.Err() == nil; i++ {
		open.Go(func() {
			outcome := p.attempt(transport, baseURL, i%p.StreamEvery == 0, func(Outcome) bool { return true })
			reporting.Lock()
			defer reporting.Unlock()
			report(outcome)
		})
		// Unlike a ticker, a fixed schedule drops no turn when the process is late.
		time.Sleep(time.Until(began.Add(time.Duration(i+1) * time.Second / time.Duration(p.Rate))))
	}
	open.Wait()
}

// Transfer opens one stream and shows it to wanted as soon as it is answered.
// It follows a wanted stream to its end, and drops any other.
func (p Profile) Transfer(transport http.RoundTripper, baseURL string, wanted func(Outcome) bool) Outcome {
	return p.attempt(transport, baseURL, true, wanted)
}

func (p Profile) attempt(transport http.RoundTripper, url string, stream bool, wanted func(Outcome) bool) Outcome {
	outcome := Outcome{Start: time.Now(), Stream: stream}
	if err := p.connect(transport, url, &outcome, wanted); err != nil {
		outcome.Error = err.Error()
	}
	return outcome
}

var (
	errTimeout  = errors.New("timed out")
	errUnwanted = errors.New("dropped by the client")
)

func (p Profile) connect(transport http.RoundTripper, url string, outcome *Outcome, wanted func(Outcome) bool) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	deadline := time.AfterFunc(p.Timeout, func() { cancel(errTimeout) })
	defer deadline.Stop()
	if outcome.Stream {
		url += "/stream?for=" + p.StreamLength.String()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %s", response.Status)
	}
	lines := bufio.NewReader(response.Body)
	first, err := lines.ReadBytes('\n')
	if err != nil {
		return err
	}
	if err := json.Unmarshal(first, &outcome.Answer); err != nil || !outcome.Stream {
		return err
	}
	if !wanted(*outcome) {
		return errUnwanted
	}
	deadline.Reset(p.StreamLength + p.StreamGrace)
	rest, err := io.ReadAll(lines)
	if err == nil && !bytes.HasSuffix(rest, []byte(testapp.StreamEnd+"\n")) {
		err = io.ErrUnexpectedEOF
	}
	return err
}
