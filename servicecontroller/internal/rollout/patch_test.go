package rollout

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
)

var ownHook = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"/quit"}}}}

func sleeps(seconds int64) *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}}}
}

func newPod(grace int64, lifecycles ...*corev1.Lifecycle) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-1", Labels: map[string]string{"app": "web"}}}
	pod.Spec.TerminationGracePeriodSeconds = &grace
	for i, lifecycle := range lifecycles {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: fmt.Sprint("c", i), Lifecycle: lifecycle})
	}
	return pod
}

// patched applies the patch as the API server does.
func patched(t rapid.TB, pod *corev1.Pod, sleep int64) *corev1.Pod {
	text := Patch(pod, sleep)
	if text == nil {
		return pod
	}
	patch, err := jsonpatch.DecodePatch(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	before, _ := json.Marshal(pod)
	after, err := patch.Apply(before)
	result := new(corev1.Pod)
	if err != nil || json.Unmarshal(after, result) != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return result
}

func TestAPatchedPodIsValidAndKeepsItsOwnShutdown(t *testing.T) {
	postStart := &corev1.Lifecycle{PostStart: ownHook.PreStop}
	rapid.Check(t, func(t *rapid.T) {
		grace, sleep := rapid.Int64Range(0, 100).Draw(t, "grace"), rapid.Int64Range(1, 400).Draw(t, "sleep")
		pod := newPod(grace, rapid.SliceOfN(rapid.SampledFrom([]*corev1.Lifecycle{nil, nil, postStart, ownHook, sleeps(min(2, grace))}), 1, 3).Draw(t, "hooks")...)
		pod.Spec.InitContainers = []corev1.Container{{Name: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
		if copied := rapid.SampledFrom([]string{"", "500", "-1", "text"}).Draw(t, "copied label"); copied != "" {
			pod.Labels[SleepLabel] = copied
		}

		got := patched(t, pod, sleep)
		if slices.ContainsFunc(pod.Spec.Containers, hasHook) {
			if got != pod {
				t.Fatalf("a pod with its own hook became %+v", got)
			}
			return
		}
		if shortestSleep(got) != sleep || givenSleep(got) != sleep || graceOf(got) != grace+sleep || !reflect.DeepEqual(got.Spec.InitContainers, pod.Spec.InitContainers) {
			t.Fatalf("got %+v", got)
		}
		for i, container := range pod.Spec.Containers {
			if container.Lifecycle != nil && got.Spec.Containers[i].Lifecycle.PostStart == nil {
				t.Fatalf("container %d lost its postStart hook", i)
			}
		}
		if again := Patch(got, sleep+1); again != nil {
			t.Fatalf("a second look gave %s", again)
		}
	})
}

func TestASidecarThatIsAddedLaterSleepsToo(t *testing.T) {
	pod := patched(t, newPod(30, nil), 20)
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "proxy"})
	if got := patched(t, pod, 20); shortestSleep(got) != 20 || graceOf(got) != 50 {
		t.Errorf("got %+v", got.Spec)
	}

	pod.Spec.Containers[1].Lifecycle = ownHook
	if got := patched(t, pod, 20); shortestSleep(got) != 0 || got.Spec.Containers[1].Lifecycle.PreStop.Exec == nil {
		t.Errorf("with a hook of its own: got %+v", got.Spec)
	}
}

func TestANativeSidecarsOwnHookRulesOutTheHandoverButNotTheSleep(t *testing.T) {
	pod := newPod(30, nil)
	pod.Spec.InitContainers = []corev1.Container{{Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways), Lifecycle: ownHook}}
	if got := patched(t, pod, 20); givenSleep(got) != 20 || shortestSleep(got) != 0 {
		t.Errorf("got %+v", got.Spec)
	}
}

func TestAMirrorPodIsLeftAlone(t *testing.T) {
	pod := newPod(30, nil)
	pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	if patch := Patch(pod, 20); patch != nil {
		t.Errorf("got %s", patch)
	}
}

func TestAShorterGracePeriodCutsTheKnownSleep(t *testing.T) {
	deleted := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for grace, want := range map[int64]time.Duration{50: 20 * time.Second, 5: 5 * time.Second} {
		pod := patched(t, newPod(30, nil), 20)
		pod.DeletionGracePeriodSeconds, pod.DeletionTimestamp = &grace, &metav1.Time{Time: deleted.Add(time.Duration(grace) * time.Second)}
		if got := describe(pod).StopsAt.Sub(deleted); got != want {
			t.Errorf("deleted with %d s of grace, it stops after %v, want %v", grace, got, want)
		}
	}
}
