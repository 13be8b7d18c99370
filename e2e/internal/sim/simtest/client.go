package simtest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// silence is how long a packet goes unanswered before it counts as dropped.
const silence = time.Second

// From is the reply of a node that sees the client's own address.
func From(node string) string { return node + " " + ClientAddress }

// Ask returns a node's reply, or "reset" or "silence".
func Ask(conn net.Conn) string {
	check(conn.SetDeadline(time.Now().Add(silence)))
	reply := make([]byte, 64)
	n, err := conn.Write([]byte{0})
	if err == nil {
		n, err = conn.Read(reply)
	}
	if err != nil {
		return outcome(err)
	}
	return string(reply[:n])
}

func outcome(err error) string {
	switch {
	case errors.Is(err, syscall.ECONNRESET):
		return "reset"
	case os.IsTimeout(err):
		return "silence"
	}
	return err.Error()
}

// SendFrom makes a node the client.
func (top *Topology) SendFrom(n *Node) { top.client = n.host }

// Dial connects the client to Address.
func (top *Topology) Dial(network string) (conn net.Conn, err error) {
	within(top.client, func() { conn, err = net.DialTimeout(network, top.Address, silence) })
	return conn, err
}

// AskAfresh asks over a new connection. The network is tcp or udp.
func (top *Topology) AskAfresh(network string) string {
	conn, err := top.Dial(network)
	if err != nil {
		return outcome(err)
	}
	defer conn.Close()
	return Ask(conn)
}

// AwaitServers waits until a run of new connections reaches exactly these nodes.
func (top *Topology) AwaitServers(network string, names ...string) {
	top.t.Helper()
	Eventually(top.t, fmt.Sprint("new connections reach ", names), func() bool {
		seen := map[string]bool{}
		for range 40 {
			name, ok := strings.CutSuffix(top.AskAfresh(network), " "+ClientAddress)
			if !ok || !slices.Contains(names, name) {
				return false
			}
			seen[name] = true
		}
		return len(seen) == len(names)
	})
}

// ConnectTo returns an established connection that reached the node.
func (top *Topology) ConnectTo(network, node string) (conn net.Conn) {
	top.t.Helper()
	Eventually(top.t, "a connection reaches "+node, func() bool {
		var err error
		conn, err = top.Dial(network)
		return err == nil && Ask(conn) == From(node)
	})
	return conn
}
