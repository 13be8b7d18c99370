package azure

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/providers"
)

const (
	testCluster = cluster("prod")
	machinesID  = "azure:///subscriptions/s/resourceGroups/MC_prod/providers/Microsoft.Compute/"
)

var shop = providers.Owner{Namespace: "default", Name: "shop", UID: "0f8fad5b-d9cb-469f-a165-70867728950e"}

func mustInstance(t rapid.TB, providerID string) string {
	instance, err := instanceOf(providerID)
	if err != nil {
		t.Fatal(err)
	}
	return string(instance)
}

// A change to any of these strands the resources of every running cluster.
func TestStoredNames(t *testing.T) {
	long := shop
	long.Name = strings.Repeat("n", 33)
	for _, c := range [][2]string{
		{testCluster.balancerName(false), "lameduck-6754af9632a2745e"},
		{testCluster.balancerName(true), "lameduck-6754af9632a2745e-internal"},
		{testCluster.tag(), "prod"},
		{cluster("my prod").tag(), "ac4cf015106131b3"},
		{testCluster.nameFor(shop.UID, ipv6), "lameduck-6754af9632a2745e-0f8fad5b-d9cb-469f-a165-70867728950e-v6"},
		{frontendName(shop, ipv4), "0f8fad5b-d9cb-469f-a165-70867728950e_v4_default_shop"},
		{frontendName(long, ipv4), "0f8fad5b-d9cb-469f-a165-70867728950e_v4"},
		{ruleName(shop.UID, ipv4, providers.Port{Protocol: corev1.ProtocolUDP, Port: 53}), "0f8fad5b-d9cb-469f-a165-70867728950e_v4_udp_53"},
		{probe{port: 10256, path: "/healthz", seconds: 5, threshold: 2, failOpen: true}.name(), "http-10256-c5eb7366"},
		{mustInstance(t, machinesID+"virtualMachines/Node.1"), "node-1-230b2a3c23ab"},
		{mustInstance(t, machinesID+"virtualMachineScaleSets/pool/virtualMachines/12"), "pool_12-2a991412ba46"},
		{tagCluster + " " + tagService + " " + tagServiceUID, "lameduck-cluster lameduck-service lameduck-service-uid"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestNamesAreValidAndGiveBackTheirOwner(t *testing.T) {
	text := rapid.OneOf(rapid.StringMatching(`[a-z]([a-z0-9-]{0,61}[a-z0-9])?`), rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		c, f := cluster(rapid.String().Draw(t, "cluster")), rapid.SampledFrom(families).Draw(t, "family")
		uid := types.UID(rapid.OneOf(rapid.StringMatching(uidPattern), rapid.Just("a-v4-tcp")).Draw(t, "uid"))
		owner := providers.Owner{Namespace: text.Draw(t, "namespace"), Name: text.Draw(t, "name"), UID: uid}

		frontend := frontendName(owner, f)
		if got, gotFamily, _ := parseFrontend(frontend); gotFamily != f || got != owner && got != (providers.Owner{UID: uid}) {
			t.Errorf("%s gave back %#v", frontend, got)
		}
		rule := ruleName(uid, f, providers.Port{Protocol: corev1.ProtocolTCP, Port: 65534})
		if got, gotFamily, _ := parseRule(rule); got != uid || gotFamily != f {
			t.Errorf("%s gave back %s", rule, got)
		}
		security := c.nameFor(uid, f) + rapid.SampledFrom([]string{"-deny", "-udp", "-tcp-0123abcd"}).Draw(t, "what")
		if got, gotFamily, _ := c.parseSecurityRule(security); got != uid || gotFamily != f {
			t.Errorf("%s gave back %s", security, got)
		}
		if _, _, ours := (c + "2").parseSecurityRule(security); ours {
			t.Errorf("another cluster claims %s", security)
		}
		for _, name := range []string{frontend, rule, security, c.balancerName(true)} {
			if !validName.MatchString(name) {
				t.Errorf("Azure would refuse %q", name)
			}
		}
	})
}

func TestAnInstanceIsAValidNameWhateverTheCaseOfItsID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := machinesID + "virtualMachines/" + rapid.StringMatching(`[\w.() -]{1,90}`).Draw(t, "machine")
		name := mustInstance(t, id)
		if !validName.MatchString(name) || name != mustInstance(t, strings.ToUpper(id)) {
			t.Errorf("%q is invalid, or depends on case", name)
		}
		if name == mustInstance(t, strings.Replace(id, "MC_prod", "other", 1)) {
			t.Errorf("two groups' machines are both %q", name)
		}
	})
	for _, id := range []string{"", "aws:///us-east-1a/i-0123", machinesID + "virtualMachineScaleSets/pool", machinesID + "virtualMachines/"} {
		if instance, err := instanceOf(id); err == nil {
			t.Errorf("%q became %q", id, instance)
		}
	}
}
