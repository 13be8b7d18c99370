package awssim

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

const table = "ip awssim"

// ruleset returns the nft script for the present, and the marks newly cut.
//
// The script is one transaction. It refills chains that stay hooked, and uses no
// sets or jumps, so each chain decides a packet wholly by old rules or new ones.
func (c *Cloud) ruleset(network *sim.Network, book *simkit.Ledger[path], relays *relays) (script string, cut []uint32, err error) {
	c.lock()
	defer c.mu.Unlock()
	cut = book.Keep(c.carries)
	var s strings.Builder
	add := func(chain, format string, args ...any) {
		fmt.Fprintf(&s, "add rule %s %s %s\n", table, chain, fmt.Sprintf(format, args...))
	}
	fmt.Fprintf(&s, `add table %[1]s
add chain %[1]s balance { type nat hook prerouting priority -100; }
add chain %[1]s established { type filter hook forward priority 0; }
add chain %[1]s relayed { type filter hook input priority 0; }
add chain %[1]s hide { type nat hook postrouting priority 100; }
flush table %[1]s
`, table)
	for _, b := range c.balancers.sorted {
		for _, r := range c.routes(b) {
			flow := "ip saddr . " + r.transport + " sport"
			if r.group.attributes.on(stickiness) {
				flow = "ip saddr"
			}
			mark, to := book.Mark(r.path), netip.AddrPortFrom(r.target.machine.address, uint16(r.target.port))
			if h, relayed := r.hop(to); relayed {
				if to, err = relays.addressFor(h); err != nil {
					return "", nil, err
				}
			}
			for _, source := range r.sources {
				add("balance", "ip daddr %s %s dport %d ip saddr %s jhash %s mod %d seed %d %d-%d ct mark set %d dnat to %s",
					r.frontend.address, r.transport, r.port, source, flow, hashSlots, uint32(c.options.Seed)|1,
					r.firstSlot, r.endSlot-1, mark, to)
			}
			if !r.group.attributes.on(preserveClientIP) {
				add("hide", "ct mark %d snat to %s", mark, network.Gateway)
			}
		}
	}
	pools := []netip.Prefix{network.Public.Masked(), network.Private.Masked()}
	for _, chain := range []string{"established", "relayed"} {
		for _, mark := range book.Marks() {
			add(chain, "ct mark %d accept", mark)
		}
		for _, pool := range pools {
			add(chain, "ct original ip daddr %s ct direction original meta l4proto tcp reject with tcp reset", pool)
			add(chain, "ct original ip daddr %s drop", pool)
		}
	}
	for _, pool := range pools {
		add("balance", "ip daddr %s drop", pool)
		// A target would answer a client on its own subnet directly.
		add("hide", "ct original ip daddr %s ip saddr %s snat to %s", pool, network.Nodes.Masked(), network.Gateway)
	}
	return s.String(), cut, nil
}
