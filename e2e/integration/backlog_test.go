package integration

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// jam holds the calls of one action on their way to the cloud.
type jam struct {
	action  string
	cleared chan struct{}
	waiting atomic.Int32
}

// road is the controllers' way to the cloud, which has at most one jam.
type road struct{ jam atomic.Pointer[jam] }

// newRoad is taken by the controllers that start later.
func (f *fixture) newRoad() *road {
	road := &road{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // The cloud refuses what was cut short.
		r.Body = io.NopCloser(bytes.NewReader(body))
		form, _ := url.ParseQuery(string(body))
		if j := road.jam.Load(); j != nil && form.Get("Action") == j.action {
			j.waiting.Add(1)
			select {
			case <-j.cleared:
			case <-r.Context().Done():
			}
			j.waiting.Add(-1)
		}
		f.cloud.ServeHTTP(w, r)
	}))
	f.Cleanup(server.Close)
	f.access = f.cloud.Access(server.URL)
	return road
}

// block clears any earlier jam.
func (r *road) block(action string) *jam {
	j := &jam{action: action, cleared: make(chan struct{})}
	if earlier := r.jam.Swap(j); earlier != nil {
		close(earlier.cleared)
	}
	return j
}

func TestServicesAreBuiltSideBySideAndASpotNoticeWaitsForNone(t *testing.T) {
	const workers = 3
	f := newFixture(t, 2)
	road := f.newRoad()
	f.serving(fmt.Sprint("--concurrent-service-syncs=", workers))
	f.awaitTargets("web", "node1", "node2")
	builds := road.block("CreateLoadBalancer")
	for i := range workers + 1 {
		f.createService(fmt.Sprint("slow", i))
	}
	await(f, "the builds under way", workers, builds.waiting.Load)

	notice := healthprobe.Notice{Reason: "Spot", At: time.Now().Add(2 * time.Minute)}.Condition()
	f.patchNode("node1", fmt.Sprintf(`{"status":{"conditions":[{"type":"TerminationNotice","status":"True","message":%q}]}}`, notice.Message), "status")
	f.awaitNode("node1", "False/Draining")
	if verdict := f.verdict("node1"); len(verdict.ProbePorts) == 0 || !verdict.Deregister {
		t.Errorf("the verdict is %+v, want the probe failed and the node deregistered together", verdict)
	}
	f.awaitTargets("web", "node2")
	if waiting := builds.waiting.Load(); waiting != workers {
		t.Errorf("only %d builds were still stuck when the node had left", waiting)
	}
}

func TestANewServiceGoesAheadOfThoseThatAreOnlyChecked(t *testing.T) {
	const unchanged, check = 6, "DescribeListeners"
	f := newFixture(t, 1)
	road := f.newRoad()
	first := f.start()
	for i := range unchanged {
		f.createService(fmt.Sprint("old", i))
	}
	for i := range unchanged {
		f.awaitService(fmt.Sprint("old", i), "True/Ready")
	}
	first.stop(syscall.SIGTERM)

	before, checks := f.cloud.Calls()[check], road.block(check)
	f.start("--concurrent-service-syncs=1")
	await(f, "the checks under way", 1, checks.waiting.Load)
	f.createService("new")
	// This gives the controller time to hear of the Service.
	f.addNode()
	f.awaitNode("node2", "False/Serving")

	await(f, "the builds under way", 1, road.block("CreateLoadBalancer").waiting.Load)
	if checked := f.cloud.Calls()[check] - before; checked >= unchanged {
		t.Errorf("the new Service waited for all %d checks", checked)
	}
}
