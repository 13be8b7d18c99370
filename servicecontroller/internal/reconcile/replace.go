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

// build calls Ensure. If the plan needs another address, it builds the balancer
// anew with consent, and without that says how to give it.
func (r *Reconciler) build(ctx context.Context, service *corev1.Service, plan providers.Plan, h *history) (providers.Status, error) {
	if h.replacing = h.replacing && consents(service); h.replacing {
		if err := r.config.Provider.Delete(ctx, plan.Owner); err != nil {
			return providers.Status{}, err
		}
		h.replacing, h.addressGone = false, true
	}
	ingress := service.Status.LoadBalancer.Ingress
	plan.Published = len(ingress) > 0 && !h.addressGone
	status, err := r.config.Provider.Ensure(ctx, plan)
	if !isAddressChange(err) || len(ingress) == 0 || h.addressGone {
		h.addressGone = h.addressGone && (err != nil || status.Provisioning)
		return status, err
	}
	address := cmp.Or(ingress[0].Hostname, ingress[0].IP)
	if !consents(service) {
		return status, fmt.Errorf("%w. To give up the address and its connections instead, set annotation %s to %q", err, annotation.ReplaceAddress.Name, address)
	}
	r.config.Recorder.Eventf(service, corev1.EventTypeNormal, "ReplacingLoadBalancer", "Giving up %s, as annotation %s allows", address, annotation.ReplaceAddress.Name)
	h.replacing = true
	return r.build(ctx, service, plan, h)
}
