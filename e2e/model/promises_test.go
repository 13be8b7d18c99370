package model

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

// outsider is in none of rangeSets' ranges.
var outsider = netip.MustParseAddr("198.51.100.7")

// checkStep checks what must hold after every write.
func (w *world) checkStep() {
	if !w.watching || w.failure != "" {
		return
	}
	w.checkForeigners()
	entrances := w.account.Entrances()
	for _, t := range w.tenants {
		if !t.ended {
			w.checkTenant(t, t.among(entrances))
		}
	}
}

func (w *world) isForeign(id string) bool {
	_, found := w.foreign[id]
	return found
}

func (w *world) checkForeigners() {
	left := w.account.Resources(w.isForeign)
	for _, r := range left {
		if r != w.foreign[r.ID] {
			w.fail("a foreign resource was changed from %v to %v", w.foreign[r.ID], r)
		}
	}
	if len(left) == len(w.foreign) {
		return
	}
	for id := range w.foreign {
		if !slices.ContainsFunc(left, func(r sim.Resource) bool { return r.ID == id }) {
			w.fail("the foreign resource %s was deleted", id)
		}
	}
}

func (t *tenant) among(entrances []sim.Entrance) []sim.Entrance {
	return slices.DeleteFunc(slices.Clone(entrances), func(e sim.Entrance) bool {
		return !strings.Contains(e.Marks, string(t.uid)) || !strings.Contains(e.Marks, namespace)
	})
}

func carries(e sim.Entrance, port corev1.ServicePort) bool {
	return strings.Contains(e.Protocol, strings.ToLower(string(port.Protocol))) && (e.Port == 0 || e.Port == int(port.Port))
}

func (w *world) checkTenant(t *tenant, entrances []sim.Entrance) {
	const main = "the main port"
	serving := map[string][]string{}
	for _, e := range entrances {
		name := fmt.Sprintf("%s port %d", e.Protocol, e.Port)
		if carries(e, tcp(mainPort)) {
			name = main
		}
		switch had := t.serving[name]; {
		case len(e.Targets) > 0:
			// Machines that the cloud took away stay on the list for a while.
			serving[name] = append(slices.DeleteFunc(slices.Clone(had), func(node string) bool { return !w.justTerminated(node) }), e.Targets...)
		case len(had) > 0 && !slices.ContainsFunc(had, w.justTerminated):
			w.fail("%s of %s had the targets %v, and now has none", name, t.uid, had)
		}
		if t.ingress != "" && t.address == "" {
			t.address = e.Address
		}
		if t.address != "" && e.Address != t.address {
			w.fail("the address of %s changed from %s to %s", t.uid, t.address, e.Address)
		}
		if name == main && w.alwaysConfined(t.name) && w.account.admits(t.name, e.Address, outsider, tcp(mainPort)) {
			w.fail("%s admits %v, which its source ranges never did", t.uid, outsider)
		}
	}
	if t.steady && t.serving[main] != nil && !slices.ContainsFunc(entrances, func(e sim.Entrance) bool { return carries(e, tcp(mainPort)) }) {
		w.fail("%s of %s had targets, and is now closed", main, t.uid)
	}
	t.serving = serving
}

// justTerminated excuses an empty balancer: the removal of its other targets was
// decided while this one served, and may have been in flight or retried since.
func (w *world) justTerminated(node string) bool {
	return time.Since(w.machineNamed(node).terminatedAt) < 2*time.Minute
}

// alwaysConfined covers every Service of that name, since Admits goes by name.
func (w *world) alwaysConfined(name string) bool {
	return !slices.ContainsFunc(w.tenants, func(t *tenant) bool { return t.name == name && !t.confined })
}

// checkStatus sees every status that the controller writes.
func (w *world) checkStatus(s *corev1.Service) {
	t, ingress := w.tenantOf(s.UID), ingressOf(s)
	if t.ended || ingress == t.ingress {
		return
	}
	if t.ingress != "" {
		w.fail("the status of %s changed from %q to %q", t.uid, t.ingress, ingress)
	}
	w.note("  %s is given %s", t.uid, ingress)
	t.ingress = ingress
	w.checkStep()
}

func ingressOf(s *corev1.Service) (text string) {
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		text += ingress.IP + ingress.Hostname
	}
	return text
}
