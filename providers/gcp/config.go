package gcp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/providers/internal/ini"
)

// Config is a checked gce.conf. The zero value is an empty file.
type Config struct {
	site
	endpoint string
	tuning   *tuning
}

// site is where the cluster is. Only subnet and nodeTags may stay empty.
type site struct {
	project, region                 string
	networkProject, network, subnet string
	nodeTags                        []string
	// manualFirewalls leaves the writing of firewall rules to a person.
	manualFirewalls bool
}

// tuning is what Google does not promise, and so can be set.
type tuning struct {
	propagation
	callsPerSecond int
}

// propagation is how long a change takes to reach a balancer's data plane.
type propagation struct {
	health, detach, attach time.Duration
}

var defaultTuning = tuning{
	propagation:    propagation{health: 10 * time.Second, detach: 30 * time.Second, attach: 30 * time.Second},
	callsPerSecond: 20,
}

const (
	maxPropagation    = 30 * time.Minute
	maxCallsPerSecond = 10000

	nameSyntax    = `[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?`
	projectSyntax = `(?:[a-z0-9.-]+:)?[a-z0-9][-a-z0-9]*`
	regionSyntax  = `[a-z]+(?:-[a-z]+)+[0-9]+`
	zoneSyntax    = `(` + regionSyntax + `)-[a-z0-9]+`
)

var (
	namePattern    = regexp.MustCompile(`^` + nameSyntax + `$`)
	projectPattern = regexp.MustCompile(`^(` + projectSyntax + `)$`)
	zonePattern    = regexp.MustCompile(`^` + zoneSyntax + `$`)
	networkPattern = regexp.MustCompile(`^(?:(?:.*/)?projects/(` + projectSyntax + `)/(?:global/)?networks/)?(` + nameSyntax + `)$`)
	subnetPattern  = regexp.MustCompile(`^(?:(?:.*/)?projects/(` + projectSyntax + `)/regions/(` + regionSyntax + `)/subnetworks/)?(` + nameSyntax + `)$`)
	apiPathPattern = regexp.MustCompile(`(/compute/v1(/projects)?)?/*$`)

	configFormat = ini.Format{MainSection: "[global]", Sections: "[global] or [lameduck]"}
)

// configFile holds every value as text, so that reading never stops at a bad one.
type configFile struct {
	Global   globalSection
	Lameduck lameduckSection
}

type globalSection struct {
	ProjectID               string   `gcfg:"project-id"`
	NetworkProjectID        string   `gcfg:"network-project-id"`
	NetworkName             string   `gcfg:"network-name"`
	SubnetworkName          string   `gcfg:"subnetwork-name"`
	LocalZone               string   `gcfg:"local-zone"`
	NodeTags                []string `gcfg:"node-tags"`
	APIEndpoint             string   `gcfg:"api-endpoint"`
	FirewallRulesManagement string   `gcfg:"firewall-rules-management"`

	// The vendor's other keys, so that one file can serve both managers.
	Regional, Multizone          string
	TokenURL                     string `gcfg:"token-url"`
	TokenBody                    string `gcfg:"token-body"`
	StackType                    string `gcfg:"stack-type"`
	SecondaryRangeName           string `gcfg:"secondary-range-name"`
	NodeInstancePrefix           string `gcfg:"node-instance-prefix"`
	ContainerAPIEndpoint         string `gcfg:"container-api-endpoint"`
	AlphaFeatures                string `gcfg:"alpha-features"`
	ExternalInstanceGroupsPrefix string `gcfg:"external-instance-groups-prefix"`
}

type lameduckSection struct {
	HealthPropagation string `gcfg:"health-propagation"`
	DetachPropagation string `gcfg:"detach-propagation"`
	AttachPropagation string `gcfg:"attach-propagation"`
	RateLimit         string `gcfg:"rate-limit"`
}

// ParseConfig reads the gce.conf of the vendor's cloud controller manager, with
// our own [lameduck] section. It contacts nothing, and its error lists every
// mistake. A nil reader is an empty file.
func ParseConfig(reader io.Reader) (Config, error) {
	if reader == nil {
		return Config{}, nil
	}
	var file configFile
	found := configMistakes(configFormat.Read(reader, &file))
	config := Config{site: found.site(file.Global), endpoint: found.endpoint(file.Global.APIEndpoint), tuning: found.tuning(file.Lameduck)}
	if len(found) > 0 {
		return Config{}, errors.Join(found...)
	}
	return config, nil
}

func (c Config) tuned() tuning { return *cmp.Or(c.tuning, &defaultTuning) }

type configMistakes []error

func (m *configMistakes) add(key, value, cure string) {
	*m = append(*m, fmt.Errorf("%s is %.120q: %s", key, value, cure))
}

// parts returns the pattern's groups, which are empty if the value is absent or bad.
func (m *configMistakes) parts(key, value string, pattern *regexp.Regexp, example string) []string {
	if match := pattern.FindStringSubmatch(value); match != nil {
		return match[1:]
	}
	if value != "" {
		m.add("[global] "+key, value, "write it like "+example)
	}
	return make([]string, pattern.NumSubexp())
}

// agreed returns what earlier keys have settled, or else what this one implies.
func (m *configMistakes) agreed(settled, implied, key, value string) string {
	if settled != "" && implied != "" && settled != implied {
		m.add("[global] "+key, value, fmt.Sprintf("it is in %s while another key says %s, so correct one of them", implied, settled))
	}
	return cmp.Or(settled, implied)
}

func (m *configMistakes) site(section globalSection) site {
	network := m.parts("network-name", section.NetworkName, networkPattern, "default")
	subnet := m.parts("subnetwork-name", section.SubnetworkName, subnetPattern, "nodes")
	s := site{
		project:        m.parts("project-id", section.ProjectID, projectPattern, "my-project")[0],
		networkProject: m.parts("network-project-id", section.NetworkProjectID, projectPattern, "my-host-project")[0],
		region:         m.parts("local-zone", section.LocalZone, zonePattern, "us-central1-a")[0],
		network:        network[1],
		subnet:         subnet[2],
		nodeTags:       m.tags(section.NodeTags),
	}
	s.networkProject = m.agreed(s.networkProject, network[0], "network-name", section.NetworkName)
	s.networkProject = m.agreed(s.networkProject, subnet[0], "subnetwork-name", section.SubnetworkName)
	s.region = m.agreed(s.region, subnet[1], "subnetwork-name", section.SubnetworkName)

	switch text := section.FirewallRulesManagement; strings.ToLower(text) {
	case "", "enabled":
	case "disabled":
		s.manualFirewalls = true
	default:
		m.add("[global] firewall-rules-management", text, "write Enabled or Disabled")
	}
	return s
}

func (m *configMistakes) tags(lines []string) (tags []string) {
	for _, line := range lines {
		for _, tag := range splitList(line) {
			// A key that stands alone reads as true, and rules for that tag would admit nobody.
			if !namePattern.MatchString(tag) || tag == "true" {
				m.add("[global] node-tags", tag, "write a network tag of the nodes, such as my-cluster-node")
			}
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// endpoint drops the API's path, which the SDK adds again.
func (m *configMistakes) endpoint(text string) string {
	if text == "" {
		return ""
	}
	root := apiPathPattern.ReplaceAllString(text, "")
	if u, err := url.Parse(root); err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") || strings.Contains(u.Path, "/compute/") {
		m.add("[global] api-endpoint", text, "write the URL of version 1 of the API, such as https://compute.googleapis.com/compute/v1/")
	}
	return root
}

func (m *configMistakes) tuning(section lameduckSection) *tuning {
	tuned := defaultTuning
	tuned.health = m.duration("health-propagation", section.HealthPropagation, tuned.health)
	tuned.detach = m.duration("detach-propagation", section.DetachPropagation, tuned.detach)
	tuned.attach = m.duration("attach-propagation", section.AttachPropagation, tuned.attach)
	if text := section.RateLimit; text != "" {
		var err error
		if tuned.callsPerSecond, err = strconv.Atoi(text); err != nil || tuned.callsPerSecond < 1 || tuned.callsPerSecond > maxCallsPerSecond {
			m.add("[lameduck] rate-limit", text, fmt.Sprintf("write the calls per second as a whole number from 1 to %d", maxCallsPerSecond))
		}
	}
	return &tuned
}

func (m *configMistakes) duration(key, text string, fallback time.Duration) time.Duration {
	d, err := time.ParseDuration(cmp.Or(text, fallback.String()))
	if err != nil || d < 0 || d > maxPropagation {
		m.add("[lameduck] "+key, text, fmt.Sprintf("write a duration from 0s to %.0fm, such as %v", maxPropagation.Minutes(), fallback))
	}
	return d
}

// splitList reads a list as people type it: with commas, spaces or lines.
func splitList(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}
