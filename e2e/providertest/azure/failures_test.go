package azure

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/providers"
)

const brokenFrontend = "uid-bad_v4_default_bad"

func (f *fixture) wantFailure(spec providers.Spec) {
	f.t.Helper()
	if _, err := f.tryEnsure(spec); err == nil || !strings.Contains(err.Error(), "InternalServerError") {
		f.t.Fatalf("got %v, want the operation's error", err)
	}
}

func TestAWriteThatFailsAfterItWasAcceptedBlocksNoOtherService(t *testing.T) {
	f := parallelFixture(t)
	f.BreakFrontend(brokenFrontend)
	f.wantFailure(service("bad"))
	f.serve(service("shop"), "node1", "node2")

	// While one write is held, the bad Service queues with good ones for the next.
	running, release := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(running); <-release })
	f.interceptWith(func(_ http.ResponseWriter, r *http.Request) bool {
		if writesBalancer(r) {
			hold()
		}
		return false
	})
	good := services(4)
	for _, spec := range append(good, service("bad")) {
		plan, err := f.provider.Plan(spec)
		must(t, err)
		_, err = f.provider.Ensure(t.Context(), plan)
		must(t, err)
		<-running
	}
	close(release)
	f.ensureAll(good)
	f.wantFailure(service("bad"))

	f.setTargets(service("shop"), "node1", "-node2")
	f.wantMembers("node1", "-node2")
	for _, spec := range good {
		f.wantAdmitted(spec, client, true)
	}
	must(t, each(append(good, service("bad"), service("shop")), 10, f.delete))
	f.wantNothingLeft()
}

func TestADeletedServicesRulesDoNotOpenTheNextUserOfItsAddress(t *testing.T) {
	f := parallelFixture(t)
	f.AddPublicIP(azuresim.ResourceGroup, "mine", false)
	open, closed := service("open", "pip-name", "mine"), service("closed", "pip-name", "mine")
	closed.SourceRanges = ranges("192.0.2.0/24")
	f.serve(open, "node1")

	f.FailNext(azuresim.DeleteSecurityRule, azuresim.Fault{Status: http.StatusForbidden, Code: "AuthorizationFailed"}, 1)
	f.wantRefusal(f.delete(open), providers.ReasonPermissionDenied, "securityRules/delete")
	f.wantRefused(closed, providers.ReasonAddressUnavailable, "in use")

	must(t, f.delete(open))
	f.serve(closed, "node1")
	f.wantAdmitted(closed, client, false)
}
