package azure

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/providers"
)

const machineCount = 5

func machine(i int) providers.Instance { return providers.Instance(fmt.Sprint("m", i)) }

func nodeAddress(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(1 + i)}) }

func nobodyBarred(joiner) error { return nil }

// drawWorld lets machines lack an address or claim another's, if muddled.
func drawWorld(t *rapid.T, muddled bool) (current members, wishes []*wish) {
	current = members{}
	for i := range machineCount {
		if state := rapid.SampledFrom([]member{{}, {state: down}, {state: followsProbe}, {state: "Up"}}).Draw(t, "member").state; state != "" {
			current[machine(i)] = member{nodeAddress(i), state}
		}
	}
	for range rapid.IntRange(0, 3).Draw(t, "Services") {
		w := &wish{}
		for _, i := range rapid.SliceOfDistinct(rapid.IntRange(0, machineCount-1), rapid.ID).Draw(t, "machines") {
			target := providers.Target{Instance: machine(i), Draining: rapid.Bool().Draw(t, "draining")}
			if muddled {
				i = rapid.IntRange(-1, machineCount-1).Draw(t, "address")
			}
			if i >= 0 {
				target.Addresses = []netip.Addr{netip.MustParseAddr("fd00::1"), nodeAddress(i)}
			}
			w.targets = append(w.targets, target)
		}
		wishes = append(wishes, w)
	}
	return current, wishes
}

func inService(pool members) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(pool)), func(m member) bool { return m.state != down })
}

func TestAMemberIsWhatItsKeenestServiceWants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		current, wishes := drawWorld(t, false)
		awaited := rapid.Bool().Draw(t, "awaited")
		want := members{}
		for i := range machineCount {
			said := func(draining bool) bool {
				return slices.ContainsFunc(wishes, func(w *wish) bool {
					return slices.ContainsFunc(w.targets, func(t providers.Target) bool { return t.Instance == machine(i) && t.Draining == draining })
				})
			}
			if m, present := current[machine(i)]; said(false) || awaited && present && m.state != down {
				want[machine(i)] = member{nodeAddress(i), followsProbe}
			} else if present && (awaited || said(true)) {
				want[machine(i)] = member{nodeAddress(i), down}
			}
		}
		if !inService(want) {
			want = current
		}
		if got, failures := union(ipv4, current, wishes, awaited, nobodyBarred); !maps.Equal(got, want) || len(failures) > 0 {
			t.Fatalf("got %v and %v, want %v", got, failures, want)
		}
	})
}

func TestAUnionIsValidWhateverTheOrderAndTheAddresses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		current, wishes := drawWorld(t, true)
		got, _ := union(ipv4, current, wishes, false, nobodyBarred)
		if other, _ := union(ipv4, current, rapid.Permutation(wishes).Draw(t, "order"), false, nobodyBarred); !maps.Equal(got, other) {
			t.Fatalf("%v in one order and %v in another", got, other)
		}
		if inService(current) && !inService(got) {
			t.Fatalf("%v became %v", current, got)
		}
		taken := map[netip.Addr]bool{}
		for instance, m := range got {
			if _, present := current[instance]; taken[m.address] || !m.address.Is4() || m.state == down && !present {
				t.Fatalf("%s is wrong in %v", instance, got)
			}
			taken[m.address] = true
		}
		// Machines that trade addresses may take a few writes, but never go on for ever.
		for range machineCount {
			got, _ = union(ipv4, got, wishes, false, nobodyBarred)
		}
		if again, _ := union(ipv4, got, wishes, false, nobodyBarred); !maps.Equal(got, again) {
			t.Fatalf("%v still becomes %v", got, again)
		}
	})
}

func TestASayLastsOnlyWhileItsServiceIsAttendedTo(t *testing.T) {
	l := &layout{tenants: map[types.UID]tenant{}}
	for _, uid := range []types.UID{"observed", "twin", "abandoned", "orphan"} {
		l.tenants[uid] = tenant{rules: map[family][]rule{ipv4: {{pool: "v4"}}}}
	}
	v, start := voices{}, time.Now()
	v.speak("observed", []providers.Target{{Instance: "a"}, {Instance: "b"}}, start)
	v.speak("twin", []providers.Target{{Instance: "b"}, {Instance: "a"}}, start)
	v.speak("abandoned", []providers.Target{{Instance: "c"}}, start)
	if wishes, awaited := v.poll(l, "v4", start, sayLasts); len(wishes) != 2 || !awaited {
		t.Errorf("at first: %d wishes, awaited %t", len(wishes), awaited)
	}
	if wishes, awaited := v.poll(l, "v6", start, sayLasts); len(wishes) != 0 || awaited {
		t.Errorf("for another pool: %d wishes, awaited %t", len(wishes), awaited)
	}
	v.renew("observed", start.Add(sayLasts))
	v.renew("orphan", start.Add(sayLasts))
	if wishes, awaited := v.poll(l, "v4", start.Add(sayLasts+time.Second), sayLasts); len(wishes) != 1 || awaited || len(wishes[0].targets) != 2 {
		t.Errorf("later: %d wishes, awaited %t", len(wishes), awaited)
	}
}
