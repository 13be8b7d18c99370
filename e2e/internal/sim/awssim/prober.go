package awssim

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"time"
)

// proxyHeader is a PROXY protocol v2 header with the command LOCAL.
const proxyHeader = "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00"

// destination is what a probe connects to, and how.
type destination struct {
	address  netip.AddrPort
	protocol string
	proxy    bool
}

// prober is one of a target's probers. It never retries: a probe that fails on
// a kept-alive connection counts like any other.
type prober struct {
	keepAlive bool

	mu     sync.Mutex
	to     destination
	conn   net.Conn
	reader *bufio.Reader
}

// panel is the probers of one registration of a target.
type panel struct {
	probers [probers]prober
	readyAt time.Time
	ctx     context.Context
	dismiss context.CancelFunc
}

// probe sends every probe when it is due, until ctx ends.
func (c *Cloud) probe(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	panels := map[*target]*panel{}
	return repeat(ctx, func() error {
		c.lock()
		defer c.mu.Unlock()
		current := map[*target]*panel{}
		for _, g := range c.targetGroups {
			for _, t := range g.targets {
				if !t.inUse {
					continue
				}
				p := panels[t]
				if p == nil || !p.readyAt.Equal(t.readyAt) {
					p = newPanel(ctx, t.readyAt, &running)
				}
				current[t] = p
				if !t.nextProbe.After(c.now) {
					running.Go(c.nextProbe(g, t, p))
				}
			}
		}
		for t, p := range panels {
			if current[t] != p {
				p.dismiss()
			}
		}
		panels = current
		return nil
	})
}

func newPanel(ctx context.Context, readyAt time.Time, running *sync.WaitGroup) *panel {
	p := &panel{readyAt: readyAt}
	p.ctx, p.dismiss = context.WithCancel(ctx)
	for i := range p.probers {
		p.probers[i].keepAlive = i%2 == 0
	}
	running.Go(func() {
		<-p.ctx.Done()
		for i := range p.probers {
			p.probers[i].mu.Lock()
			p.probers[i].hangUp()
			p.probers[i].mu.Unlock()
		}
	})
	return p
}

// nextProbe takes the target's next turn, and returns the work to do unlocked.
func (c *Cloud) nextProbe(g *targetGroup, t *target, p *panel) func() {
	check, arrives := g.check, g.probeArrives(t)
	to := destination{netip.AddrPortFrom(t.machine.address, uint16(check.portFor(t.port))), check.protocol, g.attributes.on(proxyProtocol)}
	// After a stall the schedule slips, since a burst would reach a threshold early.
	t.nextProbe = latest(t.nextProbe, c.now.Add(-seconds(check.interval)/probers))
	turn := t.takeTurn(check)
	return func() {
		ctx, cancel := context.WithTimeout(p.ctx, c.clock.wall(seconds(check.timeout)))
		defer cancel()
		passed := false
		if arrives {
			passed = p.probers[turn].passes(ctx, to, check)
		} else {
			<-ctx.Done() // Security groups drop silently.
		}
		c.lock()
		defer c.mu.Unlock()
		if p.ctx.Err() == nil && t.inUse && t.readyAt.Equal(p.readyAt) {
			c.record(g, t, c.now, turn, passed)
		}
	}
}

func (p *prober) passes(ctx context.Context, to destination, check healthCheck) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn != nil && (p.to != to || p.closedByPeer()) {
		p.hangUp()
	}
	if p.conn == nil && p.connect(ctx, to) != nil {
		p.hangUp()
		return false
	}
	if check.protocol == "TCP" {
		p.hangUp()
		return true
	}
	conn := p.conn
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	status, reusable, err := p.get(check.path)
	if !reusable {
		p.hangUp()
	}
	return err == nil && check.accepts(status)
}

func (p *prober) connect(ctx context.Context, to destination) error {
	conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, tcp, to.address.String())
	if err != nil {
		return err
	}
	if to.proxy {
		_, err = io.WriteString(conn, proxyHeader)
	}
	if to.protocol == "HTTPS" {
		// A network load balancer does not check its targets' certificates.
		conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	p.to, p.conn, p.reader = to, conn, bufio.NewReader(conn)
	return err
}

func (p *prober) get(path string) (status int, reusable bool, err error) {
	connection := "close"
	if p.keepAlive {
		connection = "keep-alive"
	}
	_, err = fmt.Fprintf(p.conn, "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: ELB-HealthChecker/2.0\r\nConnection: %s\r\n\r\n", path, p.to.address, connection)
	if err != nil {
		return 0, false, err
	}
	response, err := http.ReadResponse(p.reader, nil)
	if err != nil {
		return 0, false, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err == nil && p.keepAlive && !response.Close, err
}

// closedByPeer reports whether the target ended the connection while it was idle.
func (p *prober) closedByPeer() bool {
	if p.conn.SetReadDeadline(time.Now().Add(time.Millisecond)) != nil {
		return true
	}
	_, err := p.reader.Peek(1)
	return !errors.Is(err, os.ErrDeadlineExceeded) || p.conn.SetReadDeadline(time.Time{}) != nil
}

func (p *prober) hangUp() {
	if p.conn != nil {
		p.conn.Close()
		p.conn = nil
	}
}
