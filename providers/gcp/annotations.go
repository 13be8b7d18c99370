package gcp

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/providers"
)

const (
	gkePrefix   = "networking.gke.io/"
	cloudPrefix = "cloud.google.com/"

	annotationType           = gkePrefix + "load-balancer-type"
	annotationOldType        = cloudPrefix + "load-balancer-type"
	annotationGlobalAccess   = gkePrefix + "internal-load-balancer-allow-global-access"
	annotationSubnet         = gkePrefix + "load-balancer-subnet"
	annotationInternalSubnet = gkePrefix + "internal-load-balancer-subnet"
	annotationAddresses      = gkePrefix + "load-balancer-ip-addresses"
	annotationWeighted       = gkePrefix + "weighted-load-balancing"
	annotationTier           = cloudPrefix + "network-tier"

	premiumTier  = "PREMIUM"
	standardTier = "STANDARD"
)

// harmless are the annotations that ask for what is built anyway, or that GKE adds by itself.
var harmless = []string{cloudPrefix + "l4-rbs", cloudPrefix + "neg", cloudPrefix + "neg-status"}

// options are what the vendor's annotations ask for. An empty one states no preference.
type options struct {
	internal               bool
	globalAccess, weighted bool
	subnet, tier           string
	addressNames           []string
}

func readAnnotations(spec providers.Spec, mistakes *providers.Mistakes) (o options, warnings []string) {
	// askers holds an annotation for each answer to "internal?".
	askers := map[bool]string{}
	if spec.Internal != nil {
		askers[*spec.Internal] = providers.InternalAnnotation
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Annotations)) {
		value := strings.TrimSpace(spec.Annotations[key])
		if value == "" || slices.Contains(harmless, key) || !strings.HasPrefix(key, gkePrefix) && !strings.HasPrefix(key, cloudPrefix) {
			continue
		}
		require := func(ok bool, cure string) {
			if !ok {
				mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf("annotation %s is %.80q: %s", key, value, cure))
			}
		}
		switch key {
		case annotationType, annotationOldType:
			internal := strings.EqualFold(value, "Internal")
			require(internal || strings.EqualFold(value, "External"), `write "Internal" or "External"`)
			askers[internal] = key
		case annotationGlobalAccess:
			var err error
			o.globalAccess, err = providers.ParseBool(value)
			require(err == nil, `write "true" or "false"`)
		case annotationSubnet, annotationInternalSubnet:
			require(namePattern.MatchString(value), "write the name of a subnet")
			require(o.subnet == "" || o.subnet == value, "another annotation names subnet "+o.subnet+", so remove one")
			o.subnet = value
		case annotationAddresses:
			o.addressNames = splitList(value)
			require(len(o.addressNames) <= 2 && !slices.ContainsFunc(o.addressNames, func(name string) bool { return !namePattern.MatchString(name) }),
				"write the names of one or two reserved addresses, not their IPs")
		case annotationWeighted:
			o.weighted = strings.EqualFold(value, "pods-per-node")
			require(o.weighted, `write "pods-per-node", or remove it`)
		case annotationTier:
			o.tier = strings.ToUpper(value)
			require(o.tier == premiumTier || o.tier == standardTier, `write "Premium" or "Standard"`)
		default:
			warnings = append(warnings, fmt.Sprintf("annotation %s has no effect", key))
		}
	}
	if len(askers) == 2 {
		mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(
			"annotation %s asks for an internal balancer and %s for a public one: remove one", askers[true], askers[false]))
	}
	o.internal = askers[true] != ""
	return o, warnings
}
