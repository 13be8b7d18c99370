//go:build linux

package answer

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/kubeproxy"
)

const (
	// This is laid out as kube-proxy lays it out.
	noEndpointsBody = "{\n\t\"service\": {\"namespace\": \"shop\", \"name\": \"web\"},\n\t\"localEndpoints\": 0,\n\t\"serviceProxyHealthy\": true\n}"
	staleBody       = `{"localEndpoints":0,"serviceProxyHealthy":false}`
)

func order(port int32, answer healthprobe.Answer) []healthprobe.Order {
	return []healthprobe.Order{{Port: port, Answer: answer}}
}

func TestAnOrderToPassExcusesOnlyTheLackOfEndpoints(t *testing.T) {
	for name, test := range map[string]struct {
		ownStatus      int
		ownBody        string
		leaving        bool
		status         int
		weight, reason string
	}{
		"no endpoints":       {503, noEndpointsBody, false, 200, "1", "terminating pods serve"},
		"ready endpoints":    {200, serviceBody, false, 200, "2", ""},
		"a stale kube-proxy": {503, staleBody, false, 503, "2", ""},
		"another server":     {503, "busy", false, 503, "2", ""},
		"a leaving node":     {503, noEndpointsBody, true, 503, "0", "node is tainted"},
	} {
		t.Run(name, func(t *testing.T) {
			service, handler := newStandIn(t, test.ownStatus, test.ownBody), NewHandler(kubeproxy.New(), 1)
			var failing []int32
			if test.leaving {
				failing = []int32{service.port}
			}
			handler.Tell(Duty{Failing: failing, Reason: reason, Orders: order(service.port, healthprobe.AnswerPass)})
			got := redirected(handler, service.port, "/healthz")
			if got.Code != test.status || got.Header().Get(weightHeader) != test.weight || !strings.Contains(got.Body.String(), test.reason) {
				t.Errorf("got %d with weight %s: %s", got.Code, got.Header().Get(weightHeader), got.Body)
			}
		})
	}
}

func TestStandingByNeverPassesAFailure(t *testing.T) {
	service, handler := newStandIn(t, http.StatusServiceUnavailable, noEndpointsBody), NewHandler(kubeproxy.New(), 1)
	handler.Tell(Duty{Orders: order(service.port, healthprobe.AnswerStandBy)})
	if got := redirected(handler, service.port, "/healthz"); got.Code != http.StatusServiceUnavailable {
		t.Errorf("got %d: %s", got.Code, got.Body)
	}
}

func TestStandingByEndsWithTheNextOrderOrInTime(t *testing.T) {
	const port = 31000
	for next, wantWait := range map[healthprobe.Answer]time.Duration{healthprobe.AnswerPass: time.Second, healthprobe.AnswerStandBy: standByWait} {
		synctest.Test(t, func(t *testing.T) {
			handler, began := NewHandler(nil, 1), time.Now()
			handler.Tell(Duty{Orders: order(port, healthprobe.AnswerStandBy)})
			time.AfterFunc(time.Second, func() { handler.Tell(Duty{Orders: order(port, next)}) })
			if got := handler.awaitOrder(port); got.answer != next || time.Since(began) != wantWait {
				t.Errorf("got %q after %v, want %q after %v", got.answer, time.Since(began), next, wantWait)
			}
		})
	}
}
