package healthprobe

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// VerdictAnnotation holds the controller's Verdict on a Node, as JSON.
	VerdictAnnotation = "lameduck.dev/verdict"
	// DefaultLeaseName names the Lease on which controllers elect a leader.
	DefaultLeaseName = "lameduck"
	// LeaderSilence is how long an agent honours a verdict with no sign of a leader.
	LeaderSilence = time.Minute
)

// Verdict is the controller's decision to take a node out of some or all of
// its balancers. It is also the whole state of that drain, so that a new
// leader carries on from it. Later releases may add fields but change none.
type Verdict struct {
	// Signal is why the node leaves. The verdict is void once it has gone.
	Signal Signal `json:"signal"`
	// ProbePorts are the ports on which the agent must fail probes.
	ProbePorts []int32 `json:"probePorts,omitempty"`
	// TrafficPorts are the node ports of the balancers that released the
	// node. The agent watches the flows to them.
	TrafficPorts []int32 `json:"trafficPorts,omitempty"`
	// TrafficAddresses are those balancers' own, where their packets arrive
	// still addressed to them. The agent watches the flows to these too.
	TrafficAddresses []netip.AddrPort `json:"trafficAddresses,omitempty"`
	// Since is when the latest of those balancers released the node.
	Since time.Time `json:"since"`
	// ObeyedBy is when all of them will have stopped sending new flows.
	ObeyedBy time.Time `json:"obeyedBy"`
	// Deadline is when the drain ends, whatever flows remain.
	Deadline time.Time `json:"deadline"`
	// Deregister says that the node also leaves through the cloud's API.
	Deregister bool `json:"deregister,omitempty"`
}

// Covers reports whether the balancer with those node ports has released the
// node. Node ports are unique in a cluster. A nil verdict covers none.
func (v *Verdict) Covers(nodePorts []int32) bool {
	return v != nil && slices.ContainsFunc(nodePorts, func(port int32) bool { return slices.Contains(v.TrafficPorts, port) })
}

// CoversBalancer is Covers for a balancer that may have no node ports, and is
// then known by its own addresses.
func (v *Verdict) CoversBalancer(nodePorts []int32, addresses []netip.AddrPort) bool {
	if v == nil || len(nodePorts) > 0 {
		return v.Covers(nodePorts)
	}
	return slices.ContainsFunc(addresses, func(address netip.AddrPort) bool { return slices.Contains(v.TrafficAddresses, address) })
}

// VerdictOn returns the verdict stored on the node, or nil if there is none.
func VerdictOn(node *corev1.Node) (*Verdict, error) {
	text, found := node.Annotations[VerdictAnnotation]
	if !found {
		return nil, nil
	}
	verdict := new(Verdict)
	if err := json.Unmarshal([]byte(text), verdict); err != nil {
		return nil, fmt.Errorf("node %s: annotation %s is not a verdict, remove it: %w", node.Name, VerdictAnnotation, err)
	}
	return verdict, nil
}
