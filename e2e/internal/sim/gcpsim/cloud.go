// Package gcpsim simulates one Google Cloud project: the Compute API over its
// wire protocol, the metadata server, and passthrough network load balancers that
// send real probes and forward real packets. docs/gcp-simulator.md says what is
// modelled and what is not.
package gcpsim

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// The project, its region and its only network.
const (
	Project = "lameduck-sim"
	// HostProject holds the network, its subnets and its firewall rules under
	// Options.SharedVPC. Otherwise it does not exist.
	HostProject = "lameduck-host"
	Region      = "us-central1"
	ZoneA       = Region + "-a"
	ZoneB       = Region + "-b"
	ZoneC       = Region + "-c"
	Network     = "cluster-network"
	// NodeTag is the network tag of the machines that Launch starts.
	NodeTag = "cluster-node"
)

// The network's subnets. The first two have no IPv6.
const (
	NodeSubnet         = "nodes"
	OtherSubnet        = "other"
	ExternalIPv6Subnet = "external-ipv6"
	InternalIPv6Subnet = "internal-ipv6"
)

// Token is the only bearer token that the API accepts.
const Token = "simulated-token"

// Options describes a project.
type Options struct {
	// Cluster is the machines' cluster-name attribute in the metadata server.
	Cluster string
	// Timing is sim.Fast if empty.
	Timing sim.Timing
	// Seed selects the identifiers and the jitter of the delays.
	Seed uint64
	// Network is where packets are forwarded. If it is nil there is no data
	// plane, and SetProbeAnswer stands in for the nodes.
	Network *sim.Network
	// Speedup divides every delay, probe interval and rate window. Zero means 1.
	Speedup float64
	// Quotas overrides the quotas that it sets.
	Quotas Quotas
	// PageSize caps every page, whatever the caller asks for. Zero means 5.
	PageSize int
	// SharedVPC puts the network in HostProject.
	SharedVPC bool
	// Subnet is where Launch starts machines, and the cloud config's subnet. It
	// is NodeSubnet if empty.
	Subnet string
	// Discovery is the path of the API's discovery document. If it is empty,
	// the first request calls FindDiscovery in the working directory.
	Discovery string
}

// Cloud is a simulated project. It is safe for concurrent use.
type Cloud struct {
	options Options
	clock   simkit.Clock
	delays  delays

	mu sync.Mutex
	// now is the project's time as of the last lock.
	now    time.Time
	random *rand.Rand

	resources store
	machines  map[string]*machine // by node
	targets   map[frontend][]*target
	public    simkit.AddressPool
	// ipv6Ranges counts the /96 ranges handed out.
	ipv6Ranges uint32

	operations map[string]*operation // by link
	requests   map[string]*operation // by project and request ID
	unfinished []*operation

	windows                  map[rateGroup]window
	calls                    map[string]int
	reads, writes, followUps int
	faults, operationFaults  simkit.Faults[string]
	denied, exercised        map[string]bool
}

var _ sim.Cloud = (*Cloud)(nil)

// New returns a project with a network, and no machines or firewall rules.
func New(options Options) *Cloud {
	options.Timing = cmp.Or(options.Timing, sim.Fast)
	options.PageSize = cmp.Or(options.PageSize, 5)
	options.Subnet = cmp.Or(options.Subnet, NodeSubnet)
	options.Quotas = options.Quotas.withDefaults()
	c := &Cloud{
		options:    options,
		clock:      simkit.NewClock(options.Speedup),
		delays:     delaysFor(options.Timing),
		random:     rand.New(rand.NewPCG(options.Seed, 0)),
		resources:  store{byLink: map[string]resource{}},
		machines:   map[string]*machine{},
		public:     simkit.AddressPool{Prefix: netip.MustParsePrefix("198.18.0.0/16")},
		operations: map[string]*operation{},
		requests:   map[string]*operation{},
		windows:    map[rateGroup]window{},
		calls:      map[string]int{},
		denied:     map[string]bool{},
		exercised:  map[string]bool{},
	}
	if options.Network != nil {
		c.public.Prefix = options.Network.Public.Masked()
	}
	c.now = c.clock.Now()
	c.addRegion()
	c.addNetwork()
	return c
}

// lock takes the mutex and brings the project up to the present.
func (c *Cloud) lock() {
	c.mu.Lock()
	c.now = c.clock.Now()
	c.finishOperations()
}

// await returns once the condition holds, ctx has ended, or so much of the wall's
// time has passed. The caller holds the lock, which is released meanwhile.
func (c *Cloud) await(ctx context.Context, timeout time.Duration, condition func() bool) {
	const longestPause = 50 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for ctx.Err() == nil && !condition() {
		c.mu.Unlock()
		time.Sleep(max(c.clock.Wall(longestPause), time.Millisecond))
		c.lock()
	}
}
