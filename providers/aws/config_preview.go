package aws

import (
	"cmp"
	"os"
	"slices"

	"github.com/lameduck-lb/lameduck/internal/cloudconfig"
)

// Preview is for Lameduck's own command. It contacts nothing.
func (c Config) Preview(clusterName string) cloudconfig.Preview {
	t, orNull := c.tuned(), cloudconfig.OrNull
	overrides := []cloudconfig.Settings{}
	for _, e := range slices.SortedFunc(slices.Values(c.endpoints), func(a, b endpoint) int {
		return cmp.Or(cmp.Compare(a.service, b.service), cmp.Compare(a.region, b.region))
	}) {
		overrides = append(overrides, cloudconfig.Settings{
			"Service": e.service, "Region": orNull(e.region), "URL": cloudconfig.HideInURL(e.url),
			"SigningRegion": orNull(cmp.Or(e.signingRegion, e.region)), "SigningName": cmp.Or(e.signingName, e.service),
		})
	}
	return cloudconfig.Preview{
		Warnings: c.warnings,
		Plan:     (&provider{tuning: t}).Plan,
		Settings: cloudconfig.Settings{
			"Global": cloudconfig.Settings{
				"Region":                      orNull(cmp.Or(c.region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))),
				"VPC":                         orNull(c.vpc),
				"SubnetID":                    orNull(c.subnetID),
				"RoleARN":                     orNull(c.roleARN),
				"SourceARN":                   orNull(c.sourceARN),
				"KubernetesClusterID":         cmp.Or(c.vendorClusterID, clusterName),
				"DisableSecurityGroupIngress": c.skipNodeRules,
			},
			"ServiceOverride": overrides,
			"Lameduck": cloudconfig.Settings{
				"UnhealthyPropagation":      t.unhealthy.String(),
				"DeregistrationPropagation": t.deregistration.String(),
				"RegistrationPropagation":   t.registration.String(),
				"RateLimitPercent":          t.ratePercent,
				"TargetsPerTargetGroup":     t.quotas.perGroup,
				"TargetsPerBalancer":        t.quotas.perBalancer,
				"TargetsPerZone":            t.quotas.perZone,
				"TargetsWithCrossZone":      t.quotas.crossZone,
			},
		},
	}
}
