package reconcile

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/claim"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/drain"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/probecheck"
)

// attempt is one try at building a plan.
type attempt struct {
	plan   providers.Plan
	status providers.Status
	err    error
	// present is set once the balancer has been seen since, so that going
	// missing is told from not having shown up yet.
	present bool
	// addressGone says that the address in the Service's status has been given up.
	addressGone bool
	// probe is the one that was built, and objection why it is not the plan's.
	probe     probecheck.Probe
	objection string
	// cause is why no node passed it, as of causeAt.
	cause   string
	causeAt time.Time
}

// overtakenBy is true once the balancer has gone, or the probe that it kept has stopped passing.
func (a *attempt) overtakenBy(health drain.Health) bool {
	return a.present && health == drain.HealthMissing || a.objection != "" && health == drain.HealthFailing && time.Since(a.causeAt) >= causeLife
}

// provide gives the Service its balancer, and says how that went.
func (r *Reconciler) provide(ctx context.Context, service *corev1.Service) error {
	owner := providers.OwnerOf(service)
	h := r.historyOf(owner)
	h.rival, h.deleting = "", false

	plan, err := providers.PlanFor(r.config.Provider, service, r.config.Defaults)
	if err != nil {
		h.ensured = nil
		return r.report(ctx, service, &attempt{err: err}, drain.HealthUnknown)
	}
	if !claim.Finalized(service) {
		// The watch brings the Service back, once the drain loop can see it too.
		return r.patch(ctx, service, func(s *corev1.Service) { s.Finalizers = append(s.Finalizers, claim.Finalizer) })
	}

	health := r.config.Targets.Health(owner)
	edited := h.ensured == nil || !reflect.DeepEqual(h.ensured.plan, plan)
	if edited || h.ensured.overtakenBy(health) || r.isDue(h) {
		if edited {
			r.cloudBackoff.Forget(owner)
			r.announce(service, plan, h.ensured == nil)
		}
		r.ensure(ctx, service, plan, h)
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil
		}
	} else if health != drain.HealthUnknown && health != drain.HealthMissing {
		h.ensured.present = true
	}
	if health == drain.HealthFailing {
		r.diagnose(ctx, h.ensured)
	}
	if h.ensured.status.Provisioning {
		r.queue.Hurry(owner, time.Until(h.due))
	} else {
		r.queue.AddAfter(owner, time.Until(h.due))
	}
	return r.report(ctx, service, h.ensured, health)
}

// announce keeps quiet about a working balancer that is merely new to this process.
func (r *Reconciler) announce(service *corev1.Service, plan providers.Plan, firstSight bool) {
	if !firstSight || !meta.IsStatusConditionTrue(service.Status.Conditions, claim.ConditionReady) {
		r.config.Recorder.Event(service, corev1.EventTypeNormal, "EnsuringLoadBalancer", "Ensuring load balancer")
	}
	for _, warning := range plan.Warnings {
		r.config.Recorder.Event(service, corev1.EventTypeWarning, "SettingIgnored", warning)
	}
}

// ensure calls the cloud, and records the result and when to call again.
func (r *Reconciler) ensure(ctx context.Context, service *corev1.Service, plan providers.Plan, h *history) {
	owner := plan.Owner
	wasPresent := h.ensured != nil && h.ensured.present && r.config.Targets.Health(owner) != drain.HealthMissing
	h.owns = true
	var status providers.Status
	safe, objection, err := r.guardProbe(ctx, service, plan)
	if err == nil {
		status, err = r.build(ctx, service, safe, h)
	}
	if errors.Is(err, providers.ErrInProgress) {
		status, err = providers.Status{Provisioning: true}, nil
	}
	for _, warning := range status.Warnings {
		if h.ensured == nil || !slices.Contains(h.ensured.status.Warnings, warning) {
			r.config.Recorder.Event(service, corev1.EventTypeWarning, "CloudSettingUnsafe", warning)
		}
	}
	h.needsTurn = false
	h.ensured = &attempt{plan: plan, status: status, err: err, present: wasPresent, probe: probeOf(safe), objection: objection, addressGone: h.addressGone}
	r.config.Targets.Refresh(owner)

	if err != nil || objection != "" && !status.Provisioning {
		h.due = time.Now().Add(wait.Jitter(r.cloudBackoff.When(owner), 0.2))
		return
	}
	r.cloudBackoff.Forget(owner)
	h.due = time.Now().Add(wait.Jitter(r.config.RepairPeriod, 0.2))
	if h.needsTurn = !status.Provisioning; status.Provisioning {
		h.due = time.Now().Add(progressPoll)
	}
}
