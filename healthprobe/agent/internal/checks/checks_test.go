package checks

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestEveryMistakeNamesItsCheckAndField(t *testing.T) {
	_, err := Parse(`[
		{"name":"ok","tcp":{"address":"127.0.0.1:53"}},
		{"name":"ok","tcp":{"address":"53"},"period":"1ms"},
		{"name":"pod-network","file":{"path":"relative"}},
		{"name":"Two Kinds","http":{"url":"ftp://a"},"condition":{"type":"A"},"failureThreshold":0},
		{"name":"typo","htp":{}}]`)
	if err == nil {
		t.Fatal("accepted")
	}
	lines := strings.Split(err.Error(), "\n")
	want := []string{`2 ("ok"): tcp.address`, "period", "taken", "file.path", "taken", "name must", "exactly one", "http.url", "condition needs", "threshold", `unknown field "htp"`}
	if len(lines) != len(want) {
		t.Fatalf("got:\n%v", err)
	}
	for i, line := range lines {
		if !strings.Contains(line, want[i]) {
			t.Errorf("got %q, want %q", line, want[i])
		}
	}
}

func TestEachKindPassesAndFails(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/up" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
		{Type: "Deadlock", Status: corev1.ConditionTrue}, {Type: corev1.NodeReady, Status: corev1.ConditionUnknown},
	}}}
	for kind, want := range map[string]string{
		`"http":{"url":"` + server.URL + `/up"}`:                      "",
		`"http":{"url":"` + server.URL + `/down"}`:                    "status 500",
		`"http":{"url":"` + closed.URL + `/?token=secret"}`:           "refused",
		`"tcp":{"address":"` + server.Listener.Addr().String() + `"}`: "",
		`"tcp":{"address":"` + closed.Listener.Addr().String() + `"}`: "refused",
		`"file":{"path":"/checks/spec.go"}`:                           "",
		`"file":{"path":"/checks/spec.go","absent":true}`:             "exists",
		`"file":{"path":"/checks/none"}`:                              "missing",
		`"condition":{"type":"Deadlock","status":false}`:              "Deadlock is not False",
		`"condition":{"type":"Unset","status":"False"}`:               "",
		`"condition":{"type":"Unset","status":"True"}`:                "Unset is not True",
		`"condition":{"type":"Ready","status":"True"}`:                errCannotTell.Error(),
	} {
		specs, err := Parse(`[{"name":"a","timeout":"30s",` + kind + `}]`)
		if err != nil {
			t.Fatal(err)
		}
		err = specs[0].try(t.Context(), node, "..")
		if text := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(text, want) || strings.Contains(text, "secret") {
			t.Errorf("%s: got %v, want %q", kind, err, want)
		}
	}
	if err := PodNetwork.try(t.Context(), node, ""); !errors.Is(err, errCannotTell) {
		t.Errorf("with a silent kubelet the pod network gave %v", err)
	}
}

func TestOnlyAStreakChangesACheck(t *testing.T) {
	const results, want = "xx.xxx.x..x", ".....xxxx.."
	var state damper
	got := ""
	for _, result := range results {
		state.add(result == 'x', &Spec{FailureThreshold: 3, SuccessThreshold: 2})
		got += map[bool]string{true: "x", false: "."}[state.failing]
	}
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheNextAgentInheritsOnlyChecksThatStillExist(t *testing.T) {
	left := Failures{"a": "one\nCheck b fails: forged", "gone": "two"}
	node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{left.Condition()}}}
	if got := inherited(node, []Spec{{Name: "a"}, {Name: "b"}}); !maps.Equal(got, Failures{"a": "one Check b fails: forged"}) {
		t.Errorf("got %q", got)
	}
}

func FuzzParsedChecksAreRunnable(f *testing.F) {
	for _, seed := range []string{"", "null", "[null]", `[{"name":"a","file":{"path":"/a/../b"},"period":"1s"}]`, `[{"name":"a","condition":{"type":"A","status":true}}]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		specs, err := Parse(text)
		if err != nil && specs != nil {
			t.Errorf("%q gave checks as well as %v", text, err)
		}
		for _, spec := range specs {
			if spec.Name == "" || spec.Period.Duration < minPeriod || spec.HTTP == nil && spec.TCP == nil && spec.File == nil && spec.Condition == nil {
				t.Errorf("%q gave %+v", text, spec)
			}
		}
	})
}
