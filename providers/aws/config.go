package aws

import (
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/internal/cloudconfig"
)

// Config is a checked cloud config file. The zero value is an empty file.
type Config struct {
	region, vpc        string
	roleARN, sourceARN string
	// subnetID serves when no subnet has the role tag.
	subnetID string
	// vendorClusterID is the cluster's name in the tags of subnets and node groups.
	vendorClusterID string
	skipNodeRules   bool
	endpoints       []endpoint
	tuning          *tuning
	warnings        []string
}

// endpoint replaces a service's address, in one region or, if that is empty, in all.
type endpoint struct {
	service, region, url       string
	signingRegion, signingName string
}

// tuning is what AWS does not promise, and so can be set.
type tuning struct {
	propagation
	ratePercent int
	quotas      targetQuotas
}

// targetQuotas are the account's limits on targets, which AWS raises on request.
type targetQuotas struct {
	perGroup, perBalancer, perZone, crossZone int
}

// propagation is how long a change takes to reach a balancer's data plane.
type propagation struct {
	unhealthy, deregistration, registration time.Duration
}

var defaultTuning = tuning{
	propagation: propagation{unhealthy: 40 * time.Second, deregistration: 120 * time.Second, registration: 300 * time.Second},
	ratePercent: 100,
	quotas:      targetQuotas{perGroup: 1000, perBalancer: 3000, perZone: 500, crossZone: 500},
}

const (
	maxPropagation = 30 * time.Minute
	maxRatePercent = 10000
	maxTargetQuota = 100000

	serviceEC2 = "ec2"
	serviceELB = "elasticloadbalancing"
	serviceSTS = "sts"
)

var (
	regionPattern   = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-[0-9]+$`)
	zonePattern     = regexp.MustCompile(`^([a-z]+(?:-[a-z]+)+-[0-9]+)(?:[a-z]|-[a-z0-9-]+)$`)
	vpcPattern      = regexp.MustCompile(`^vpc-[0-9a-z]+$`)
	subnetIDPattern = regexp.MustCompile(`^subnet-[0-9a-z]+$`)
	roleARNPattern  = regexp.MustCompile(`^arn:[a-z-]+:iam::[0-9]{12}:role/\S+$`)
	notLetters      = regexp.MustCompile(`[^a-z0-9]`)
)

// ParseConfig reads the INI file of the vendor's cloud controller manager, with
// our own [Lameduck] section. It contacts nothing, and its error lists every
// mistake. A nil reader is an empty file.
func ParseConfig(reader io.Reader) (Config, error) {
	file, err := cloudconfig.ReadINI(reader, cloudconfig.Layout{Vendor: "Global", Ours: "Lameduck", Repeated: "ServiceOverride"})
	if err != nil {
		return Config{}, err
	}
	config := readGlobal(file.Vendor)
	ignoreTheVendorsOwn(file.Vendor)
	config.tuning, config.endpoints = readTuning(file.Ours), readEndpoints(file.Repeated)
	if config.warnings, err = file.Finish(); err != nil {
		return Config{}, err
	}
	return config, nil
}

func (c Config) tuned() tuning {
	if c.tuning == nil {
		return defaultTuning
	}
	return *c.tuning
}

// endpointFor prefers an override for the region to one for all regions.
func (c Config) endpointFor(service, region string) (endpoint, bool) {
	for _, region := range []string{region, ""} {
		for _, e := range c.endpoints {
			if e.service == service && e.region == region {
				return e, true
			}
		}
	}
	return endpoint{}, false
}

func readGlobal(global *cloudconfig.Section) Config {
	config := Config{
		region:          readRegion(global),
		vpc:             global.Get("VPC").Lower().Match(vpcPattern, "write it like vpc-0123456789abcdef0"),
		roleARN:         global.Get("RoleARN").Match(roleARNPattern, "write it like arn:aws:iam::123456789012:role/lameduck"),
		sourceARN:       global.Get("SourceARN").Text(),
		vendorClusterID: cmp.Or(global.Get("KubernetesClusterID").Text(), global.Get("KubernetesClusterTag").Text()),
		skipNodeRules:   global.Get("DisableSecurityGroupIngress").Bool(),
	}
	zone := global.Get("Zone").Lower()
	if region := zone.Groups(zonePattern, "write it like us-east-1a")[1]; region != "" {
		if config.region != "" && config.region != region {
			zone.Reject("it is not in Region " + config.region + ", so remove one of the two")
		}
		config.region = region
	}
	// The vendor's manager takes any text here as a sign that it runs outside the VPC.
	if subnet := global.Get("SubnetID").Lower(); subnetIDPattern.MatchString(subnet.Text()) {
		config.subnetID = subnet.Text()
	} else if subnet.Text() != "" {
		subnet.Skip("write it like subnet-0123456789abcdef0")
	}
	return config
}

func readRegion(section *cloudconfig.Section) string {
	return section.Get("Region").Lower().Match(regionPattern, "write it like us-east-1")
}

// ignoreTheVendorsOwn lets one file serve both managers.
func ignoreTheVendorsOwn(global *cloudconfig.Section) {
	global.Ignore("RouteTableID", "NodeIPFamilies", "DisableStrictZoneCheck", "SupportedTopologyInstanceTypePattern")
	global.IgnoreBecause("it is for Classic balancers, so name the group in each Service's security-groups annotation", "ElbSecurityGroup")
	global.IgnoreBecause("every balancer has a security group", "NLBSecurityGroupMode")
	global.IgnoreBecause("the probe is set by --probe-port and --probe-path", "ClusterServiceLoadBalancerHealthProbeMode",
		"ClusterServiceSharedLoadBalancerHealthProbePort", "ClusterServiceSharedLoadBalancerHealthProbePath")
}

func readTuning(ours *cloudconfig.Section) *tuning {
	t := defaultTuning
	t.unhealthy = ours.Get("UnhealthyPropagation").Duration(t.unhealthy, maxPropagation)
	t.deregistration = ours.Get("DeregistrationPropagation").Duration(t.deregistration, maxPropagation)
	t.registration = ours.Get("RegistrationPropagation").Duration(t.registration, maxPropagation)
	t.ratePercent = ours.Get("RateLimitPercent").Count(t.ratePercent, maxRatePercent)
	t.quotas.perGroup = ours.Get("TargetsPerTargetGroup").Count(t.quotas.perGroup, maxTargetQuota)
	t.quotas.perBalancer = ours.Get("TargetsPerBalancer").Count(t.quotas.perBalancer, maxTargetQuota)
	t.quotas.perZone = ours.Get("TargetsPerZone").Count(t.quotas.perZone, maxTargetQuota)
	t.quotas.crossZone = ours.Get("TargetsWithCrossZone").Count(t.quotas.crossZone, maxTargetQuota)
	return &t
}

func readEndpoints(sections []*cloudconfig.Section) (endpoints []endpoint) {
	const example = "https://ec2.example.com"
	for _, section := range sections {
		service := section.Get("Service").Required("name one, such as ec2 or elasticloadbalancing")
		e := endpoint{
			service:       serviceName(service.Text()),
			region:        readRegion(section),
			url:           section.Get("URL").Required("write one such as " + example).URL(example),
			signingRegion: section.Get("SigningRegion").Lower().Text(),
			signingName:   section.Get("SigningName").Text(),
		}
		section.Ignore("SigningMethod")
		twin := slices.IndexFunc(endpoints, func(other endpoint) bool { return other.service == e.service && other.region == e.region })
		switch {
		case !slices.Contains([]string{serviceEC2, serviceELB, serviceSTS}, e.service):
			service.Skip("Lameduck calls only ec2, elasticloadbalancing and sts")
		case twin < 0:
			endpoints = append(endpoints, e)
		case endpoints[twin].url != e.url:
			service.Reject("another section gives this service and region a different URL, so remove one")
		}
	}
	return endpoints
}

// serviceName reads both the endpoint prefixes and the SDK's service IDs, since
// releases of the vendor's manager have wanted either.
func serviceName(text string) string {
	name := notLetters.ReplaceAllString(strings.ToLower(text), "")
	if name == "elasticloadbalancingv2" || name == "elbv2" {
		return serviceELB
	}
	return name
}
