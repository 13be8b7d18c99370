package servicecontroller

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/claim"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/drain"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/rollout"
)

// plainService asks nothing of a cloud but the operator's defaults.
var plainService = &corev1.Service{
	ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "sample", UID: "sample"},
	Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: 80, NodePort: 30080}}},
}

// balancers answers from plans alone, so that a standby replica can too, and
// before a Service's balancer is built.
func (c Config) balancers() rollout.Balancers {
	if c.Provider == nil {
		timing := c.Options.foreign().Timing()
		return rollout.Balancers{Has: drain.HasForeignBalancer, Timing: func(*corev1.Service) providers.Timing { return timing }}
	}
	return rollout.Balancers{
		Has: func(service *corev1.Service) bool {
			standing := claim.Of(service, c.Options.DefaultLoadBalancer)
			return standing == claim.Ours || standing == claim.Contested
		},
		Timing: func(service *corev1.Service) providers.Timing {
			plan, err := providers.PlanFor(c.Provider, service, c.Options.defaults())
			if err != nil {
				// The balancer may well serve while an edit is refused.
				plan, _ = providers.PlanFor(c.Provider, plainService, c.Options.defaults())
			}
			return plan.Timing
		},
	}
}

func (c Config) wishes(service *corev1.Service) (wishes drain.Wishes, accepted bool) {
	if c.Provider == nil {
		wishes.ProxyProtocol, _ = annotation.ProxyProtocol.Of(service.Annotations)
		return wishes, true
	}
	if percent, found := annotation.FloorPercent.Of(service.Annotations); found {
		wishes.FloorPercent = new(int(percent))
	}
	wishes.DrainTimeout = c.drainTimeout(service)
	plan, err := providers.PlanFor(c.Provider, service, c.Options.defaults())
	wishes.NodeSelector, wishes.ProxyProtocol = plan.NodeSelector, plan.ProxyProtocol
	if err != nil {
		wishes.NodeSelector = c.salvageSelector(service)
	}
	return wishes, err == nil
}

// salvageSelector has each annotation of a refused Service planned alone, so
// that a mistake in another does not put every node behind its balancer.
func (c Config) salvageSelector(service *corev1.Service) string {
	r := annotation.NewReader(service.Annotations)
	if annotation.NodeSelector.In(r); len(r.Mistakes) > 0 {
		return drain.UnreadableSelector
	}
	var selectors []string
	for _, name := range slices.Sorted(maps.Keys(service.Annotations)) {
		alone := *plainService
		alone.Annotations = map[string]string{name: service.Annotations[name]}
		if plan, _ := providers.PlanFor(c.Provider, &alone, c.Options.defaults()); plan.NodeSelector != "" {
			selectors = append(selectors, plan.NodeSelector)
		}
	}
	return strings.Join(selectors, ",")
}

func (c Config) drainTimeout(service *corev1.Service) time.Duration {
	if timeout, found := annotation.DrainTimeout.Of(service.Annotations); found && c.Provider != nil {
		return timeout
	}
	return c.Options.DrainTimeout
}
