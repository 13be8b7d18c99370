package admission

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// reviewNode refuses nothing. It makes the hold pod while the cordon is being
// admitted, because a drainer lists the node's pods as soon as that returns.
func (w *Webhooks) reviewNode(ctx context.Context, request *admissionv1.AdmissionRequest) (*metav1.Status, error) {
	if w.HoldPods == nil || ptr.Deref(request.DryRun, false) {
		return nil, nil
	}
	var old, node corev1.Node
	if err := errors.Join(json.Unmarshal(request.OldObject.Raw, &old), json.Unmarshal(request.Object.Raw, &node)); err != nil {
		return nil, err
	}
	_, was := healthprobe.Departure(&old, w.Signals)
	_, is := healthprobe.Departure(&node, w.Signals)
	// With a new signal, a Drained on the Node can only be left from the last one.
	if is == healthprobe.RankNone || !isReady(&node) || was != healthprobe.RankNone && isDrained(&node) {
		return nil, nil
	}
	services, err := w.Services.List(labels.Everything())
	if !slices.ContainsFunc(services, w.Balances) {
		return nil, err
	}
	return nil, w.HoldPods.Create(ctx, node.Name)
}
