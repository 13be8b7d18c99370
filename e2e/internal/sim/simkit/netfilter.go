package simkit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const nftTimeout = 30 * time.Second

// Table is an nftables table that holds a data plane.
type Table struct {
	// NFT is the path of the nft program.
	NFT string
	// Name includes the family, as in "ip awssim".
	Name string

	applied string
}

// Apply runs the script as one transaction, unless it is the one last run. Then
// it lets the next datagram of each UDP flow with a cut mark start afresh.
func (t *Table) Apply(script string, cut []uint32) error {
	if script == t.applied {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), nftTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, t.NFT, "-f", "-")
	command.Stdin = strings.NewReader(script)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("updating the data plane with %s: %w: %s", t.NFT, err, bytes.TrimSpace(output))
	}
	t.applied = script
	return forgetUDP(cut)
}

// Delete removes the table, if it exists.
func (t *Table) Delete() error {
	return t.Apply(fmt.Sprintf("add table %[1]s\ndelete table %[1]s\n", t.Name), nil)
}

// udpFlows selects the UDP flows that carry one of its marks.
type udpFlows []uint32

func (marks udpFlows) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	return flow.Forward.Protocol == unix.IPPROTO_UDP && slices.Contains(marks, flow.Mark)
}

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

// Ledger gives each path through a data plane a conntrack mark, which its flows
// carry. A mark is never reused, so flows that were cut stay cut. The zero value
// is ready.
type Ledger[Path comparable] struct {
	marks map[Path]uint32
	last  uint32
}

// Mark returns the path's mark, which is new if the path is.
func (l *Ledger[Path]) Mark(p Path) uint32 {
	if l.marks == nil {
		l.marks = map[Path]uint32{}
	}
	if l.marks[p] == 0 {
		l.last++
		l.marks[p] = l.last
	}
	return l.marks[p]
}

// Keep forgets the paths that are no longer carried, and returns their marks.
func (l *Ledger[Path]) Keep(carried func(Path) bool) (cut []uint32) {
	for p, mark := range l.marks {
		if !carried(p) {
			cut = append(cut, mark)
			delete(l.marks, p)
		}
	}
	return cut
}

// Marks lists the marks in use, in order.
func (l *Ledger[Path]) Marks() []uint32 { return slices.Sorted(maps.Values(l.marks)) }
