package awssim

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"

	"github.com/pires/go-proxyproto"
)

// hop leads from a balancer's address and port to a target's.
type hop struct{ frontend, target netip.AddrPort }

// relays put the PROXY header on connections, which nftables cannot. The ruleset
// still picks the target, since each hop has a listener of its own.
type relays struct {
	// ctx ends the listeners and their connections.
	ctx       context.Context
	host      netip.Addr
	addresses map[hop]netip.AddrPort
}

func newRelays(ctx context.Context, host netip.Addr) *relays {
	return &relays{ctx: ctx, host: host, addresses: map[hop]netip.AddrPort{}}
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
			go h.relay(r.ctx, client)
		}
	}()
	r.addresses[h] = netip.MustParseAddrPort(listener.Addr().String())
	return r.addresses[h], nil
}

// relay passes on each end's FIN, and turns any failure into a reset of both.
func (h hop) relay(ctx context.Context, client *net.TCPConn) {
	defer client.Close()
	target, err := new(net.Dialer).DialTCP(ctx, "tcp4", netip.AddrPort{}, h.target)
	if err != nil {
		reset(client)
		return
	}
	defer target.Close()
	abort := func() { reset(client); reset(target) }
	defer context.AfterFunc(ctx, abort)()
	header := proxyproto.HeaderProxyFromAddrs(2, client.RemoteAddr(), net.TCPAddrFromAddrPort(h.frontend))
	if _, err := header.WriteTo(target); err != nil {
		abort()
		return
	}
	var directions sync.WaitGroup
	for from, to := range map[*net.TCPConn]*net.TCPConn{client: target, target: client} {
		directions.Go(func() {
			if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
				abort()
			}
		})
	}
	directions.Wait()
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // It fails only on a connection that has ended.
	conn.Close()
}
