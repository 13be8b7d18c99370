// Package detour lets a test carry HTTP calls itself, with no socket, which a
// simulated clock needs. The programs never set one.
package detour

import (
	"context"
	"net/http"
)

type key struct{}

// With sends through transport the calls of a provider that is made with the
// context, and the probes of a controller that runs with it.
func With(ctx context.Context, transport http.RoundTripper) context.Context {
	return context.WithValue(ctx, key{}, transport)
}

// From returns nil if calls are to take the network.
func From(ctx context.Context) http.RoundTripper {
	transport, _ := ctx.Value(key{}).(http.RoundTripper)
	return transport
}
