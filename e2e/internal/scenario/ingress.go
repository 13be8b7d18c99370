package scenario

import (
	"fmt"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
)

// These scenarios run no ingress controller. The test application stands in for
// each, and shuts down as its manifests do. With Lameduck they follow the recipe
// in docs/rollouts.md; the baseline is the manifest as shipped.

// LikeIngressNginx has a hook that quits at once.
var LikeIngressNginx = Scenario{
	Name:    "like-ingress-nginx",
	Summary: "roll a stand-in for ingress-nginx, whose hook first waits as the Service's condition says",
	Long:    true,
	Play:    func(d *Driver) load.Result { return d.followAdvice() },
}

// LikeEnvoyGateway has a hook that fails readiness at once, and listens on.
var LikeEnvoyGateway = Scenario{
	Name:    "like-envoy-gateway",
	Summary: "the same for Envoy Gateway, whose hook fails its readiness",
	Long:    true,
	Play:    func(d *Driver) load.Result { return d.followAdvice("-unready=10s") },
}

// LikeIstio is under Local, since its own 5 s are enough under Cluster.
var LikeIstio = Scenario{
	Name:    "like-istio",
	Summary: "under Local, roll a stand-in for an Istio gateway, which has no hook and drains for 5 s",
	Play: func(d *Driver) load.Result {
		return d.moveOnlyReplica(Local, noPreStop, probesReadiness, func(app *App) { app.container().Args = []string{"-linger=5s"} })
	},
}

// LikeTraefik fails its readiness and stops listening on SIGTERM.
var LikeTraefik = Scenario{
	Name:    "like-traefik",
	Summary: "under Cluster, restart a stand-in for Traefik, which has no hook, three times",
	Long:    true,
	Play: func(d *Driver) load.Result {
		traffic := d.deployGracefully(noPreStop, probesReadiness, replicas(2))
		for range 3 {
			d.restart("deployment/web")
		}
		return traffic.finishRollout()
	},
}

func probesReadiness(app *App) { app.container().ReadinessProbe.HTTPGet.Path = "/ready" }

func hook(flags ...string) func(*App) {
	command := append(append([]string{"/lab-app"}, flags...), "hook")
	return func(app *App) {
		app.container().Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}}
	}
}

var advice = regexp.MustCompile(`stay Ready and listening for (\d+) seconds.*minReadySeconds to (\d+)`)

// followAdvice moves one replica that has its own hook.
func (d *Driver) followAdvice(hookFlags ...string) load.Result {
	d.optIn()
	edits := []func(*App){Local, replicas(1), probesReadiness, hook(hookFlags...)}
	service := d.Deploy(edits...)
	if !d.Lab.Options.Stock {
		stay, admit := service.advice()
		edits = append(edits, hook(append(hookFlags, fmt.Sprintf("-delay=%ds", stay))...), func(app *App) {
			app.Deployment.Spec.MinReadySeconds = int32(admit)
			app.Deployment.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(stay + corev1.DefaultTerminationGracePeriodSeconds))
		})
		// The old pod does not wait. Were its node left empty, the balancer would still be using it as the load began.
		d.Apply(append(edits, on(service.PodNodes()[0]))...).settle()
	}
	return service.loadEveryPod().moveAway(edits)
}

// advice returns the seconds that the Service's condition asks for.
func (s *Service) advice() (stay, admit int) {
	var found []string
	s.driver.WaitUntil("Service "+s.Name+" says what its pods need", func() bool {
		if condition := meta.FindStatusCondition(s.Object().Status.Conditions, "GracefulRollout"); condition != nil {
			found = advice.FindStringSubmatch(condition.Message)
		}
		return found != nil
	})
	// The pattern admits only digits.
	stay, _ = strconv.Atoi(found[1])
	admit, _ = strconv.Atoi(found[2])
	s.driver.note("lameduck", "asks that pods stay Ready for %d s, with minReadySeconds: %d", stay, admit)
	return stay, admit
}
