package healthprobe

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func relayed(text string) ([]int32, error) {
	return RelayedIn(&corev1.ConfigMap{Data: map[string]string{"ports": text}})
}

func TestOneBadEntryLeavesTheOtherPortsRelayed(t *testing.T) {
	if ports, err := relayed("10256, 65536,31000,"); err == nil || !slices.Equal(ports, []int32{10256, 31000}) {
		t.Errorf("got %v and %v", ports, err)
	}
}

func FuzzRelayedPortsAreValidAndSurviveFormatting(f *testing.F) {
	for _, seed := range []string{"", "10256,31000", "0,-1,+2, 3\r\n,3,x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ports, _ := relayed(text)
		again, err := relayed(FormatRelayed(ports))
		slices.Sort(ports)
		if err != nil || !slices.Equal(again, slices.Compact(ports)) || len(again) > 0 && (again[0] < 1 || again[len(again)-1] > 65535) {
			t.Errorf("%q gave %v, and then %v and %v", text, ports, again, err)
		}
	})
}
