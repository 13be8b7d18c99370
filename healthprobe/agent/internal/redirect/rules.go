//go:build linux

package redirect

import (
	"math"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

const (
	// beforeKubeProxy is ahead of kube-proxy's filter (-110) and DNAT (-100).
	beforeKubeProxy   = -120
	loopbackIndex     = 1
	directionOriginal = 0
	// afterFirewalls is the last priority before the kernel's own bookkeeping.
	afterFirewalls = math.MaxInt32 - 1
	statusDNAT     = 1 << 5

	redirectedCounter = "redirected"
	arrivedCounter    = "arrived"
)

var (
	destinationPort = &expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2, DestRegister: 1}
	toThisHost      = []expr.Any{
		&expr.Fib{FlagDADDR: true, ResultADDRTYPE: true, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binaryutil.NativeEndian.PutUint32(unix.RTN_LOCAL)},
	}
)

// addRules queues the table's contents and returns its set:
//
//	set ports { type inet_service; timeout 3s }
//	chain steer {
//		type nat hook prerouting priority -120
//		tcp dport @ports fib daddr type local counter name redirected redirect to :TARGET
//	}
//	chain stragglers {
//		type filter hook input priority -120
//		tcp dport @ports iif != lo ct direction original reject with tcp reset
//	}
//	chain arrivals {
//		type filter hook input priority 2147483646
//		tcp dport TARGET ct status dnat counter name arrived
//	}
//
// NAT sees only a connection's first packet, so a probe that is kept alive from
// before would stay with kube-proxy. Only such packets reach input with their
// port unchanged, and the reset makes the prober connect again.
func addRules(conn *nftables.Conn, table *nftables.Table, target uint16, elements []nftables.SetElement) (*nftables.Set, error) {
	ports := &nftables.Set{Table: table, ID: 1, Name: "ports", KeyType: nftables.TypeInetService, HasTimeout: true, Timeout: Lifetime}
	if err := conn.AddSet(ports, elements); err != nil {
		return nil, err
	}
	count := func(name string) expr.Any {
		conn.AddObj(&nftables.CounterObj{Table: table, Name: name})
		return &expr.Objref{Type: int(nftables.ObjTypeCounter), Name: name}
	}
	addChain := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority nftables.ChainPriority, steps ...[]expr.Any) {
		chain := conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: &priority})
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: append([]expr.Any{
			&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{unix.IPPROTO_TCP}},
			destinationPort,
		}, slices.Concat(steps...)...)})
	}
	inPorts := []expr.Any{&expr.Lookup{SourceRegister: 1, SetName: ports.Name, SetID: ports.ID}}
	targetPort, none := binaryutil.BigEndian.PutUint16(target), make([]byte, 4)

	addChain("steer", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, beforeKubeProxy, inPorts, toThisHost, []expr.Any{
		count(redirectedCounter),
		&expr.Immediate{Register: 1, Data: targetPort},
		&expr.Redir{RegisterProtoMin: 1, Flags: unix.NF_NAT_RANGE_PROTO_SPECIFIED},
	})
	addChain("stragglers", nftables.ChainTypeFilter, nftables.ChainHookInput, beforeKubeProxy, inPorts, []expr.Any{
		&expr.Meta{Key: expr.MetaKeyIIF, Register: 1},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: binaryutil.NativeEndian.PutUint32(loopbackIndex)},
		&expr.Ct{Key: expr.CtKeyDIRECTION, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{directionOriginal}},
		&expr.Reject{Type: unix.NFT_REJECT_TCP_RST},
	})
	addChain("arrivals", nftables.ChainTypeFilter, nftables.ChainHookInput, afterFirewalls, []expr.Any{
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: targetPort},
		&expr.Ct{Key: expr.CtKeySTATUS, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: binaryutil.NativeEndian.PutUint32(statusDNAT), Xor: none},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: none},
		count(arrivedCounter),
	})
	return ports, nil
}
