package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A leaving node fails /healthz, which would restart its agent and stall the DaemonSet's rollout.
func TestTheKubeletNeverAsksTheAgentWhatBalancersAsk(t *testing.T) {
	agent := must(admin.AppsV1().DaemonSets(systemNamespace).Get(t.Context(), "lameduck-agent", metav1.GetOptions{})).Spec.Template.Spec.Containers[0]
	for path, probe := range map[string]*corev1.Probe{"/livez": agent.LivenessProbe, "/readyz": agent.ReadinessProbe} {
		if probe.HTTPGet.Path != path || probe.HTTPGet.Port.IntValue() == 10256 {
			t.Errorf("the kubelet asks %+v, want %s on the agent's own port", probe.HTTPGet, path)
		}
	}
	if get := agent.StartupProbe.HTTPGet; get != nil && get.Path == "/healthz" {
		t.Errorf("the start-up probe asks %+v", get)
	}
}
