package healthprobe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// InquiryPrefix and an ID make the key of a Node annotation that holds an
	// Inquiry for that node's agent, as JSON. Each has a key of its own, so that
	// controllers that ask at once leave each other's alone.
	InquiryPrefix = "witness.lameduck.dev/"
	// ConditionWitness is the agent's answer to the inquiries on its Node. It goes when they do.
	ConditionWitness corev1.NodeConditionType = "FailoverWitness"
	// KnockTimeout is how long Knock waits.
	KnockTimeout = 500 * time.Millisecond
)

// Inquiry asks an agent whether a node is there. It names Nodes, not
// addresses, so that it cannot point an agent outside the cluster.
type Inquiry struct {
	Suspect string `json:"suspect"`
	// Control is known to be alive. An agent that cannot reach it knows nothing of the suspect.
	Control string `json:"control"`
	Port    uint16 `json:"port"`
}

// InquiriesOn returns the node's inquiries by ID. One that cannot be read is the zero value.
func InquiriesOn(node *corev1.Node) map[string]Inquiry {
	inquiries := map[string]Inquiry{}
	for key, text := range node.Annotations {
		if id, found := strings.CutPrefix(key, InquiryPrefix); found {
			var inquiry Inquiry
			if json.Unmarshal([]byte(text), &inquiry) != nil {
				inquiry = Inquiry{}
			}
			inquiries[id] = inquiry
		}
	}
	return inquiries
}

// Finding is what an agent found of a suspect.
type Finding string

// The findings.
const (
	FindingReached     Finding = "Reached"
	FindingUnreachable Finding = "Unreachable"
	FindingCannotTell  Finding = "CannotTell"
)

// Findings are an agent's answers, by the ID of the inquiry.
type Findings map[string]Finding

// Condition returns the findings as a condition with no timestamps, or the zero value if there are none.
func (f Findings) Condition() corev1.NodeCondition {
	if len(f) == 0 {
		return corev1.NodeCondition{}
	}
	var answers []string
	for _, id := range slices.Sorted(maps.Keys(f)) {
		answers = append(answers, fmt.Sprintf("%s=%s", id, f[id]))
	}
	return corev1.NodeCondition{Type: ConditionWitness, Status: corev1.ConditionTrue, Reason: "Answered", Message: strings.Join(answers, " ")}
}

// FindingsOn returns what the node's agent has answered.
func FindingsOn(node *corev1.Node) Findings {
	findings := Findings{}
	for answer := range strings.FieldsSeq(Condition(node, ConditionWitness).Message) {
		if id, finding, found := strings.Cut(answer, "="); found {
			findings[id] = Finding(finding)
		}
	}
	return findings
}

// KnockAddress returns the node's first InternalIP with that port. It is invalid if the node has none.
func KnockAddress(node *corev1.Node, port uint16) netip.AddrPort {
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			return netip.AddrPortFrom(ip, port)
		}
	}
	return netip.AddrPort{}
}

// Knock reports whether a kernel at the address accepts or refuses a TCP
// connection. It sends no data. Half way it tries again, so that one lost packet is no silence.
func Knock(ctx context.Context, address netip.AddrPort) bool {
	ctx, cancel := context.WithTimeout(ctx, KnockTimeout)
	defer cancel()
	answered := make(chan struct{}, 2)
	try := func() {
		conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, address)
		if err == nil {
			// A reset leaves no TIME_WAIT behind, on the hosts or in conntrack.
			_ = conn.SetLinger(0)
			_ = conn.Close()
		}
		if err == nil || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) {
			answered <- struct{}{}
		}
	}
	go try()
	defer time.AfterFunc(KnockTimeout/2, try).Stop()
	select {
	case <-answered:
		return true
	case <-ctx.Done():
		return len(answered) > 0
	}
}
