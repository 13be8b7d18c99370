package load

import (
	"net"
	"testing"
	"time"
)

// sourcePort connects to the listener, and leaves the connection open.
func sourcePort(t *testing.T, listener net.Listener, dial dialFunc) int {
	conn, err := dial(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().(*net.TCPAddr).Port
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestTwoLoadsEachUseEveryPortOnceInARound(t *testing.T) {
	profile := Profile{Rate: 110, Ports: Ports{First: 29000, Count: 20}}
	for _, listener := range []net.Listener{listen(t), listen(t)} {
		dial, used := profile.dialerFor(listener.Addr().String()), map[int]bool{}
		for range profile.Ports.Count {
			port := sourcePort(t, listener, dial)
			if used[port] || port < 29000 || port >= 29020 {
				t.Fatalf("got port %d after %v", port, used)
			}
			used[port] = true
		}
	}
}

func TestALoadBeginsWhereTheOneBeforeItEnded(t *testing.T) {
	began := time.Unix(1_800_000_000, 0)
	first, second := Standard.turnAt(began, "http://web"), Standard.turnAt(began.Add(time.Minute), "http://web")
	if got, want := second-first, int64(60*Standard.Rate); got != want {
		t.Errorf("a minute later it begins %d ports on, want %d", got, want)
	}
}

func TestTheStandardRoundOutlastsConntrack(t *testing.T) {
	const timeWait = 120 * time.Second
	if round := time.Duration(Standard.Ports.Count/Standard.Rate) * time.Second; round <= timeWait+Standard.StreamLength {
		t.Errorf("a port is used again after %s", round)
	}
}
