// Package healthprobe is the contract between the controller and the node
// health agent: what balancers probe, which signals mean that a node is
// leaving, and how the two tell each other through the Node object.
package healthprobe

import "time"

const (
	// DefaultPort is where kube-proxy answers for the node as a whole.
	DefaultPort = 10256
	// DefaultPath is the path that balancers request.
	DefaultPath = "/healthz"
)

// Probe is the HTTP health check that a balancer sends to each node.
// A zero interval or threshold asks for the fastest that the cloud allows.
type Probe struct {
	Port               int32
	Path               string
	Interval           time.Duration
	HealthyThreshold   int32
	UnhealthyThreshold int32
}
