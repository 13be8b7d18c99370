package gcpsim_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

const (
	region = gcpsim.Project + "/regions/" + gcpsim.Region

	addresses = region + "/addresses"
	checks    = region + "/healthChecks"
	services  = region + "/backendServices"
	rules     = region + "/forwardingRules"
	groups    = gcpsim.Project + "/zones/" + gcpsim.ZoneA + "/networkEndpointGroups"
	firewalls = gcpsim.Project + "/global/firewalls"
)

// shorthand keeps request bodies on one line.
var shorthand = strings.NewReplacer(
	"'", `"`,
	"$network", "global/networks/"+gcpsim.Network,
	"$subnets", "regions/"+gcpsim.Region+"/subnetworks",
	"$check", "projects/"+checks+"/web",
	"$group", "projects/"+groups+"/web",
	"$service", "projects/"+services+"/web",
	"$owner", `{\"lameduck.dev/service\":\"shop/web\"}`,
)

// project calls a simulator's handler as a client would.
type project struct {
	*gcpsim.Cloud
	t *testing.T
}

func newProject(t *testing.T, options gcpsim.Options) project {
	if options.Speedup == 0 {
		options.Speedup = 500
	}
	return project{gcpsim.New(options), t}
}

// answer has the fields of any response that the tests look at.
type answer struct {
	Name, SelfLink, Status, Address, IPAddress   string
	Fingerprint, LabelFingerprint, NextPageToken string
	Labels                                       map[string]string
	Users, SourceRanges                          []string
	Size                                         int
	Items, Healths, HealthStatus                 []answer
	HealthState, Weight                          string
	Error                                        struct {
		Errors []struct{ Reason, Code, Message string }
	}
}

// problem is the reason or the code of the error, with its message.
func (a answer) problem() string {
	for _, e := range a.Error.Errors {
		return e.Reason + e.Code + ": " + e.Message
	}
	return ""
}

func (p project) send(method, path, body string) (a answer) {
	p.t.Helper()
	request := httptest.NewRequest(method, "/compute/v1/projects/"+path, strings.NewReader(shorthand.Replace(body)))
	request.Header.Set("Authorization", "Bearer "+gcpsim.Token)
	response := httptest.NewRecorder()
	p.ServeHTTP(response, request)
	must(p.t, json.Unmarshal(response.Body.Bytes(), &a))
	return a
}

func (p project) get(path string) answer { return p.send(http.MethodGet, path, "") }

func pathOf(a answer) string {
	return strings.TrimPrefix(a.SelfLink, "https://www.googleapis.com/compute/v1/projects/")
}

func (p project) finish(operation answer) answer {
	for operation.problem() == "" && operation.Status != "DONE" {
		operation = p.send(http.MethodPost, pathOf(operation)+"/wait", "")
	}
	return operation
}

// try returns what went wrong with a write, whether at once or in its operation.
func (p project) try(method, path, body string) string {
	return p.finish(p.send(method, path, body)).problem()
}

func (p project) do(method, path, body string) {
	p.t.Helper()
	if problem := p.try(method, path, body); problem != "" {
		p.t.Fatalf("%s %s: %s", method, path, problem)
	}
}

func (p project) post(path, body string) { p.t.Helper(); p.do(http.MethodPost, path, body) }

func (p project) refused(want, method, path, body string) {
	p.t.Helper()
	if got := p.try(method, path, body); !strings.Contains(got, want) {
		p.t.Errorf("%s %s %s: got %q, want an error with %q", method, path, body, got, want)
	}
}

// patchService changes the backend service of build.
func (p project) patchService(fields string) {
	p.t.Helper()
	p.do(http.MethodPatch, services+"/web", `{'fingerprint':'`+p.get(services+"/web").Fingerprint+`',`+fields+`}`)
}

// build makes an external balancer for port 80 of node1 and node2, with everything
// named web, and no firewall rules.
func (p project) build() {
	p.t.Helper()
	p.Launch("node1", netip.MustParseAddr("10.1.0.11"))
	p.Launch("node2", netip.MustParseAddr("10.1.0.12"))
	p.post(addresses, `{'name':'web'}`)
	p.post(checks, `{'name':'web','type':'HTTP','checkIntervalSec':3,'timeoutSec':3,'httpHealthCheck':{'port':10256,'requestPath':'/healthz'}}`)
	p.post(groups, `{'name':'web','networkEndpointType':'GCE_VM_IP','network':'$network','subnetwork':'$subnets/nodes'}`)
	p.post(groups+"/web/attachNetworkEndpoints", `{'networkEndpoints':[{'instance':'node1'},{'instance':'node2'}]}`)
	p.post(services, `{'name':'web','protocol':'UNSPECIFIED','healthChecks':['$check'],'backends':[{'group':'$group'}]}`)
	p.post(rules, `{'name':'web','description':'$owner','IPAddress':'web','ports':['80'],'backendService':'$service'}`)
}

func (p project) admitProbers() {
	p.t.Helper()
	p.post(firewalls, `{'name':'probes','network':'$network','sourceRanges':['35.191.0.0/16','209.85.152.0/22'],'allowed':[{'IPProtocol':'tcp','ports':['10256']}]}`)
}

// awaitTargets waits until the nodes, in order, are in the given states.
func (p project) awaitTargets(want ...sim.TargetState) {
	p.t.Helper()
	simtest.Eventually(p.t, "the targets reach their states", func() bool {
		var got []sim.TargetState
		for _, target := range p.Report().LoadBalancers[0].Targets {
			got = append(got, target.State)
		}
		return cmp.Equal(got, want)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
