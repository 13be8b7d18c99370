// Package awssim simulates one AWS account: the ELBv2 and EC2 APIs over their
// wire protocol, the instance metadata service, and network load balancers that
// send real probes and forward real packets. docs/aws-simulator.md says what is
// modelled and what is not.
package awssim

import (
	"cmp"
	"fmt"
	"math"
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
	// IPv6 gives the VPC and every subnet an IPv6 block, and each machine a
	// primary IPv6 address. The data plane stays IPv4.
	IPv6 bool
	// Unprobed is for accounts with millions of targets. Each one is healthy
	// from the end of its registration, whatever becomes of its machine or the
	// security groups. It excludes Network.
	Unprobed bool
}

// Quotas are the account's limits. A zero field means AWS's default.
type Quotas struct {
	LoadBalancers           int
	TargetGroups            int
	ListenersPerBalancer    int
	TargetsPerGroup         int
	TargetsPerBalancer      int
	TargetsPerZone          int
	TargetsWithCrossZone    int
	SecurityGroups          int
	RulesPerSecurityGroup   int
	ElasticIPs              int
	CertificatesPerBalancer int
}

const unlimited = math.MaxInt32

// NoQuotas lifts every quota.
var NoQuotas = Quotas{unlimited, unlimited, unlimited, unlimited, unlimited, unlimited, unlimited, unlimited, unlimited, unlimited, unlimited}

func (q Quotas) withDefaults() Quotas {
	return Quotas{
		LoadBalancers:           cmp.Or(q.LoadBalancers, 50),
		TargetGroups:            cmp.Or(q.TargetGroups, 3000),
		ListenersPerBalancer:    cmp.Or(q.ListenersPerBalancer, 50),
		TargetsPerGroup:         cmp.Or(q.TargetsPerGroup, 1000),
		TargetsPerBalancer:      cmp.Or(q.TargetsPerBalancer, 3000),
		TargetsPerZone:          cmp.Or(q.TargetsPerZone, 500),
		TargetsWithCrossZone:    cmp.Or(q.TargetsWithCrossZone, 500),
		SecurityGroups:          cmp.Or(q.SecurityGroups, 2500),
		RulesPerSecurityGroup:   cmp.Or(q.RulesPerSecurityGroup, 60),
		ElasticIPs:              cmp.Or(q.ElasticIPs, 5),
		CertificatesPerBalancer: cmp.Or(q.CertificatesPerBalancer, 25),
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
	fleet          []*machine          // in the order of their launch
	stopped        []*machine          // those not yet replaced
	securityGroups map[string]*securityGroup
	elasticIPs     map[string]*elasticIP
	certificates   map[string]*certificate
	balancers      registry[balancer]
	listeners      registry[listener]
	targetGroups   registry[targetGroup]
	// touched holds the groups that the next advance must look at.
	touched []*targetGroup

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
	if options.Unprobed && options.Network != nil {
		panic("awssim: an account with a Network cannot be Unprobed")
	}
	options.Timing = cmp.Or(options.Timing, sim.Fast)
	options.PageSize = cmp.Or(options.PageSize, 5)
	options.Quotas = options.Quotas.withDefaults()
	c := &Cloud{
		options:        options,
		clock:          simkit.NewClock(options.Speedup),
		delays:         delaysFor(options.Timing),
		random:         rand.New(rand.NewPCG(options.Seed, 0)),
		vpcTags:        tags{},
		subnets:        initialSubnets(options),
		machines:       map[string]*machine{},
		nodes:          map[string]*machine{},
		securityGroups: map[string]*securityGroup{NodeSecurityGroup: nodeSecurityGroup(options)},
		certificates:   initialCertificates(),
		balancers:      newRegistry[balancer]("loadbalancer", "LoadBalancerNotFound"),
		listeners:      newRegistry[listener]("listener", "ListenerNotFound"),
		targetGroups:   newRegistry[targetGroup]("targetgroup", "TargetGroupNotFound"),
		public:         simkit.AddressPool{Prefix: netip.MustParsePrefix("198.18.0.0/16")},
		private:        simkit.AddressPool{Prefix: netip.MustParsePrefix("172.31.128.0/17")},
		tokens:         map[string]metadataToken{},
		buckets:        newBuckets(100),
		calls:          map[string]int{},
		denied:         map[string]bool{},
	}
	if network := options.Network; network != nil {
		c.public.Prefix, c.private.Prefix = network.Public.Masked(), network.Private.Masked()
	}
	c.elasticIPs = initialElasticIPs(&c.public)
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
