package gcpsim_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
)

// frozen is a speedup at which no operation ends and no minute passes.
const frozen = 1e-12

func TestTheDiscoveryDocumentJudgesRequests(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	for _, c := range []struct{ want, method, path, body string }{
		{"no method", "PUT", addresses + "/a", `{}`},
		{"no method", "GET", region + "/adresses", ``},
		{"'address' is 'Upper'", "GET", addresses + "/Upper", ``},
		{"'colour' is unknown", "GET", addresses + "?colour=red", ``},
		{"format uint32", "GET", addresses + "?maxResults=-1", ``},
		{"takes no body", "DELETE", addresses + "/a", `{}`},
		{"not JSON", "POST", addresses, `{'name':'a'}}`},
		{"'resource.name' is required", "POST", addresses, `{}`},
		{"'resource.Name' is unknown", "POST", addresses, `{'Name':'a'}`},
		{"match of regex", "POST", addresses, `{'name':'a_b'}`},
		{"one of EXTERNAL", "POST", addresses, `{'name':'a','addressType':'internal'}`},
		{"'resource.allowed[0].ports[0]' must be of type string", "POST", firewalls, `{'name':'a','allowed':[{'ports':[80]}]}`},
		{"Not simulated", "POST", addresses, `{'name':'a','ipCollection':'x'}`},
		{"Not simulated", "GET", addresses + "?fields=items", ``},
		{"Not simulated: compute.regionBackendServices.listUsable", "GET", services + "/listUsable", ``},
		{"Unknown zone", "GET", gcpsim.Project + "/zones/mars-a/instances", ``},
		{"notFound", "GET", gcpsim.HostProject + "/global/firewalls", ``},
		{"requestId", "POST", addresses + "?requestId=1", `{'name':'a'}`},
		{"pageToken", "GET", addresses + "?pageToken=x", ``},
	} {
		p.refused(c.want, c.method, c.path, c.body)
	}
	equal(t, "resources", p.Report().Resources, 0)
}

func TestARequestNeedsTheToken(t *testing.T) {
	response := httptest.NewRecorder()
	gcpsim.New(gcpsim.Options{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/compute/v1/projects/"+addresses, nil))
	equal(t, "status", response.Code, http.StatusUnauthorized)
}

func TestAnUnfinishedResourceIsNotReady(t *testing.T) {
	p := newProject(t, gcpsim.Options{Speedup: frozen})
	operation := p.send("POST", addresses, `{'name':'a'}`)
	equal(t, "the operation", p.get(pathOf(operation)).Status, "RUNNING")
	equal(t, "the address", p.get(addresses+"/a").Status+p.get(addresses+"/a").Address, "RESERVING")
	p.refused("resourceNotReady", "DELETE", addresses+"/a", ``)
	p.send("POST", checks, `{'name':'web','type':'HTTP','httpHealthCheck':{}}`)
	p.refused("resourceNotReady", "POST", services, `{'name':'a','protocol':'TCP','healthChecks':['$check']}`)

	_, err := p.AsUser("POST", addresses, `{"name":"mine"}`)
	must(t, err)
	equal(t, "a user's address", p.get(addresses+"/mine").Status, "RESERVED")
}

func TestARequestIDMakesARetryHarmless(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	path := addresses + "?requestId=6f1c1d0e-7a55-4a0b-9d56-0c1f4f4b7e11"
	first := p.finish(p.send("POST", path, `{'name':'a'}`))
	equal(t, "the retry's operation", p.send("POST", path, `{'name':'a'}`).Name, first.Name)
	p.refused("alreadyExists", "POST", addresses, `{'name':'a'}`)
}

func TestListsArePagedAndFiltered(t *testing.T) {
	p := newProject(t, gcpsim.Options{PageSize: 2})
	for _, name := range []string{"b1", "a2", "a1"} {
		p.post(addresses, `{'name':'`+name+`','description':'of (`+name+`)'}`)
	}
	p.post(addresses+"/b1/setLabels", `{'labels':{'team':'x'},'labelFingerprint':'`+p.get(addresses+"/b1").LabelFingerprint+`'}`)
	for filter, want := range map[string][]string{
		``:                        {"a1", "a2", "b1"},
		`name eq "(a|b)1"`:        {"a1", "b1"},
		`name eq a`:               nil,
		`name ne a.*`:             {"b1"},
		`description = "of (a2)"`: {"a2"},
		`labels.team:*`:           {"b1"},
		`(name = a1) OR (name = b1) AND (labels.team != x)`: {"a1"},
	} {
		var got []string
		for token := ""; ; {
			page := p.get(addresses + "?" + url.Values{"filter": {filter}, "pageToken": {token}}.Encode())
			equal(t, filter, page.problem(), "")
			for _, item := range page.Items {
				got = append(got, item.Name)
			}
			if token = page.NextPageToken; token == "" {
				break
			}
		}
		equal(t, filter, got, want)
	}
	equal(t, "the first page", len(p.get(addresses).Items), 2)
	for _, filter := range []string{`name`, `name eq "("`, `OR (name = a)`, `(name eq a) (name = a)`, `name = a b`} {
		p.refused("Invalid list filter", "GET", addresses+"?filter="+url.QueryEscape(filter), ``)
	}
}

func TestQuotas(t *testing.T) {
	p := newProject(t, gcpsim.Options{Quotas: gcpsim.Quotas{Addresses: 1}})
	p.post(addresses, `{'name':'a'}`)
	equal(t, "the request's own error", p.send("POST", addresses, `{'name':'b'}`).problem(), "")
	p.refused("QUOTA_EXCEEDED", "POST", addresses, `{'name':'b'}`)
	p.SetQuotas(gcpsim.Quotas{})
	p.post(addresses, `{'name':'b'}`)

	p = newProject(t, gcpsim.Options{Speedup: frozen, Quotas: gcpsim.Quotas{WritesPerMinute: 1}})
	equal(t, "the first write", p.send("POST", addresses, `{'name':'a'}`).problem(), "")
	p.refused("rateLimitExceeded", "POST", addresses, `{'name':'b'}`)
	equal(t, "a read", p.get(addresses).problem(), "")
}

func TestFaultsHaveNoEffectAndAreCounted(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	p.FailNext("compute.addresses.insert", "backendError", 1)
	p.FailNextOperation("compute.addresses.insert", "INTERNAL_ERROR", 1)
	p.refused("backendError", "POST", addresses, `{'name':'a'}`)
	p.refused("INTERNAL_ERROR", "POST", addresses, `{'name':'a'}`)
	p.post(addresses, `{'name':'a'}`)
	report := p.Report()
	equal(t, "calls", p.Calls(), map[string]int{"compute.addresses.insert": 3, "compute.regionOperations.wait": 2})
	equal(t, "resources, writes, reads and follow-ups", []int{report.Resources, report.Writes, report.Reads, p.FollowUps()}, []int{1, 3, 2, 2})
}

func TestAReferenceNeedsItsOwnPermission(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	body := `{'name':'a','addressType':'INTERNAL','subnetwork':'$subnets/nodes'}`
	p.Deny("compute.subnetworks.use")
	p.refused("forbidden: Required 'compute.subnetworks.use'", "POST", addresses, body)
	p.Allow("compute.subnetworks.use")
	p.post(addresses, body)
	equal(t, "permissions", p.Permissions(), []string{"compute.addresses.createInternal", "compute.regionOperations.get", "compute.subnetworks.use"})
}

func TestASharedNetworkLivesInTheHostProject(t *testing.T) {
	p := newProject(t, gcpsim.Options{SharedVPC: true})
	body := fmt.Sprintf(`{'name':'a','network':'projects/%s/$network','allowed':[{'IPProtocol':'tcp'}]}`, gcpsim.HostProject)
	p.refused("Cross project", "POST", firewalls, body)
	p.post(gcpsim.HostProject+"/global/firewalls", body)
	p.refused("cannot be found", "POST", addresses, `{'name':'a','addressType':'INTERNAL','subnetwork':'$subnets/nodes'}`)
	p.post(addresses, `{'name':'a','addressType':'INTERNAL','subnetwork':'projects/`+gcpsim.HostProject+`/$subnets/nodes'}`)
}
