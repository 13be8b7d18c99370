package gcp

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

func shopSpec(edit func(*providers.Spec)) providers.Spec {
	spec := providers.Spec{
		Owner: shop, Ports: []providers.Port{{Protocol: corev1.ProtocolTCP, Port: 80}}, Families: []corev1.IPFamily{corev1.IPv4Protocol},
		SourceRanges: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}, Probe: healthprobe.Probe{Port: healthprobe.DefaultPort},
	}
	edit(&spec)
	return spec
}

func annotated(pairs ...string) func(*providers.Spec) {
	return func(s *providers.Spec) {
		s.Annotations = map[string]string{}
		for i := 0; i < len(pairs); i += 2 {
			s.Annotations[pairs[i]] = pairs[i+1]
		}
	}
}

func standardDualStack(required bool) func(*providers.Spec) {
	return func(s *providers.Spec) {
		annotated(annotation.GCPTier.Name, "standard")(s)
		s.Families, s.RequireAllFamilies = allFamilies, required
	}
}

func TestMistakesInAServiceAreNamed(t *testing.T) {
	for mention, edit := range map[string]func(*providers.Spec){
		"where Google Cloud sends its probes":               func(s *providers.Spec) { s.Ports[0].Port = s.Probe.Port },
		"use TCP or UDP":                                    func(s *providers.Spec) { s.Ports[0].Protocol = corev1.ProtocolSCTP },
		"spec.ports is empty":                               func(s *providers.Spec) { s.Ports = nil },
		"unhealthy threshold is 1":                          func(s *providers.Spec) { s.Probe.UnhealthyThreshold = 1 },
		"interval is 1.5s":                                  func(s *providers.Spec) { s.Probe.Interval = 1500 * time.Millisecond },
		`loadBalancerIP is "mine"`:                          func(s *providers.Spec) { s.RequestedIP = "mine" },
		`loadBalancerIP is "2001:db8::"`:                    func(s *providers.Spec) { s.RequestedIP = "2001:db8::" },
		`"Internal" or "External"`:                          annotated(annotation.GCPType.Name, "Internl"),
		"for a public one":                                  annotated(annotation.GCPType.Name, "External", annotation.GCPOldType.Name, "internal"),
		`"true" or "false"`:                                 annotated(annotation.GCPGlobalAccess.Name, "global"),
		"the name of a subnet":                              annotated(annotationSubnet, "../networks"),
		"so remove one":                                     annotated(annotationSubnet, "a", annotation.GCPInternalSubnet.Name, "b"),
		"not their IPs":                                     annotated(annotationAddresses, "192.0.2.1"),
		`"pods-per-node"`:                                   annotated(annotation.GCPWeighted.Name, "true"),
		`"Premium" or "Standard"`:                           annotated(annotation.GCPTier.Name, "gold"),
		"has 3 entries":                                     annotated(annotationAddresses, "a,b,c"),
		"looks like a misspelling":                          annotated("networking.gke.io/loadbalancer-type", "Internal"),
		"change the controller's --probe-healthy-threshold": func(s *providers.Spec) { s.Probe.HealthyThreshold = 11 },
		"1 to 10: change annotation lameduck.dev/probe-healthy-threshold": func(s *providers.Spec) {
			annotated(annotation.ProbeHealthyThreshold.Name, "11")(s)
			s.Probe.HealthyThreshold = 11
		},
		"IPv6 needs Premium": standardDualStack(true),
	} {
		if _, err := designFor(shopSpec(edit), propagation{}); reasonOf(err) == "" || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want a mention of %s", err, mention)
		}
	}
}

func TestWhatIsNotHonouredGetsOneWarning(t *testing.T) {
	for mention, edit := range map[string]func(*providers.Spec){
		"networking.gke.io/other":                    annotated("networking.gke.io/other", "x", "cloud.google.com/l4-rbs", "enabled", "example.com/mine", "x"),
		"did you mean cloud.google.com/network-tier": annotated("cloud.google.com/network-teir", "Standard"),
		"on a public balancer":                       annotated(annotation.GCPGlobalAccess.Name, "yes"),
		"on an internal balancer":                    annotated(annotation.GCPType.Name, " internal ", annotation.GCPTier.Name, "Standard"),
		"externalTrafficPolicy is Local":             annotated(annotation.GCPWeighted.Name, "pods-per-node"),
		"on a public IPv4 balancer":                  annotated(annotationSubnet, "nodes"),
		"serves only IPv4":                           standardDualStack(false),
		"admits no IPv6 client":                      func(s *providers.Spec) { s.Families = allFamilies },
		"drains an endpoint":                         func(s *providers.Spec) { s.DrainTimeout = 2 * time.Hour },
	} {
		d, err := designFor(shopSpec(edit), propagation{})
		if err != nil || len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], mention) || d.weighted || d.globalAccess || d.draining > maxDraining {
			t.Errorf("got %+v, %v, want a warning about %q", d, err, mention)
		}
		if again, err := designFor(d.Spec, propagation{}); err != nil || again.scheme() != d.scheme() || again.tier != d.tier {
			t.Errorf("the plan gives %+v, %v, but its spec gave %+v", again, err, d)
		}
	}
}

func TestAnnotationsAreReadAsPeopleTypeThem(t *testing.T) {
	d, err := designFor(shopSpec(annotated(
		"cloud.google.com/load-balancer-type", "internal\n",
		"networking.gke.io/internal-load-balancer-allow-global-access", `"Yes"`,
		"networking.gke.io/internal-load-balancer-subnet", " Nodes",
		"networking.gke.io/load-balancer-subnet", "nodes",
		"networking.gke.io/load-balancer-ip-addresses", "shop-v4,\r\n  SHOP-v6,\n",
		"cloud.google.com/network-tier", "",
	)), propagation{})
	want := options{internal: true, globalAccess: true, subnet: "nodes", addressNames: []string{"shop-v4", "shop-v6"}}
	if err != nil || len(d.Warnings) > 0 || !reflect.DeepEqual(d.options, want) {
		t.Errorf("got %+v, %q, %v", d.options, d.Warnings, err)
	}
}

func TestTimingCoversTheProbesAndThePropagation(t *testing.T) {
	plan, err := (&provider{propagation: defaultTuning.propagation}).Plan(shopSpec(annotated()))
	want := providers.Timing{Detect: 3 * time.Second, Notice: 13 * time.Second, Remove: 30 * time.Second, Admit: 41 * time.Second}
	if err != nil || plan.Timing != want {
		t.Errorf("got %+v, %v", plan.Timing, err)
	}
}

func TestACustomForwardingRuleOnlyGetsAWarning(t *testing.T) {
	d, err := designFor(shopSpec(annotated(annotation.GCPCustomRule.Name, "mine")), propagation{})
	if err != nil || len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], "a public one is built") {
		t.Errorf("got %q, %v", d.Warnings, err)
	}
}
