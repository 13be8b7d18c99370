package awssim

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"sync"

	"github.com/pires/go-proxyproto"
)

// hop leads from a balancer's address and port to a target's.
type hop struct {
	frontend, target netip.AddrPort
	proxyHeader      bool
	// decrypter is the listener, if it is a TLS one.
	decrypter *listener
	// encrypt says that the target speaks TLS.
	encrypt bool
}

// hop reports whether the route's connections need a relay, and what it must do.
func (r route) hop(target netip.AddrPort) (h hop, relayed bool) {
	h = hop{
		frontend: netip.AddrPortFrom(r.frontend.address, uint16(r.port)), target: target,
		proxyHeader: r.transport == tcp && r.group.attributes.on(proxyProtocol), encrypt: r.group.protocol == "TLS",
	}
	if r.listener.protocol == "TLS" {
		h.decrypter = r.listener
	}
	return h, h.proxyHeader || h.decrypter != nil
}

// relays do what nftables cannot: TLS and the PROXY header. The ruleset still
// picks the target, since each hop has a listener of its own.
type relays struct {
	// ctx ends the listeners and their connections.
	ctx          context.Context
	host         netip.Addr
	serverConfig func(*listener) (*tls.Config, error)
	addresses    map[hop]netip.AddrPort
}

func newRelays(ctx context.Context, host netip.Addr, serverConfig func(*listener) (*tls.Config, error)) *relays {
	return &relays{ctx: ctx, host: host, serverConfig: serverConfig, addresses: map[hop]netip.AddrPort{}}
}

func (r *relays) addressFor(h hop) (netip.AddrPort, error) {
	if address, found := r.addresses[h]; found {
		return address, nil
	}
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(r.host, 0)))
	if err != nil {
		return netip.AddrPort{}, err
	}
	context.AfterFunc(r.ctx, func() { listener.Close() })
	go func() {
		for client, err := listener.AcceptTCP(); err == nil; client, err = listener.AcceptTCP() {
			go r.relay(h, client)
		}
	}()
	r.addresses[h] = netip.MustParseAddrPort(listener.Addr().String())
	return r.addresses[h], nil
}

// stream is a TCP connection, or TLS over one.
type stream interface {
	io.ReadWriter
	CloseWrite() error
}

// relay passes on each end's FIN, and turns any failure into a reset of both.
func (r *relays) relay(h hop, client *net.TCPConn) {
	defer client.Close()
	var front stream = client
	if h.decrypter != nil {
		secured := tls.Server(client, &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return r.serverConfig(h.decrypter) },
		})
		if secured.HandshakeContext(r.ctx) != nil {
			return
		}
		front = secured
	}
	target, err := new(net.Dialer).DialTCP(r.ctx, "tcp4", netip.AddrPort{}, h.target)
	if err != nil {
		reset(client)
		return
	}
	defer target.Close()
	abort := func() { reset(client); reset(target) }
	defer context.AfterFunc(r.ctx, abort)()
	back, err := h.open(r.ctx, client.RemoteAddr(), target)
	if err != nil {
		abort()
		return
	}
	var directions sync.WaitGroup
	for from, to := range map[stream]stream{front: back, back: front} {
		directions.Go(func() {
			if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
				abort()
			}
		})
	}
	directions.Wait()
}

// open says what comes before the client's bytes on a connection to the target.
func (h hop) open(ctx context.Context, client net.Addr, target *net.TCPConn) (stream, error) {
	if h.proxyHeader {
		if _, err := proxyproto.HeaderProxyFromAddrs(2, client, net.TCPAddrFromAddrPort(h.frontend)).WriteTo(target); err != nil {
			return nil, err
		}
	}
	if !h.encrypt {
		return target, nil
	}
	// A balancer does not check its targets' certificates.
	secured := tls.Client(target, &tls.Config{InsecureSkipVerify: true})
	return secured, secured.HandshakeContext(ctx)
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // It fails only on a connection that has ended.
	conn.Close()
}
