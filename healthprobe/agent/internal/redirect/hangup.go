//go:build linux

package redirect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// The layout of inet_diag's messages. A socket's ID starts with its own port,
// its peer's, and then their addresses in 16 bytes each.
const (
	socketIDLength = 48
	socketIDOffset = 4
	established    = 1 << 1
)

// HangUp ends other hosts' connections to the ports. A prober that keeps its
// connection alive then learns of it between two probes, rather than by the
// reset of a probe, which some balancers take for a failure.
func HangUp(ports []int32) error {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(netlinkTimeout)); err != nil {
		return err
	}
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		sockets, err := conn.Execute(socketRequest(unix.SOCK_DIAG_BY_FAMILY, netlink.Dump, family, make([]byte, socketIDLength)))
		if err != nil {
			return fmt.Errorf("list sockets: %w", err)
		}
		for _, socket := range sockets {
			if len(socket.Data) < socketIDOffset+socketIDLength {
				continue
			}
			id := socket.Data[socketIDOffset:][:socketIDLength]
			fromThisHost := bytes.Equal(id[4:20], id[20:36])
			if fromThisHost || !slices.Contains(ports, int32(binary.BigEndian.Uint16(id))) {
				continue
			}
			if _, err := conn.Execute(socketRequest(unix.SOCK_DESTROY, netlink.Acknowledge, family, id)); err != nil && !errors.Is(err, unix.ENOENT) {
				return fmt.Errorf("close a socket, which needs the kernel's INET_DIAG_DESTROY: %w", err)
			}
		}
	}
	return nil
}

func socketRequest(kind netlink.HeaderType, flags netlink.HeaderFlags, family byte, id []byte) netlink.Message {
	data := binary.NativeEndian.AppendUint32([]byte{family, unix.IPPROTO_TCP, 0, 0}, established)
	return netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | flags}, Data: append(data, id...)}
}
