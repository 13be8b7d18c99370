package azure

import (
	"maps"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/providers"
)

var frontendAddresses = map[family]netip.Addr{ipv4: netip.MustParseAddr("10.0.0.9")}

func clientAddress(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}) }

func drawDesign(t *rapid.T) *design {
	d, err := designFor(specWith(func(s *providers.Spec) {
		s.SourceRanges = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) netip.Prefix {
			bits := rapid.SampledFrom([]int{32, 31, 30, 29, 0}).Draw(t, "bits")
			return netip.PrefixFrom(clientAddress(rapid.IntRange(0, 15).Draw(t, "client")), bits).Masked()
		}), 0, 4).Draw(t, "ranges")
	}))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// admits judges a client inside the virtual network, which Azure admits by default.
func admits(rules securityRules, client netip.Addr) bool {
	denied := false
	for _, r := range rules {
		if r.allow && slices.ContainsFunc(r.sources, func(s string) bool { return s == anything || netip.MustParsePrefix(s).Contains(client) }) {
			return true
		}
		denied = denied || !r.allow
	}
	return !denied
}

func TestNoStepOfAnEditAdmitsAStrangerOrShutsOutAClient(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := drawDesign(t), drawDesign(t)
		rules := before.securityRules(testCluster, frontendAddresses)
		check := func(want func(was, will, is bool) bool) {
			for i := range 17 {
				client := clientAddress(i)
				holds := func(r netip.Prefix) bool { return r.Contains(client) }
				if !want(slices.ContainsFunc(before.SourceRanges, holds), slices.ContainsFunc(after.SourceRanges, holds), admits(rules, client)) {
					t.Fatalf("%s is misjudged by %v", client, rules)
				}
			}
		}
		moveTo := func(wanted securityRules) {
			for _, name := range changesBetween(maps.Clone(rules), wanted) {
				delete(rules, name)
				if r, kept := wanted[name]; kept {
					rules[name] = r
				}
				check(func(was, will, is bool) bool { return was != will || is == was })
			}
		}
		if rapid.Bool().Draw(t, "narrow first") {
			moveTo(after.narrowed(testCluster, rules, frontendAddresses))
			check(func(was, will, is bool) bool { return is == (was && will) })
		}
		moveTo(after.securityRules(testCluster, frontendAddresses))
		check(func(_, will, is bool) bool { return is == will })
		if len(rules) == 0 {
			t.Fatal("no rule names the Service")
		}
	})
}

func TestARuleReadsBackAsItWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, r := range drawDesign(t).securityRules(testCluster, frontendAddresses) {
			r.priority = freePriority(r.allow, map[int32]bool{firstPriority: true, lastPriority: true})
			if got := readSecurityRule(*r.resource().Properties, ipv4); !got.equal(r) || got.priority != map[bool]int32{true: 501, false: 4094}[r.allow] {
				t.Fatalf("%+v became %+v", r, got)
			}
		}
	})
}

func TestSecurityRulesKeepTheirStoredNames(t *testing.T) {
	d, err := designFor(specWith(annotated("allowed-ip-ranges", "192.0.2.0/24"), annotated("allowed-service-tags", "AzureCloud")))
	prefix := testCluster.nameFor(shop.UID, ipv4)
	want := []string{prefix + "-deny", prefix + "-tcp", prefix + "-tcp-c1ab081b"}
	if got := slices.Sorted(maps.Keys(d.securityRules(testCluster, frontendAddresses))); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}
