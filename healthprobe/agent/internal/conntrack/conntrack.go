//go:build linux

// Package conntrack reads the kernel's table of connections.
package conntrack

import (
	"encoding/binary"
	"fmt"
	"iter"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Entry is one tracked flow, as its first packet was addressed.
type Entry struct {
	// ID tells a flow from an earlier one with the same addresses.
	ID          uint32
	Protocol    uint8
	Source      netip.AddrPort
	Destination netip.AddrPort
	// TCPState is one of nl.TCP_CONNTRACK_*.
	TCPState uint8
	// Timeout is how long the entry lasts if no further packet comes.
	Timeout time.Duration
}

// Dump passes every entry of both families to visit, until it returns false.
// It holds one message at a time, where the library's list would hold a table
// that can be many times the agent's memory.
func Dump(visit func(Entry) bool) error {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_UNSPEC, Version: nl.NFNETLINK_V0})
	err := request.ExecuteIter(unix.NETLINK_NETFILTER, 0, func(message []byte) bool { return visit(parse(message)) })
	if err != nil {
		return fmt.Errorf("read conntrack: %w", err)
	}
	return nil
}

func parse(message []byte) Entry {
	var entry Entry
	for kind, value := range attributes(message[min(len(message), nl.SizeofNfgenmsg):]) {
		switch kind {
		case nl.CTA_TUPLE_ORIG:
			entry.Protocol, entry.Source, entry.Destination = parseTuple(value)
		case nl.CTA_PROTOINFO:
			entry.TCPState = uint8(number(find(find(value, nl.CTA_PROTOINFO_TCP), nl.CTA_PROTOINFO_TCP_STATE)))
		case nl.CTA_TIMEOUT:
			entry.Timeout = time.Duration(number(value)) * time.Second
		case nl.CTA_ID:
			entry.ID = number(value)
		}
	}
	return entry
}

func parseTuple(tuple []byte) (protocol uint8, source, destination netip.AddrPort) {
	var from, to netip.Addr
	for kind, value := range attributes(find(tuple, nl.CTA_TUPLE_IP)) {
		switch kind {
		case nl.CTA_IP_V4_SRC, nl.CTA_IP_V6_SRC:
			from, _ = netip.AddrFromSlice(value)
		case nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST:
			to, _ = netip.AddrFromSlice(value)
		}
	}
	transport := find(tuple, nl.CTA_TUPLE_PROTO)
	return uint8(number(find(transport, nl.CTA_PROTO_NUM))),
		netip.AddrPortFrom(from, uint16(number(find(transport, nl.CTA_PROTO_SRC_PORT)))),
		netip.AddrPortFrom(to, uint16(number(find(transport, nl.CTA_PROTO_DST_PORT))))
}

// attributes walks netlink attributes without allocating, and stops at a malformed one.
func attributes(data []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for len(data) >= unix.SizeofNlAttr {
			length := int(binary.NativeEndian.Uint16(data))
			kind := binary.NativeEndian.Uint16(data[2:]) & nl.NLA_TYPE_MASK
			if length < unix.SizeofNlAttr || length > len(data) || !yield(kind, data[unix.SizeofNlAttr:length]) {
				return
			}
			padded := (length + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1)
			data = data[min(padded, len(data)):]
		}
	}
}

func find(data []byte, want uint16) []byte {
	for kind, value := range attributes(data) {
		if kind == want {
			return value
		}
	}
	return nil
}

func number(bigEndian []byte) uint32 {
	var n uint32
	for _, b := range bigEndian {
		n = n<<8 | uint32(b)
	}
	return n
}
