package awssim

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// Run implements sim.Cloud. It returns nil when ctx ends, having removed its
// nftables table. An account with no Network keeps time without it.
func (c *Cloud) Run(ctx context.Context) error {
	network := c.options.Network
	if network == nil {
		<-ctx.Done()
		return nil
	}
	rules := simkit.Table{NFT: network.NFT, Name: table}
	var book simkit.Ledger[path]
	group, ctx := errgroup.WithContext(ctx)
	relays := newRelays(ctx, network.Gateway, c.serverConfig)
	group.Go(func() error {
		return simkit.Repeat(ctx, func() error {
			script, cut, err := c.ruleset(network, &book, relays)
			if err != nil {
				return err
			}
			return rules.Apply(script, cut)
		})
	})
	group.Go(func() error { return c.probe(ctx) })
	return errors.Join(group.Wait(), rules.Delete())
}
