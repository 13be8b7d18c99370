package aws

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func TestTagsFollowTheAnnotationAndLeaveOthersAlone(t *testing.T) {
	others := merged(cluster("prod").tags(shop), tags{"finance": "theirs"})
	users := rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c", "d"}), rapid.SampledFrom([]string{"", "x", "y"}))
	rapid.Check(t, func(t *rapid.T) {
		have := others
		for _, want := range rapid.SliceOf(users).Draw(t, "edits") {
			change := usersTagChange(have, want)
			if rapid.Bool().Draw(t, "cut short") {
				have = tagChange{remove: change.remove}.appliedTo(have)
				continue
			}
			if have = change.appliedTo(have); !maps.Equal(have, merged(others, withLedger(want))) {
				t.Fatalf("asked for %v and got %v", want, have)
			}
			if again := usersTagChange(have, want); len(again.add)+len(again.remove) > 0 {
				t.Fatalf("a second pass would do %+v", again)
			}
		}
	})
}

func TestTheLedgerOfFortyKeysFitsInATag(t *testing.T) {
	var keys []string
	for i := range 40 {
		keys = append(keys, fmt.Sprint("key", i))
	}
	if l := ledgerOf(keys); len(l) > 255 || !tagText.MatchString(string(l)) || !l.lists("key39") || l.lists("key40") {
		t.Errorf("got %q", l)
	}
}
