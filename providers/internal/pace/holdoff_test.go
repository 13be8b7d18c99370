package pace

import (
	"errors"
	"testing"
	"time"
)

func TestHoldoffsDoubleUpToALimit(t *testing.T) {
	var held Holdoffs[string]
	now, refusal := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), errors.New("refused")
	for _, span := range []int{2, 4, 8, 16, 32, 64, 120, 120} {
		held.Fail("key", refusal, now)
		held.Fail("key", refusal, now)
		now = now.Add(time.Duration(span) * time.Second)
		if held.Check("key", now.Add(-time.Millisecond)) == nil || held.Check("key", now) != nil {
			t.Fatalf("the holdoff is not %d seconds", span)
		}
	}
}
