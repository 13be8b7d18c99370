package gcp

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	premiumTier  = "PREMIUM"
	standardTier = "STANDARD"
)

const annotationSubnet = annotation.GCPSubnetName

var annotationAddresses = annotation.GCPAddresses.Name

// options are what the vendor's annotations ask for. An empty one states no preference.
type options struct {
	internal               bool
	globalAccess, weighted bool
	subnet, tier           string
	addressNames           []string
}

func readAnnotations(spec providers.Spec, mistakes *providers.Mistakes) (o options, warnings []string) {
	r := annotation.NewReader(spec.Annotations)
	o.internal = isInternal(spec.Internal, r)
	o.subnet = readSubnet(r)
	o.globalAccess, _ = annotation.GCPGlobalAccess.In(r)
	o.addressNames, _ = annotation.GCPAddresses.In(r)
	_, o.weighted = annotation.GCPWeighted.In(r)
	tier, _ := annotation.GCPTier.In(r)
	o.tier = strings.ToUpper(tier)
	if annotation.GCPCustomRule.IsSet(r) {
		r.Warn(annotation.GCPCustomRule.Name, "it has no effect: your forwarding rule is not used, and "+
			map[bool]string{false: "a public", true: "an internal"}[o.internal]+" one is built instead")
	}

	r.Review(annotation.GCP)
	for _, mistake := range r.Mistakes {
		mistakes.Add(providers.ReasonInvalidService, mistake)
	}
	return o, r.Warnings
}

func isInternal(neutral *bool, r *annotation.Reader) bool {
	// askers holds an annotation for each answer to "internal?".
	askers := map[bool]string{}
	if neutral != nil {
		askers[*neutral] = annotation.Internal.Name
	}
	for _, key := range []annotation.Key[string]{annotation.GCPOldType, annotation.GCPType} {
		if scheme, found := key.In(r); found {
			askers[strings.EqualFold(scheme, schemeInternal)] = key.Name
		}
	}
	if len(askers) == 2 {
		r.Refuse(askers[true], fmt.Sprintf("it asks for an internal balancer and %s for a public one: remove one", askers[false]))
	}
	return askers[true] != ""
}

func readSubnet(r *annotation.Reader) string {
	subnet, _ := annotation.GCPSubnet.In(r)
	older, _ := annotation.GCPInternalSubnet.In(r)
	if subnet != "" && older != "" && subnet != older {
		r.Refuse(annotationSubnet, fmt.Sprintf("it names subnet %s and %s names %s, so remove one", subnet, annotation.GCPInternalSubnet.Name, older))
	}
	return cmp.Or(subnet, older)
}
