package moto

import (
	"net/netip"
	"testing"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestABalancerIsCreatedUpdatedAndDeleted(t *testing.T) {
	a, spec := newAccount(t), service("web", web, dns)
	before := a.holdings()

	status := a.serve(spec, "node-a", "node-b")
	created := a.balancer()
	equal(t, "balancer", []string{string(created.Type), string(created.Scheme), *created.DNSName}, []string{"network", "internet-facing", status.Ingress[0].Hostname})
	equal(t, "subnets", a.subnets(), []string{"public-a", "public-b"})
	equal(t, "forwarding", a.forwarding(), []string{"TCP 80 to TCP [node-a:30080 node-b:30080]", "UDP 53 to UDP [node-a:30053 node-b:30053]"})
	equal(t, "probes", []string{a.probe(80), a.probe(53)}, []string{"HTTP :10256/healthz", "HTTP :10256/healthz"})
	equal(t, "clients", a.admitted(created.SecurityGroups...), []string{"tcp 80-80 from 0.0.0.0/0", "udp 53-53 from 0.0.0.0/0"})
	equal(t, "the nodes admit", []bool{a.reachesNodes("tcp", 30080), a.reachesNodes("udp", 30053), a.reachesNodes("tcp", 10256), a.reachesNodes("tcp", 22)}, []bool{true, true, true, false})
	equal(t, "resets", a.groupAttributes(80)["target_health_state.unhealthy.connection_termination.enabled"], "false")
	equal(t, "observed", must(a.provider.Observe(t.Context(), spec.Owner)).Targets,
		map[providers.Instance]providers.Health{a.nodes["node-a"].Instance: providers.Healthy, a.nodes["node-b"].Instance: providers.Healthy})

	spec.Ports = []providers.Port{web, secure}
	spec.SourceRanges = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	spec.Local, spec.Probe = true, healthprobe.Probe{Port: 31000, Path: healthprobe.DefaultPath}
	spec = annotated(spec, "cross-zone-load-balancing-enabled", "true", "proxy-protocol", "*")
	a.serve(spec, "node-b")
	equal(t, "the balancer after the update", a.balancer().LoadBalancerArn, created.LoadBalancerArn)
	equal(t, "forwarding after the update", a.forwarding(), []string{"TCP 80 to TCP [node-b:30080]", "TCP 443 to TCP [node-b:30443]"})
	equal(t, "probes after the update", []string{a.probe(80), a.probe(443)}, []string{"HTTP :31000/healthz", "HTTP :31000/healthz"})
	equal(t, "clients after the update", a.admitted(a.balancer().SecurityGroups...), []string{"tcp 80-80 from 192.0.2.0/24", "tcp 443-443 from 192.0.2.0/24"})
	equal(t, "attributes after the update",
		[]string{a.balancerAttributes()["load_balancing.cross_zone.enabled"], a.groupAttributes(80)["proxy_protocol_v2.enabled"]}, []string{"true", "true"})

	a.delete(spec)
	equal(t, "what is left", a.holdings(), before)
}

func TestANewProviderFindsWhatTheLastOneMade(t *testing.T) {
	a, spec := newAccount(t), service("inner", web)
	spec.Internal = new(true)
	before := a.holdings()
	a.serve(spec, "node-a")
	equal(t, "placement", append(a.subnets(), string(a.balancer().Scheme)), []string{"private-a", "private-b", "internal"})
	made := a.holdings()

	a.restart()
	equal(t, "owners", must(a.provider.List(t.Context())), []providers.Owner{spec.Owner})
	a.serve(spec, "node-b")
	equal(t, "holdings", a.holdings(), made)
	equal(t, "forwarding", a.forwarding(), []string{"TCP 80 to TCP [node-b:30080]"})

	a.restart()
	a.delete(spec)
	equal(t, "owners at the end", must(a.provider.List(t.Context())), nil)
	equal(t, "what is left", a.holdings(), before)
}
