package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/controlplane"
	"github.com/lameduck-lb/lameduck/e2e/internal/image"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

const (
	containerdConfigFile = "/run/containerd.toml"
	kubeletConfigFile    = "/run/kubelet.yaml"
	cniConfigDir         = "/run/cni.d"
	cniConfigFile        = cniConfigDir + "/pods.conflist"
)

const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  restrict_oom_score_adj = true
  # A profile would be loaded for the whole machine.
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = %q
    conf_dir = %q
`

const cniConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}
]}
`

// The node shares the machine's disk and memory, so it never evicts for them. Nothing
// checks its certificate, so it borrows the API server's rather than make RSA keys.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
providerID: %q
tlsCertFile: %q
tlsPrivateKeyFile: %q
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volumeplugins
evictionHard: {memory.available: "0%%", nodefs.available: "0%%", imagefs.available: "0%%"}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
`

func writeNodeConfig(r record, orders nodeOrders) error {
	plugins := filepath.Dir(r.Tools.Path(tools.PTP))
	err := errors.Join(
		os.Mkdir(cniConfigDir, 0o755),
		os.WriteFile(containerdConfigFile, fmt.Appendf(nil, containerdConfig, image.Pause.Name, plugins, cniConfigDir), 0o644),
		os.WriteFile(kubeletConfigFile, fmt.Appendf(nil, kubeletConfig, orders.Machine.ProviderID,
			r.dir().path(controlplane.ServingCertFile), r.dir().path(controlplane.ServingKeyFile)), 0o644),
	)
	if err != nil || orders.NoPodNetwork {
		return err
	}
	return writeCNIConfig("/", orders.Number)
}

func writeCNIConfig(root string, n nodeNumber) error {
	return os.WriteFile(filepath.Join(root, cniConfigFile), fmt.Appendf(nil, cniConfig, n.pods()), 0o644)
}

func kubeletFlags(r record, orders nodeOrders) []string {
	flags := []string{
		"--config=" + kubeletConfigFile,
		"--kubeconfig=" + r.dir().kubeconfig(),
		"--node-ip=" + orders.Number.address().String(),
		// Nothing reads the containers' statistics.
		"--housekeeping-interval=1m",
	}
	if orders.Machine.Zone != "" {
		flags = append(flags, "--node-labels="+corev1.LabelTopologyRegion+"="+orders.Machine.Region+
			","+corev1.LabelTopologyZone+"="+orders.Machine.Zone)
	}
	return flags
}

func kubeProxyFlags(r record, orders nodeOrders) []string {
	flags := []string{
		"--kubeconfig=" + r.dir().kubeconfig(),
		"--proxy-mode=" + r.Options.ProxyMode,
		"--cluster-cidr=" + podRange.String(),
		"--oom-score-adj=0",
		// The conntrack table's size is machine-wide.
		"--conntrack-max-per-core=0",
	}
	if r.Options.Stock && orders.Machine.GuestRoutes {
		// Probes are addressed to the balancer, and no agent passes them on. In
		// nftables mode a healthCheckNodePort would be open on the node's IP alone.
		flags = append(flags, "--nodeport-addresses=0.0.0.0/0")
	}
	return flags
}
