package azure

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

// minIdleMinutes is also what Azure assumes of a rule that names none.
const minIdleMinutes = 4

// The names that messages give.
var (
	annotationSubnet = annotation.AzureSubnet.Name
	annotationGroup  = annotation.AzureIPGroup.Name
)

var (
	addressKeys = map[family]annotation.Key[netip.Addr]{ipv4: annotation.AzureIPv4, ipv6: annotation.AzureIPv6}
	ipNameKeys  = map[family]annotation.Key[string]{ipv4: annotation.AzureIPName, ipv6: annotation.AzureIPv6Name}
)

// options is what a Service's vendor annotations ask for.
type options struct {
	internal *bool
	subnet   string
	// addresses, ipNames and ipGroup choose among what exists.
	addresses map[family]netip.Addr
	ipNames   map[family]string
	ipGroup   string
	// dnsLabel is nil to leave the label alone, and empty to remove it.
	dnsLabel    *string
	idleMinutes int32
	noReset     bool
	// restricted is set by either list of clients, even if no entry can be read.
	restricted  bool
	ranges      []netip.Prefix
	serviceTags []string
}

// readAnnotations also takes from the design the ports that are to have no rule.
func (d *design) readAnnotations(mistakes *providers.Mistakes) {
	r := annotation.NewReader(d.Annotations)
	d.options = readOptions(r)
	listed := len(d.Ports)
	d.Ports = slices.DeleteFunc(slices.Clone(d.Ports), func(port providers.Port) bool {
		off, _ := annotation.AzureNoRule(port.Port).In(r)
		return off
	})
	if listed == 0 {
		mistakes.Add(providers.ReasonInvalidService, "spec.ports is empty: add a port")
	} else if len(d.Ports) == 0 {
		mistakes.Add(providers.ReasonInvalidService, "every port has a no_lb_rule annotation: remove one, or change the Service's type")
	}
	if off, _ := annotation.AzureNoSecurityRules.In(r); off {
		r.Warn(annotation.AzureNoSecurityRules.Name, "it has no effect: security rules are written all the same, and may admit clients that your own rules do not: "+
			"list the clients in spec.loadBalancerSourceRanges")
	}

	r.Review(annotation.Azure)
	for _, mistake := range r.Mistakes {
		mistakes.Add(providers.ReasonInvalidService, mistake)
	}
	d.Warnings = slices.Concat(d.Warnings, r.Warnings)
}

func readOptions(r *annotation.Reader) options {
	o := options{addresses: map[family]netip.Addr{}, ipNames: map[family]string{}}
	if internal, found := annotation.AzureInternal.In(r); found {
		o.internal = &internal
	}
	o.subnet, _ = annotation.AzureSubnet.In(r)
	for _, f := range families {
		o.addresses[f], _ = addressKeys[f].In(r)
		o.ipNames[f], _ = ipNameKeys[f].In(r)
	}
	o.ipGroup, _ = annotation.AzureIPGroup.In(r)
	if label, found := annotation.AzureDNSLabel.In(r); found {
		o.dnsLabel = &label
	}
	idle, _ := annotation.AzureIdleTimeout.In(r)
	o.idleMinutes = int32(idle / time.Minute)
	o.noReset, _ = annotation.AzureNoReset.In(r)

	ranges, hasRanges := annotation.AzureRanges.In(r)
	tags, hasTags := annotation.AzureServiceTags.In(r)
	o.restricted, o.ranges, o.serviceTags = hasRanges || hasTags, ranges, firstSpellings(tags)
	return o
}

func firstSpellings(tags []string) (unique []string) {
	seen := map[string]bool{}
	for _, tag := range tags {
		if lower := strings.ToLower(tag); !seen[lower] {
			seen[lower], unique = true, append(unique, tag)
		}
	}
	return unique
}
