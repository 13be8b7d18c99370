//go:build linux

package answer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"net"

	"github.com/pires/go-proxyproto"
	"golang.org/x/sys/unix"
)

// maxProxyHeader fits any version 1 header, and a version 2 one with the clouds' extensions.
const maxProxyHeader = 1 << 10

// Redirected takes the connections that were addressed to another port for probes of that port.
func Redirected(listener *net.TCPListener) net.Listener { return probeListener{TCPListener: listener} }

// Bound takes every connection for a probe of the listener's own port.
func Bound(listener *net.TCPListener) net.Listener {
	return probeListener{TCPListener: listener, bound: true}
}

type probeListener struct {
	*net.TCPListener
	bound bool
}

func (l probeListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	local := *conn.LocalAddr().(*net.TCPAddr)
	if !l.bound {
		port := originalPort(conn, local.IP.To4() != nil)
		if port == 0 || port == local.Port {
			return conn, nil
		}
		local.Port = port
	}
	return &probeConn{Conn: conn, local: redirectedAddr{&local}}, nil
}

// probeConn skips a PROXY header, and believes nothing that it says.
type probeConn struct {
	net.Conn
	local  redirectedAddr
	reader *bufio.Reader
	broken error
}

func (c *probeConn) LocalAddr() net.Addr { return c.local }

func (c *probeConn) Read(buffer []byte) (int, error) {
	if c.reader == nil {
		c.reader = bufio.NewReaderSize(c.Conn, maxProxyHeader)
		if _, err := proxyproto.Read(c.reader); !errors.Is(err, proxyproto.ErrNoProxyProtocol) {
			c.broken = err
		}
	}
	if c.broken != nil {
		return 0, c.broken
	}
	return c.reader.Read(buffer)
}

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
