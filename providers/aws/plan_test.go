package aws

import (
	"errors"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/internal/annotation"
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
			s.Annotations[annotation.AWSPrefix+pair[0]] = pair[1]
		}
	}
}

const (
	certificate = "arn:aws:acm:us-west-2:123456789012:certificate/1"
	usersGroup  = "arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/web/0123456789abcdef"
)

func both(first, second edit) edit { return func(s *providers.Spec) { first(s); second(s) } }

func admit(cidr string) edit {
	return func(s *providers.Spec) { s.SourceRanges = []netip.Prefix{netip.MustParsePrefix(cidr)} }
}

func families(required bool, families ...corev1.IPFamily) edit {
	return func(s *providers.Spec) { s.Families, s.RequireAllFamilies = families, required }
}

func bind(groups string) edit {
	return func(s *providers.Spec) { s.Annotations[annotation.AWSTargetGroups.Name] = groups }
}

func addUDP(nodePort int32) edit {
	return func(s *providers.Spec) {
		s.Ports = append(s.Ports, providers.Port{Protocol: corev1.ProtocolUDP, Port: 80, NodePort: nodePort})
	}
}

func TestAPlainServiceIsPublicZonalAndProbedFast(t *testing.T) {
	d, err := designWith(annotate("type", "nlb", "backend-protocol", "TCP", "ssl-cert", ""))
	want := healthprobe.Probe{Port: 10256, Path: "/healthz", Interval: 5 * time.Second, HealthyThreshold: 2, UnhealthyThreshold: 2}
	if err != nil || *d.Internal || len(d.askedOfBalancer) > 0 || d.Probe != want || len(d.Warnings) > 0 {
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
		"neither true nor false":          annotate("internal", "10.0.0.0/8"),
		`"internal" or "internet-facing"`: annotate("scheme", "private"),
		"for a public one":                annotate("internal", "true", "scheme", "internet-facing"),
		"whose default is internal":       annotate("type", "external"),
		"cross-zone":                      annotate("cross-zone-load-balancing-enabled", "maybe"),
		"proxy_protocol_v2.enabled: ":     annotate("target-group-attributes", "a=b, proxy_protocol_v2.enabled=v2"),
		"is not clear":                    annotate("target-group-attributes", "proxy_protocol_v2.enabled:true"),
		"cannot have such addresses: remove it, or make the balancer public": annotate("internal", "true", "eip-allocations", "eipalloc-1"),
		"make the balancer internal":                                         annotate("private-ipv4-addresses", "10.0.0.10"),
		"one for each subnet":                                                annotate("subnets", "a, b", "eip-allocations", "eipalloc-1"),
		"listed twice":                                                       annotate("eip-allocations", "eipalloc-1 eipalloc-1"),
		"source ranges would not hold":                                       both(annotate("security-groups", "sg-1"), admit("192.0.2.0/24")),
		"has room for 3":                                                     annotate("extra-security-groups", "sg-1 sg-2 sg-3 sg-4"),
		"misspelling":                                                        annotate("security-group", "sg-1"),
		"open an internal balancer":                                          annotate("internal", "true", "ip-address-type", "dualstack", "attributes", "ipv6.deny_all_igw_traffic=false"),
		"none of the Service's TCP ports":                                    annotate("ssl-cert", certificate, "ssl-ports", "80,https"),
		"cannot take TLS":                                                    both(annotate("ssl-cert", certificate), addUDP(30080)),
		"whether the pods speak TLS":                                         annotate("ssl-cert", certificate, "backend-protocol", "grpc"),
		"only on an IPv4 balancer":                                           both(families(true, "IPv4", "IPv6"), addUDP(30080)),
		"require IPv6":                                                       both(annotate("ip-address-type", "ipv4"), families(true, "IPv4", "IPv6")),
		"none of the Service's ports":                                        bind("https=" + usersGroup),
		"could be for more than one port":                                    both(bind(usersGroup), addUDP(30081)),
		"move them to its security group":                                    both(bind(usersGroup), admit("192.0.2.0/24")),
		"cannot hold on your own balancer":                                   both(bind(usersGroup), annotate("ssl-cert", certificate)),
		`write "*"`:                                                          annotate("proxy-protocol", "80"),
		"port 80 carries UDP":                                                func(s *providers.Spec) { addUDP(30080)(s); annotate("proxy-protocol", "*")(s) },
		"give both the same nodePort":                                        addUDP(30081),
		"lameduck.dev/internal for a":                                        func(s *providers.Spec) { s.Internal = new(false); annotate("internal", "true")(s) },
		"spec.loadBalancerIP":                                                func(s *providers.Spec) { s.RequestedIP = "192.0.2.1" },
		"interval is 2s":                                                     func(s *providers.Spec) { s.Probe.Interval = 2 * time.Second },
		"whole seconds from 5s to 300s":                                      func(s *providers.Spec) { s.Probe.Interval = 5500 * time.Millisecond },
		"probe healthy threshold is 11":                                      func(s *providers.Spec) { s.Probe.HealthyThreshold = 11 },
		"probe unhealthy threshold is 1":                                     func(s *providers.Spec) { s.Probe.UnhealthyThreshold = 1 },
		"probe port is 0":                                                    func(s *providers.Spec) { s.Probe.Port = 0 },
		"has 51 port numbers": func(s *providers.Spec) {
			for i := range int32(50) {
				s.Ports = append(s.Ports, providers.Port{Protocol: corev1.ProtocolTCP, Port: 100 + i, NodePort: 31000 + i})
			}
		},
	}
	for _, name := range []string{"security-group-prefix-lists", "ipv6-addresses", "eip-allocations", "private-ipv4-addresses", "ssl-cert", "proxy-protocol-per-target-group"} {
		cases[annotation.AWSPrefix+name] = annotate(name, "*")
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
		"healthcheck-port":                annotate("healthcheck-port", "10254"),
		"nlb-target-type":                 annotate("nlb-target-type", "ip"),
		"target-group-attributes":         annotate("target-group-attributes", "slow_start.duration_seconds=30"),
		"healthcheck-path":                annotate("healthcheck-path", "/ready", "healthcheck-protocol", "http", "healthcheck-port", "10256"),
		"healthcheck-interval":            annotate("healthcheck-interval", "1"),
		"no more than the interval":       annotate("healthcheck-timeout", "6"),
		"a drain needs 210":               annotate("target-group-attributes", "deregistration_delay.timeout_seconds=30"),
		"it would reset":                  annotate("target-group-attributes", attributeResetUnhealthy+"=true"),
		"unhealthy_state_routing":         annotate("target-group-attributes", routingMinimum+"percentage=50"),
		"turns it on":                     annotate("proxy-protocol", "*", "target-group-attributes", "proxy_protocol_v2.enabled=false"),
		"no bucket":                       annotate("access-log-enabled", "true"),
		"since port 80 carries UDP":       both(annotate("ip-address-type", "dualstack"), func(s *providers.Spec) { s.Ports[0].Protocol = "UDP" }),
		"ip-address-type":                 annotate("ip-address-type", "dualstack-without-public-ipv4"),
		"ssl-negotiation-policy":          annotate("ssl-negotiation-policy", "a b"),
		"neither true nor false":          annotate("manage-backend-security-group-rules", "maybe"),
		"has 41 entries":                  annotate("additional-resource-tags", strings.Repeat("a=b,", 41)),
		attributeDenyInternet:             annotate("attributes", attributeDenyInternet+"=maybe"),
		"emit-interval":                   annotate("access-log-emit-interval", "5"),
		"idle-timeout":                    annotate("connection-idle-timeout", "10"),
		"who owns a resource":             annotate("additional-resource-tags", "Lameduck.dev/cluster=other"),
		"use letters":                     annotate("additional-resource-tags", "a=<b>"),
		"ssl-ports":                       annotate("ssl-ports", "443"),
		"X-Forwarded":                     annotate("ssl-cert", certificate, "backend-protocol", "http"),
		"on one node":                     annotate("ssl-cert", certificate, "target-group-attributes", "stickiness.enabled=true"),
		"manage-backend":                  annotate("manage-backend-security-group-rules", "false"),
		"have no effect: subnets":         both(bind(usersGroup), annotate("subnets", "a", "type", "external")),
		"UDP port 80 has no target group": both(addUDP(30081), func(s *providers.Spec) { s.Ports[0].Name = "web"; bind("web=" + usersGroup)(s) }),
		"both TCP and UDP":                addUDP(30080),
		"serves only IPv4":                func(s *providers.Spec) { s.Families = []corev1.IPFamily{"IPv6", "IPv4"} },
		"admits nobody":                   func(s *providers.Spec) { s.SourceRanges = []netip.Prefix{netip.MustParsePrefix("2001:db8::/32")} },
		"drain timeout":                   func(s *providers.Spec) { s.DrainTimeout = time.Hour },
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

func TestTheVendorsProbeTimingYieldsOnlyToOurAnnotation(t *testing.T) {
	d, err := designWith(func(s *providers.Spec) {
		annotate("healthcheck-interval", "10", "healthcheck-timeout", "6", "healthcheck-healthy-threshold", "3", "healthcheck-unhealthy-threshold", "4")(s)
		s.Probe.Interval = 30 * time.Second
		s.Probe.UnhealthyThreshold, s.Annotations[annotation.ProbeUnhealthyThreshold.Name] = 5, "5"
	})
	want := healthprobe.Probe{Port: 10256, Path: "/healthz", Interval: 10 * time.Second, HealthyThreshold: 3, UnhealthyThreshold: 5}
	if err != nil || d.Probe != want || d.healthCheck().timeout != 6*time.Second || len(d.Warnings) != 1 {
		t.Errorf("got %+v with %q, %v", d.healthCheck(), d.Warnings, err)
	}
}

func TestNodeLabelsNarrowTheSelector(t *testing.T) {
	for before, want := range map[string]string{"": "edge,pool=web", "zone!=a": "zone!=a,edge,pool=web"} {
		d, _ := designWith(annotate("target-node-labels", "pool = web,\n edge"))
		d.NodeSelector = before
		if plan, err := (&provider{}).Plan(d.Spec); err != nil || plan.NodeSelector != want {
			t.Errorf("got %q, %v, want %q", plan.NodeSelector, err, want)
		}
	}
}

// Ensure designs from the Plan, so the two designs must agree.
func TestAnyAnnotationsAreRefusedOrPlanToThemselvesAndKeepDrainsLossless(t *testing.T) {
	likely := map[string][]string{
		"internal": {"yes", "no"}, "ip-address-type": {"ipv4", "DualStack"}, "subnets": {"a", "subnet-1 subnet-2"},
		"eip-allocations": {"eipalloc-1"}, "private-ipv4-addresses": {"10.0.0.10"}, "security-groups": {"sg-1 sg-2"},
		"manage-backend-security-group-rules": {"false"}, "ssl-cert": {certificate}, "ssl-ports": {"80", "*"}, "backend-protocol": {"ssl"},
		"healthcheck-interval": {"300"}, "additional-resource-tags": {"a=b", tagCluster + "=x"}, "attributes": {attributeCrossZone + "=true"},
		"target-group-attributes": {attributeResetUnhealthy + "=yes", attributeUnhealthyDraining + "=1", attributeDeregistrationDelay + "=0 " + attributeStickiness + "=1"},
	}
	names := slices.Sorted(maps.Keys(likely))
	rapid.Check(t, func(t *rapid.T) {
		d, err := designWith(func(s *providers.Spec) {
			s.Families = rapid.SliceOfNDistinct(rapid.SampledFrom([]corev1.IPFamily{"IPv4", "IPv6"}), 1, 2, rapid.ID).Draw(t, "families")
			s.RequireAllFamilies = rapid.Bool().Draw(t, "required")
			s.SourceRanges = rapid.SliceOfDistinct(rapid.SampledFrom([]netip.Prefix{everyIPv4, everyIPv6}), rapid.ID).Draw(t, "ranges")
			for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 0, 5).Draw(t, "names") {
				annotate(name, rapid.OneOf(rapid.SampledFrom(likely[name]), rapid.String()).Draw(t, name))(s)
			}
		})
		if err != nil {
			return
		}
		again, err := designFor(d.Spec, defaultTuning.propagation)
		if again.Warnings = d.Warnings; err != nil || !reflect.DeepEqual(again, d) {
			t.Fatalf("%+v became %+v, %v", d, again, err)
		}
		g := targetGroup{protocol: "TCP", check: d.healthCheck(), attributes: d.targetGroupAttributes(d.listeners[0], defaultTuning.propagation, "")}
		if losses := d.boundGroupWarnings(g, defaultTuning.propagation); len(losses) > 0 || d.usersTags.has(tagCluster) {
			t.Fatalf("got %q and the tags %v", losses, d.usersTags)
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
	}, clusterTags{cluster("prod").vendorTag()}, false)
	if want := map[string]string{"us-west-2a": "subnet-2", "us-west-2b": "subnet-3"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestDualStackNeverWidensARangeThatIsListed(t *testing.T) {
	ranges := []netip.Prefix{everyIPv4, netip.MustParsePrefix("2001:db8::/32")}
	listed := both(annotate("ip-address-type", "dualstack"), func(s *providers.Spec) { s.SourceRanges = ranges })
	if d, err := designWith(listed); err != nil || !slices.Equal(d.SourceRanges, ranges) {
		t.Errorf("got %v, %v", d.SourceRanges, err)
	}
	if _, err := designWith(both(listed, annotate("security-groups", "sg-1"))); err == nil {
		t.Error("the user's groups took the place of the IPv6 range")
	}
}

func TestAMistypedSwitchCountsAsAbsent(t *testing.T) {
	if d, err := designWith(annotate("access-log-enabled", "ture")); err != nil || len(d.askedOfBalancer) > 0 || len(d.Warnings) != 1 {
		t.Errorf("got %v, %q, %v", d.askedOfBalancer, d.Warnings, err)
	}
}
