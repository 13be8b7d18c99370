// Package awssim simulates one AWS account: the ELBv2 and EC2 APIs over their
// wire protocol, the instance metadata service, and network load balancers that
// send real probes and forward real packets. docs/aws-simulator.md says what is
// modelled and what is not.
package awssim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// The account's region, its zones and its only VPC.
const (
	Region = "us-east-1"
	ZoneA  = Region + "a"
	ZoneB  = Region + "b"
	ZoneC  = Region + "c"
	VPC    = "vpc-0a1b2c3d4e5f60001"
	// NodeSecurityGroup is on every machine. At first it admits only itself.
	NodeSecurityGroup = "sg-0a1b2c3d4e5f60001"
)

// The only credentials that the API accepts.
const (
	AccessKeyID     = "SIMULATEDACCESSKEY"
	SecretAccessKey = "simulated-secret"
)

const accountID = "123456789012"

// Options describes an account.
type Options struct {
	// Cluster is the name in the kubernetes.io/cluster/ tags.
	Cluster string
	// Timing is sim.Fast if empty.
	Timing sim.Timing
	// Seed selects the identifiers and the jitter of the delays.
	Seed uint64
	// Network is where packets are forwarded. If it is nil there is no data
	// plane, and SetProbeAnswer stands in for the nodes.
	Network *sim.Network
	// Speedup divides every delay and probe interval, and multiplies the refill
	// of the rate buckets. Zero means 1.
	Speedup float64
	// Quotas overrides the quotas that it sets.
	Quotas Quotas
	// PageSize caps every page, whatever the caller asks for. Zero means 5.
	PageSize int
	// NoTaggedSubnets leaves the kubernetes.io/role/ tags off every subnet.
	NoTaggedSubnets bool
}

// Quotas are the account's limits. A zero field means AWS's default.
type Quotas struct {
	LoadBalancers         int
	TargetGroups          int
	ListenersPerBalancer  int
	TargetsPerGroup       int
	TargetsPerBalancer    int
	TargetsPerZone        int
	TargetsWithCrossZone  int
	SecurityGroups        int
	RulesPerSecurityGroup int
}

func (q Quotas) withDefaults() Quotas {
	return Quotas{
		LoadBalancers:         cmp.Or(q.LoadBalancers, 50),
		TargetGroups:          cmp.Or(q.TargetGroups, 3000),
		ListenersPerBalancer:  cmp.Or(q.ListenersPerBalancer, 50),
		TargetsPerGroup:       cmp.Or(q.TargetsPerGroup, 1000),
		TargetsPerBalancer:    cmp.Or(q.TargetsPerBalancer, 3000),
		TargetsPerZone:        cmp.Or(q.TargetsPerZone, 500),
		TargetsWithCrossZone:  cmp.Or(q.TargetsWithCrossZone, 500),
		SecurityGroups:        cmp.Or(q.SecurityGroups, 2500),
		RulesPerSecurityGroup: cmp.Or(q.RulesPerSecurityGroup, 60),
	}
}

// Cloud is a simulated account. It is safe for concurrent use.
type Cloud struct {
	options Options
	clock   simkit.Clock
	delays  delays

	mu sync.Mutex
	// now is the account's time as of the last lock.
	now    time.Time
	random *rand.Rand

	vpcTags        tags
	subnets        map[string]*subnet
	machines       map[string]*machine // by instance ID
	nodes          map[string]*machine // each node's newest machine
	securityGroups map[string]*securityGroup
	balancers      map[string]*balancer // by ARN, as are the next two
	listeners      map[string]*listener
	targetGroups   map[string]*targetGroup

	public, private simkit.AddressPool
	tokens          map[string]metadataToken

	buckets       map[bucket]*rate.Limiter
	calls         map[string]int
	reads, writes int
	faults        simkit.Faults[string]
	denied        map[string]bool
}

var _ sim.Cloud = (*Cloud)(nil)

// New returns an account with a VPC and no machines.
func New(options Options) *Cloud {
	options.Timing = cmp.Or(options.Timing, sim.Fast)
	options.PageSize = cmp.Or(options.PageSize, 5)
	options.Quotas = options.Quotas.withDefaults()
	c := &Cloud{
		options:        options,
		clock:          simkit.NewClock(options.Speedup),
		delays:         delaysFor(options.Timing),
		random:         rand.New(rand.NewPCG(options.Seed, 0)),
		vpcTags:        tags{},
		subnets:        initialSubnets(!options.NoTaggedSubnets),
		machines:       map[string]*machine{},
		nodes:          map[string]*machine{},
		securityGroups: map[string]*securityGroup{NodeSecurityGroup: nodeSecurityGroup(options.Cluster)},
		balancers:      map[string]*balancer{},
		listeners:      map[string]*listener{},
		targetGroups:   map[string]*targetGroup{},
		public:         simkit.AddressPool{Prefix: netip.MustParsePrefix("198.18.0.0/16")},
		private:        simkit.AddressPool{Prefix: netip.MustParsePrefix("172.31.128.0/17")},
		tokens:         map[string]metadataToken{},
		buckets:        newBuckets(),
		calls:          map[string]int{},
		denied:         map[string]bool{},
	}
	if network := options.Network; network != nil {
		c.public.Prefix, c.private.Prefix = network.Public.Masked(), network.Private.Masked()
	}
	return c
}

// lock takes the mutex and brings the account up to the present.
func (c *Cloud) lock() {
	c.mu.Lock()
	c.now = c.clock.Now()
	c.advance()
}

func (c *Cloud) newID(digits int) string {
	return fmt.Sprintf("%016x%016x", c.random.Uint64(), c.random.Uint64())[:digits]
}

// Access implements sim.Cloud.
func (c *Cloud) Access(url string) sim.Access {
	var config strings.Builder
	fmt.Fprintf(&config, "[Global]\nRegion = %s\nVPC = %s\n", Region, VPC)
	for i, service := range []*service{ec2Service, elbService} {
		fmt.Fprintf(&config, "\n[ServiceOverride \"%d\"]\nService = %s\nRegion = %s\nURL = %s\n", i+1, service.name, Region, url)
	}
	if c.options.Timing == sim.Fast {
		config.WriteString(fastBounds)
	}
	return sim.Access{
		CloudConfig: config.String(),
		Env: map[string]string{
			"AWS_ACCESS_KEY_ID":           AccessKeyID,
			"AWS_SECRET_ACCESS_KEY":       SecretAccessKey,
			"AWS_EC2_METADATA_DISABLED":   "true",
			"AWS_ENDPOINT_URL":            url,
			"AWS_CONFIG_FILE":             os.DevNull,
			"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		},
	}
}
