package failover

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

func TestSweepWithdrawsOwnInquiriesAtOnceAndOrphansLater(t *testing.T) {
	nodes := []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n", Annotations: map[string]string{
		healthprobe.InquiryPrefix + "me-open": "{}", healthprobe.InquiryPrefix + "me-closed": "{}", healthprobe.InquiryPrefix + "other": "?", "unrelated": "",
	}}}}
	histories := map[string]history{"suspect": {silence: silence{inquiry: inquiry{id: "me-open", witnesses: []witness{{node: "n"}}}}}}
	s, began := sweeper{replica: "me"}, time.Unix(0, 0)
	for _, step := range []struct {
		after time.Duration
		want  []string
	}{{0, []string{"me-closed"}}, {inquiryLife, []string{"me-closed"}}, {orphanAge, []string{"me-closed", "other"}}} {
		var got []string
		for _, c := range s.sweep(began.Add(step.after), nodes, histories) {
			got = append(got, c.key[len(healthprobe.InquiryPrefix):])
		}
		if slices.Sort(got); !slices.Equal(got, step.want) {
			t.Errorf("after %s: removed %v, want %v", step.after, got, step.want)
		}
	}
}

func TestPulseIsUnsteadyDuringAnOutageAndAfterIt(t *testing.T) {
	var p pulse
	for second := 0; second < 200; second++ {
		now := time.Unix(int64(second), 0)
		if up := second > 0 && second <= 10 || second >= 130; up {
			p.beat(now)
		}
		if want := second > 0 && second < 16 || second >= 160; p.isSteady(now) != want {
			t.Errorf("second %d: steady is %t", second, !want)
		}
	}
}

// BenchmarkRound plays a whole round, with real knocks that loopback refuses
// and with none. The time for each node must not grow with their number.
func BenchmarkRound(b *testing.B) {
	for _, network := range []struct {
		name  string
		knock func(context.Context, netip.AddrPort) bool
	}{{"none", func(context.Context, netip.AddrPort) bool { return true }}, {"loopback", healthprobe.Knock}} {
		for _, size := range []int{10, 100, 1000, 5000} {
			b.Run(fmt.Sprintf("network=%s/nodes=%d", network.name, size), func(b *testing.B) {
				nodes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
				for i := range size {
					address := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("127.1.%d.%d", i/250, 1+i%250)}
					if err := nodes.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}, Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{address}}}); err != nil {
						b.Fatal(err)
					}
				}
				f := Failover{config: Config{OwnNode: "n0", ProbePort: closedPort(b)}, nodes: corelisters.NewNodeLister(nodes), knock: network.knock}
				f.config.Recorder = &record.FakeRecorder{}
				for b.Loop() {
					f.playRound(b.Context())
				}
				if len(f.histories) != size {
					b.Fatalf("saw %d nodes alive", len(f.histories))
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/node")
			})
		}
	}
}

func closedPort(b *testing.B) int32 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer listener.Close()
	return int32(listener.Addr().(*net.TCPAddr).Port)
}
