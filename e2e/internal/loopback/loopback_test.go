package loopback

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"
)

func reserve(t *testing.T) (address string) {
	port, err := ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint("127.0.0.1:", port)
}

func listen(t *testing.T, address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func TestAReservedPortIsOpenOnlyWhileAProgramListens(t *testing.T) {
	address := reserve(t)
	for range 2 {
		if _, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("with no listener, connecting gave %v, want a refusal", err)
		}
		listener := listen(t, address)
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(conn.Close(), listener.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

// Were the ports let go, dozens of these draws would hit one.
func TestNoOneElseIsGivenAReservedPort(t *testing.T) {
	reserved := map[string]bool{}
	for range 200 {
		reserved[reserve(t)] = true
	}
	for range 2000 {
		listener := listen(t, "127.0.0.1:0")
		if err := listener.Close(); err != nil {
			t.Fatal(err)
		}
		if reserved[listener.Addr().String()] {
			t.Fatalf("%s was given out again", listener.Addr())
		}
	}
}
