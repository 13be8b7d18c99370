package annotation

import "strings"

const (
	gkePrefix    = "networking.gke.io/"
	googlePrefix = "cloud.google.com/"

	gcpNamePattern = `^[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?$`
)

// GCPSubnetName is the name of GCPSubnet, for messages that are constants.
const GCPSubnetName = gkePrefix + "load-balancer-subnet"

var (
	onGCP     = []Cloud{GCP}
	gcpScheme = oneOf("Internal", "External")
	gcpSubnet = inLowerCase(matching("Subnet name", gcpNamePattern, "the name of a subnet"))
)

// The annotations of Google's controllers.
var (
	GCPType = declare(gcpScheme, Declaration{
		Name: gkePrefix + "load-balancer-type", Clouds: onGCP, Default: "External", Exposure: true,
		Meaning: "`Internal` is the same as `lameduck.dev/internal: \"true\"`. Annotations that disagree refuse the Service",
	})
	GCPOldType = declare(gcpScheme, Declaration{
		Name: googlePrefix + "load-balancer-type", Clouds: onGCP, Default: "External", Exposure: true,
		Meaning: "The older name of `" + gkePrefix + "load-balancer-type`",
	})
	GCPGlobalAccess = declare(boolean, Declaration{
		Name: gkePrefix + "internal-load-balancer-allow-global-access", Clouds: onGCP, Default: "false",
		Meaning: "Admits clients in other regions to an internal balancer",
	})
	GCPSubnet = declare(gcpSubnet, Declaration{
		Name: GCPSubnetName, Clouds: onGCP, Absent: "[Discovered](gcp.md#addresses)",
		Meaning: "The subnet of an internal or IPv6 address",
	})
	GCPInternalSubnet = declare(gcpSubnet, Declaration{
		Name: gkePrefix + "internal-load-balancer-subnet", Clouds: onGCP, Absent: "[Discovered](gcp.md#addresses)",
		Meaning: "The older name of `" + GCPSubnetName + "`",
	})
	GCPAddresses = declare(
		listOf("1 or 2 names", inLowerCase(matching("", gcpNamePattern, "the names of reserved addresses, not their IPs")), 2),
		Declaration{
			Name: gkePrefix + "load-balancer-ip-addresses", Clouds: onGCP, Absent: "Reserved for the Service",
			Meaning: "[Your reserved addresses](gcp.md#addresses), at most one per family",
		})
	GCPWeighted = declare(oneOf("pods-per-node"), Declaration{
		Name: gkePrefix + "weighted-load-balancing", Clouds: onGCP, Absent: "Equal weights",
		Meaning: "Weighs each node by its ready pods. Only for a public balancer under `externalTrafficPolicy: Local`",
	})
	GCPTier = declare(oneOf("Premium", "Standard"), Declaration{
		Name: googlePrefix + "network-tier", Clouds: onGCP, Absent: "That of your address, or `Premium`",
		Meaning: "The tier of a public address. `Standard` has no IPv6",
	})
	GCPCustomRule = declare(anyText, Declaration{
		Name: gkePrefix + "custom-forwarding-rule", Clouds: onGCP,
		Meaning: "Gets a warning. Lameduck builds a forwarding rule of its own, which is public unless the Service asks for an internal one",
	})
)

func init() {
	tolerate(GCP, "Every balancer has a backend service", googlePrefix+"l4-rbs")
	tolerate(GCP, "Left to GKE, which adds it for Ingresses", googlePrefix+"neg", googlePrefix+"neg-status")
}

// inLowerCase is for names that the cloud has only in lower case.
func inLowerCase(kind Type[string]) Type[string] {
	return Type[string]{kind.Name, func(text string) (string, error) { return kind.Parse(strings.ToLower(text)) }}
}
