package rollout

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/providers"
)

func TestAdviceNamesTheSecondsAndTheCure(t *testing.T) {
	known := advice{timing: providers.Timing{Notice: 15 * time.Second, Admit: 25 * time.Second}, offered: true}
	protected := patched(t, newPod(30, nil), 45)
	for name, test := range map[string]struct {
		pods      []*corev1.Pod
		publishes bool
		keep      string
		want      string
		parts     []string
	}{
		"no pods":             {want: "/"},
		"protected":           {pods: []*corev1.Pod{protected}, want: "True/Protected", parts: []string{"45 seconds"}},
		"one pod from before": {pods: []*corev1.Pod{protected, newPod(30, nil)}, want: "False/NoPreStopSleep", parts: []string{"Pod web-1", "17 seconds", "namespace shop", "lameduck.dev/graceful-rollout=enabled"}},
		"a sleep for Cluster": {pods: []*corev1.Pod{patched(t, newPod(30, nil), 5)}, want: "False/ShortSleep", parts: []string{"Ready for 45", "restart"}},
		"an own hook":         {pods: []*corev1.Pod{newPod(30, ownHook)}, want: "False/OwnPreStopHook", parts: []string{"17 seconds", "minReadySeconds to 27"}},
		"a short own sleep":   {pods: []*corev1.Pod{newPod(30, sleeps(2))}, want: "False/OwnPreStopHook", parts: []string{"17 seconds"}},
		"a long own sleep":    {pods: []*corev1.Pod{newPod(30, sleeps(17))}, want: "True/OwnSleep", parts: []string{"minReadySeconds to 27"}},
		"a short grace":       {pods: []*corev1.Pod{newPod(10, ownHook)}, want: "False/ShortGracePeriod", parts: []string{"after 10 seconds", "terminationGracePeriodSeconds to 17"}},
		"published":           {pods: []*corev1.Pod{protected}, publishes: true, want: "False/PublishesNotReadyAddresses", parts: []string{"No probe can prevent"}},
		"published and bare":  {pods: []*corev1.Pod{newPod(30, nil)}, publishes: true, want: "False/NoPreStopSleep", parts: []string{"17 seconds", "No probe can prevent"}},
		"self-managed":        {pods: []*corev1.Pod{newPod(30, ownHook)}, publishes: true, keep: " Yes", want: "/"},
		"a misspelt value":    {publishes: true, keep: "ture", want: "False/InvalidAnnotation", parts: []string{"lameduck.dev/keep-terminating-endpoints", `"ture"`}},
	} {
		t.Run(name, func(t *testing.T) {
			service := &corev1.Service{Spec: corev1.ServiceSpec{PublishNotReadyAddresses: test.publishes}}
			if test.keep != "" {
				service.Annotations = map[string]string{"lameduck.dev/keep-terminating-endpoints": test.keep}
			}
			got := known.forService(service, test.pods)
			if string(got.Status)+"/"+got.Reason != test.want {
				t.Errorf("got %+v, want %s", got, test.want)
			}
			for _, part := range test.parts {
				if !strings.Contains(got.Message, part) {
					t.Errorf("no %q in: %s", part, got.Message)
				}
			}
		})
	}
}
