package providertest

import (
	"strconv"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
)

func TestAWSProxyProtocolFollowsItsAnnotationAndIsObservedAfterARestart(t *testing.T) {
	a := newAWSTest(t, awssim.Options{})
	spec := service("web", web, tls)
	spec.Probe.Path = "/livez"
	a.serve(spec, "node1")
	attributeReads := func() int { return a.Calls()["DescribeTargetGroupAttributes"] }

	for _, annotation := range []string{"*", ""} {
		want := annotation != ""
		spec.Annotations = map[string]string{awsAnnotation + "proxy-protocol": annotation}
		wantObserved := func(when string) {
			t.Helper()
			observed, err := a.provider.Observe(t.Context(), spec.Owner)
			must(t, err)
			if observed.ProxyProtocol != want || observed.ProbePath != spec.Probe.Path {
				t.Errorf("with %q, %s: observed PROXY protocol %v and path %q", annotation, when, observed.ProxyProtocol, observed.ProbePath)
			}
		}
		plan, err := a.provider.Plan(spec)
		must(t, err)
		if plan.ProxyProtocol != want || len(plan.Warnings) > 0 {
			t.Errorf("with %q: planned PROXY protocol %v with warnings %q", annotation, plan.ProxyProtocol, plan.Warnings)
		}
		must(t, a.ensure(spec))
		for _, port := range spec.Ports {
			if got := a.attributes(port.NodePort)["proxy_protocol_v2.enabled"]; got != strconv.FormatBool(want) {
				t.Errorf("with %q: port %d has the attribute %q", annotation, port.Port, got)
			}
		}
		wantObserved("after the change")
		a.restart()
		wantObserved("after a restart")
		before := attributeReads()
		wantObserved("on the next poll")
		if reads := attributeReads() - before; reads > 0 {
			t.Errorf("a poll read attributes %d times", reads)
		}
	}
}

func TestAWSKeepsTheProxyProtocolThatThePlanHolds(t *testing.T) {
	a := newAWSTest(t, awssim.Options{})
	spec := service("web", web)
	for _, annotation := range []string{"*", ""} {
		spec.Annotations = map[string]string{awsAnnotation + "proxy-protocol": annotation}
		plan, err := a.provider.Plan(spec)
		must(t, err)
		plan.ProxyProtocol = !plan.ProxyProtocol
		_, err = a.provider.Ensure(t.Context(), plan)
		must(t, err)
		if got := a.attributes(web.NodePort)["proxy_protocol_v2.enabled"]; got != strconv.FormatBool(plan.ProxyProtocol) {
			t.Errorf("with %q: the attribute is %q, but the plan has %v", annotation, got, plan.ProxyProtocol)
		}
	}
}
