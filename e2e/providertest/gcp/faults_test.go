package gcp

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestThrottlingIsRetriedAndIsNoMissingPermission(t *testing.T) {
	t.Parallel()
	const insert = "compute.forwardingRules.insert"
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.FailNext(insert, "rateLimitExceeded", 5)
	_, err := f.ensure(spec)
	if _, needsAPerson := errors.AsType[*providers.Error](err); err == nil || needsAPerson {
		t.Fatalf("got %v, want a plain error", err)
	}
	f.wantEqual("tries", f.Calls()[insert], 4)

	f.serve(spec, "node1")
	f.wantEqual("addresses reserved", f.Calls()["compute.addresses.insert"], 1)
}

func TestTheSDKAddsNoRetriesOfItsOwn(t *testing.T) {
	inParallel(t, gcpsim.Options{}, map[string]string{"a get": "compute.regionBackendServices.get", "a list": "compute.networkEndpointGroups.listNetworkEndpoints"},
		func(f *fixture, method string) {
			spec := service("shop", web)
			f.serve(spec, "node1")
			f.restart()
			f.FailNext(method, "backendError", 100)
			calls := f.during(func() {
				if _, err := f.provider.Observe(f.t.Context(), spec.Owner); err == nil || errors.Is(err, providers.ErrNotFound) {
					f.t.Errorf("got %v, want a failure", err)
				}
			})
			f.wantEqual("tries", calls[method], 4)
		})
}

func TestAWriteWhoseReplyIsLostHappensOnce(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	for _, write := range []string{
		"addresses", "firewalls", "healthChecks", "backendServices", "forwardingRules", "networkEndpointGroups", "attachNetworkEndpoints", "detachNetworkEndpoints",
	} {
		f.interceptNext("POST "+write, func(_ http.ResponseWriter, r *http.Request) {
			f.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		})
	}
	_, err := f.ensure(spec)
	must(t, errors.Join(err, f.setTargets(spec, "node1", "node2"), f.setTargets(spec, "node1")))
	f.converge(spec, "node1")
	f.wantResources(8)
}

func TestARestartAtAnyStepIsFinishedOrCleanedUp(t *testing.T) {
	steps := map[string]string{}
	for _, api := range []string{"firewalls", "regionHealthChecks", "regionBackendServices", "forwardingRules"} {
		steps[api] = "compute." + api + ".insert"
	}
	inParallel(t, gcpsim.Options{}, steps, func(f *fixture, method string) {
		finished, dropped := service("finished", web), service("dropped", web)
		for _, spec := range []providers.Spec{finished, dropped} {
			f.FailNextOperation(method, "INTERNAL_ERROR", 1)
			if _, err := f.ensure(spec); err == nil {
				f.t.Fatal("the failed operation went unnoticed")
			}
		}
		f.restart()
		f.serve(finished, "node1")
		must(f.t, f.delete(dropped))
		f.wantResources(8)
	})
}

func TestAQuotaLeavesAServingBalancerAlone(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{Quotas: gcpsim.Quotas{ForwardingRules: 1, Firewalls: 3}}), service("shop", web)
	f.serve(spec, "node1")
	f.wantRefused(service("shop", web, dns), providers.ReasonQuotaExceeded, "FORWARDING_RULES")
	f.wantRefused(service("other", web), providers.ReasonQuotaExceeded, "FIREWALLS")
	f.wantAdmitted(spec, client, true, web)
	f.wantResources(8)
}

func TestAStaleFingerprintIsReadAgain(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1")
	f.addNode("node2", gcpsim.Placement{Zone: gcpsim.ZoneB})
	f.interceptNext("PATCH "+f.backend().Name, func(w http.ResponseWriter, r *http.Request) {
		f.patchBackend(`"sessionAffinity":"CLIENT_IP"`)
		f.ServeHTTP(w, r)
	})
	must(t, f.setTargets(spec, "node1", "node2"))
	f.await(spec, "node2", providers.Healthy)
	f.wantEqual("groups", len(f.backend().Backends), 2)
	f.wantEqual("affinity", f.backend().SessionAffinity, "CLIENT_IP")
}

func TestOnlyTheAPIsNotFoundCountsAsDeleted(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1")
	f.interceptNext("GET forwardingRules", http.NotFound)
	if err := f.delete(spec); err == nil {
		t.Error("a proxy's 404 counted as deleted")
	}

	f.config = strings.ReplaceAll(f.config, "= "+gcpsim.Project, "= deleted-project")
	f.restart()
	must(t, f.delete(spec))
}

func TestBadCredentialsAreNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gcpsim.Options{})
	f.interceptNext("GET addresses", func(w http.ResponseWriter, r *http.Request) {
		f.wantEqual("the default chain's token", r.Header.Get("Authorization"), "Bearer "+gcpsim.Token)
		r.Header.Set("Authorization", "Bearer expired")
		f.ServeHTTP(w, r)
	})
	f.wantRefused(service("shop", web), providers.ReasonPermissionDenied, "credentials")
}
