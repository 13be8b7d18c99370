// Package probecheck sends a balancer's probe to the nodes itself, to learn
// whether moving the probe is safe, and why no node passes it.
package probecheck

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/pires/go-proxyproto"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/internal/detour"
)

const (
	// maxNodes keeps a check as cheap in a large cluster as in a small one.
	maxNodes = 20
	timeout  = 3 * time.Second
)

// Probe is what a balancer sends.
type Probe struct {
	Port          int32
	Path          string
	ProxyProtocol bool
}

// Reply is a node's HTTP status, or one of the two below.
type Reply int

// The replies that are no HTTP status.
const (
	Silent Reply = iota
	Refused
)

// Replies is keyed by node name.
type Replies map[string]Reply

// Node is one to ask.
type Node struct {
	Name    string
	Address netip.Addr
}

// Sample picks Ready nodes that are not leaving, evenly over their names, which mostly start with their pool's.
func Sample(nodes []*corev1.Node) []Node {
	var all []Node
	for _, node := range nodes {
		i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
		_, rank := healthprobe.Departure(node, nil)
		if i < 0 || rank == healthprobe.RankUnstoppable || healthprobe.Condition(node, corev1.NodeReady).Status != corev1.ConditionTrue {
			continue
		}
		if address, err := netip.ParseAddr(node.Status.Addresses[i].Address); err == nil {
			all = append(all, Node{node.Name, address})
		}
	}
	slices.SortFunc(all, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	sample := make([]Node, min(len(all), maxNodes))
	for i := range sample {
		sample[i] = all[i*len(all)/len(sample)]
	}
	return sample
}

// Ask sends the probe to all the nodes at once.
func Ask(ctx context.Context, nodes []Node, probe Probe) Replies {
	var mu sync.Mutex
	var asking sync.WaitGroup
	replies := Replies{}
	for _, node := range nodes {
		asking.Go(func() {
			reply := probe.send(ctx, node.Address)
			mu.Lock()
			defer mu.Unlock()
			replies[node.Name] = reply
		})
	}
	asking.Wait()
	return replies
}

func (p Probe) send(ctx context.Context, node netip.Addr) Reply {
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true, DialContext: p.dial},
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if transport := detour.From(ctx); transport != nil {
		client.Transport = transport
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+netip.AddrPortFrom(node, uint16(p.Port)).String()+p.Path, nil)
	if err != nil {
		return http.StatusBadRequest
	}
	response, err := client.Do(request)
	var netErr *net.OpError
	switch {
	case err == nil:
		defer response.Body.Close()
		return Reply(response.StatusCode)
	case errors.Is(err, syscall.ECONNREFUSED):
		return Refused
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, &netErr) && netErr.Op == "dial":
		return Silent
	default:
		// Something listens, but did not take the request.
		return http.StatusBadRequest
	}
}

func (p Probe) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil || !p.ProxyProtocol {
		return conn, err
	}
	if _, err := proxyproto.HeaderProxyFromAddrs(2, conn.LocalAddr(), conn.RemoteAddr()).WriteTo(conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
