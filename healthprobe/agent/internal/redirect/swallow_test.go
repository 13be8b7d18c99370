//go:build linux

package redirect

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTheWatchdogJudgesOnlyALastingMiss(t *testing.T) {
	quiet := func(last counts, seconds int) []counts { return slices.Repeat([]counts{last}, seconds) }
	for name, test := range map[string]struct {
		readings []counts
		// at is the reading that finds the redirect swallowed, or -1.
		at int
	}{
		"no probe comes":                          {quiet(counts{}, 30), -1},
		"a packet between the counters":           {[]counts{{1, 0}, {1, 1}, {1, 1}}, -1},
		"the first probe never arrives":           {quiet(counts{1, 0}, 5), 1},
		"a stranger before a relay's first probe": {append(quiet(counts{1, 0}, 5), counts{2, 1}), -1},
		"no relayed probe arrives":                {quiet(counts{1, 0}, 10), 6},
		"a refused stranger between probes":       {slices.Concat([]counts{{1, 1}}, quiet(counts{2, 1}, 10), quiet(counts{3, 2}, 30)), -1},
		"a firewall that is turned on later":      {append([]counts{{1, 1}}, quiet(counts{2, 1}, 30)...), 16},
	} {
		var w watchdog
		now := time.Now()
		if got := slices.IndexFunc(test.readings, func(c counts) bool {
			now = now.Add(time.Second)
			return w.swallowed(c, strings.Contains(name, "relay"), now)
		}); got != test.at {
			t.Errorf("%s: swallowed at reading %d, want %d", name, got, test.at)
		}
	}
}
