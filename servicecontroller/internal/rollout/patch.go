package rollout

import (
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var sleepLabelPath = "/metadata/labels/" + strings.ReplaceAll(SleepLabel, "/", "~1")

// Patch returns the JSON patch that has the pod sleep before it stops, or nil if
// it is to be left alone. The pod has labels, since a Service selects it.
//
// Every container sleeps, so that a proxy beside the application lasts as long.
// Native sidecars need none: the kubelet stops them after the others.
func Patch(pod *corev1.Pod, sleep int64) []byte {
	var operations []string
	add := func(path, value string) {
		operations = append(operations, fmt.Sprintf(`{"op":"add","path":%q,"value":%s}`, path, value))
	}
	grace, given := graceOf(pod), givenSleep(pod)
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case mirror, given > grace:
		return nil
	case given > 0:
		// Another webhook may have added a container since.
		sleep = given
	case sleep <= 0, grace < 0, grace > math.MaxInt32, slices.ContainsFunc(pod.Spec.Containers, hasHook):
		return nil
	default:
		add(sleepLabelPath, fmt.Sprintf(`"%d"`, sleep))
		// The sleep counts against the grace period, and must not shorten the application's own.
		add("/spec/terminationGracePeriodSeconds", fmt.Sprint(grace+sleep))
	}

	hook := fmt.Sprintf(`{"sleep":{"seconds":%d}}`, sleep)
	for i, container := range pod.Spec.Containers {
		lifecycle := fmt.Sprintf("/spec/containers/%d/lifecycle", i)
		if container.Lifecycle == nil {
			add(lifecycle, `{"preStop":`+hook+`}`)
		} else if !hasHook(container) {
			add(lifecycle+"/preStop", hook)
		}
	}
	if len(operations) == 0 {
		return nil
	}
	return []byte("[" + strings.Join(operations, ",") + "]")
}
