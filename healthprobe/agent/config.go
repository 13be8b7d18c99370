//go:build linux

package agent

import "github.com/lameduck-lb/lameduck/healthprobe/agent/internal/checks"

// DefaultPort is where the agent listens unless told otherwise.
const DefaultPort = 10356

// Config says where an agent runs. MetadataEndpoint and the fields after ActAlone are optional.
type Config struct {
	// NodeName names the Node of this machine.
	NodeName string
	// Port is the agent's own, on all addresses.
	Port uint16
	// KubeProxyPort is where kube-proxy serves /healthz and /livez.
	KubeProxyPort uint16
	// LeaseNamespace and LeaseName name the Lease on which controllers elect a leader.
	LeaseNamespace, LeaseName string
	// Notices says which cloud to ask for termination notices.
	Notices Notices
	// MetadataEndpoint is the URL of the metadata service. Empty means the cloud's own.
	MetadataEndpoint string
	// ActAlone says where the agent fails probes on a notice that no controller answers.
	ActAlone ActAlone
	// VIPProbePorts are the ports on which a Google Cloud node takes probes that
	// are addressed to a balancer. The zero value is none.
	VIPProbePorts PortRange
	// RelayConfigMap, in LeaseNamespace, lists the ports whose probes have a PROXY header.
	RelayConfigMap string
	// Bind has the agent hold KubeProxyPort itself, unless something else does.
	// It is then healthy while UpstreamURL answers 200, or is empty.
	Bind        bool
	UpstreamURL string
	// Checks is a JSON list of local checks, whose files are under HostRoot.
	Checks, HostRoot string
	// CheckPodNetwork adds a check that fails until the pod network is ready.
	CheckPodNetwork bool
	// Instance tells this agent from its predecessor, for Started.
	Instance string
}

// ValidateChecks lists every mistake in a value for Config.Checks.
func ValidateChecks(text string) error {
	_, err := checks.Parse(text)
	return err
}

func (c Config) checks() ([]checks.Spec, error) {
	specs, err := checks.Parse(c.Checks)
	if c.CheckPodNetwork {
		specs = append(specs, checks.PodNetwork)
	}
	return specs, err
}

// PortRange includes both its ends.
type PortRange struct{ First, Last uint16 }

// Notices is a source of termination notices.
type Notices string

// The sources. NoticesAuto goes by the scheme of the Node's spec.providerID.
const (
	NoticesAuto  Notices = "auto"
	NoticesOff   Notices = "off"
	NoticesAWS   Notices = "aws"
	NoticesGCP   Notices = "gcp"
	NoticesAzure Notices = "azure"
)

// ActAlone is a policy for notices that no controller answers.
type ActAlone string

// The policies. ActAloneExceptAWS suits balancers that Lameduck did not make,
// since an NLB by default resets connections to a target that fails its probe.
const (
	ActAloneAlways    ActAlone = "always"
	ActAloneNever     ActAlone = "never"
	ActAloneExceptAWS ActAlone = "except-aws"
)
