package azure

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

type change func(*providers.Spec)

func specWith(changes ...change) providers.Spec {
	spec := providers.Spec{
		Owner: shop, Ports: []providers.Port{{Protocol: corev1.ProtocolTCP, Port: 80}}, Families: []corev1.IPFamily{corev1.IPv4Protocol},
		SourceRanges: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")},
		Probe:        healthprobe.Probe{Port: healthprobe.DefaultPort}, Annotations: map[string]string{},
	}
	for _, change := range changes {
		change(&spec)
	}
	return spec
}

func annotated(key, text string) change {
	return func(s *providers.Spec) { s.Annotations["service.beta.kubernetes.io/azure-"+key] = text }
}

func withoutRule(port, text string) change {
	return func(s *providers.Spec) { s.Annotations["service.beta.kubernetes.io/port_"+port+"_no_lb_rule"] = text }
}

var (
	makeInternal = annotated("load-balancer-internal", " Yes ")
	ipv6Only     = func(s *providers.Spec) { s.Families = []corev1.IPFamily{corev1.IPv6Protocol} }
	dualStack    = func(s *providers.Spec) { s.Families = append(s.Families, corev1.IPv6Protocol) }
)

func TestWhatCannotBeBuiltIsRefused(t *testing.T) {
	for mention, changes := range map[string][]change{
		"only IPv6":        {makeInternal, ipv6Only},
		"RequireDualStack": {makeInternal, dualStack, func(s *providers.Spec) { s.RequireAllFamilies = true }},
		"disagree":         {makeInternal, func(s *providers.Spec) { s.Internal = new(false) }},
		"is internal":      {makeInternal, annotated("pip-name", "mine")},
		"neither true":     {annotated("load-balancer-internal", "private")},
		"subnet's name":    {annotated("load-balancer-internal-subnet", "../other")},
		"group's name":     {annotated("load-balancer-resource-group", "a/b")},
		"not its ID":       {annotated("pip-name", "/subscriptions/s")},
		"one IPv4 address": {annotated("load-balancer-ipv4", "2001:db8::1")},
		"that family":      {annotated("load-balancer-ipv6", "2001:db8::1")},
		"4 to 100 minutes": {annotated("load-balancer-tcp-idle-timeout", "270s")},
		"a misspelling":    {annotated("loadbalancer-internal", "true")},
		"every port has":   {withoutRule("80", "true")},
		"port_80_no_lb":    {withoutRule("80", "maybe")},
		"ports is empty":   {func(s *providers.Spec) { s.Ports = nil }},
		"5001 entries":     {annotated("allowed-ip-ranges", strings.Repeat("192.0.2.0/24,", 5001))},
		"change annotation lameduck.dev/probe-interval": {func(s *providers.Spec) {
			s.Annotations["lameduck.dev/probe-interval"], s.Probe.Interval = "2", 2*time.Second
		}},
		"3 to 63":        {annotated("dns-label-name", "shop.example.com")},
		"one IP address": {func(s *providers.Spec) { s.RequestedIP = "192.0.2.1/32" }},
		"is 192.0.2.2":   {annotated("load-balancer-ipv4", "192.0.2.2"), func(s *providers.Spec) { s.RequestedIP = "192.0.2.1" }},
		"metadata.uid":   {func(s *providers.Spec) { s.Owner.UID = "../x" }},
		"port 65535":     {func(s *providers.Spec) { s.Ports[0].Port = 65535 }},
		"use TCP or UDP": {func(s *providers.Spec) { s.Ports[0].Protocol = corev1.ProtocolSCTP }},
		"302 rules":      {dualStack, func(s *providers.Spec) { s.Ports = slices.Repeat(s.Ports, 151) }},
		"port is 25":     {func(s *providers.Spec) { s.Probe.Port = 25 }},
		"threshold is 1": {func(s *providers.Spec) { s.Probe.UnhealthyThreshold = 1 }},
	} {
		if _, err := designFor(specWith(changes...)); !needsPerson(err) || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want a mention of %q", err, mention)
		}
	}
}

func TestWhatIsLeftOutGetsOneWarning(t *testing.T) {
	for mention, changes := range map[string][]change{
		"serves only IPv4":   {makeInternal, dualStack},
		"azure-pls-create":   {annotated("pls-create", "true"), annotated("pip-tags", " ")},
		"port_80_no_probe":   {func(s *providers.Spec) { s.Annotations["service.beta.kubernetes.io/port_80_no_probe_rule"] = "true" }},
		"balancer is public": {annotated("load-balancer-internal-subnet", "nodes")},
		"only says where":    {annotated("load-balancer-resource-group", "other")},
		"Lameduck made":      {annotated("pip-name", "mine"), annotated("dns-label-name", "shop")},
		`"typo" admits`:      {annotated("allowed-ip-ranges", "192.0.2.0/24, typo")},
		`"*" admits`:         {annotated("allowed-service-tags", "AzureCloud,*")},
		"no IPv6 range":      {dualStack, annotated("allowed-ip-ranges", "192.0.2.0/24")},
		"both are 3":         {func(s *providers.Spec) { s.Probe.HealthyThreshold, s.Probe.UnhealthyThreshold = 2, 3 }},
	} {
		d, err := designFor(specWith(changes...))
		if err != nil || len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], mention) {
			t.Errorf("got %q and %v, want one warning about %q", d.Warnings, err, mention)
		}
		again, err := designFor(d.Spec)
		d.Warnings, again.Warnings = nil, nil
		if err != nil || fmt.Sprint(d.shareOn(nil), d.securityRules(testCluster, nil)) != fmt.Sprint(again.shareOn(nil), again.securityRules(testCluster, nil)) {
			t.Errorf("%s: the plan builds something else than its Spec (%v)", mention, err)
		}
	}
}

func TestAnnotationsAreReadAsPeopleTypeThem(t *testing.T) {
	d, err := designFor(specWith(
		annotated("load-balancer-internal", "False"), annotated("dns-label-name", " Shop\n"), annotated("load-balancer-tcp-idle-timeout", "30m"),
		annotated("load-balancer-disable-tcp-reset", `"on"`), annotated("allowed-service-tags", "AzureCloud azurecloud,\nStorage"),
		annotated("allowed-ip-ranges", "192.0.2.1/24,\r\n  198.51.100.0/24,\n"),
		annotated("disable-load-balancer-nsg-rule", "false"), annotated("deny-all-except-load-balancer-source-ranges", "true"),
	))
	if err != nil || len(d.Warnings) > 0 {
		t.Fatal(d.Warnings, err)
	}
	const want = "false shop 30 true [AzureCloud Storage] [192.0.2.0/24 198.51.100.0/24]\n"
	if got := fmt.Sprintln(*d.Internal, *d.dnsLabel, d.idleMinutes, d.noReset, d.serviceTags, d.ranges); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAPortWithNoRuleIsNotOpened(t *testing.T) {
	spec := specWith(withoutRule("9090", "True"), withoutRule("80", "false"))
	spec.Ports = append([]providers.Port{{Protocol: corev1.ProtocolTCP, Port: 9090}}, spec.Ports...)
	d, err := designFor(spec)
	if err != nil || len(d.Warnings) > 0 || !slices.Equal(d.Ports, specWith().Ports) || spec.Ports[0].Port != 9090 {
		t.Errorf("got %v, %q and %v from %v", d.Ports, d.Warnings, err, spec.Ports)
	}
}

func TestTheUnsuffixedIPNameServesAnIPv6OnlyService(t *testing.T) {
	d, err := designFor(specWith(ipv6Only, annotated("pip-name", "mine")))
	if err != nil || d.ipNames[ipv6] != "mine" || d.chooses(ipv4) {
		t.Errorf("got %v and %v", d.ipNames, err)
	}
}

func TestTheDefaultsLeaveASpotNodeHalfOfItsNotice(t *testing.T) {
	p := provider{tuning: mustParse(t, vendorFile).tuning}
	plan, err := p.Plan(specWith())
	want := providers.Timing{Detect: 35 * time.Second, Notice: 15 * time.Second, Remove: 30 * time.Second, Admit: 40 * time.Second}
	if err != nil || plan.Timing != want {
		t.Errorf("got %+v and %v, want %+v", plan.Timing, err, want)
	}
}

func TestAskingForNoSecurityRulesOnlyGetsAWarning(t *testing.T) {
	d, err := designFor(specWith(annotated("disable-load-balancer-nsg-rule", "true")))
	if err != nil || len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], "written all the same") {
		t.Errorf("got %q, %v", d.Warnings, err)
	}
}
