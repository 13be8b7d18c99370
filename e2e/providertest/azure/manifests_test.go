package azure

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/providers"
)

func TestARangeThatAzureWouldRefuseNeitherLeavesAServiceOpenNorStopsAnother(t *testing.T) {
	f := parallelFixture(t)
	shop, office := service("shop"), netip.MustParseAddr("192.0.2.7")
	f.serve(shop, "node1")
	restrict := func(list string) {
		t.Helper()
		plan, err := providers.PlanFor(f.provider, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: shop.Owner.Namespace, Name: shop.Owner.Name, UID: shop.Owner.UID,
				Annotations: map[string]string{corev1.AnnotationLoadBalancerSourceRangesKey: list},
			},
			Spec: corev1.ServiceSpec{IPFamilies: shop.Families, Ports: []corev1.ServicePort{{Protocol: web.Protocol, Port: web.Port}}},
		}, providers.Defaults{Probe: shop.Probe})
		must(t, err)
		if len(plan.Warnings) == 0 || !strings.Contains(plan.Warnings[0], "203.0.113.0/33") {
			t.Errorf("the warnings %q do not name the bad entry", plan.Warnings)
		}
		_, err = f.provider.Ensure(t.Context(), plan)
		must(t, err)
	}

	// Azure refuses a range with host bits, which Kubernetes lets through.
	restrict("192.0.2.1/24,\n  203.0.113.0/33")
	f.wantAdmitted(shop, office, true)
	f.wantAdmitted(shop, client, false)

	restrict("203.0.113.0/33")
	for _, from := range []netip.Addr{office, client, neighbour} {
		f.wantAdmitted(shop, from, false)
	}
	other := service("other")
	f.serve(other, "node1")
	f.wantAdmitted(other, client, true)
}
