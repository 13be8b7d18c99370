// Package conformance checks a provider against the contract of
// providers.Provider. Every cloud runs it through its real SDK.
package conformance

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/providers"
)

// Harness is one empty cloud account. Its view must not come from the provider.
type Harness interface {
	// NewProvider returns a provider that remembers nothing, as after a restart.
	NewProvider(cluster string) providers.Provider
	// Launch starts a machine that passes every probe.
	Launch(node string) Machine
	// Stop stops the machine, so that the cloud refuses it as a new target.
	Stop(node string)
	// SetProbeAnswer makes the machine pass or fail probes of a port.
	SetProbeAnswer(node string, port int32, pass bool)
	// Usage counts resources and calls.
	Usage() Usage
	// Balancer describes the Service's balancer, if it has one.
	Balancer(owner providers.Owner) (Balancer, bool)
	// Admits reports whether a client's connection would get through every
	// firewall to the balancer's targets.
	Admits(owner providers.Owner, client netip.Addr, protocol corev1.Protocol, port int32) bool
}

// Terminator is a Harness of a cloud that accepts stopped machines as targets.
type Terminator interface {
	// Terminate deletes the machine.
	Terminate(node string)
}

// Machine is what a Node says of its machine.
type Machine struct {
	ProviderID string
	Zone       string
	Address    netip.Addr
}

// Usage is what providers have done to the account.
type Usage struct {
	// Resources counts those that were made through the API and still exist.
	Resources int
	// Reads and Writes count calls, the failed ones too.
	Reads, Writes int
	// FollowUps are the Reads with which the cloud makes a writer finish its
	// write: polls of the operation, and one read of what that changed.
	FollowUps int
}

// Balancer is the cloud's own account of a balancer.
type Balancer struct {
	// Address changes if the balancer is replaced, even where its name does not.
	Address   string
	Internal  bool
	ProbePort int32
	ProbePath string
	// Targets is keyed by node name.
	Targets map[string]providers.Health
}

// Run runs the suite in parallel subtests, each in an account of its own.
func Run(t *testing.T, newHarness func(t *testing.T) Harness) {
	cases := map[string]func(*fixture){
		"a public balancer serves TCP and UDP":                 publicBalancerServes,
		"an internal balancer is internal":                     internalBalancerIsInternal,
		"a Local Service is probed on its own port":            localServiceIsProbedOnItsOwnPort,
		"planning makes no calls and lists every mistake":      planningListsEveryMistake,
		"an unchanged Service costs no writes":                 unchangedServiceCostsNoWrites,
		"a change of scheme is refused":                        schemeChangeIsRefused,
		"a refused change of scheme opens nothing":             refusedSchemeChangeOpensNothing,
		"source ranges admit only their clients":               sourceRangesAdmitOnlyTheirClients,
		"a warm removal reads nothing":                         warmRemovalReadsNothing,
		"a drained target comes back":                          drainedTargetComesBack,
		"a draining target is never added":                     drainingTargetIsNeverAdded,
		"one bad target does not stop the rest":                oneBadTargetDoesNotStopTheRest,
		"targets change after a restart with no Ensure":        targetsChangeAfterRestart,
		"Ensure leaves the choice of targets alone":            ensureLeavesTargetsAlone,
		"observing repairs a membership that drifted":          observingRepairsMembership,
		"observations follow the probes":                       observationsFollowProbes,
		"an owner with no balancer is not found":               missingBalancerIsNotFound,
		"two clusters keep Services of one name apart":         twoClustersKeepApart,
		"a Service made again is a new owner":                  recreatedServiceIsNewOwner,
		"deleting leaves nothing, and can be repeated":         deletingLeavesNothing,
		"deleting one Service leaves the other serving":        deletingOneLeavesTheOther,
		"Services come and go concurrently":                    servicesComeAndGoConcurrently,
		"targets change while their balancer is being changed": targetsChangeDuringEnsure,
	}
	for name, edit := range edits {
		cases["the address survives "+name] = edit.keepsTheAddress
	}
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cloud := newHarness(t)
			test(&fixture{T: t, cloud: cloud, provider: cloud.NewProvider(clusterName), launched: map[string]providers.Target{}})
		})
	}
}
