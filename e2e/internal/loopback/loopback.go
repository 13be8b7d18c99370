// Package loopback hands out TCP ports for programs that listen on them later.
package loopback

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// ReservePort returns a port on 127.0.0.1 that the kernel gives to no one else
// while this process lives. It refuses connections until a program listens on
// it by number, which takes SO_REUSEADDR, as every listener in Go has.
//
// A port that is merely found free can go to any other socket in the meantime.
func ReservePort() (int, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("reserving a port: %w", err)
	}
	port, err := bindWithoutListening(socket)
	if err != nil {
		return 0, fmt.Errorf("reserving a port: %w", errors.Join(err, unix.Close(socket)))
	}
	return port, nil
}

func bindWithoutListening(socket int) (port int, err error) {
	if err := unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return 0, err
	}
	if err := unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, err
	}
	address, err := unix.Getsockname(socket)
	if err != nil {
		return 0, err
	}
	return address.(*unix.SockaddrInet4).Port, nil
}
