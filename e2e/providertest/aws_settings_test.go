package providertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/google/go-cmp/cmp"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
)

func (a *awsTest) listener(port int32) elbtypes.Listener {
	listeners := a.listeners()
	return listeners[slices.IndexFunc(listeners, func(l elbtypes.Listener) bool { return *l.Port == port })]
}

func (a *awsTest) balancerAttributes() map[string]string {
	out, err := a.elb.DescribeLoadBalancerAttributes(a.t.Context(), &elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: a.nlb().LoadBalancerArn})
	must(a.t, err)
	attributes := map[string]string{}
	for _, attribute := range out.Attributes {
		attributes[*attribute.Key] = *attribute.Value
	}
	return attributes
}

func (a *awsTest) wantIdleTimeout(want string) {
	a.t.Helper()
	const port = 80
	out, err := a.elb.DescribeListenerAttributes(a.t.Context(), &elb.DescribeListenerAttributesInput{ListenerArn: a.listener(port).ListenerArn})
	must(a.t, err)
	if !slices.ContainsFunc(out.Attributes, func(got elbtypes.ListenerAttribute) bool {
		return *got.Key == "tcp.idle_timeout.seconds" && *got.Value == want
	}) {
		a.t.Errorf("port %d has no idle timeout of %s", port, want)
	}
}

func (a *awsTest) tagsOn(arn *string) map[string]string {
	out, err := a.elb.DescribeTags(a.t.Context(), &elb.DescribeTagsInput{ResourceArns: []string{*arn}})
	must(a.t, err)
	tags := map[string]string{}
	for _, tag := range out.TagDescriptions[0].Tags {
		tags[*tag.Key] = aws.ToString(tag.Value)
	}
	return tags
}

func TestAWSBuildsIngressNginxsServiceAsItShips(t *testing.T) {
	t.Parallel()
	a, http, https := newAWSTest(t, awssim.Options{}), web, tls
	http.Name, https.Name = "http", "https"
	spec := annotated(service("ingress-nginx-controller", http, https), "type", "nlb", "backend-protocol", "tcp",
		"cross-zone-load-balancing-enabled", "true", "ssl-cert", awssim.Certificate, "ssl-ports", "https", "connection-idle-timeout", "60")
	spec.Local, spec.Probe.Port = true, 31000
	plan, err := a.provider.Plan(spec)
	must(t, err)
	if warnings := slices.Concat(plan.Warnings, a.settle(spec).Warnings); len(warnings) > 0 || a.nlb().Scheme != "internet-facing" {
		t.Errorf("the balancer is %s, with the warnings %q", a.nlb().Scheme, warnings)
	}
	a.wantAdmitted(spec)
	a.wantIdleTimeout("60")
	wantValues(t, a.balancerAttributes(), map[string]string{"load_balancing.cross_zone.enabled": "true"})
	if got := []elbtypes.ProtocolEnum{a.listener(80).Protocol, a.listener(443).Protocol, a.targetGroups()[https.NodePort].Protocol}; fmt.Sprint(got) != "[TCP TLS TCP]" {
		t.Errorf("the two listeners and the second's group are %v", got)
	}

	spec.Annotations[awsAnnotation+"healthcheck-port"] = "10254"
	if writes := writesIn(a.during(func() { a.serve(spec, "node1") })); len(writes) > 0 {
		t.Errorf("a pod's port as the probe's wrote %v", writes)
	}
}

func TestAWSChangesTLSInPlace(t *testing.T) {
	t.Parallel()
	const modern = "ELBSecurityPolicy-TLS13-1-2-2021-06"
	a, shop := newAWSTest(t, awssim.Options{}), service("shop", tls)
	shop.ClientIPAffinity = true
	short := strings.NewReplacer(awssim.SecondCertificate, "second", awssim.Certificate, "first").Replace
	for _, test := range []struct {
		pairs []string
		want  string
	}{
		{nil, "TCP to TCP, sticky true"},
		{[]string{"ssl-cert", awssim.Certificate + "," + awssim.SecondCertificate, "ssl-negotiation-policy", modern}, "TLS to TCP, sticky false, " + modern + " first second"},
		{[]string{"ssl-cert", awssim.Certificate}, "TLS to TCP, sticky false, ELBSecurityPolicy-2016-08 first"},
		{nil, "TCP to TCP, sticky true"},
		{[]string{"ssl-cert", awssim.SecondCertificate, "ssl-ports", "443", "backend-protocol", "SSL"}, "TLS to TLS, sticky false, ELBSecurityPolicy-2016-08 second"},
	} {
		a.dropReplacedGroups(annotated(shop, test.pairs...))
		a.settle(annotated(shop, test.pairs...))
		l := a.listener(443)
		got := fmt.Sprintf("%s to %s, sticky %s", l.Protocol, a.targetGroups()[tls.NodePort].Protocol, a.attributes(tls.NodePort)["stickiness.enabled"])
		if l.Protocol == "TLS" {
			out, err := a.elb.DescribeListenerCertificates(t.Context(), &elb.DescribeListenerCertificatesInput{ListenerArn: l.ListenerArn})
			must(t, err)
			got += ", " + *l.SslPolicy + " " + short(*l.Certificates[0].CertificateArn)
			for _, c := range out.Certificates {
				if *c.CertificateArn != *l.Certificates[0].CertificateArn {
					got += " " + short(*c.CertificateArn)
				}
			}
		}
		if got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestAWSLeavesNothingOfABalancerWhoseCertificateIsMissing(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{})
	spec := annotated(service("shop", web, tls), "ssl-ports", "443", "attributes", "deletion_protection.enabled=true",
		"ssl-cert", "arn:aws:acm:"+awssim.Region+":123456789012:certificate/00000000-0000-0000-0000-00000000dead")
	wantReason(t, a.ensure(spec), providers.ReasonInvalidService, "ssl-cert")
	a.wantResources(0)
}

func TestAWSUndoesTheAttributesThatAnAnnotationNoLongerSets(t *testing.T) {
	t.Parallel()
	const dnsFailover = "target_group_health.dns_failover.minimum_healthy_targets.percentage"
	a, shop := newAWSTest(t, awssim.Options{}), service("shop", web, dns)
	a.settle(annotated(shop, "attributes", "deletion_protection.enabled=true", "connection-idle-timeout", "600",
		"access-log-enabled", "true", "access-log-s3-bucket-name", awssim.LogBucket, "access-log-s3-bucket-prefix", "shop",
		"target-group-attributes", dnsFailover+"=50, preserve_client_ip.enabled=false, deregistration_delay.timeout_seconds=900,"+
			"load_balancing.cross_zone.enabled=true, target_health_state.unhealthy.connection_termination.enabled=true"))
	a.wantIdleTimeout("600")
	wantValues(t, a.balancerAttributes(), map[string]string{"deletion_protection.enabled": "true", "access_logs.s3.enabled": "true", "access_logs.s3.prefix": "shop"})
	wantValues(t, a.attributes(web.NodePort), map[string]string{
		dnsFailover: "50", "preserve_client_ip.enabled": "false", "deregistration_delay.timeout_seconds": "900",
		"target_health_state.unhealthy.connection_termination.enabled": "false",
	})
	if seen, err := a.provider.Observe(t.Context(), shop.Owner); err != nil || seen.Zonal || seen.Capacity != (providers.Capacity{Total: 250}) {
		t.Errorf("with cross-zone on in the groups, observed %+v, %v", seen, err)
	}

	must(t, a.turnOn("zonal_shift.config.enabled"))
	a.settle(shop)
	a.wantIdleTimeout("350")
	wantValues(t, a.balancerAttributes(), map[string]string{"deletion_protection.enabled": "false", "access_logs.s3.enabled": "false", "zonal_shift.config.enabled": "true"})
	wantValues(t, a.attributes(web.NodePort), map[string]string{dnsFailover: "off", "preserve_client_ip.enabled": "true", "deregistration_delay.timeout_seconds": "105"})
	if tags := a.tagsOn(a.nlb().LoadBalancerArn); len(tags) != 3 {
		t.Errorf("the balancer is left with the tags %v", tags)
	}
}

func TestAWSServesWithAWarningWhenAnOptionalSettingIsRefused(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{})
	a.Deny("ModifyListenerAttributes")
	plan, err := a.provider.Plan(annotated(service("shop", web), "connection-idle-timeout", "60", "access-log-enabled", "true", "access-log-s3-bucket-name", "missing"))
	must(t, err)
	status, err := a.provider.Ensure(t.Context(), plan)
	must(t, err)
	if len(status.Ingress) != 1 || len(status.Warnings) != 2 || !strings.Contains(status.Warnings[1], "ModifyListenerAttributes") {
		t.Errorf("got %+v", status)
	}
}

func TestAWSTakesTheProxyProtocolFromItsAttribute(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{})
	plan, err := a.provider.Plan(annotated(service("shop", web), "target-group-attributes", "proxy_protocol_v2.enabled = True"))
	must(t, err)
	for _, want := range []bool{true, false} {
		_, err = a.provider.Ensure(t.Context(), plan)
		must(t, err)
		wantValues(t, a.attributes(web.NodePort), map[string]string{"proxy_protocol_v2.enabled": fmt.Sprint(want)})
		plan.ProxyProtocol = false
	}
}

func TestAWSKeepsTheUsersTagsInStepAndOthersTagsAlone(t *testing.T) {
	t.Parallel()
	a, shop := newAWSTest(t, awssim.Options{}), service("shop", web)
	want := func(annotation string, tags map[string]string) {
		t.Helper()
		a.settle(annotated(shop, "additional-resource-tags", annotation))
		onGroup := map[string]string{}
		for _, tag := range a.securityGroup("group-id", *a.clientGroup()).Tags {
			onGroup[*tag.Key] = *tag.Value
		}
		for _, got := range []map[string]string{
			onGroup, a.tagsOn(a.nlb().LoadBalancerArn), a.tagsOn(a.listener(80).ListenerArn), a.tagsOn(a.targetGroups()[web.NodePort].TargetGroupArn),
		} {
			wantValues(t, got, map[string]string{"lameduck.dev/cluster": awsCluster, "lameduck.dev/service-uid": "uid-shop"})
			for _, key := range []string{"lameduck.dev/cluster", "lameduck.dev/service", "lameduck.dev/service-uid", "lameduck.dev/tags", "finance"} {
				delete(got, key)
			}
			if diff := cmp.Diff(tags, got); diff != "" {
				t.Errorf("with %q: %s", annotation, diff)
			}
		}
	}
	want("team=web shop, bare, lameduck.dev/cluster=other, lameduck.dev/service-uid=forged", map[string]string{"team": "web shop", "bare": ""})
	a.retag(a.nlb().LoadBalancerArn, "finance")
	want("team=edge\nenv=prod", map[string]string{"team": "edge", "env": "prod"})
	want("", map[string]string{})
	wantValues(t, a.tagsOn(a.nlb().LoadBalancerArn), map[string]string{"finance": "theirs", "lameduck.dev/tags": ""})
}

func TestAWSCapacityFollowsTheConfiguredQuotas(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web, tls)
	a.config += "TargetsPerZone = 2000\nTargetsPerTargetGroup = 5000\n"
	a.settle(spec)
	if seen, err := a.provider.Observe(t.Context(), spec.Owner); err != nil || seen.Capacity != (providers.Capacity{Total: 1500, PerZone: 1000}) {
		t.Errorf("observed %+v, %v", seen, err)
	}
}
