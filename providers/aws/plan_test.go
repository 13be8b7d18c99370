package aws

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

type edit = func(*providers.Spec)

func designWith(change edit) (design, error) {
	spec := providers.Spec{
		Owner:        shop,
		Ports:        []providers.Port{{Protocol: corev1.ProtocolTCP, Port: 80, NodePort: 30080}},
		SourceRanges: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")},
		Families:     []corev1.IPFamily{corev1.IPv4Protocol},
		Probe:        healthprobe.Probe{Port: 10256, Path: "/healthz"},
		DrainTimeout: 90 * time.Second,
		Annotations:  map[string]string{},
	}
	change(&spec)
	return designFor(spec, defaultTuning.propagation)
}

// annotate takes pairs of a vendor annotation's suffix and its value.
func annotate(pairs ...string) edit {
	return func(s *providers.Spec) {
		for pair := range slices.Chunk(pairs, 2) {
			s.Annotations[annotationPrefix+pair[0]] = pair[1]
		}
	}
}

func addUDP(nodePort int32) edit {
	return func(s *providers.Spec) {
		s.Ports = append(s.Ports, providers.Port{Protocol: corev1.ProtocolUDP, Port: 80, NodePort: nodePort})
	}
}

func TestAPlainServiceIsPublicZonalAndProbedFast(t *testing.T) {
	d, err := designWith(annotate("type", "nlb", "backend-protocol", "TCP", "ssl-cert", ""))
	want := healthprobe.Probe{Port: 10256, Path: "/healthz", Interval: 5 * time.Second, HealthyThreshold: 2, UnhealthyThreshold: 2}
	if err != nil || *d.Internal || d.crossZone || d.Probe != want || len(d.Warnings) > 0 {
		t.Errorf("got %+v, %v", d, err)
	}
	timing := providers.Timing{Detect: 15 * time.Second, Notice: 50 * time.Second, Remove: 120 * time.Second, Admit: 310 * time.Second}
	if got := defaultTuning.timing(d.Probe); got != timing {
		t.Errorf("got %+v", got)
	}
}

func TestInternalIsReadAsPeopleWriteIt(t *testing.T) {
	for _, pairs := range [][]string{
		{"internal", "true"}, {"internal", " Yes\n"}, {"internal", "0.0.0.0/0"}, {"scheme", "Internal"},
		{"scheme", "internal", "internal", "true", "type", "external"},
	} {
		if d, err := designWith(annotate(pairs...)); err != nil || !*d.Internal {
			t.Errorf("%q gave internal %v, %v", pairs, *d.Internal, err)
		}
	}
}

func TestWhatCannotBeBuiltIsRefusedByName(t *testing.T) {
	cases := map[string]edit{
		"neither true nor false":         annotate("internal", "10.0.0.0/8"),
		"is not a scheme":                annotate("scheme", "private"),
		"for a public one":               annotate("internal", "true", "scheme", "internet-facing"),
		"whose default is internal":      annotate("type", "external"),
		"cross-zone":                     annotate("cross-zone-load-balancing-enabled", "maybe"),
		"PROXY":                          annotate("target-group-attributes", "a=b, proxy_protocol_v2.enabled=true"),
		`write "*"`:                      annotate("proxy-protocol", "80"),
		"port 80 carries UDP":            func(s *providers.Spec) { addUDP(30080)(s); annotate("proxy-protocol", "*")(s) },
		"give both the same nodePort":    addUDP(30081),
		"lameduck.dev/internal for a":    func(s *providers.Spec) { s.Internal = new(false); annotate("internal", "true")(s) },
		"spec.loadBalancerIP":            func(s *providers.Spec) { s.RequestedIP = "192.0.2.1" },
		"only IPv6":                      func(s *providers.Spec) { s.Families = []corev1.IPFamily{"IPv6"} },
		"RequireDualStack":               func(s *providers.Spec) { s.Families, s.RequireAllFamilies = []corev1.IPFamily{"IPv4", "IPv6"}, true },
		"interval is 2s":                 func(s *providers.Spec) { s.Probe.Interval = 2 * time.Second },
		"whole seconds from 5s to 300s":  func(s *providers.Spec) { s.Probe.Interval = 5500 * time.Millisecond },
		"probe healthy threshold is 11":  func(s *providers.Spec) { s.Probe.HealthyThreshold = 11 },
		"probe unhealthy threshold is 1": func(s *providers.Spec) { s.Probe.UnhealthyThreshold = 1 },
		"probe port is 0":                func(s *providers.Spec) { s.Probe.Port = 0 },
		"has 51 port numbers": func(s *providers.Spec) {
			for i := range int32(50) {
				s.Ports = append(s.Ports, providers.Port{Protocol: corev1.ProtocolTCP, Port: 100 + i, NodePort: 31000 + i})
			}
		},
	}
	for _, name := range []string{"security-groups", "subnets", "eip-allocations", "private-ipv4-addresses", "ssl-cert", "proxy-protocol-per-target-group"} {
		cases[annotationPrefix+name] = annotate(name, "*")
	}
	for mention, change := range cases {
		_, err := designWith(change)
		if refusal, ok := errors.AsType[*providers.Error](err); !ok || refusal.Reason != providers.ReasonInvalidService || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want a mention of %q", err, mention)
		}
	}
}

func TestWhatIsNotHonouredGetsOneWarning(t *testing.T) {
	for mention, change := range map[string]edit{
		"healthcheck-port":        annotate("healthcheck-port", "10254"),
		"nlb-target-type":         annotate("nlb-target-type", "ip"),
		"target-group-attributes": annotate("target-group-attributes", "stickiness.enabled=true"),
		"both TCP and UDP":        addUDP(30080),
		"serves only IPv4":        func(s *providers.Spec) { s.Families = []corev1.IPFamily{"IPv6", "IPv4"} },
		"admits nobody":           func(s *providers.Spec) { s.SourceRanges = []netip.Prefix{netip.MustParsePrefix("2001:db8::/32")} },
		"drain timeout":           func(s *providers.Spec) { s.DrainTimeout = time.Hour },
	} {
		if d, err := designWith(change); err != nil || len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], mention) {
			t.Errorf("got %q, %v, want a mention of %q", d.Warnings, err, mention)
		}
	}
}

func TestAnAcceptedPlanCarriesEveryPortAndPlansToItself(t *testing.T) {
	port := rapid.Custom(func(t *rapid.T) providers.Port {
		number := rapid.Int32Range(1, 6).Draw(t, "port")
		return providers.Port{Protocol: rapid.SampledFrom([]corev1.Protocol{"TCP", "UDP"}).Draw(t, "protocol"), Port: number, NodePort: 30000 + number}
	})
	rapid.Check(t, func(t *rapid.T) {
		d, err := designWith(func(s *providers.Spec) {
			s.Ports = rapid.SliceOfNDistinct(port, 1, 8, rapid.ID).Draw(t, "ports")
			annotate("internal", rapid.SampledFrom([]string{"", "yes", "no"}).Draw(t, "internal"))(s)
		})
		if err != nil {
			t.Fatal(err)
		}
		for _, p := range d.Ports {
			if !listensOn(d.listeners, ports{strings.ToLower(string(p.Protocol)), p.Port, p.Port}) {
				t.Fatalf("%+v is not in %+v", p, d.listeners)
			}
		}
		again, err := designFor(d.Spec, defaultTuning.propagation)
		again.Warnings = d.Warnings
		if err != nil || !reflect.DeepEqual(again, d) {
			t.Fatalf("%+v became %+v, %v", d, again, err)
		}
	})
}

func TestSubnetsOfTheClusterComeFirstAndEdgeZonesNever(t *testing.T) {
	const role = "kubernetes.io/role/elb"
	got := chooseSubnets([]subnet{
		{id: "subnet-1", zone: "us-west-2a", freeAddresses: 8, tags: tags{role: "1"}},
		{id: "subnet-2", zone: "us-west-2a", freeAddresses: 8, tags: tags{role: "", "kubernetes.io/cluster/prod": "shared", "kubernetes.io/cluster/x": "shared"}},
		{id: "subnet-4", zone: "us-west-2b", freeAddresses: 8, tags: tags{role: "1"}},
		{id: "subnet-3", zone: "us-west-2b", freeAddresses: 8, tags: tags{role: "1"}},
		{id: "subnet-5", zone: "us-west-2c", freeAddresses: 8, tags: tags{role: "0"}},
		{id: "subnet-6", zone: "us-west-2c", freeAddresses: 8, tags: tags{role: "1"}, onOutpost: true},
		{id: "subnet-7", zone: "us-west-2-lax-1a", freeAddresses: 8, tags: tags{role: "1"}},
	}, "prod", false)
	if want := map[string]string{"us-west-2a": "subnet-2", "us-west-2b": "subnet-3"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}
