//go:build linux

package conntrack

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func tuple(kind int, protocol uint8, source, destination netip.AddrPort) []byte {
	from, to := nl.CTA_IP_V4_SRC, nl.CTA_IP_V4_DST
	if source.Addr().Is6() {
		from, to = nl.CTA_IP_V6_SRC, nl.CTA_IP_V6_DST
	}
	attribute := nl.NewRtAttr(unix.NLA_F_NESTED|kind, nil)
	addresses := attribute.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_IP, nil)
	addresses.AddRtAttr(from, source.Addr().AsSlice())
	addresses.AddRtAttr(to, destination.Addr().AsSlice())
	transport := attribute.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_PROTO, nil)
	transport.AddRtAttr(nl.CTA_PROTO_NUM, []byte{protocol})
	transport.AddRtAttr(nl.CTA_PROTO_SRC_PORT, nl.BEUint16Attr(source.Port()))
	transport.AddRtAttr(nl.CTA_PROTO_DST_PORT, nl.BEUint16Attr(destination.Port()))
	return attribute.Serialize()
}

func message(entry Entry) []byte {
	info := nl.NewRtAttr(unix.NLA_F_NESTED|nl.CTA_PROTOINFO, nil)
	info.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_PROTOINFO_TCP, nil).AddRtAttr(nl.CTA_PROTOINFO_TCP_STATE, []byte{entry.TCPState})
	return slices.Concat(
		make([]byte, nl.SizeofNfgenmsg),
		tuple(nl.CTA_TUPLE_ORIG, entry.Protocol, entry.Source, entry.Destination),
		tuple(nl.CTA_TUPLE_REPLY, entry.Protocol, entry.Destination, entry.Source),
		info.Serialize(),
		nl.NewRtAttr(nl.CTA_TIMEOUT, nl.BEUint32Attr(uint32(entry.Timeout/time.Second))).Serialize(),
		nl.NewRtAttr(nl.CTA_ID, nl.BEUint32Attr(entry.ID)).Serialize(),
	)
}

var entries = rapid.Custom(func(t *rapid.T) Entry {
	size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
	endpoint := func() netip.AddrPort {
		address, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "address"))
		return netip.AddrPortFrom(address, rapid.Uint16().Draw(t, "port"))
	}
	return Entry{
		ID: rapid.Uint32().Draw(t, "id"), Protocol: rapid.Uint8().Draw(t, "protocol"), Source: endpoint(), Destination: endpoint(),
		TCPState: rapid.Uint8().Draw(t, "state"), Timeout: time.Duration(rapid.Uint32().Draw(t, "timeout")) * time.Second,
	}
})

func TestParseReadsTheOriginalDirection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := entries.Draw(t, "entry")
		if got := parse(message(want)); got != want {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestParseStopsWhereAMessageIsCutShort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entry := entries.Draw(t, "entry")
		whole := message(entry)
		for length := range whole {
			if got := parse(whole[:length:length]); got.ID != 0 || (got.Source.IsValid() && got.Source != entry.Source) {
				t.Fatalf("the first %d bytes gave %+v", length, got)
			}
		}
	})
}
