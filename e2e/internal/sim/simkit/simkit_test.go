package simkit_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

func TestAPoolSkipsClaimedAddressesAndReusesReleasedOnesLast(t *testing.T) {
	pool := simkit.AddressPool{Prefix: netip.MustParsePrefix("192.0.2.0/29")}
	for address, free := range map[string]bool{"192.0.2.0": false, "192.0.2.2": true, "192.0.2.7": false, "192.0.2.9": false} {
		if got := pool.Claim(netip.MustParseAddr(address)); got != free {
			t.Errorf("claiming %s: got %v", address, got)
		}
	}
	first, _ := pool.Take(2)
	pool.Release(first[0])
	if _, ok := pool.Take(5); ok {
		t.Error("took five addresses of four")
	}
	rest, _ := pool.Take(4)
	if got, want := fmt.Sprint(first, rest), "[192.0.2.1 192.0.2.3] [192.0.2.4 192.0.2.5 192.0.2.6 192.0.2.1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAPathThatComesBackGetsANewMark(t *testing.T) {
	var ledger simkit.Ledger[string]
	gone, kept := ledger.Mark("gone"), ledger.Mark("kept")
	if cut := ledger.Keep(func(path string) bool { return path == "kept" }); !slices.Equal(cut, []uint32{gone}) {
		t.Errorf("cut %v, want only %d", cut, gone)
	}
	if again := ledger.Mark("gone"); again == gone || again == kept || ledger.Mark("kept") != kept {
		t.Errorf("marks %d and %d became %v", gone, kept, ledger.Marks())
	}
}
