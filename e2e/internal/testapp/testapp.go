// Package testapp is the application behind the lab's balancers.
package testapp

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"
)

const (
	// Port serves both HTTP and the UDP echo.
	Port = 8080
	// StreamEnd is the last line of a stream that was not cut.
	StreamEnd = "end"

	streamInterval = 250 * time.Millisecond
)

// Answer is the first line of every response.
type Answer struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// Client is the source address that the pod saw.
	Client netip.Addr `json:"client"`
}

// Handler answers any path at once, and /stream?for=DURATION slowly.
func Handler(pod, node string) http.Handler {
	answer := func(w http.ResponseWriter, r *http.Request) {
		client, _ := netip.ParseAddrPort(r.RemoteAddr) // A TCP server always sets it.
		_ = json.NewEncoder(w).Encode(Answer{Pod: pod, Node: node, Client: client.Addr().Unmap()})
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", answer)
	mux.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		length, err := time.ParseDuration(r.URL.Query().Get("for"))
		if err != nil {
			http.Error(w, "give the length, as in /stream?for=10s", http.StatusBadRequest)
			return
		}
		answer(w, r)
		for end := time.Now().Add(length); time.Now().Before(end); fmt.Fprintln(w, ".") {
			if http.NewResponseController(w).Flush() != nil {
				return
			}
			time.Sleep(streamInterval)
		}
		fmt.Fprintln(w, StreamEnd)
	})
	return mux
}

// Echo returns each datagram to its sender, until conn fails.
func Echo(conn net.PacketConn) error {
	datagram := make([]byte, 64<<10)
	for {
		n, sender, err := conn.ReadFrom(datagram)
		if err != nil {
			return err
		}
		_, _ = conn.WriteTo(datagram[:n], sender) // The sender notices a loss.
	}
}
