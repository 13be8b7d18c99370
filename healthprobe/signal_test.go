package healthprobe

import (
	"encoding/json"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestEachSignalHasItsRank(t *testing.T) {
	taint := func(key string) string { return `{"spec":{"taints":[{"key":"` + key + `"}]}}` }
	excluded := func(value string) string {
		return `{"metadata":{"labels":{"node.kubernetes.io/exclude-from-external-load-balancers":"` + value + `"}}}`
	}
	const evicting = `"metadata":{"annotations":{"lameduck.dev/evicting-since":"2026-01-01T00:00:00Z"}}`
	extra := []Signal{{SignalTaint, "example.com/retiring"}, {SignalLabel, "pool=old"}, {SignalLabel, "doomed"}}
	for rank, nodes := range map[Rank][]string{
		RankNone: {
			`{}`, `{` + evicting + `}`, excluded("false"), excluded("lameduck"),
			`{"metadata":{"labels":{"pool":"new"}}}`,
			`{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`,
			`{"status":{"conditions":[{"type":"TerminationNotice","status":"False"}]}}`,
			taint("DeletionCandidateOfClusterAutoscaler"), taint("node.kubernetes.io/unreachable"),
		},
		RankCordoned: {
			`{"spec":{"unschedulable":true}}`, taint("karpenter.sh/disrupted"), taint("example.com/retiring"),
			`{"metadata":{"labels":{"pool":"old"}}}`, `{"metadata":{"labels":{"doomed":""}}}`,
		},
		RankEvicting: {`{` + evicting + `,"spec":{"unschedulable":true}}`},
		RankUnstoppable: {
			`{"metadata":{"deletionTimestamp":"2026-01-01T00:00:00Z"},"spec":{"unschedulable":true}}`,
			excluded(""), excluded("true"), excluded("karpenter"),
			taint("ToBeDeletedByClusterAutoscaler"), taint("node.kubernetes.io/out-of-service"), taint("aws-node-termination-handler/spot-itn"),
			`{"status":{"conditions":[{"type":"Ready","status":"False","message":"node is shutting down"}]}}`,
			`{"status":{"conditions":[{"type":"TerminationNotice","status":"True"}]}}`,
		},
	} {
		for _, text := range nodes {
			var node corev1.Node
			if err := json.Unmarshal([]byte(text), &node); err != nil {
				t.Fatal(err)
			}
			if signal, got := Departure(&node, extra); got != rank || signal.PresentOn(&node) != (rank != RankNone) {
				t.Errorf("%s: rank %d for %q, want rank %d", text, got, signal, rank)
			}
		}
	}
}

func TestNoticeSurvivesItsCondition(t *testing.T) {
	for _, notice := range []Notice{{Reason: "Spot", At: time.Date(2026, 1, 1, 0, 2, 0, 0, time.UTC)}, {Reason: "Untimed"}} {
		node := corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{notice.Condition()}}}
		if got, found := NoticeOn(&node); !found || got != notice {
			t.Errorf("got %+v, want %+v", got, notice)
		}
	}
}

// Nodes keep their verdicts through an upgrade, so this text must stay readable.
func TestStoredVerdictIsReadWhole(t *testing.T) {
	const stored = `{"signal":{"kind":"Taint","key":"k"},"probePorts":[10256],"trafficPorts":[30080],"trafficAddresses":["192.0.2.1:80"],` +
		`"since":"2026-01-01T00:00:00.5Z","obeyedBy":"2026-01-01T00:00:50Z","deadline":"2026-01-01T00:01:30Z","deregister":true}`
	var node corev1.Node
	node.Annotations = map[string]string{"lameduck.dev/verdict": stored}
	verdict, err := VerdictOn(&node)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(verdict); string(again) != stored {
		t.Fatalf("read as %s", again)
	}
}
