package autoscaler

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

func node(tainted bool, delay string) *corev1.Node {
	var n corev1.Node
	n.Annotations = map[string]string{healthprobe.AutoscalerDelayAnnotation: delay}
	if tainted {
		n.Spec.Taints = []corev1.Taint{{Key: healthprobe.AutoscalerTaint}}
	}
	return &n
}

func TestDelayIsLiftedOneTimeoutAfterTheTaint(t *testing.T) {
	for name, c := range map[string]struct {
		// nodes are seen a minute apart.
		nodes    []*corev1.Node
		failures int
		seconds  []int
	}{
		"no taint":                 {nodes: []*corev1.Node{node(false, "90s")}},
		"no delay":                 {nodes: []*corev1.Node{node(true, "")}},
		"updates do not extend it": {nodes: []*corev1.Node{node(true, "90s"), node(true, "90s")}, seconds: []int{90}},
		"the controller was first": {nodes: []*corev1.Node{node(true, "90s"), node(true, "")}},
		"the Node went":            {nodes: []*corev1.Node{node(true, "90s"), nil}},
		"a second scale-down":      {nodes: []*corev1.Node{node(true, "90s"), node(false, "90s"), node(true, "90s")}, seconds: []int{210}},
		"the API server fails":     {nodes: []*corev1.Node{node(true, "90s")}, failures: 2, seconds: []int{90, 92, 94}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var seconds []int
				began := time.Now()
				deadline := Deadline{Lift: func(context.Context) error {
					if seconds = append(seconds, int(time.Since(began).Seconds())); len(seconds) <= c.failures {
						return errors.New("unavailable")
					}
					return nil
				}}
				for _, n := range c.nodes {
					deadline.Observe(t.Context(), n)
					time.Sleep(time.Minute)
				}
				time.Sleep(time.Hour)
				synctest.Wait()
				if !slices.Equal(seconds, c.seconds) {
					t.Fatalf("lifted at %v, want %v", seconds, c.seconds)
				}
			})
		})
	}
}
