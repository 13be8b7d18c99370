//go:build linux

// Package redirect steers other hosts' probes with nftables: to the agent, in a
// way that ends by itself when the agent dies or freezes, and from a balancer's
// address to the node's.
package redirect

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
)

const (
	// Lifetime is how long a redirect outlasts the latest call of Apply.
	Lifetime = 3 * time.Second
	// RefreshInterval is how often Apply must be called to keep a redirect.
	RefreshInterval = time.Second

	tableName      = "lameduck"
	flagOwner      = 2 // NFT_TABLE_F_OWNER, since Linux 5.12
	netlinkTimeout = 5 * time.Second
)

var errOwned = errors.New("another process owns it, stop the other agents on this node")

// Table is the agent's nftables table. It exists only while ports are
// redirected. It is not safe for concurrent use.
type Table struct {
	// Relaying says that some of the ports have probes that only the agent can read.
	Relaying bool

	target    uint16
	ownerFlag uint32

	// These are set while the table exists. The socket is its owner.
	socket   *netlink.Conn
	conn     *nftables.Conn
	table    *nftables.Table
	ports    *nftables.Set
	watchdog watchdog

	// wanted says that the last Apply had ports.
	wanted      bool
	fault       error
	swallowedAt time.Time
}

// New returns a table that redirects to the target port. It changes nothing yet.
func New(target uint16) *Table {
	return &Table{target: target, ownerFlag: flagOwner}
}

// Fault returns why the latest attempt at a redirect failed, or nil.
func (t *Table) Fault() error { return t.fault }

// Rehearse makes the table with no ports and removes it. That clears a
// leftover, loads the kernel's modules and finds a fault before a drain does.
func (t *Table) Rehearse() {
	if t.fault = t.create(nil); t.fault == nil {
		t.fault = t.Remove()
	}
}

// Apply redirects exactly these ports for the next Lifetime. It withdraws a
// redirect that a firewall swallows, since kube-proxy's answer beats none.
func (t *Table) Apply(ports []int32) error {
	now, elements := time.Now(), t.elements(ports)
	t.wanted = len(elements) > 0
	if errors.Is(t.fault, ErrSwallowed) {
		if now.Sub(t.swallowedAt) < swallowedPause {
			return t.fault
		}
		t.fault = nil
	}
	if !t.wanted {
		return t.Remove()
	}
	if t.conn != nil {
		err := t.refresh(elements, now)
		if errors.Is(err, ErrSwallowed) {
			t.fault, t.swallowedAt = errors.Join(err, t.Remove()), now
			return t.fault
		} else if err == nil {
			return nil
		}
		klog.ErrorS(err, "Cannot refresh the redirect, making it anew")
		t.disconnect()
	}
	t.fault = t.create(elements)
	return t.fault
}

// Remove ends the redirect at once.
func (t *Table) Remove() error {
	if t.conn == nil {
		return nil
	}
	defer t.disconnect()
	return t.deleteTable()
}

func (t *Table) elements(ports []int32) []nftables.SetElement {
	var elements []nftables.SetElement
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		// With the target in the set, the reset rule would hit every redirected probe.
		if uint16(port) != t.target {
			elements = append(elements, nftables.SetElement{Key: binaryutil.BigEndian.PutUint16(uint16(port))})
		}
	}
	return elements
}

// refresh replaces the elements in one transaction, so that no packet sees the
// set empty. Adding an element again does not renew it on older kernels.
func (t *Table) refresh(elements []nftables.SetElement, now time.Time) error {
	t.conn.FlushSet(t.ports)
	if err := t.conn.SetAddElements(t.ports, elements); err != nil {
		return err
	}
	if err := t.commit(); err != nil {
		return err
	}
	read, err := t.readCounts()
	if err == nil && t.watchdog.swallowed(read, t.Relaying, now) {
		return ErrSwallowed
	}
	return err
}

// create takes the second name while a predecessor owns the first.
func (t *Table) create(elements []nftables.SetElement) (err error) {
	for _, name := range []string{tableName, tableName + "-next"} {
		if err = t.createNamed(name, elements); err != nil {
			t.disconnect()
		}
		if !errors.Is(err, errOwned) {
			break
		}
	}
	return err
}

func (t *Table) createNamed(name string, elements []nftables.SetElement) error {
	if err := t.connect(); err != nil {
		return fmt.Errorf("open nftables: %w", err)
	}
	t.table = &nftables.Table{Family: nftables.TableFamilyINet, Name: name}
	// What got through the last table shows that the firewall lets probes pass.
	t.watchdog = watchdog{proven: t.watchdog.proven && t.watchdog.missedAt.IsZero()}
	err := t.createTable(t.ownerFlag)
	if errors.Is(err, unix.EEXIST) {
		if err = t.deleteTable(); err == nil {
			err = t.createTable(t.ownerFlag)
		}
	}
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) {
		klog.InfoS("This kernel has no owned nftables tables, so a redirect outlasts a killed agent", "by", Lifetime)
		err = t.createTable(0)
	}
	if err != nil {
		return fmt.Errorf("create nftables table inet %s: %w", name, explain(err))
	}
	if t.ports, err = addRules(t.conn, t.table, t.target, elements); err == nil {
		err = t.commit()
	}
	if err != nil {
		return fmt.Errorf("fill nftables table inet %s, which needs the kernel's nat, redir, fib, ct, counter and reject expressions: %w", name, err)
	}
	return nil
}

// explain tells apart the two causes for which the kernel says EPERM.
func explain(err error) error {
	if !errors.Is(err, unix.EPERM) {
		return err
	}
	if _, listErr := new(nftables.Conn).ListTablesOfFamily(nftables.TableFamilyINet); listErr != nil {
		return fmt.Errorf("the agent needs the NET_ADMIN capability: %w", err)
	}
	return errOwned
}

func (t *Table) deleteTable() error {
	t.conn.DelTable(t.table)
	if err := t.commit(); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("clear nftables table inet %s: %w", t.table.Name, err)
	}
	return nil
}

// createTable writes its own message, because the library sends no table flags.
func (t *Table) createTable(flags uint32) error {
	attributes, err := netlink.MarshalAttributes([]netlink.Attribute{
		{Type: unix.NFTA_TABLE_NAME, Data: []byte(t.table.Name + "\x00")},
		{Type: unix.NFTA_TABLE_FLAGS, Data: binaryutil.BigEndian.PutUint32(flags)},
	})
	if err != nil {
		return err
	}
	batch := []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}
	_, err = t.socket.SendMessages([]netlink.Message{
		{Header: netlink.Header{Type: unix.NFNL_MSG_BATCH_BEGIN, Flags: netlink.Request}, Data: batch},
		{
			Header: netlink.Header{
				Type:  unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_NEWTABLE,
				Flags: netlink.Request | netlink.Acknowledge | netlink.Create | netlink.Excl,
			},
			Data: append([]byte{byte(t.table.Family), unix.NFNETLINK_V0, 0, 0}, attributes...),
		},
		{Header: netlink.Header{Type: unix.NFNL_MSG_BATCH_END, Flags: netlink.Request}, Data: batch},
	})
	if err != nil {
		return err
	}
	_, err = t.socket.Receive()
	return err
}

func (t *Table) commit() error {
	if err := t.socket.SetDeadline(time.Now().Add(netlinkTimeout)); err != nil {
		return err
	}
	return t.conn.Flush()
}

func (t *Table) connect() (err error) {
	t.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(socket *netlink.Conn) error {
		t.socket = socket
		return nil
	}))
	return err
}

func (t *Table) disconnect() {
	if t.conn != nil {
		_ = t.conn.CloseLasting()
	}
	t.socket, t.conn, t.ports = nil, nil, nil
}
