package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

func isAddressChange(err error) bool {
	mistake, found := errors.AsType[*providers.Error](err)
	return found && mistake.Reason == providers.ReasonAddressChangeRefused
}

// consents is true while the annotation names the Service's present address, so
// that consent which is left in a manifest covers no later change.
func consents(service *corev1.Service) bool {
	named, _ := annotation.ReplaceAddress.Of(service.Annotations)
	return named != "" && slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(ingress corev1.LoadBalancerIngress) bool {
		return strings.EqualFold(named, ingress.IP) || strings.EqualFold(strings.TrimSuffix(named, "."), ingress.Hostname)
	})
}

// replace answers an edit that needs another address: with consent it builds the
// balancer anew, and without it says how to give that.
func (r *Reconciler) replace(ctx context.Context, service *corev1.Service, plan providers.Plan, refusal error) (providers.Status, error) {
	ingress := service.Status.LoadBalancer.Ingress
	if len(ingress) == 0 {
		return providers.Status{}, refusal
	}
	address := cmp.Or(ingress[0].Hostname, ingress[0].IP)
	if !consents(service) {
		return providers.Status{}, fmt.Errorf("%w. To give up the address and its connections instead, set annotation %s to %q",
			refusal, annotation.ReplaceAddress.Name, address)
	}
	r.config.Recorder.Eventf(service, corev1.EventTypeNormal, "ReplacingLoadBalancer", "Giving up %s, as annotation %s allows", address, annotation.ReplaceAddress.Name)
	if err := r.config.Provider.Delete(ctx, plan.Owner); err != nil {
		return providers.Status{}, err
	}
	return r.config.Provider.Ensure(ctx, plan)
}
