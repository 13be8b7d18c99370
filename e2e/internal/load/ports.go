package load

import (
	"context"
	"errors"
	"hash/crc32"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// Ports are source ports that a load takes in turn. The zero value leaves them to the kernel.
//
// The kernel comes back to a port within half a minute. The node then forgets the
// port's last connection while the pod still has it in TIME_WAIT, and may masquerade
// a new one onto it. That loses a request now and then with nothing else going on.
type Ports struct{ First, Count int }

// turnAt is where a load on url begins. It follows the clock, so that a load does
// not repeat the ports of the one before it.
func (p Profile) turnAt(now time.Time, url string) int64 {
	return now.UnixMilli()*int64(p.Rate)/1000 + int64(crc32.ChecksumIEEE([]byte(url)))
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func (p Profile) dialerFor(url string) dialFunc {
	if p.Ports.Count == 0 {
		return (&net.Dialer{}).DialContext
	}
	var turn atomic.Int64
	turn.Store(p.turnAt(time.Now(), url))
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		port := p.Ports.First + int(turn.Add(1)%int64(p.Ports.Count))
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: port}, Control: sharePort}
		return dialer.DialContext(ctx, network, address)
	}
}

// sharePort lets a load on another address have the same port.
func sharePort(_, _ string, socket syscall.RawConn) error {
	var refused error
	err := socket.Control(func(fd uintptr) {
		refused = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	})
	return errors.Join(err, refused)
}
