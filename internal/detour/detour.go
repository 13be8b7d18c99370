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

// Lifetime returns the context for a provider's work between calls. With a detour
// that ends with ctx, as in a crash. Otherwise ctx may be for start-up alone.
func Lifetime(ctx context.Context) context.Context {
	if From(ctx) != nil {
		return ctx
	}
	return context.WithoutCancel(ctx)
}
