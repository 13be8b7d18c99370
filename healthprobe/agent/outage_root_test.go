//go:build linux

package agent_test

import (
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

// Relayed probes are those that the agent answers even on a serving node.
func TestRootAServingNodePassesItsProbesWithNoAPIServer(t *testing.T) {
	r := newRig(t).relaying().start()
	r.expectRelayed(healthz, passes)
	testnet.Must(t, r.apiHTTP.Close())
	r.expectAlways(3*time.Second, healthz, passes)
	r.expectRelayed(healthz, passes)
}
