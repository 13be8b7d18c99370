package healthprobe

import (
	"maps"
	"net"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func FuzzFindingsSurviveBeingWrittenAgain(f *testing.F) {
	for _, seed := range []string{"", "a-1=Reached b=Unreachable", "= == a= a=b=c \xff"} {
		f.Add(seed)
	}
	read := func(condition corev1.NodeCondition) Findings {
		return FindingsOn(&corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{condition}}})
	}
	f.Fuzz(func(t *testing.T, message string) {
		first := read(corev1.NodeCondition{Type: ConditionWitness, Message: message})
		if second := read(first.Condition()); !maps.Equal(first, second) {
			t.Errorf("%q gave %v, and then %v", message, first, second)
		}
	})
}

func TestAcceptingAndRefusingBothAnswerAKnock(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().(*net.TCPAddr).AddrPort()
	if !Knock(t.Context(), address) {
		t.Error("an open port was silent")
	}
	if err := listener.Close(); err != nil || !Knock(t.Context(), address) {
		t.Errorf("a closed port was silent (close: %v)", err)
	}
}
