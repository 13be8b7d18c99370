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

// Table is the agent's nftables table. It exists only while ports are
// redirected. It is not safe for concurrent use.
type Table struct {
	target    uint16
	ownerFlag uint32

	// These are set while the table exists. The socket is its owner.
	socket *netlink.Conn
	conn   *nftables.Conn
	ports  *nftables.Set
}

// New returns a table that redirects to the target port. It changes nothing yet.
func New(target uint16) *Table {
	return &Table{target: target, ownerFlag: flagOwner}
}

// Rehearse makes the table with no ports and removes it. That clears a
// leftover, loads the kernel's modules and finds a fault before a drain does.
func (t *Table) Rehearse() error {
	if err := t.create(nil); err != nil {
		t.disconnect()
		return err
	}
	return t.Remove()
}

// Apply redirects exactly these ports for the next Lifetime.
func (t *Table) Apply(ports []int32) error {
	elements := t.elements(ports)
	if len(elements) == 0 {
		return t.Remove()
	}
	if t.conn != nil {
		err := t.refresh(elements)
		if err == nil {
			return nil
		}
		klog.ErrorS(err, "Cannot refresh the redirect, making it anew")
		t.disconnect()
	}
	if err := t.create(elements); err != nil {
		t.disconnect()
		return err
	}
	return nil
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
func (t *Table) refresh(elements []nftables.SetElement) error {
	t.conn.FlushSet(t.ports)
	if err := t.conn.SetAddElements(t.ports, elements); err != nil {
		return err
	}
	return t.commit()
}

func (t *Table) create(elements []nftables.SetElement) error {
	if err := t.connect(); err != nil {
		return fmt.Errorf("open nftables: %w", err)
	}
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
		return fmt.Errorf("create nftables table inet %s: %w", tableName, explain(err))
	}
	if t.ports, err = addRules(t.conn, t.target, elements); err == nil {
		err = t.commit()
	}
	if err != nil {
		return fmt.Errorf("fill nftables table inet %s, which needs the kernel's nat, redir, fib, ct and reject expressions: %w", tableName, err)
	}
	return nil
}

// explain tells apart the two causes for which the kernel says EPERM.
func explain(err error) error {
	if !errors.Is(err, unix.EPERM) {
		return err
	}
	if _, listErr := new(nftables.Conn).ListTablesOfFamily(table.Family); listErr != nil {
		return fmt.Errorf("the agent needs the NET_ADMIN capability: %w", err)
	}
	return fmt.Errorf("another process owns it, stop the other agent on this node: %w", err)
}

func (t *Table) deleteTable() error {
	t.conn.DelTable(table)
	if err := t.commit(); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("clear nftables table inet %s: %w", tableName, err)
	}
	return nil
}

// createTable writes its own message, because the library sends no table flags.
func (t *Table) createTable(flags uint32) error {
	attributes, err := netlink.MarshalAttributes([]netlink.Attribute{
		{Type: unix.NFTA_TABLE_NAME, Data: []byte(tableName + "\x00")},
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
			Data: append([]byte{byte(table.Family), unix.NFNETLINK_V0, 0, 0}, attributes...),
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
