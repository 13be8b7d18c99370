package servicecontroller

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// proxyProtocolAnnotation says, in drain-only mode, that a Service's balancer sends PROXY headers.
const proxyProtocolAnnotation = "lameduck.dev/proxy-protocol"

func (c Config) wantsProxyProtocol(service *corev1.Service) bool {
	if c.Provider == nil {
		wants, _ := providers.ParseBool(service.Annotations[proxyProtocolAnnotation]) // Anything unclear is a no.
		return wants
	}
	plan, _ := providers.PlanFor(c.Provider, service, c.Options.defaults()) // A refused plan wants nothing.
	return plan.ProxyProtocol
}
