package conformance

import (
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

func publicBalancerServes(f *fixture) {
	spec := service("shop", web, dns)
	status := f.serve(spec, "node1", "node2")
	if len(status.Ingress) == 0 {
		f.Error("the status has no address")
	}
	for _, ingress := range status.Ingress {
		if (ingress.IP == "") == (ingress.Hostname == "") || (ingress.IP == "") != (ingress.IPMode == nil) {
			f.Errorf("ingress %+v must be a hostname, or an IP with an ipMode", ingress)
		}
	}
	if b := f.balancer(spec); b.Internal || b.ProbePort != healthprobe.DefaultPort || b.ProbePath != healthprobe.DefaultPath {
		f.Errorf("got %+v, want a public balancer with the default probe", b)
	}
	f.wantAdmitted(spec, outsider, true, web, dns)
	f.wantAdmitted(spec, outsider, false, tls)
	f.wantOwners(spec)
}

func internalBalancerIsInternal(f *fixture) {
	spec := service("shop", web)
	spec.Internal = new(true)
	f.serve(spec, "node1")
	if !f.balancer(spec).Internal {
		f.Error("the balancer is public")
	}
}

func localServiceIsProbedOnItsOwnPort(f *fixture) {
	spec := service("shop", dns)
	spec.Local, spec.Probe.Port = true, 31999
	f.serve(spec, "node1", "node2")
	f.cloud.SetProbeAnswer("node1", healthprobe.DefaultPort, false)
	f.cloud.SetProbeAnswer("node2", spec.Probe.Port, false)
	f.await(spec, health{"node1": providers.Healthy, "node2": providers.Unhealthy})
}

func planningListsEveryMistake(f *fixture) {
	cost := f.cost(func() {
		plan, err := f.provider.Plan(service("shop", web))
		f.must(err)
		if plan.Internal == nil || plan.Probe.Interval <= 0 || plan.Probe.HealthyThreshold < 1 || plan.Probe.UnhealthyThreshold < 2 {
			f.Errorf("the plan lacks defaults: %+v", plan)
		}

		bad := service("shop", web)
		bad.Probe.Interval, bad.Probe.Path = time.Millisecond, "no slash"
		_, err = f.provider.Plan(bad)
		f.wantReason(err, providers.ReasonInvalidService)
		if !strings.Contains(err.Error(), "interval") || !strings.Contains(err.Error(), "path") {
			f.Errorf("%q does not name both the interval and the path", err)
		}
		if _, err := f.provider.Instance("kind://docker/kind/worker"); err == nil {
			f.Error("a foreign providerID was accepted")
		}
	})
	if cost != (Usage{}) {
		f.Errorf("planning cost %+v", cost)
	}
}

func unchangedServiceCostsNoWrites(f *fixture) {
	spec := service("shop", web, dns)
	spec.ClientIPAffinity, spec.SourceRanges = true, ranges("192.0.2.0/24", "198.51.100.0/24")
	status := f.serve(spec, "node1", "node2")
	for name, process := range map[string]*fixture{"warm": f, "cold": f.restarted(clusterName)} {
		cost := f.cost(func() {
			if again := process.serve(spec, "node1", "node2"); !reflect.DeepEqual(again, status) {
				f.Errorf("%s: the status went from %+v to %+v", name, status, again)
			}
			process.setTargets(spec, f.targets("node1", "node2"))
		})
		if cost.Writes != 0 {
			f.Errorf("%s: %d writes", name, cost.Writes)
		}
	}
	if cost := f.cost(func() { f.setTargets(spec, f.targets("node2", "node1")) }); cost != (Usage{}) {
		f.Errorf("setting the same targets cost %+v", cost)
	}
}

// An edit changes a Service that has the ports web and tls.
type edit func(*providers.Spec)

var edits = map[string]edit{
	"adding a port":        func(s *providers.Spec) { s.Ports = append(s.Ports, dns) },
	"removing a port":      func(s *providers.Spec) { s.Ports = s.Ports[:1] },
	"replacing every port": func(s *providers.Spec) { s.Ports = []providers.Port{dns} },
	"renumbering a port":   func(s *providers.Spec) { s.Ports[0].Port = 8080 },
	"swapping two ports":   func(s *providers.Spec) { s.Ports[0].Port, s.Ports[1].Port = tls.Port, web.Port },
	"a new protocol":       func(s *providers.Spec) { s.Ports[0].Protocol = corev1.ProtocolUDP },
	"a new node port":      func(s *providers.Spec) { s.Ports[0].NodePort = 31080 },
	"an unusual node port": func(s *providers.Spec) { s.Ports[0].NodePort = 20080 },
	"a switch to Local":    func(s *providers.Spec) { s.Local, s.Probe.Port = true, 31999 },
	"a new probe": func(s *providers.Spec) {
		s.Probe.Port, s.Probe.Path, s.Probe.Interval = 10300, "/ready", 10*time.Second
	},
	"new source ranges":     func(s *providers.Spec) { s.SourceRanges = ranges("192.0.2.0/24") },
	"turning on affinity":   func(s *providers.Spec) { s.ClientIPAffinity = true },
	"another drain timeout": func(s *providers.Spec) { s.DrainTimeout = time.Minute },
}

// keepsTheAddress makes the edit, and then undoes it after a restart.
func (e edit) keepsTheAddress(f *fixture) {
	original, edited := service("shop", web, tls), service("shop", web, tls)
	e(&edited)
	status, address := f.serve(original, "node1", "node2"), f.balancer(original).Address

	change := func(f *fixture, from, to providers.Spec) {
		if got := f.serve(to, "node1", "node2"); !reflect.DeepEqual(got, status) {
			f.Errorf("the status went from %+v to %+v", status, got)
		}
		if b := f.balancer(to); b.Address != address || b.ProbePort != to.Probe.Port || b.ProbePath != to.Probe.Path {
			f.Errorf("got %+v, want address %s and probe %+v", b, address, to.Probe)
		}
		f.wantAdmitted(to, insider, true, to.Ports...)
		f.wantAdmitted(to, insider, false, slices.DeleteFunc(slices.Clone(from.Ports), func(old providers.Port) bool {
			return slices.ContainsFunc(to.Ports, func(p providers.Port) bool { return p.Port == old.Port && p.Protocol == old.Protocol })
		})...)
		f.wantPorts(to, f.await(to, health{"node1": providers.Healthy, "node2": providers.Healthy}))
	}
	change(f, original, edited)
	change(f.restarted(clusterName), edited, original)
	f.must(f.tryDelete(original))
	f.wantNoResources()
}

func (f *fixture) wantPorts(spec providers.Spec, observation providers.Observation) {
	f.Helper()
	var want []int32
	if _, passthrough := f.provider.(providers.Passthrough); !passthrough {
		for _, port := range spec.Ports {
			want = append(want, port.NodePort)
		}
	}
	slices.Sort(want)
	if got := slices.Sorted(slices.Values(observation.NodePorts)); !slices.Equal(got, want) || observation.ProbePort != spec.Probe.Port {
		f.Errorf("observed node ports %v and probe port %d, want %v and %d", got, observation.ProbePort, want, spec.Probe.Port)
	}
}

func schemeChangeIsRefused(f *fixture) {
	spec := service("shop", web)
	f.serve(spec, "node1")
	before := f.balancer(spec)

	edited := service("shop", tls)
	edited.Internal, edited.SourceRanges = new(true), ranges("192.0.2.0/24")
	for _, process := range []*fixture{f, f.restarted(clusterName)} {
		_, err := process.tryEnsure(edited)
		f.wantReason(err, providers.ReasonAddressChangeRefused)
		f.wantPorts(spec, process.await(spec, health{"node1": providers.Healthy}))
	}
	if after := f.balancer(spec); !reflect.DeepEqual(after, before) {
		f.Errorf("the balancer went from %+v to %+v", before, after)
	}
	f.wantAdmitted(spec, insider, true, web)
	f.wantAdmitted(spec, outsider, false, web)
}

func refusedSchemeChangeOpensNothing(f *fixture) {
	spec := service("shop", web)
	spec.SourceRanges = ranges("192.0.2.0/24")
	f.serve(spec, "node1")

	spec.Internal, spec.SourceRanges = new(true), ranges("0.0.0.0/0")
	_, err := f.tryEnsure(spec)
	f.wantReason(err, providers.ReasonAddressChangeRefused)
	f.wantAdmitted(spec, insider, true, web)
	f.wantAdmitted(spec, outsider, false, web)
}

func sourceRangesAdmitOnlyTheirClients(f *fixture) {
	spec, open := service("shop", web, dns), service("open", providers.Port{Protocol: corev1.ProtocolTCP, Port: 80, NodePort: 31080})
	f.serve(open, "node1")
	for _, step := range []struct {
		ranges            []string
		insider, outsider bool
	}{
		{[]string{"192.0.2.0/24"}, true, false},
		{[]string{"203.0.113.0/24"}, false, true},
		{nil, false, false},
		{[]string{"0.0.0.0/0"}, true, true},
		{[]string{"192.0.2.10/32", "198.51.100.0/24"}, true, false},
	} {
		spec.SourceRanges = ranges(step.ranges...)
		f.serve(spec, "node1")
		f.wantAdmitted(spec, insider, step.insider, web, dns)
		f.wantAdmitted(spec, outsider, step.outsider, web, dns)
		f.wantAdmitted(open, outsider, true, open.Ports...)
	}
}
