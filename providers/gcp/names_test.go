package gcp

import (
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/providers"
)

var shop = providers.Owner{Namespace: "default", Name: "shop", UID: "0b5e7f0c-1d2e-4f3a-8b4c-5d6e7f8a9b0c"}

func TestNamesAndDescriptionsNeverChange(t *testing.T) {
	id := identify("prod", shop)
	for got, want := range map[string]string{
		id.name:                             "lameduck-670ee932ff033f6c",
		id.addressName(corev1.IPv6Protocol): "lameduck-670ee932ff033f6c-ipv6",
		id.ruleName(corev1.ProtocolUDP, corev1.IPv4Protocol): "lameduck-670ee932ff033f6c-udp-ipv4",
		id.firewallName(admitClients, corev1.IPv4Protocol):   "lameduck-670ee932ff033f6c-clients-ipv4",
		id.firewallName(admitProbers, corev1.IPv4Protocol):   "lameduck-670ee932ff033f6c-probers-ipv4",
		id.firewallName(denyOthers, corev1.IPv6Protocol):     "lameduck-670ee932ff033f6c-deny-ipv6",
		id.groupName("nodes"):                                "lameduck-670ee932ff033f6c-45978ecb",
		*id.description():                                    `{"lameduck.dev/cluster":"prod","lameduck.dev/service":"default/shop","lameduck.dev/service-uid":"0b5e7f0c-1d2e-4f3a-8b4c-5d6e7f8a9b0c"}`,
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnyClusterNameMarksOnlyItsOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringN(1, -1, maxClusterName)
		id, other := identify(name.Draw(t, "cluster"), shop), identify(name.Draw(t, "other"), shop)
		r := &computepb.Address{Description: id.description()}
		if !id.owns(r) || other.owns(r) != (other.Cluster == id.Cluster) || marksOf(r).owner() != shop || len(r.GetDescription()) > 2048 {
			t.Fatalf("%s is misread", r.GetDescription())
		}
	})
}

func TestOnlyTheSitesMachinesAreTargets(t *testing.T) {
	p := &provider{cloud: &cloud{site: site{project: "shop", region: "us-east1"}}}
	for providerID, want := range map[string]providers.Instance{
		"gce://shop/us-east1-b/node-1":  "us-east1-b/node-1",
		"gce://other/us-east1-b/node-1": "",
		"gce://shop/us-east10-b/node-1": "",
		"gce://shop/us-east1-b/a|.*":    "",
		"aws:///us-east-1a/i-0123":      "",
		"":                              "",
	} {
		if got, err := p.Instance(providerID); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v", providerID, got, err)
		}
	}
}
