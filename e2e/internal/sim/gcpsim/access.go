package gcpsim

import (
	"fmt"
	"os"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

// fastBounds is what an operator of a fast project would tell the controller.
// The delays are not derived from it.
const fastBounds = `
[lameduck]
health-propagation = 3s
detach-propagation = 8s
attach-propagation = 8s
`

// Access implements sim.Cloud.
func (c *Cloud) Access(url string) sim.Access {
	var config strings.Builder
	fmt.Fprintf(&config, "[global]\nproject-id = %s\n", Project)
	if c.options.SharedVPC {
		fmt.Fprintf(&config, "network-project-id = %s\n", HostProject)
	}
	fmt.Fprintf(&config, "network-name = %s\nsubnetwork-name = %s\nnode-tags = %s\nlocal-zone = %s\napi-endpoint = %s\n",
		Network, c.options.Subnet, NodeTag, ZoneA, url+servicePath)
	if c.options.Timing == sim.Fast {
		config.WriteString(fastBounds)
	}
	return sim.Access{
		CloudConfig: config.String(),
		Env: map[string]string{
			"GCE_METADATA_HOST": strings.TrimPrefix(url, "http://"),
			// These would lead the SDK to a user's own credentials, or to Google.
			"HOME":                               os.DevNull,
			"GOOGLE_APPLICATION_CREDENTIALS":     "",
			"GOOGLE_AUTH_TRUST_BOUNDARY_ENABLED": "false",
		},
	}
}
