//go:build linux

package answer

import (
	"context"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

// The port is open to whatever can reach the node, so everything is bounded.
const (
	maxConnections = 512
	maxHeaderBytes = 4 << 10
	readTimeout    = 2 * time.Second
	writeTimeout   = 2*time.Second + standByWait
	shutdownGrace  = time.Second
	handshakeGrace = 100 * time.Millisecond
)

// Serve answers one request on each connection until the context ends.
func Serve(ctx context.Context, listener net.Listener, handler *Handler) error {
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
	go func() { failed <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// A connection that was redirected just now may still be in its handshake.
	time.Sleep(handshakeGrace)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends whatever outlasts the grace.
	return server.Close()
}
