package gcp

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/providers"
)

func (f *fixture) patchBackend(fields string) {
	f.asUser(http.MethodPatch, services+"/"+f.backend().Name, `{"fingerprint":%q,%s}`, f.backend().Fingerprint, fields)
}

// group returns the path of the only endpoint group.
func (f *fixture) group() string {
	_, path, _ := strings.Cut(f.backend().Backends[0].Group, "/projects/")
	return path
}

// settings is what decides how the balancer behaves.
func (f *fixture) settings() string {
	backend, check := f.backend(), f.all(checks)[0]
	found := []any{backend.ConnectionDraining, backend.SessionAffinity, backend.ConnectionTrackingPolicy, check.HTTPHealthCheck, check.CheckIntervalSec, check.UnhealthyThreshold}
	for _, rule := range f.all(firewalls) {
		found = append(found, rule.Name, rule.Allowed, rule.Denied, rule.SourceRanges, rule.DestinationRanges, rule.TargetTags, rule.Priority, rule.Disabled)
	}
	text, err := json.MarshalIndent(found, "", " ")
	must(f.t, err)
	return string(text)
}

func TestChangesMadeByHandAreUndone(t *testing.T) {
	type meddling func(f *fixture, name string)
	request := func(method, collection, suffix, body string) meddling {
		return func(f *fixture, name string) {
			f.asUser(method, collection+"/"+name+suffix, "%s", strings.Replace(body, "{", `{"name":"`+name+suffix+`",`, 1))
		}
	}
	inParallel(t, gcpsim.Options{}, map[string]meddling{
		"a slower probe":          request(http.MethodPatch, checks, "", `{"checkIntervalSec":30,"unhealthyThreshold":9}`),
		"more clients":            request(http.MethodPatch, firewalls, "-clients-ipv4", `{"targetTags":["any"],"allowed":[{"IPProtocol":"all"}]}`),
		"a disabled deny rule":    request(http.MethodPatch, firewalls, "-deny-ipv4", `{"disabled":true}`),
		"no rule for the probers": request(http.MethodDelete, firewalls, "-probers-ipv4", ""),
		"no forwarding rule":      request(http.MethodDelete, rules, "-tcp-ipv4", ""),
		"no draining": func(f *fixture, _ string) {
			f.patchBackend(`"connectionDraining":{"drainingTimeoutSec":0},"connectionTrackingPolicy":{"connectionPersistenceOnUnhealthyBackends":"NEVER_PERSIST"}`)
		},
		"an unlinked group": func(f *fixture, _ string) { f.patchBackend(`"backends":[]`) },
		"no group": func(f *fixture, _ string) {
			group := f.group()
			f.patchBackend(`"backends":[]`)
			f.asUser(http.MethodDelete, group, "")
		},
		"a detached node": func(f *fixture, _ string) {
			f.asUser(http.MethodPost, f.group()+"/detachNetworkEndpoints", `{"networkEndpoints":[{"instance":"node1"}]}`)
		},
		"no backend service": func(f *fixture, name string) {
			f.asUser(http.MethodDelete, rules+"/"+name+"-tcp-ipv4", "")
			f.asUser(http.MethodDelete, services+"/"+name, "")
		},
		"a forwarding rule for another port": func(f *fixture, name string) {
			rule := f.all(rules)[0]
			f.asUser(http.MethodDelete, rules+"/"+rule.Name, "")
			f.asUser(http.MethodPost, rules, `{"name":%q,"description":%q,"IPAddress":%q,"IPProtocol":"TCP","ports":["81"],"backendService":"projects/%s/%s"}`,
				rule.Name, rule.Description, rule.IPAddress, services, name)
		},
	}, func(f *fixture, meddle meddling) {
		spec := service("shop", web)
		ips, settings, resources := f.serve(spec, "node1"), f.settings(), f.Usage().Resources
		meddle(f, f.backend().Name)
		f.wantEqual("addresses", f.serve(spec, "node1"), ips)
		f.wantEqual("settings", f.settings(), settings)
		f.wantAdmitted(spec, client, true, web)
		f.wantResources(resources)
	})
}

func TestAResourceWithOurNameButNotOurMarksIsLeftAlone(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1")
	name := f.backend().Name + "-clients-ipv4"
	f.asUser(http.MethodPatch, firewalls+"/"+name, `{"name":%q,"description":"mine now"}`, name)
	spec.Ports = append(spec.Ports, tls)
	f.wantNoWrites(func() { f.wantRefused(spec, providers.ReasonOwnershipConflict, name) })
	must(t, f.delete(spec))
	f.wantResources(1)
}

func TestTargetsOfABackendServiceThatIsNotOursAreLeftAlone(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1")
	f.patchBackend(`"description":"mine now"`)
	f.restart()
	f.wantNoWrites(func() {
		f.wantReason(f.setTargets(spec, "node2"), providers.ReasonOwnershipConflict, "backend service")
	})
}

func TestAGroupThatWasNeverLinkedIsFoundAndDeleted(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec)
	f.FailNext("compute.regionBackendServices.patch", "invalid", 1)
	if _, ok := errors.AsType[*providers.TargetError](f.setTargets(spec, "node1")); !ok {
		t.Fatal("the failure to link was not reported for the target")
	}
	f.Deny("compute.networkEndpointGroups.delete")
	f.wantReason(f.delete(spec), providers.ReasonPermissionDenied, "compute.networkEndpointGroups.delete")
	f.Allow("compute.networkEndpointGroups.delete")
	f.restart()
	owners, err := f.provider.List(t.Context())
	must(t, err)
	f.wantEqual("owners", owners, []providers.Owner{spec.Owner})
	must(t, f.delete(spec))
	f.wantResources(0)
}

func TestANamesakeClusterOnTheSameNetworkIsNotListed(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{SharedVPC: true}), service("shop", web)
	// With the user's own address, this leaves nothing but firewall rules.
	spec.RequestedIP = f.reserve("")
	f.FailNextOperation("compute.regionHealthChecks.insert", "INTERNAL_ERROR", 1)
	if _, err := f.ensure(spec); err == nil {
		t.Fatal("the failed operation went unnoticed")
	}
	owners, err := f.provider.List(t.Context())
	must(t, err)
	f.wantEqual("owners", owners, []providers.Owner{spec.Owner})

	f.config = strings.Replace(f.config, "project-id = "+gcpsim.Project, "project-id = another-project", 1)
	f.restart()
	owners, err = f.provider.List(t.Context())
	must(t, err)
	f.wantEqual("owners in another project", len(owners), 0)
}
