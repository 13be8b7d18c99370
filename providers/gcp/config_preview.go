package gcp

import (
	"cmp"

	"github.com/lameduck-lb/lameduck/internal/cloudconfig"
)

// Preview is for Lameduck's own command. It contacts nothing.
func (c Config) Preview(clusterName string) cloudconfig.Preview {
	t, orNull := c.tuned(), cloudconfig.OrNull
	firewalls := "Enabled"
	if c.manualFirewalls {
		firewalls = "Disabled"
	}
	return cloudconfig.Preview{
		Warnings: c.warnings,
		Plan:     (&provider{cluster: clusterName, propagation: t.propagation}).Plan,
		Settings: cloudconfig.Settings{
			"global": cloudconfig.Settings{
				"project-id":                orNull(c.project),
				"region":                    orNull(c.region),
				"network-project-id":        orNull(cmp.Or(c.networkProject, c.project)),
				"network-name":              orNull(c.network),
				"subnetwork-name":           orNull(c.subnet),
				"node-tags":                 append([]string{}, c.nodeTags...),
				"firewall-rules-management": firewalls,
				"api-endpoint":              cloudconfig.HideInURL(cmp.Or(c.endpoint, defaultEndpoint) + "/compute/v1/"),
			},
			"lameduck": cloudconfig.Settings{
				"health-propagation": t.health.String(),
				"detach-propagation": t.detach.String(),
				"attach-propagation": t.attach.String(),
				"rate-limit":         t.callsPerSecond,
			},
		},
	}
}
