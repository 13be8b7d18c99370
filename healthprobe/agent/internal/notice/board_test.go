package notice

import (
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

func boardOf(cloud Cloud) Board { return NewSource(cloud, "http://127.0.0.1:0").NewBoard() }

func expectStanding(t *testing.T, board Board, now time.Time, want finding) {
	t.Helper()
	if got := board.Standing(now); got != want.Notice {
		t.Errorf("got %+v, want %+v", got, want.Notice)
	}
}

func TestANoticeOutlastsSilenceUpToABound(t *testing.T) {
	board, spot := boardOf(AWS), stopsAt(reasonSpot, noon)
	board.Add(Reading{0, spot}, noon)
	board.Add(Reading{1, finding{}}, noon.Add(time.Minute))
	expectStanding(t, board, noon.Add(Memory-time.Second), spot)
	expectStanding(t, board, noon.Add(Memory), finding{})
}

func TestTheSoonestNoticeStandsUntilWithdrawn(t *testing.T) {
	board := boardOf(AWS)
	notices := []finding{stopsAt(reasonSpot, noon.Add(time.Minute)), stopsAt(reasonAutoScaling, time.Time{}), stopsAt(reasonMaintenance, noon)}
	for i, notice := range notices {
		board.Add(Reading{i, notice}, noon)
	}
	for _, i := range []int{2, 0, 1} {
		expectStanding(t, board, noon, notices[i])
		board.Add(Reading{i, finding{}}, noon)
	}
	expectStanding(t, board, noon, finding{})
}

func TestAnInheritedNoticeIsWithdrawnOnlyByItsOwnDocument(t *testing.T) {
	board, left := boardOf(AWS), stopsAt(reasonMaintenance, noon)
	board.Add(Reading{0, finding{}}, noon)
	board.Inherit(left.Notice, noon)
	board.Add(Reading{1, finding{}}, noon)
	expectStanding(t, board, noon, left)
	expectStanding(t, board, noon.Add(Memory), finding{})
	board.Add(Reading{2, finding{}}, noon)
	board.Inherit(left.Notice, noon)
	expectStanding(t, board, noon, finding{})
}

func TestAnEstimatedTimeStaysPutAcrossReadingsAndRestarts(t *testing.T) {
	first, later := stopsAround(reasonPreemption, noon), Reading{0, stopsAround(reasonPreemption, noon.Add(time.Second))}
	inheritsFirst, readsFirst := boardOf(GCP), boardOf(GCP)
	inheritsFirst.Inherit(first.Notice, noon)
	readsFirst.Add(later, noon)
	readsFirst.Inherit(first.Notice, noon)
	for _, board := range []Board{inheritsFirst, readsFirst} {
		board.Add(later, noon)
		expectStanding(t, board, noon, first)
	}
}

func TestWithoutACloudNothingStands(t *testing.T) {
	board := boardOf("off")
	board.Inherit(healthprobe.Notice{Reason: reasonSpot}, noon)
	expectStanding(t, board, noon, finding{})
}
