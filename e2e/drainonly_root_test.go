package e2e_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

func testOwnExclusionLabel(t *testing.T, d *scenario.Driver) {
	const name = "node2"
	web := d.Deploy()
	label := func() (value string, labelled bool) {
		node, err := d.Lab.Kube.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		d.Must(err)
		value, labelled = node.Labels[corev1.LabelNodeExcludeBalancers]
		return value, labelled
	}

	d.Kubectl("cordon", name)
	d.WaitUntil(name+" has the exclusion label", func() bool { _, labelled := label(); return labelled })
	if state := web.State(name); state != sim.Unhealthy {
		t.Errorf("the label came while HAProxy found the node %s", state)
	}
	if value, _ := label(); value != "lameduck" {
		t.Errorf("the label's value is %q, want lameduck", value)
	}
	d.WaitUntilDrained(name)
	if reason := d.Drained(name).Reason; reason != healthprobe.ReasonDrained {
		t.Errorf("the drain ended with %s, want %s", reason, healthprobe.ReasonDrained)
	}

	d.Kubectl("uncordon", name)
	d.WaitUntil("the label has gone", func() bool { _, labelled := label(); return !labelled })
	web.WaitUntilServing()
}
