//go:build linux

package redirect

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

const (
	target = 10356
	// unknownFlag makes this kernel refuse, as an old one refuses the owner flag.
	unknownFlag = 1 << 30
)

// rig has a listener on the target alone, so a port connects only if it is redirected.
type rig struct {
	t              *testing.T
	node, balancer testnet.Host
}

func newRig(t *testing.T) rig {
	t.Parallel()
	node, balancer := testnet.New(t)
	node.Listen(":" + strconv.Itoa(target))
	return rig{t, node, balancer}
}

func (r rig) table(ownerFlag uint32) *Table {
	table := &Table{target: target, ownerFlag: ownerFlag}
	r.t.Cleanup(table.disconnect)
	return table
}

func (r rig) apply(table *Table, ports ...int32) error {
	return r.node.Do(func() error { return table.Apply(ports) })
}

func (r rig) expect(port int, want bool) {
	r.t.Helper()
	conn, err := r.balancer.Dial(r.t.Context(), "tcp", testnet.NodeIPv4+":"+strconv.Itoa(port))
	if err == nil {
		_ = conn.Close()
	}
	if (err == nil) != want {
		r.t.Errorf("port %d: want connected=%t, got error %v", port, want, err)
	}
}

func TestRootApplyRedirectsExactlyItsPorts(t *testing.T) {
	r := newRig(t)
	table := r.table(flagOwner)
	testnet.Must(t, r.apply(table, 1, 2, 2, target))
	r.expect(1, true)
	r.expect(3, false)
	testnet.Must(t, r.apply(table, 2, 3))
	r.expect(1, false)
	r.expect(2, true)
	r.expect(3, true)
}

func TestRootWithoutTheOwnerFlagARedirectExpiresAndItsTableIsCleared(t *testing.T) {
	r := newRig(t)
	killed := r.table(unknownFlag)
	testnet.Must(t, r.apply(killed, 1))
	killed.disconnect()
	r.expect(1, true)
	time.Sleep(Lifetime + 200*time.Millisecond)
	r.expect(1, false)

	next := r.table(flagOwner)
	testnet.Must(t, r.node.Do(func() error { next.Rehearse(); return next.Fault() }))
	if r.node.HasTable(tableName) {
		t.Error("the leftover table is still there")
	}
}

func TestRootATableThatSomeoneFlushedIsMadeAgain(t *testing.T) {
	r := newRig(t)
	table := r.table(unknownFlag)
	testnet.Must(t, r.apply(table, 1))
	firewall := r.node.Nftables()
	firewall.FlushRuleset()
	testnet.Must(t, firewall.Flush())
	r.expect(1, false)
	testnet.Must(t, r.apply(table, 1))
	r.expect(1, true)
}

func TestRootTwoAgentsRedirectAtOnceAndAThirdWaits(t *testing.T) {
	r := newRig(t)
	previous, next, third := r.table(flagOwner), r.table(flagOwner), r.table(flagOwner)
	testnet.Must(t, r.apply(previous, 1))
	testnet.Must(t, r.apply(next, 2))
	if err := r.apply(third, 3); err == nil || !strings.Contains(err.Error(), "another process owns") {
		t.Fatalf("got %v, want an error that names the other owner", err)
	}
	for table, port := range map[*Table]int32{previous: 1, next: 2} {
		testnet.Must(t, r.apply(table, port))
		r.expect(int(port), true)
	}
	previous.disconnect()
	testnet.Must(t, r.apply(third, 3))
	r.expect(3, true)
	r.expect(1, false)
}
