package annotation

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var awsCommas = []string{",", ", ", " ,\n  ", "\r\n"}

func readAWS[T any](t *rapid.T, key Key[T], entries []string, separators ...string) T {
	text := strings.Join(entries, rapid.SampledFrom(separators).Draw(t, "separator")) + rapid.SampledFrom([]string{"", ",", "\n"}).Draw(t, "end")
	r := NewReader(map[string]string{key.Name: text})
	value, found := key.In(r)
	if !found || len(r.Warnings) > 0 {
		t.Fatalf("%q gave %q and %q", text, r.Mistakes, r.Warnings)
	}
	return value
}

func TestAWSNamesKeepTheirSpacesWhileIDsArePartedByThem(t *testing.T) {
	id, name := rapid.StringMatching(`sg-[0-9a-f]{8}`), rapid.StringMatching(`[A-Z][a-z]{1,5}( [a-z]{1,5})?`)
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOfN(id, 1, 5).Draw(t, "ids")
		if got := readAWS(t, AWSSecurityGroups, ids, append(awsCommas, " ")...); !slices.Equal(got, ids) {
			t.Fatalf("got %q", got)
		}
		mixed := rapid.SliceOfN(rapid.OneOf(id, name), 1, 5).Draw(t, "mixed")
		if got := readAWS(t, AWSSecurityGroups, mixed, awsCommas...); !slices.Equal(got, mixed) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestAWSPairsAreReadHoweverTheyAreSpaced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pairs := rapid.MapOfN(rapid.StringMatching(`[a-z][a-z_.]{0,9}`), rapid.StringMatching(`[A-Za-z0-9]{1,5}(=[a-z])?`), 1, 9).Draw(t, "pairs")
		var entries []string
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			entries = append(entries, key+rapid.SampledFrom([]string{"=", " = "}).Draw(t, "equals")+pairs[key])
		}
		tags, attributes := readAWS(t, AWSTags, entries, awsCommas...), readAWS(t, AWSAttributes, entries, append(awsCommas, " ")...)
		if !maps.Equal(tags, pairs) || !maps.Equal(attributes, pairs) {
			t.Fatalf("got %q and %q", tags, attributes)
		}
	})
}

func TestAWSTargetGroupsAreReadWithOrWithoutAPort(t *testing.T) {
	group := rapid.Custom(func(t *rapid.T) AWSTargetGroup {
		return AWSTargetGroup{
			Port: rapid.SampledFrom([]string{"", "443", "https"}).Draw(t, "port"),
			ARN:  "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/" + rapid.StringMatching(`[a-z]{1,9}/[0-9a-f]{16}`).Draw(t, "name"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		groups := rapid.SliceOfN(group, 1, 5).Draw(t, "groups")
		var entries []string
		for _, g := range groups {
			entries = append(entries, strings.TrimPrefix(g.Port+" = "+g.ARN, " = "))
		}
		if got := readAWS(t, AWSTargetGroups, entries, append(awsCommas, " ")...); !slices.Equal(got, groups) {
			t.Fatalf("got %q", got)
		}
	})
}
