package failover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
)

const (
	// podReason is on the Ready condition of a marked pod. The chart's admission policy allows no other.
	podReason = "LameduckFailover"
	// markTimeout keeps a slow API server from taking marks long after the evidence.
	markTimeout   = 5 * time.Second
	parallelCalls = 32
)

// failOver marks the pods of a dead node. It reports false if it has changed nothing and may be tried again.
func (f *Failover) failOver(ctx context.Context, dead conviction, silent sets.Set[string]) bool {
	ctx, cancel := context.WithTimeout(ctx, markTimeout)
	defer cancel()
	pods, err := f.readPods(ctx, dead.node, silent)
	if err != nil {
		f.emit(ctx, event{dead.node, reasonFailed, fmt.Sprintf("The node is dead, but its pods could not be read: %v", err)})
		return false
	}
	evidence := fmt.Sprintf("Neither the controller on %s nor the agent on %s can reach %s", f.config.OwnNode, dead.witness, dead.node)
	mark := func(_ int, pod *corev1.Pod) error { return f.markPod(ctx, pod, evidence) }
	marked := len(pods.endpoints) + len(pods.others)
	if err := errors.Join(each(pods.endpoints, mark), each(pods.others, mark)); err != nil {
		f.emit(ctx, event{dead.node, reasonFailed, fmt.Sprintf("The node is dead, but not all of its pods could be marked: %v", err)})
	} else if marked > 0 {
		f.emit(ctx, event{dead.node, reasonMarked, fmt.Sprintf("%s: marked %d of its pods not ready", evidence, marked)})
	}
	if len(pods.spared) > 0 {
		f.emit(ctx, event{dead.node, reasonSpared, fmt.Sprintf("Left %d of the node's pods ready, as the last endpoints of %s", len(pods.spared), strings.Join(pods.lastOf, ", "))})
	}
	f.annotate(ctx, []change{{dead.node, failedOverAnnotation, ptr.To(time.Now().UTC().Format(time.RFC3339))}})
	return true
}

// readPods asks the API server, since a stale cache could hide that a pod is its Service's last.
func (f *Failover) readPods(ctx context.Context, node string, silent sets.Set[string]) (triage, error) {
	pods, err := f.config.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx,
		metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return triage{}, err
	}
	namespaces := sets.New[string]()
	for i := range pods.Items {
		namespaces.Insert(pods.Items[i].Namespace)
	}
	found := make([][]discoveryv1.EndpointSlice, len(namespaces))
	if err := each(sets.List(namespaces), func(i int, namespace string) error {
		list, err := f.config.Client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{})
		if err == nil {
			found[i] = list.Items
		}
		return err
	}); err != nil {
		return triage{}, err
	}
	return sortPods(pods.Items, slices.Concat(found...), silent), nil
}

func (f *Failover) markPod(ctx context.Context, pod *corev1.Pod, evidence string) error {
	// The UID protects a successor of the same name on another node.
	patch, err := json.Marshal(corev1apply.Pod(pod.Name, pod.Namespace).WithUID(pod.UID).WithStatus(corev1apply.PodStatus().WithConditions(
		corev1apply.PodCondition().WithType(corev1.PodReady).WithStatus(corev1.ConditionFalse).
			WithReason(podReason).WithMessage(evidence).WithLastTransitionTime(metav1.Now()))))
	if err != nil {
		return err
	}
	return retry.OnError(retry.DefaultBackoff, func(err error) bool { return !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) }, func() error {
		_, err := f.config.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

// each makes one API call for every item, several at a time, and returns the first error.
func each[T any](items []T, call func(int, T) error) error {
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for i, item := range items {
		calls.Go(func() error { return call(i, item) })
	}
	return calls.Wait()
}
