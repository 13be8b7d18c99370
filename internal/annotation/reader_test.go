package annotation

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The defaults keep runs quick and repeatable; the flags still override them.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

func expect[T comparable](t *testing.T, key Key[T], want T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		r := NewReader(map[string]string{key.Name: text})
		if got, found := key.In(r); !found || got != want {
			t.Errorf("%s: %q gave %v, want %v: %v", key.Name, text, got, want, r.Mistakes)
		}
	}
}

func expectRefusal[T any](t *testing.T, key Key[T], texts ...string) {
	t.Helper()
	for _, text := range texts {
		r := NewReader(map[string]string{key.Name: text})
		if _, found := key.In(r); found || len(r.Mistakes) != 1 || !strings.Contains(r.Mistakes[0], key.Name) || len(r.Mistakes[0]) > 400 {
			t.Errorf("%s: %.80q gave %.500q", key.Name, text, r.Mistakes)
		}
	}
}

func TestValuesAreReadAsPeopleTypeThem(t *testing.T) {
	expect(t, Internal, true, "true", "True", " YES\n", "on", "1", `"true"`, "'enabled'")
	expect(t, Internal, false, "false", "No", "0")
	expect(t, DrainTimeout, 90*time.Second, "90", "90s", "1m30s", "1m 30s", "1.5M")
	expect(t, FloorPercent, 75, "75", "75%", "75 %")
	expect(t, NodeSelector, "pool in (a,b),!spot", "pool in (a, b), !spot", "pool in (b,a)\r\n!spot\r\n")
}

func TestUnclearValuesAreRefusedByName(t *testing.T) {
	expectRefusal(t, Internal, "", "ture", "0.5", strings.Repeat("y", MaxBytes+1))
	expectRefusal(t, DrainTimeout, "0", "-5", "2h", "1500ms", "soon", "99999999999999999999")
	expectRefusal(t, ProbeUnhealthyThreshold, "1", "2.5")
	expectRefusal(t, NodeSelector, "pool: ingress", "a=b=c", strings.Repeat("a,", 101))
	expectRefusal(t, SourceRanges, ",", strings.Repeat("10.0.0.0/8,", MaxEntries+1))
}

func TestAListIsTheSameHoweverItIsParted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := rapid.SliceOfN(rapid.StringMatching(`[a-z0-9][a-z0-9./:-]{0,20}`), 1, 8).Draw(t, "entries")
		var text string
		for _, entry := range entries {
			quote := rapid.SampledFrom([]string{"", `"`}).Draw(t, "quote")
			text += quote + entry + quote + rapid.SampledFrom([]string{",", ", ", " ", "\r\n", ",\n  ", "\n- "}).Draw(t, "separator")
		}
		if rapid.Bool().Draw(t, "brackets") {
			text = "[" + text + "]"
		}
		if got, _ := SourceRanges.Of(map[string]string{SourceRanges.Name: text}); !slices.Equal(got, entries) {
			t.Fatalf("%q gave %q", text, got)
		}
	})
}

func TestAnyOneSlipInANameOfOursIsReported(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		meant := rapid.SampledFrom([]Declaration{Internal.Declaration, SourceRanges.Declaration, NodeSelector.Declaration, DrainTimeout.Declaration}).Draw(t, "meant")
		at := rapid.IntRange(0, len(meant.Name)-1).Draw(t, "at")
		typed := meant.Name[:at] + rapid.StringMatching(`[a-zA-Z_-]?`).Draw(t, "slip") + meant.Name[at+rapid.IntRange(0, 1).Draw(t, "lost"):]
		if typed == meant.Name {
			return
		}
		r := NewReader(map[string]string{typed: "x"})
		r.Review(rapid.SampledFrom(everyCloud).Draw(t, "cloud"))
		told := r.Warnings
		if meant.Exposure {
			told = r.Mistakes
		}
		if len(told) != 1 || len(r.Warnings)+len(r.Mistakes) != 1 || !strings.Contains(told[0], meant.Name) {
			t.Fatalf("%s gave %q and %q", typed, r.Mistakes, r.Warnings)
		}
	})
}

func TestOnlyAnnotationsMeantForABalancerAreReviewed(t *testing.T) {
	r := NewReader(map[string]string{
		"meta.helm.sh/release-name": "web", "external-dns.alpha.kubernetes.io/hostname": "example.com", Internal.Name: "true",
		"service.beta.kubernetes.io/aws-load-balancer-no-such-thing": "1",
		"service.beta.kubernetes.io/azure-load-balancer-internal":    "true",
	})
	r.Review(AWS)
	if len(r.Mistakes) != 0 || len(r.Warnings) != 2 || !strings.Contains(r.Warnings[0], "no-such-thing") || !strings.Contains(r.Warnings[1], "for Azure") {
		t.Fatalf("got %q and %q", r.Mistakes, r.Warnings)
	}
}

func TestAnExposureAnnotationUnderTheWrongPrefixRefusesUnlessTheRightOneIsSet(t *testing.T) {
	for typed, meant := range map[string]string{
		"service.kubernetes.io/aws-load-balancer-internal":  AWSInternal.Name,
		"aws-load-balancer-internal":                        AWSInternal.Name,
		"service.kubernetes.io/load-balancer-source-ranges": SourceRanges.Name,
		AWSPrefix + "source-ranges":                         SourceRanges.Name,
		"lameduck.dev/scheme":                               AWSScheme.Name,
	} {
		alone, beside := NewReader(map[string]string{typed: "x"}), NewReader(map[string]string{typed: "x", meant: "x"})
		alone.Review(AWS)
		beside.Review(AWS)
		if len(alone.Mistakes) != 1 || !strings.Contains(alone.Mistakes[0], "of "+meant) || len(beside.Mistakes) != 0 || len(beside.Warnings) != 1 {
			t.Errorf("%s gave %q alone, and %q and %q beside %s", typed, alone.Mistakes, beside.Mistakes, beside.Warnings, meant)
		}
	}
	for _, cloud := range everyCloud {
		r := NewReader(map[string]string{
			"example.com/internal": "x", "example.com/load-balancer-source-ranges": "x", "internal": "x", "alb.ingress.kubernetes.io/scheme": "x",
			"service.beta.kubernetes.io/oci-load-balancer-internal": "x", AWSInternal.Name: "x", AzureInternal.Name: "x", GCPType.Name: "x",
		})
		if r.Review(cloud); len(r.Mistakes) > 0 {
			t.Errorf("on %s, got %q", cloud, r.Mistakes)
		}
	}
}

func TestACommentedEntryIsNoEntry(t *testing.T) {
	if got := Split("# 0.0.0.0/0, ::/0\r\n10.0.0.0/8 # was 0.0.0.0/0\n- 192.0.2.0/24,#0.0.0.0/0\na#b"); !slices.Equal(got, []string{"10.0.0.0/8", "192.0.2.0/24", "a#b"}) {
		t.Errorf("got %q", got)
	}
	expectRefusal(t, SourceRanges, "# 0.0.0.0/0")
	if ranges, restricted := AzureRanges.Of(map[string]string{AzureRanges.Name: "# 0.0.0.0/0"}); !restricted || len(ranges) > 0 {
		t.Errorf("got %v, %v", ranges, restricted)
	}
}
