package model

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

var clients = []netip.Addr{outsider, netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("192.0.2.7")}

// difference returns one way in which the cloud is not what the cluster asks for.
func (w *world) difference() error {
	services := w.wantedServices()
	resources := w.account.Resources(func(id string) bool { return !w.isForeign(id) })
	if err := w.leftovers(services, resources); err != nil {
		return err
	}
	balancers, entrances := w.account.Report().LoadBalancers, w.account.Entrances()
	for _, s := range services {
		i := slices.IndexFunc(balancers, func(b sim.LoadBalancer) bool { return b.Service == namespace+"/"+s.Name })
		if i < 0 {
			return fmt.Errorf("%s has no balancer", s.UID)
		}
		b := balancers[i]
		if err := cmp.Or(w.differenceInTargets(s, b), differenceInStatus(s, b), w.differenceInFront(s, b, w.tenantOf(s.UID).among(entrances)), w.differenceInSettings(s, resources)); err != nil {
			return fmt.Errorf("%s: %w", s.UID, err)
		}
	}
	return nil
}

// leftovers finds leaks and duplicates.
func (w *world) leftovers(services []*corev1.Service, resources []sim.Resource) error {
	counts := map[string]int{}
	for _, r := range resources {
		counts[r.Kind]++
		if len(services) == 0 || slices.ContainsFunc(w.tenants, func(t *tenant) bool { return t.ended && strings.Contains(r.Marks, string(t.uid)) }) {
			return fmt.Errorf("%s %s has leaked", r.Kind, r.ID)
		}
	}
	for kind, want := range w.cloud.parts(services) {
		if counts[kind] != want {
			return fmt.Errorf("there are %d of %s, want %d", counts[kind], kind, want)
		}
	}
	for _, t := range w.tenants {
		// A provider may wait for a person to say whose the squatter is.
		if s := w.service(t.name); t.ended && t.uid != squattedUID && s != nil && s.UID == t.uid && len(s.Finalizers) > 0 {
			return fmt.Errorf("%s still has %v", t.uid, s.Finalizers)
		}
	}
	return nil
}

func differenceInStatus(s *corev1.Service, b sim.LoadBalancer) error {
	if ingress := ingressOf(s); ingress == "" || ingress != b.Address && ingress != b.Hostname {
		return fmt.Errorf("its status has %q, and its balancer %s %s", ingress, b.Address, b.Hostname)
	}
	if ready := meta.FindStatusCondition(s.Status.Conditions, "LoadBalancerReady"); ready == nil || ready.Reason != "Ready" || ready.ObservedGeneration != s.Generation {
		return fmt.Errorf("its condition is %v", ready)
	}
	return nil
}

func (w *world) differenceInTargets(s *corev1.Service, b sim.LoadBalancer) error {
	states := map[string]sim.TargetState{}
	for _, target := range b.Targets {
		states[target.Node] = target.State
	}
	relieved := slices.ContainsFunc(w.machines, func(m *machine) bool {
		return m.sound() && !m.gone && selects(s, m) && !w.node(m.name).Spec.Unschedulable
	})
	for _, m := range w.machines {
		var want sim.TargetState
		// A node that is no longer selected stays until one that is, and is not leaving, takes over.
		if node := w.node(m.name); !m.gone && !m.condemned && (selects(s, m) || !relieved && states[m.name] != "") {
			switch drained := healthprobe.Condition(node, healthprobe.ConditionDrained); {
			case !node.Spec.Unschedulable && !m.dead:
				want = sim.Healthy
			case !node.Spec.Unschedulable, drained.Reason == healthprobe.ReasonHeldByFloor:
				// A cloud may refuse a stopped machine, and one balancer's floor does not bind another.
				want = states[m.name]
			case drained.Status != corev1.ConditionTrue:
				return fmt.Errorf("the cordoned %s is %s", m.name, drained.Reason)
			}
		}
		if states[m.name] != want {
			return fmt.Errorf("%s is %q, want %q", m.name, states[m.name], want)
		}
		delete(states, m.name)
	}
	if len(states) > 0 || !slices.ContainsFunc(b.Targets, func(t sim.Target) bool { return t.State == sim.Healthy }) {
		return fmt.Errorf("its targets are %v", b.Targets)
	}
	return nil
}

func (w *world) differenceInFront(s *corev1.Service, b sim.LoadBalancer, entrances []sim.Entrance) error {
	probe := sim.Probe{Port: int(probePort(s)), Path: healthprobe.DefaultPath}
	if internal := w.tenantOf(s.UID).internal; b.Probe != probe || b.Internal != internal {
		return fmt.Errorf("its balancer is %+v, want the probe %v and internal %t", b, probe, internal)
	}
	for _, port := range allPorts {
		wanted := portLike(s, port)
		for _, e := range entrances {
			if wanted != nil && carries(e, port) && e.NodePort != 0 && e.NodePort != int(wanted.NodePort) {
				return fmt.Errorf("port %d leads to %d, want %d", port.Port, e.NodePort, wanted.NodePort)
			}
		}
		for _, client := range clients {
			ranges := s.Spec.LoadBalancerSourceRanges
			want := wanted != nil && (len(ranges) == 0 || slices.ContainsFunc(ranges, func(r string) bool { return netip.MustParsePrefix(r).Contains(client) }))
			if got := w.account.admits(s.Name, b.Address, client, port); got != want {
				return fmt.Errorf("port %d admits %v: %t, want %t", port.Port, client, got, want)
			}
		}
	}
	return nil
}

func (w *world) differenceInSettings(s *corev1.Service, resources []sim.Resource) error {
	for _, setting := range w.cloud.settings {
		want := setting.isOn(s) && (setting.applies == nil || setting.applies(s))
		if got := slices.ContainsFunc(resources, func(r sim.Resource) bool {
			return strings.Contains(r.Marks, string(s.UID)) && strings.Contains(r.State, setting.evidence)
		}); got != want {
			return fmt.Errorf("the cloud has %s: %t, want %t", setting.evidence, got, want)
		}
	}
	return nil
}
