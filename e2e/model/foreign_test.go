package model

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/internal/detour"
	"github.com/lameduck-lb/lameduck/providers"
)

// ghostUID is of no Service. Look-alikes bear its name or its marks, never both.
const ghostUID = "uid-0-ghost"

// handWrite is a person's call.
type handWrite struct{ method, path, body string }

// digest is how the providers shorten text for a name.
func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// plantForeigners fills the account with what the controller must leave alone.
func (w *world) plantForeigners() {
	w.plantNeighbour()
	for _, write := range w.cloud.lookAlikes {
		request, err := http.NewRequestWithContext(context.Background(), write.method, "http://"+apiHost+write.path, strings.NewReader(write.body))
		must(err)
		request.Header.Set("Content-Type", "application/json")
		if !strings.HasPrefix(write.body, "{") {
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}
		if answer := w.serve(w.read(request)); answer.status >= http.StatusMultipleChoices {
			panic(fmt.Sprintf("planting %v: %s", write, answer.body))
		}
		time.Sleep(3 * time.Second)
	}
	w.locked(func() {
		w.watching, w.foreign, w.trace, w.start = true, map[string]sim.Resource{}, nil, time.Now()
		clear(w.answers)
		for _, r := range w.account.Resources(func(string) bool { return true }) {
			w.foreign[r.ID] = r
		}
	})
}

// plantNeighbour builds another cluster's balancer, for a Service with the same
// UID as our first, as after a restore from a backup.
func (w *world) plantNeighbour() {
	life, kill := context.WithCancel(context.Background())
	defer kill()
	ctx := detour.With(life, wire{w, life, kill})
	provider := w.provider(ctx, cluster+"-2")
	port := tcp(mainPort)
	port.NodePort = 32000
	plan, err := providers.PlanFor(provider, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "neighbour", Name: "web", UID: firstUID},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{port}},
	}, providers.Defaults{Probe: healthprobe.Probe{Port: healthprobe.DefaultPort, Path: healthprobe.DefaultPath}, DrainTimeout: time.Minute})
	must(err)
	for status := (providers.Status{Provisioning: true}); status.Provisioning; time.Sleep(time.Minute) {
		status, err = provider.Ensure(ctx, plan)
		must(err)
	}

	target := providers.Target{}
	target.Addresses = append(target.Addresses, w.cloud.nodeAddress(200))
	identity, err := w.account.launch("neighbour", target.Addresses[0], 0)
	must(err)
	target.Instance, err = provider.Instance(identity.ProviderID)
	must(err)
	must(provider.SetTargets(ctx, plan.Owner, []providers.Target{target}))
	time.Sleep(2 * time.Minute)
}
