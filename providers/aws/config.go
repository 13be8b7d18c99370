package aws

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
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
	if reader == nil {
		return Config{}, nil
	}
	var file configFile
	found := configMistakes(configFormat.Read(reader, &file))
	config := found.global(file.Global)
	config.tuning = found.tuning(file.Lameduck)
	config.endpoints = found.endpoints(file.ServiceOverride)
	if len(found) > 0 {
		return Config{}, errors.Join(found...)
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

type configMistakes []error

func (m *configMistakes) add(field, value, cure string) {
	*m = append(*m, fmt.Errorf("%s is %.80q: %s", field, value, cure))
}

func (m *configMistakes) match(field, value string, pattern *regexp.Regexp, example string) string {
	if value != "" && !pattern.MatchString(value) {
		m.add(field, value, "write it like "+example)
		return ""
	}
	return value
}

func (m *configMistakes) global(section globalSection) Config {
	config := Config{
		region:          m.match("[Global] Region", section.Region, regionPattern, "us-east-1"),
		vpc:             m.match("[Global] VPC", section.VPC, vpcPattern, "vpc-0123456789abcdef0"),
		roleARN:         m.match("[Global] RoleARN", section.RoleARN, roleARNPattern, "arn:aws:iam::123456789012:role/lameduck"),
		sourceARN:       section.SourceARN,
		subnetID:        m.match("[Global] SubnetID", section.SubnetID, subnetIDPattern, "subnet-0123456789abcdef0"),
		vendorClusterID: cmp.Or(section.KubernetesClusterID, section.KubernetesClusterTag),
	}
	if zone := m.match("[Global] Zone", section.Zone, zonePattern, "us-east-1a"); zone != "" {
		region := zonePattern.FindStringSubmatch(zone)[1]
		if config.region != "" && config.region != region {
			m.add("[Global] Zone", zone, "it is not in Region "+config.region+", so remove one of the two")
		}
		config.region = region
	}
	if text := section.DisableSecurityGroupIngress; text != "" {
		var err error
		if config.skipNodeRules, err = providers.ParseBool(text); err != nil {
			m.add("[Global] DisableSecurityGroupIngress", text, "write true or false")
		}
	}
	return config
}

func (m *configMistakes) tuning(section lameduckSection) *tuning {
	tuned := defaultTuning
	m.duration("UnhealthyPropagation", section.UnhealthyPropagation, &tuned.unhealthy)
	m.duration("DeregistrationPropagation", section.DeregistrationPropagation, &tuned.deregistration)
	m.duration("RegistrationPropagation", section.RegistrationPropagation, &tuned.registration)
	m.count("RateLimitPercent", section.RateLimitPercent, maxRatePercent, &tuned.ratePercent)
	m.count("TargetsPerTargetGroup", section.TargetsPerTargetGroup, maxTargetQuota, &tuned.quotas.perGroup)
	m.count("TargetsPerBalancer", section.TargetsPerBalancer, maxTargetQuota, &tuned.quotas.perBalancer)
	m.count("TargetsPerZone", section.TargetsPerZone, maxTargetQuota, &tuned.quotas.perZone)
	m.count("TargetsWithCrossZone", section.TargetsWithCrossZone, maxTargetQuota, &tuned.quotas.crossZone)
	return &tuned
}

func (m *configMistakes) count(key, text string, most int, into *int) {
	if text == "" {
		return
	}
	var err error
	if *into, err = strconv.Atoi(text); err != nil || *into < 1 || *into > most {
		m.add("[Lameduck] "+key, text, fmt.Sprintf("write a whole number from 1 to %d", most))
	}
}

func (m *configMistakes) duration(key, text string, into *time.Duration) {
	if text == "" {
		return
	}
	var err error
	if *into, err = time.ParseDuration(text); err != nil || *into < 0 || *into > maxPropagation {
		m.add("[Lameduck] "+key, text, fmt.Sprintf("write a duration from 0s to %.0fm, such as 40s", maxPropagation.Minutes()))
	}
}

func (m *configMistakes) endpoints(sections map[string]*overrideSection) []endpoint {
	var endpoints []endpoint
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		section, field := sections[name], fmt.Sprintf("[ServiceOverride %q] ", name)
		e := endpoint{
			service:       serviceName(section.Service),
			region:        m.match(field+"Region", section.Region, regionPattern, "us-east-1"),
			url:           section.URL,
			signingRegion: section.SigningRegion,
			signingName:   section.SigningName,
		}
		if e.service == "" {
			m.add(field+"Service", section.Service, "name the service, such as ec2 or elasticloadbalancing")
		}
		if u, err := url.Parse(e.url); err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
			m.add(field+"URL", e.url, "write an http or https URL, such as https://ec2.example.com")
		}
		if slices.ContainsFunc(endpoints, func(other endpoint) bool {
			return e.service != "" && other.service == e.service && other.region == e.region && other.url != e.url
		}) {
			m.add(field+"Service", section.Service, "another section gives this service and region a different URL, so remove one")
		}
		endpoints = append(endpoints, e)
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
