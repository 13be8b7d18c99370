// Package azuresim simulates one Azure subscription: the network API of Azure
// Resource Manager over its wire protocol, the identity and instance metadata
// services, and Standard load balancers that send real probes and forward real
// packets. docs/azure-simulator.md says what is modelled and what is not.
package azuresim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// What the subscription holds from the start.
const (
	Tenant       = "11111111-1111-4111-8111-111111111111"
	Subscription = "22222222-2222-4222-8222-222222222222"
	Location     = "eastus"
	// ResourceGroup holds everything below. AddressGroup is for users' public IPs.
	ResourceGroup = "MC_Cluster"
	AddressGroup  = "Addresses"
	VNet          = "cluster-vnet"
	// NodeSubnet and BalancerSubnet are dual-stack. FullSubnet has no free address.
	NodeSubnet     = "nodes"
	BalancerSubnet = "balancers"
	FullSubnet     = "full"
	// SecurityGroup guards every machine.
	SecurityGroup  = "nodes-nsg"
	ScaleSet       = "nodes-vmss"
	VendorBalancer = "kubernetes"
)

// Options describes a subscription.
type Options struct {
	// Cluster is the name in the vendor's tags.
	Cluster string
	// Timing is sim.Fast if empty.
	Timing sim.Timing
	// Seed selects the identifiers and the jitter of the delays.
	Seed uint64
	// Network is where packets are forwarded. If it is nil there is no data
	// plane, and SetProbeAnswer stands in for the nodes.
	Network *sim.Network
	// Speedup divides every delay, probe interval and Retry-After, and multiplies
	// the refill of the rate buckets. Zero means 1.
	Speedup float64
	// Quotas overrides the quotas that it sets.
	Quotas Quotas
	// PageSize caps every page. Zero means 5.
	PageSize int
	Quirks   Quirks
}

// Quirks select the harsher reading where Azure's documentation leaves two.
type Quirks struct {
	// DropUnechoedMembers makes a balancer write remove the pool members that it
	// does not list. Otherwise a pool that comes with no list keeps them.
	DropUnechoedMembers bool
	// DropInlineAddresses makes a balancer write unable to add or change a member.
	DropInlineAddresses bool
	// DownResetsConnections makes the admin state Down cut established connections.
	DownResetsConnections bool
}

// Cloud is a simulated subscription. It is safe for concurrent use.
type Cloud struct {
	options Options
	clock   simkit.Clock
	delays  delays

	mu sync.Mutex
	// now is the account's time as of the last lock.
	now    time.Time
	random *rand.Rand

	groups        []string
	subnets       []*subnet
	securityGroup securityGroup
	serviceTags   map[string][]netip.Prefix
	balancers     []*balancer
	frontendsMade int
	publicIPs     []*publicIP
	publicIPv4    simkit.AddressPool
	lastIPv6      netip.Addr
	vendor        vendor

	nodes    map[string]*machine     // each node's newest machine
	machines map[netip.Addr]*machine // each address's newest machine
	launches int
	events   []*event

	operations map[string]*operation
	running    []*operation // the soonest to end first

	buckets           map[string][]*rate.Limiter
	calls             map[string]int
	followUps         int
	faults            simkit.Faults[Fault]
	cancellations     map[string]int
	brokenFrontends   []string
	denied, exercised map[string]bool
}

var _ sim.Cloud = (*Cloud)(nil)

// New returns a subscription with a virtual network, the vendor's balancer and no machines.
func New(options Options) *Cloud {
	options.Timing = cmp.Or(options.Timing, sim.Fast)
	options.PageSize = cmp.Or(options.PageSize, 5)
	options.Quotas = options.Quotas.withDefaults()
	c := &Cloud{
		options:       options,
		clock:         simkit.NewClock(options.Speedup),
		delays:        delaysFor(options.Timing),
		random:        rand.New(rand.NewPCG(options.Seed, 0)),
		groups:        []string{ResourceGroup, AddressGroup},
		subnets:       initialSubnets(options.Network),
		serviceTags:   map[string][]netip.Prefix{},
		publicIPv4:    simkit.AddressPool{Prefix: netip.MustParsePrefix("198.18.0.0/16")},
		lastIPv6:      netip.MustParseAddr("2001:db8:a::"),
		nodes:         map[string]*machine{},
		machines:      map[netip.Addr]*machine{},
		operations:    map[string]*operation{},
		buckets:       newBuckets(),
		calls:         map[string]int{},
		cancellations: map[string]int{},
		denied:        map[string]bool{},
		exercised:     map[string]bool{},
	}
	if options.Network != nil {
		c.publicIPv4.Prefix = options.Network.Public.Masked()
	}
	c.furnish()
	return c
}

// lock takes the mutex and brings the account up to the present.
func (c *Cloud) lock() {
	c.mu.Lock()
	c.now = c.clock.Now()
	c.endDueOperations()
	for _, b := range c.balancers {
		c.advance(b)
	}
}

func (c *Cloud) newGUID() string {
	digits := fmt.Sprintf("%016x%016x", c.random.Uint64(), c.random.Uint64())
	return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:]
}

// DeleteResourceGroup removes a group and all that is in it, at once. It panics
// if a balancer in another group uses one of its IPs, which Azure would refuse.
func (c *Cloud) DeleteResourceGroup(group string) {
	c.lock()
	defer c.mu.Unlock()
	c.groups = slices.DeleteFunc(c.groups, func(name string) bool { return name == group })
	c.balancers = slices.DeleteFunc(c.balancers, func(b *balancer) bool { return b.isIn(group) })
	for _, ip := range c.publicIPs {
		if !ip.isIn(group) {
			continue
		}
		if _, f := c.userOf(ip); f != nil {
			panic(fmt.Sprintf("azuresim: %s is in use by %s", ip.id, f.id))
		}
		c.removePublicIP(ip)
	}
	if g := &c.securityGroup; g.isIn(group) {
		g.goal, g.settled = nil, nil
	}
}

const cloudConfig = `{
  "tenantId": "` + Tenant + `",
  "subscriptionId": "` + Subscription + `",
  "resourceGroup": "` + ResourceGroup + `",
  "location": "` + Location + `",
  "resourceManagerEndpoint": %q,
  "vnetName": "` + VNet + `",
  "subnetName": "` + NodeSubnet + `",
  "securityGroupName": "` + SecurityGroup + `",
  "useManagedIdentityExtension": true%s
}
`

// Access implements sim.Cloud.
func (c *Cloud) Access(url string) sim.Access {
	var bounds string
	if c.options.Timing == sim.Fast {
		bounds = ",\n  " + fastBounds
	}
	return sim.Access{
		CloudConfig: fmt.Sprintf(cloudConfig, url, bounds),
		Env:         map[string]string{"IDENTITY_ENDPOINT": url + identityPath, "IDENTITY_HEADER": identityHeader},
	}
}
