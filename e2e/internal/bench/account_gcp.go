package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"path"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
)

const (
	gcpCallsPerMinute = 1500
	// gcpBudget is the provider's default, in calls a second.
	gcpBudget = 20
)

type gcpAccount struct{ *gcpsim.Cloud }

func newGCPAccount(checkout string) (account, error) {
	const pageSize = 500
	discovery, err := gcpsim.FindDiscovery(checkout)
	return gcpAccount{gcpsim.New(gcpsim.Options{Cluster: clusterName, Seed: 1, PageSize: pageSize, Discovery: discovery})}, err
}

func (gcpAccount) traits() traits { return traits{steps: 1, highestLimits: liftedLimits} }

func (a gcpAccount) launch(node string, address netip.Addr, zone int) (sim.Machine, error) {
	return a.LaunchIn(node, address, gcpsim.Placement{Zone: []string{gcpsim.ZoneA, gcpsim.ZoneB, gcpsim.ZoneC}[zone]})
}

func (a gcpAccount) limit(percent int, url string) sim.Access {
	a.SetQuotas(gcpsim.Quotas{
		Addresses: raisedQuota, HealthChecks: raisedQuota, EndpointGroups: raisedQuota, BackendServices: raisedQuota,
		Firewalls: raisedQuota, ForwardingRules: raisedQuota,
		ReadsPerMinute: gcpCallsPerMinute * percent / 100, WritesPerMinute: gcpCallsPerMinute * percent / 100,
	})
	access := a.Access(url)
	access.CloudConfig += fmt.Sprintf("\n[lameduck]\nrate-limit = %d\n", gcpBudget*percent/100)
	return access
}

func (a gcpAccount) targets() map[sim.TargetState]int { return countTargets(a.Report()) }

func (gcpAccount) classify(r *http.Request, _ []byte) (callKind, string) {
	resource, verb := path.Split(r.URL.Path)
	switch {
	case !strings.HasPrefix(resource, "/compute/"):
		return signIn, ""
	case strings.Contains(resource, "/operations/"):
		return operationPoll, ""
	case verb == "detachNetworkEndpoints":
		return removal, resource
	case verb == "listNetworkEndpoints":
		return healthRead, resource
	case verb == "getHealth", r.Method == http.MethodGet && strings.HasSuffix(resource, "/backendServices/"):
		return healthRead, ""
	case r.Method == http.MethodGet:
		return otherRead, ""
	default:
		return otherWrite, ""
	}
}

func (gcpAccount) readBudget(*http.Request) budget { return budget{"Compute", gcpCallsPerMinute / 60} }

func (gcpAccount) stages(body []byte) func(machine) stage {
	return func(m machine) stage {
		if bytes.Contains(body, []byte(m.node)) {
			return gone
		}
		return serving
	}
}
