package aws

import (
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/providers"
)

var shop = providers.Owner{Namespace: "default", Name: "shop", UID: "0b1f4c6e-7d52-4a39-9c0e-5f8a2d3b6e71"}

// A release that needs this test changed loses track of the balancers of earlier ones.
func TestStoredNamesAndTagsNeverChange(t *testing.T) {
	c := cluster("prod")
	for _, pair := range [][2]string{
		{c.balancerName(shop), "lameduck-0f0c209a36162e36"},
		{c.targetGroupName(shop, groupKind{"TCP", 30080, false}), "lameduck-0f0c209a36162e36-t30080"},
		{c.targetGroupName(shop, groupKind{"UDP", 30053, false}), "lameduck-0f0c209a36162e36-u30053"},
		{c.targetGroupName(shop, groupKind{"TCP_UDP", 30053, false}), "lameduck-0f0c209a36162e36-b30053"},
		{c.targetGroupName(shop, groupKind{"TLS", 30443, false}), "lameduck-0f0c209a36162e36-s30443"},
		{c.targetGroupName(shop, groupKind{"TCP", 30080, true}), "lameduck-0f0c209a36162e36-v30080"},
		{string(ledgerOf([]string{"team", "env"})), "t3NJv yosi0"},
		{binding{"arn", 30080}.tagKey(), "lameduck.dev/target-group/30080/42e7ab5b52beca9d"},
		{c.backendGroupName(), "lameduck-backend-6754af9632a2745e"},
		{cluster("prod *?").tagValue(), "156bb6f5abcd9c90@prod___"},
		{clientRuleMark, "lameduck.dev/clients"},
		{nodePortRuleMark, "lameduck.dev/node-ports"},
		{probeRuleMark, "lameduck.dev/probe"},
	} {
		if pair[0] != pair[1] {
			t.Errorf("got %q, want %q", pair[0], pair[1])
		}
	}
	want := []tags{
		{"lameduck.dev/cluster": "prod", "lameduck.dev/service": "default/shop", "lameduck.dev/service-uid": "0b1f4c6e-7d52-4a39-9c0e-5f8a2d3b6e71"},
		{"lameduck.dev/cluster": "prod"},
	}
	if diff := cmp.Diff(want, []tags{c.tags(shop), c.sharedTags()}); diff != "" {
		t.Error(diff)
	}
}

func TestAnyClusterNameGivesValidAndDistinctNames(t *testing.T) {
	validName := regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,30}[a-z0-9]$`)
	validTag := regexp.MustCompile(`^[\w.:/=+@-]{1,255}$`)
	names := rapid.OneOf(rapid.StringN(1, 400, -1), rapid.StringMatching(`a{250,260}[*?_]?`), rapid.StringMatching(`a[*?_\\ ]`))
	rapid.Check(t, func(t *rapid.T) {
		a, b := cluster(names.Draw(t, "a")), cluster(names.Draw(t, "b"))
		if name := a.targetGroupName(shop, groupKind{"TCP", 65535, false}); !validName.MatchString(name) || !validTag.MatchString(a.tagValue()) {
			t.Fatalf("got name %q and tag %q", name, a.tagValue())
		}
		if _, ours := b.ownerOf(a.tags(shop)); ours != (a == b) || (a.balancerName(shop) == b.balancerName(shop)) != (a == b) {
			t.Fatal("the clusters are confused")
		}
	})
}

func TestOnlyEC2InstancesAreTargets(t *testing.T) {
	for providerID, want := range map[string]providers.Instance{
		"aws:///us-east-1a/i-0abc": "i-0abc",
		"aws:////i-0abc":           "i-0abc",
		"aws:///i-0abc":            "i-0abc",
		"i-0abc":                   "i-0abc",
		"":                         "",
		"aws:///us-east-1a/":       "",
		"gce://p/z/i-0abc":         "",
		"eks-hybrid:///r/c/i-0abc": "",
		"aws:///us-east-1a/123/fargate-ip-10-0-0-1.ec2.internal": "",
	} {
		if got, err := new(provider).Instance(providerID); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v", providerID, got, err)
		}
	}
}
