package awssim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

const (
	tick       = 50 * time.Millisecond
	nftTimeout = 30 * time.Second
)

// Run implements sim.Cloud. It returns nil when ctx ends, having removed its
// nftables table. An account with no Network keeps time without it.
func (c *Cloud) Run(ctx context.Context) error {
	network := c.options.Network
	if network == nil {
		<-ctx.Done()
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.forward(ctx, network) })
	group.Go(func() error { return c.probe(ctx) })
	return errors.Join(group.Wait(), nft(network, fmt.Sprintf("add table %[1]s\ndelete table %[1]s\n", table)))
}

// repeat calls step on every tick until it fails or ctx ends.
func repeat(ctx context.Context, step func() error) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		if err := step(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func (c *Cloud) forward(ctx context.Context, network *sim.Network) error {
	book := &ledger{marks: map[path]uint32{}}
	var applied string
	return repeat(ctx, func() error {
		script, cut := c.ruleset(network, book)
		if script == applied {
			return nil
		}
		if err := nft(network, script); err != nil {
			return err
		}
		applied = script
		return forgetUDP(cut)
	})
}

func nft(network *sim.Network, script string) error {
	ctx, cancel := context.WithTimeout(context.Background(), nftTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, network.NFT, "-f", "-")
	command.Stdin = strings.NewReader(script)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("updating the data plane with %s: %w: %s", network.NFT, err, bytes.TrimSpace(output))
	}
	return nil
}

// udpFlows selects the UDP flows that carry one of its marks.
type udpFlows []uint32

func (marks udpFlows) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	return flow.Forward.Protocol == unix.IPPROTO_UDP && slices.Contains(marks, flow.Mark)
}

// forgetUDP lets the next datagram of each cut flow choose a target afresh.
func forgetUDP(marks udpFlows) error {
	if len(marks) == 0 {
		return nil
	}
	_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, marks)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return fmt.Errorf("ending UDP flows: %w", err)
	}
	return nil
}
