package bench

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
)

type azureAccount struct{ *azuresim.Cloud }

func newAzureAccount(string) (account, error) { //nolint:unparam // Every cloud's has this signature.
	const pageSize = 1000
	return azureAccount{azuresim.New(azuresim.Options{Cluster: clusterName, Seed: 1, PageSize: pageSize, Quotas: azuresim.Quotas{
		PublicIPs: raisedQuota, FrontendsPerBalancer: raisedQuota, RulesPerBalancer: raisedQuota, RulesPerMember: raisedQuota,
		PoolMembers: raisedQuota, SecurityRules: raisedQuota, SecurityAddresses: raisedQuota,
	}})}, nil
}

func (azureAccount) traits() traits {
	// With no agent, the second write waits for the drain's deadline.
	return traits{sharedPool: true, steps: 2, highestLimits: realLimits, arguments: []string{"--drain-timeout=15s"}}
}

func (a azureAccount) launch(node string, address netip.Addr, zone int) (sim.Machine, error) {
	return a.LaunchIn(node, address, azuresim.Placement{Zone: strconv.Itoa(zone + 1)})
}

func (a azureAccount) limit(_ int, url string) sim.Access { return a.Access(url) }

func (a azureAccount) targets() map[sim.TargetState]int { return countTargets(a.Report()) }

func (azureAccount) classify(r *http.Request, _ []byte) (callKind, string) {
	resource := r.URL.Path
	switch {
	case !strings.HasPrefix(resource, "/subscriptions/"):
		return signIn, ""
	case strings.Contains(resource, "/locations/"):
		return operationPoll, ""
	case r.Method == http.MethodPut && strings.Contains(resource, "/backendAddressPools/"):
		return removal, resource
	case r.Method == http.MethodPost, r.Method == http.MethodGet && strings.Contains(resource, "/loadBalancers/"):
		return healthRead, ""
	case r.Method == http.MethodGet:
		return otherRead, ""
	default:
		return otherWrite, ""
	}
}

// readBudget knows that a health call spends the budget for writes.
func (azureAccount) readBudget(r *http.Request) budget {
	if r.Method == http.MethodPost {
		return budget{"network writes", 1000.0 / 300}
	}
	return budget{"ARM reads", 25}
}

// stages reads a whole pool, so a machine that it does not list has gone.
func (azureAccount) stages(body []byte) func(machine) stage {
	var pool struct {
		Properties struct {
			LoadBalancerBackendAddresses []struct {
				Properties struct {
					IPAddress  netip.Addr
					AdminState string
				}
			}
		}
	}
	if json.Unmarshal(body, &pool) != nil {
		return func(machine) stage { return serving }
	}
	return func(m machine) stage {
		for _, member := range pool.Properties.LoadBalancerBackendAddresses {
			switch {
			case member.Properties.IPAddress != m.address:
			case member.Properties.AdminState == "Down":
				return told
			default:
				return serving
			}
		}
		return gone
	}
}
