package reconcile

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/claim"
)

// sweepPeriodically finds the resources of Services that went while no
// controller watched and no finalizer held them. An owner must be missing from
// two sweeps in a row, and from the API server itself, before it loses anything.
func (r *Reconciler) sweepPeriodically(ctx context.Context) {
	suspects := sets.New[providers.Owner]()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		owners, err := r.config.Provider.List(ctx)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot look for orphaned load balancers")
			return
		}
		earlier := suspects
		suspects = sets.New[providers.Owner]()
		for _, owner := range owners {
			if service := r.lookUp(owner); service != nil && stillWanted(service) {
				continue
			}
			suspects.Insert(owner)
			if earlier.Has(owner) && r.confirmOrphan(ctx, owner) {
				r.mu.Lock()
				r.orphans.Insert(owner)
				r.mu.Unlock()
				r.Enqueue(owner)
			}
		}
	}, r.config.RepairPeriod)
}

// stillWanted ignores the mode, so that a changed flag deletes no balancer.
func stillWanted(service *corev1.Service) bool { return claim.Of(service, true) != claim.None }

func (r *Reconciler) confirmOrphan(ctx context.Context, owner providers.Owner) bool {
	if owner.Name == "" {
		services, err := r.config.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		return err == nil && !slices.ContainsFunc(services.Items, func(s corev1.Service) bool { return s.UID == owner.UID })
	}
	service, err := r.config.Client.CoreV1().Services(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && (service.UID != owner.UID || !stillWanted(service))
}

// takeOrphan reports, once, that the sweep has given up on the owner.
func (r *Reconciler) takeOrphan(owner providers.Owner) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.orphans.Delete(owner)
	return r.orphans.Has(owner)
}
