package simkit

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// proxyHeader is a PROXY protocol v2 header with the command LOCAL.
const proxyHeader = "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00"

// Probe is one health check of one node.
type Probe struct {
	// To is the node's own address, or with Via a balancer's.
	To netip.AddrPort
	// From, if set, is the source: one of those given to passthrough.Open.
	From netip.Addr
	// Via, if set, is the node that gets the packets whatever To says. It needs
	// an open passthrough.Plane.
	Via netip.Addr
	// Path is what to GET. If it is empty, the probe only connects.
	Path      string
	UserAgent string
	// TLS does not check the node's certificate, as no cloud does.
	TLS bool
	// ProxyHeader starts each connection with a PROXY protocol header.
	ProxyHeader bool
	// KeepAlive leaves the connection open for the next probe that is the same.
	KeepAlive bool
}

// Outcome is how a probe ended.
type Outcome int

// The outcomes of a probe.
const (
	// Silent is no answer in time, as from a machine that is off.
	Silent Outcome = iota
	// Refused is a connection refused, reset or closed, or a reply that is not HTTP.
	Refused
	// Answered is a connection made and, if there is a path, a reply of any status.
	Answered
)

// Answer is what came of a probe. Status and Header are those of an HTTP reply.
type Answer struct {
	Outcome Outcome
	Status  int
	Header  http.Header
}

// Prober sends real probes, one at a time. It never retries: a probe that fails
// on a kept-alive connection counts like any other. The zero value is ready, and
// safe for concurrent use.
type Prober struct {
	mu     sync.Mutex
	last   Probe
	conn   net.Conn
	reader *bufio.Reader
}

// Send probes once. The deadline of ctx is the probe's timeout.
func (p *Prober) Send(ctx context.Context, probe Probe) Answer {
	p.mu.Lock()
	defer p.mu.Unlock()
	answer, reusable, err := p.exchange(ctx, probe)
	if !reusable {
		p.hangUp()
	}
	switch {
	case err == nil:
		return answer
	case errors.Is(err, syscall.EHOSTUNREACH) && probe.From.IsValid():
		// A prober outside the nodes' subnet would not learn that ARP failed.
		<-ctx.Done()
	case ctx.Err() == nil && !os.IsTimeout(err):
		return Answer{Outcome: Refused}
	}
	return Answer{Outcome: Silent}
}

// Close ends a kept-alive connection, once the probe under way is over.
func (p *Prober) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hangUp()
}

func (p *Prober) exchange(ctx context.Context, probe Probe) (answer Answer, reusable bool, err error) {
	if p.conn != nil && (p.last != probe || p.closedByPeer()) {
		p.hangUp()
	}
	if p.conn == nil {
		if err := p.connect(ctx, probe); err != nil {
			return Answer{}, false, err
		}
	}
	if probe.Path == "" {
		return Answer{Outcome: Answered}, false, nil
	}
	conn := p.conn
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return p.get(probe)
}

// RouteMark is the packet mark that steers a packet to a node.
func RouteMark(node netip.Addr) uint32 { return binary.BigEndian.Uint32(node.AsSlice()) }

func (probe Probe) dialer() *net.Dialer {
	dialer := &net.Dialer{KeepAlive: -1}
	if probe.From.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(probe.From, 0))
	}
	if probe.Via.IsValid() {
		dialer.Control = func(_, _ string, socket syscall.RawConn) error {
			var markErr error
			err := socket.Control(func(fd uintptr) {
				markErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, int(RouteMark(probe.Via)))
			})
			return errors.Join(err, markErr)
		}
	}
	return dialer
}

func (p *Prober) connect(ctx context.Context, probe Probe) error {
	conn, err := probe.dialer().DialContext(ctx, "tcp", probe.To.String())
	if err != nil {
		return err
	}
	if probe.ProxyHeader {
		_, err = io.WriteString(conn, proxyHeader)
	}
	if probe.TLS {
		conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	p.last, p.conn, p.reader = probe, conn, bufio.NewReader(conn)
	return err
}

func (p *Prober) get(probe Probe) (answer Answer, reusable bool, err error) {
	connection := "close"
	if probe.KeepAlive {
		connection = "keep-alive"
	}
	_, err = fmt.Fprintf(p.conn, "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: %s\r\nConnection: %s\r\n\r\n",
		probe.Path, probe.To, probe.UserAgent, connection)
	if err != nil {
		return Answer{}, false, err
	}
	response, err := http.ReadResponse(p.reader, nil)
	if err != nil {
		return Answer{}, false, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return Answer{Answered, response.StatusCode, response.Header}, err == nil && probe.KeepAlive && !response.Close, err
}

// closedByPeer reports whether the node ended the connection while it was idle.
func (p *Prober) closedByPeer() bool {
	if p.conn.SetReadDeadline(time.Now().Add(time.Millisecond)) != nil {
		return true
	}
	_, err := p.reader.Peek(1)
	return !errors.Is(err, os.ErrDeadlineExceeded) || p.conn.SetReadDeadline(time.Time{}) != nil
}

func (p *Prober) hangUp() {
	if p.conn != nil {
		p.conn.Close()
		p.conn = nil
	}
}
