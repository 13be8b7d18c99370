//go:build linux

package redirect

import (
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
)

var table = &nftables.Table{Family: nftables.TableFamilyINet, Name: tableName}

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
//		tcp dport @ports fib daddr type local redirect to :TARGET
//	}
//	chain stragglers {
//		type filter hook input priority -120
//		tcp dport @ports iif != lo ct direction original reject with tcp reset
//	}
//
// NAT sees only a connection's first packet, so a probe that is kept alive from
// before would stay with kube-proxy. Only such packets reach input with their
// port unchanged, and the reset makes the prober connect again.
func addRules(conn *nftables.Conn, target uint16, elements []nftables.SetElement) (*nftables.Set, error) {
	ports := &nftables.Set{Table: table, ID: 1, Name: "ports", KeyType: nftables.TypeInetService, HasTimeout: true, Timeout: Lifetime}
	if err := conn.AddSet(ports, elements); err != nil {
		return nil, err
	}
	toProbePort := []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{unix.IPPROTO_TCP}},
		destinationPort,
		&expr.Lookup{SourceRegister: 1, SetName: ports.Name, SetID: ports.ID},
	}
	addChain := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, then ...expr.Any) {
		chain := conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: nftables.ChainPriorityRef(beforeKubeProxy)})
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(toProbePort, then)})
	}
	addChain("steer", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, append(slices.Clone(toThisHost),
		&expr.Immediate{Register: 1, Data: binaryutil.BigEndian.PutUint16(target)},
		&expr.Redir{RegisterProtoMin: 1, Flags: unix.NF_NAT_RANGE_PROTO_SPECIFIED},
	)...)
	addChain("stragglers", nftables.ChainTypeFilter, nftables.ChainHookInput,
		&expr.Meta{Key: expr.MetaKeyIIF, Register: 1},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: binaryutil.NativeEndian.PutUint32(loopbackIndex)},
		&expr.Ct{Key: expr.CtKeyDIRECTION, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{directionOriginal}},
		&expr.Reject{Type: unix.NFT_REJECT_TCP_RST},
	)
	return ports, nil
}
