package aws

import (
	"testing"

	"github.com/lameduck-lb/lameduck/providers"
)

func TestCapacitySharesTheQuotasAmongThePorts(t *testing.T) {
	for _, test := range []struct {
		ports, registrations int
		crossZone            bool
		want                 providers.Capacity
	}{
		{1, 0, false, providers.Capacity{Total: 1000, PerZone: 500}},
		{4, 3000 / 2, false, providers.Capacity{Total: 750, PerZone: 125}},
		{2, 500, true, providers.Capacity{Total: 250}},
		// The account's quota is evidently higher than the config says.
		{2, 501, true, providers.Capacity{}},
		{4, 1501, false, providers.Capacity{}},
	} {
		l := layout{groups: make([]targetGroup, test.ports), crossZone: test.crossZone, zones: 3}
		if got := l.capacity(test.registrations, defaultTuning.quotas); got != test.want {
			t.Errorf("%+v gave %+v", test, got)
		}
	}
}

func TestAProbeHearsADrainOnlyIf503FailsIt(t *testing.T) {
	for matcher, want := range map[string]bool{"200": true, "200-399": true, "200,404": true, "200-599": false, "200,503": false} {
		check := healthCheck{protocol: "HTTP", matcher: matcher}
		check.Port = 10256
		if check.hears(10256) != want || check.hears(10300) {
			t.Errorf("%q is misjudged", matcher)
		}
	}
}
