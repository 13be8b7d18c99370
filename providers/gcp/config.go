package gcp

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/internal/cloudconfig"
)

// Config is a checked gce.conf. The zero value is an empty file.
type Config struct {
	site
	endpoint string
	tuning   *tuning
	warnings []string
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
	switchPattern  = regexp.MustCompile(`^(?:enabled|disabled)$`)
	apiPathPattern = regexp.MustCompile(`(/compute/v1(/projects)?)?/*$`)
)

// ParseConfig reads the gce.conf of the vendor's cloud controller manager, with
// our own [lameduck] section. It contacts nothing, and its error lists every
// mistake. A nil reader is an empty file.
func ParseConfig(reader io.Reader) (Config, error) {
	file, err := cloudconfig.ReadINI(reader, cloudconfig.Layout{Vendor: "global", Ours: "lameduck"})
	if err != nil {
		return Config{}, err
	}
	config := Config{site: readSite(file.Vendor), endpoint: readEndpoint(file.Vendor), tuning: readTuning(file.Ours)}
	ignoreTheVendorsOwn(file.Vendor)
	if config.warnings, err = file.Finish(); err != nil {
		return Config{}, err
	}
	return config, nil
}

func (c Config) tuned() tuning { return *cmp.Or(c.tuning, &defaultTuning) }

func readSite(global *cloudconfig.Section) site {
	network, subnet := global.Get("network-name").Lower(), global.Get("subnetwork-name").Lower()
	networkParts, subnetParts := network.Groups(networkPattern, "write it like default"), subnet.Groups(subnetPattern, "write it like nodes")
	s := site{
		project:        global.Get("project-id").Lower().Match(projectPattern, "write it like my-project"),
		networkProject: global.Get("network-project-id").Lower().Match(projectPattern, "write it like my-host-project"),
		region:         global.Get("local-zone").Lower().Groups(zonePattern, "write it like us-central1-a")[1],
		network:        networkParts[2],
		subnet:         subnetParts[3],
	}
	s.networkProject = agreed(s.networkProject, networkParts[1], network)
	s.networkProject = agreed(s.networkProject, subnetParts[1], subnet)
	s.region = agreed(s.region, subnetParts[2], subnet)

	for _, tag := range global.List("node-tags") {
		s.nodeTags = append(s.nodeTags, tag.Lower().Match(namePattern, "write a network tag of the nodes, such as my-cluster-node"))
	}
	slices.Sort(s.nodeTags)
	s.nodeTags = slices.Compact(s.nodeTags)
	s.manualFirewalls = global.Get("firewall-rules-management").Lower().Match(switchPattern, "write Enabled or Disabled") == "disabled"
	return s
}

// agreed returns what earlier keys have settled, or else what this link implies.
func agreed(settled, implied string, link *cloudconfig.Value) string {
	if settled != "" && implied != "" && settled != implied {
		link.Complain(fmt.Sprintf("is in %s while another key says %s: correct one of them", implied, settled))
	}
	return cmp.Or(settled, implied)
}

// readEndpoint drops the API's path, which the SDK adds again.
func readEndpoint(global *cloudconfig.Section) string {
	const example = defaultEndpoint + "/compute/v1/"
	endpoint := global.Get("api-endpoint")
	root := apiPathPattern.ReplaceAllString(endpoint.URL(example), "")
	if _, hostAndPath, _ := strings.Cut(root, "://"); strings.Contains(hostAndPath, "/compute/") {
		endpoint.Complain("is not the URL of version 1 of the API: write one such as " + example)
	}
	return root
}

// ignoreTheVendorsOwn lets one file serve both managers.
func ignoreTheVendorsOwn(global *cloudconfig.Section) {
	global.Ignore("regional", "multizone", "stack-type", "secondary-range-name", "node-instance-prefix",
		"container-api-endpoint", "alpha-features", "external-instance-groups-prefix")
	global.IgnoreBecause("credentials come from GOOGLE_APPLICATION_CREDENTIALS or the metadata server", "token-url", "token-body")
}

func readTuning(ours *cloudconfig.Section) *tuning {
	t := defaultTuning
	t.health = ours.Get("health-propagation").Duration(t.health, maxPropagation)
	t.detach = ours.Get("detach-propagation").Duration(t.detach, maxPropagation)
	t.attach = ours.Get("attach-propagation").Duration(t.attach, maxPropagation)
	t.callsPerSecond = ours.Get("rate-limit").Count(t.callsPerSecond, maxCallsPerSecond)
	return &t
}
