//go:build linux

package flows

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/conntrack"
)

// finding is the content of the condition. The zero value is no condition.
type finding struct {
	status          corev1.ConditionStatus
	reason, message string
}

var counted = map[string]finding{
	healthprobe.ReasonNewFlows:  {corev1.ConditionTrue, healthprobe.ReasonNewFlows, "The node has not yet been seen to go " + newFor.String() + " without a new flow."},
	healthprobe.ReasonOpenFlows: {corev1.ConditionTrue, healthprobe.ReasonOpenFlows, "No flow arrives, but some are open."},
	healthprobe.ReasonNoFlows:   {corev1.ConditionFalse, healthprobe.ReasonNoFlows, "No flow arrives and none is open."},
}

func unknown(reason, message string) finding {
	return finding{corev1.ConditionUnknown, reason, message}
}

// Host is what the counting needs from the machine.
type Host struct {
	Conntrack        func(visit func(conntrack.Entry) bool) error
	Addresses        func() ([]net.Addr, error)
	KubeProxyAnswers func() bool
}

// watch follows the flows of one drain.
type watch struct {
	host      Host
	since     time.Time
	ports     []int32
	balancers []netip.AddrPort
	started   time.Time

	// sawKubeProxy stays set, because kube-proxy's rules outlast its restarts.
	sawKubeProxy bool
	census       census
	finding      finding
	due          time.Time
}

func newWatch(host Host, verdict *healthprobe.Verdict) *watch {
	return &watch{host: host, since: verdict.Since, ports: verdict.TrafficPorts, balancers: verdict.TrafficAddresses, started: time.Now()}
}

func (w *watch) follows(verdict *healthprobe.Verdict) bool {
	return w != nil && w.since.Equal(verdict.Since) && slices.Equal(w.ports, verdict.TrafficPorts) && slices.Equal(w.balancers, verdict.TrafficAddresses)
}

// update counts again if that is due.
func (w *watch) update(verdict *healthprobe.Verdict) {
	start := time.Now()
	if start.Before(w.due) {
		return
	}
	w.finding = w.count()
	end := time.Now()
	w.due = end.Add(pause(verdict, w.finding.reason, end.Sub(w.started), end.Sub(start)))
}

func (w *watch) count() finding {
	w.sawKubeProxy = w.sawKubeProxy || w.host.KubeProxyAnswers()
	if !w.sawKubeProxy {
		return unknown(healthprobe.ReasonFlowsNotVisible, "kube-proxy does not answer on this node, and other proxies may bypass conntrack.")
	}
	local, err := localAddresses(w.host)
	if err == nil {
		entries := func(visit func(conntrack.Entry) bool) { err = w.host.Conntrack(visit) }
		w.census = w.census.next(entries, scope{ports: w.ports, balancers: w.balancers, local: local}, time.Now())
	}
	if err != nil {
		w.census = census{}
		return unknown(healthprobe.ReasonFlowsNotVisible, err.Error())
	}
	return counted[w.census.reason()]
}

func localAddresses(host Host) (map[netip.Addr]bool, error) {
	addresses, err := host.Addresses()
	if err != nil {
		return nil, fmt.Errorf("list the node's addresses: %w", err)
	}
	local := make(map[netip.Addr]bool, len(addresses))
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			local[prefix.Addr()] = true
		}
	}
	return local, nil
}
