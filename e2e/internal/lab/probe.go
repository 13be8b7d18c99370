package lab

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const probeTimeout = time.Second

// Reply is a node's answer to a probe.
type Reply struct {
	Status int
	Header http.Header
	Body   string
	// Closes stands for "Connection: close", which is not in Header.
	Closes bool
}

func portOf(node string, port int) string {
	return netip.AddrPortFrom(AddressOf(node), uint16(port)).String()
}

// Probe asks a node what a balancer asks. It returns the HTTP status, or 0 if
// there was no answer.
func (l *Lab) Probe(node string, port int) int {
	reply, _ := l.Ask(context.Background(), node, port, healthprobe.DefaultPath, "")
	return reply.Status
}

// Ask requests the path from outside the node. The connection starts with the
// preamble, which is empty or a PROXY header.
func (l *Lab) Ask(ctx context.Context, node string, port int, path, preamble string) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := l.Dialer(Inside)(ctx, "tcp", portOf(node, port))
	if err != nil {
		return Reply{}, err
	}
	return exchange(conn, path, preamble)
}

// AskOnNode requests the path from the node itself, which no agent redirects.
func (l *Lab) AskOnNode(ctx context.Context, node string, port int, path string) (Reply, error) {
	var conn net.Conn
	if err := l.inNodeNetwork(ctx, node, func() (err error) {
		conn, err = net.DialTimeout("tcp", portOf(node, port), probeTimeout)
		return err
	}); err != nil {
		return Reply{}, err
	}
	return exchange(conn, path, "")
}

func exchange(conn net.Conn, path, preamble string) (Reply, error) {
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(probeTimeout)); err != nil {
		return Reply{}, err
	}
	if _, err := io.WriteString(conn, preamble+"GET "+path+" HTTP/1.1\r\nHost: "+conn.RemoteAddr().String()+"\r\n\r\n"); err != nil {
		return Reply{}, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return Reply{}, err
	}
	return Reply{Status: response.StatusCode, Header: response.Header, Body: string(body), Closes: response.Close}, nil
}
