package witness

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// rig is a running witness on a network in which only "up" answers, and the kubelet of "firewalled".
type rig struct {
	*Witness
	told   corev1.NodeCondition
	knocks atomic.Int32
}

type recorder struct{ told *corev1.NodeCondition }

func (r recorder) Tell(_ *corev1.Node, condition corev1.NodeCondition) { *r.told = condition }
func (recorder) Run(context.Context)                                   {}

func newRig(t *testing.T) *rig {
	addresses := map[string]string{"up": "192.0.2.1", "down": "192.0.2.2", "firewalled": "192.0.2.3", "bare": ""}
	r := &rig{}
	r.Witness = &Witness{
		keeper: recorder{&r.told}, nodes: make(chan *corev1.Node, 1),
		readNode: func(_ context.Context, name string) (*corev1.Node, error) {
			address, found := addresses[name]
			if !found {
				return nil, errors.New("no such Node")
			}
			node := &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}}}
			if name == "firewalled" {
				node.Status.DaemonEndpoints.KubeletEndpoint.Port = 10250
			}
			return node, nil
		},
		knock: func(_ context.Context, address netip.AddrPort) bool {
			r.knocks.Add(1)
			return address.String() == "192.0.2.1:10256" || address.String() == "192.0.2.3:10250"
		},
	}
	go r.Run(t.Context())
	return r
}

// ask shows the witness its Node with these inquiries, and returns what it then wants written.
func (r *rig) ask(inquiries map[string]string) healthprobe.Findings {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{}}}
	for id, text := range inquiries {
		node.Annotations[healthprobe.InquiryPrefix+id] = text
	}
	r.Observe(node)
	synctest.Wait()
	return healthprobe.FindingsOn(&corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{r.told}}})
}

func about(suspect, control string) string {
	return fmt.Sprintf(`{"suspect":%q,"control":%q,"port":10256}`, suspect, control)
}

func TestFindings(t *testing.T) {
	for _, test := range []struct {
		inquiry string
		want    healthprobe.Finding
		knocks  int32
	}{
		{about("down", "up"), healthprobe.FindingUnreachable, 4},
		{about("up", "down"), healthprobe.FindingReached, 2},
		{about("firewalled", "up"), healthprobe.FindingReached, 3},
		{about("down", "down"), healthprobe.FindingCannotTell, 4},
		{about("192.0.2.9", "up"), healthprobe.FindingCannotTell, 0},
		{about("down", "bare"), healthprobe.FindingCannotTell, 0},
		{strings.Replace(about("down", "up"), "10256", "70000", 1), healthprobe.FindingCannotTell, 0},
		{"not JSON", healthprobe.FindingCannotTell, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			if got := r.ask(map[string]string{"id": test.inquiry})["id"]; got != test.want || r.knocks.Load() != test.knocks {
				t.Errorf("%s: got %s after %d knocks, want %s after %d", test.inquiry, got, r.knocks.Load(), test.want, test.knocks)
			}
		})
	}
}

func TestEachInquiryIsAnsweredOnceAndItsAnswerGoesWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		inquiries := map[string]string{"a": about("down", "up")}
		r.ask(inquiries)
		inquiries["b"] = about("up", "up")
		if r.ask(inquiries); r.told.Message != "a=Unreachable b=Reached" || r.knocks.Load() != 6 {
			t.Errorf("told %q after %d knocks", r.told.Message, r.knocks.Load())
		}
		delete(inquiries, "a")
		if r.ask(inquiries); r.told.Message != "b=Reached" {
			t.Errorf("told %q once a was withdrawn", r.told.Message)
		}
		r.Observe(nil)
		if synctest.Wait(); r.told.Type != "" {
			t.Errorf("told %+v with no Node", r.told)
		}
	})
}

func TestInquiriesBeyondTheBoundWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, inquiries := newRig(t), map[string]string{}
		for i := range 100 {
			inquiries[fmt.Sprint(i)] = about("down", "up")
		}
		if got := r.ask(inquiries); len(got) != mostInquiries || r.knocks.Load() != 4*mostInquiries {
			t.Errorf("%d answers after %d knocks", len(got), r.knocks.Load())
		}
	})
}
