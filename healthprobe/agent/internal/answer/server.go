//go:build linux

package answer

import (
	"context"
	"encoding/binary"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sys/unix"
)

// The port is open to whatever can reach the node, so everything is bounded.
const (
	maxConnections = 512
	maxHeaderBytes = 4 << 10
	readTimeout    = 2 * time.Second
	writeTimeout   = 2*time.Second + standByWait
	shutdownGrace  = time.Second
)

// Serve answers one request on each connection until the context ends.
func Serve(ctx context.Context, listener *net.TCPListener, handler *Handler) error {
	server := &http.Server{
		Handler:                      handler,
		MaxHeaderBytes:               maxHeaderBytes,
		ReadTimeout:                  readTimeout,
		WriteTimeout:                 writeTimeout,
		DisableGeneralOptionsHandler: true,
	}
	// A kept-alive probe would stay with the agent after it has stepped out.
	server.SetKeepAlivesEnabled(false)

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(redirectListener{listener}, maxConnections)) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends whatever outlasts the grace.
	return server.Close()
}

// redirectListener gives redirected connections a redirectedAddr.
type redirectListener struct{ *net.TCPListener }

func (l redirectListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	local := *conn.LocalAddr().(*net.TCPAddr)
	port := originalPort(conn, local.IP.To4() != nil)
	if port == 0 || port == local.Port {
		return conn, nil
	}
	local.Port = port
	return redirectedConn{TCPConn: conn, local: redirectedAddr{&local}}, nil
}

type redirectedConn struct {
	*net.TCPConn
	local redirectedAddr
}

func (c redirectedConn) LocalAddr() net.Addr { return c.local }

// originalPort returns the port that the client asked for, or 0 if conntrack
// does not know. x/sys has no getter for a socket address, so it borrows two
// whose results begin with room for one.
func originalPort(conn *net.TCPConn, ipv4 bool) int {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0
	}
	var port [2]byte
	_ = raw.Control(func(fd uintptr) {
		if ipv4 {
			if result, err := unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
				copy(port[:], result.Multiaddr[2:4])
			}
		} else if result, err := unix.GetsockoptIPv6MTUInfo(int(fd), unix.SOL_IPV6, unix.SO_ORIGINAL_DST); err == nil {
			binary.NativeEndian.PutUint16(port[:], result.Addr.Port)
		}
	})
	return int(binary.BigEndian.Uint16(port[:]))
}
