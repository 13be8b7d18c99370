//go:build linux

// Package listen opens ports that an agent shares with its successor, so that
// an upgrade leaves no moment without a listener.
package listen

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
)

// secondListener has the kernel give every new connection to the second socket
// on a port. While there is only one, that one gets them.
var secondListener = []unix.SockFilter{{Code: unix.BPF_RET | unix.BPF_K, K: 1}}

// Shared opens the port on all addresses. If an agent has it already, that one
// gets no further connection, and so has none queued when it closes.
func Shared(ctx context.Context, port uint16) (*net.TCPListener, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	}}
	config.SetMultipathTCP(false)
	opened, err := config.Listen(ctx, "tcp", fmt.Sprintf(":%d", port))
	if err != nil {
		return nil, err
	}
	listener := opened.(*net.TCPListener)
	raw, err := listener.SyscallConn()
	if err == nil {
		err = control(raw, func(fd int) error {
			return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF, &unix.SockFprog{Len: 1, Filter: &secondListener[0]})
		})
	}
	if err != nil {
		klog.ErrorS(err, "An upgrade may reset a probe that the old agent has not yet accepted", "port", port)
	}
	return listener, nil
}

func control(raw syscall.RawConn, set func(fd int) error) (err error) {
	if rawErr := raw.Control(func(fd uintptr) { err = set(int(fd)) }); rawErr != nil {
		return rawErr
	}
	return err
}

// AgentRunsOn reports whether another agent answers on the port of this host.
func AgentRunsOn(port uint16) bool {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Second}
	response, err := client.Get(fmt.Sprintf("http://127.0.0.1:%d/livez", port))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 8))
	return string(body) == "ok\n"
}

// A pod's own HTTP probe could be answered by its predecessor, so an instance
// shows that it has taken over through an abstract socket, which leaves no file.
func beacon(instance string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixgram", Name: "@lameduck-agent-" + instance}
}

// Announce makes Announced succeed until the result is closed.
func Announce(instance string) (io.Closer, error) {
	return net.ListenUnixgram("unixgram", beacon(instance))
}

// Announced returns nil if that instance has taken over.
func Announced(instance string) error {
	conn, err := net.DialUnix("unixgram", nil, beacon(instance))
	if err != nil {
		return fmt.Errorf("agent %q has not taken over yet: %w", instance, err)
	}
	return conn.Close()
}
