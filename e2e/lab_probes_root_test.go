package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	markerCheck = "marker"
	markerFile  = "/run/lameduck-test/ok"
)

var withMarkerCheck = []string{"agent.checks[0].name=" + markerCheck, "agent.checks[0].file.path=" + markerFile, "agent.checks[0].period=1s"}

func placeMarkers(t *testing.T, d *scenario.Driver) {
	for _, node := range d.Nodes() {
		d.Must(os.WriteFile(markerOn(t, d, node), nil, 0o644))
	}
}

func testProbes(t *testing.T, d *scenario.Driver) {
	l := d.Lab
	d.Deploy(d.WithProxyProtocol)
	local := d.Deploy(scenario.ServiceName("local"), scenario.Local, d.WithProxyProtocol)
	node, servicePort := local.PodNodes()[0], int(local.Object().Spec.HealthCheckNodePort)
	nodeHealth, nodeLife := question{node, healthprobe.DefaultPort, "/healthz"}, question{node, healthprobe.DefaultPort, "/livez"}
	serviceHealth := question{node, servicePort, "/healthz"}

	t.Run("a relayed answer is kube-proxy's", func(t *testing.T) {
		for _, q := range []question{nodeHealth, nodeLife, serviceHealth} {
			q.wantRelayed(t, l)
		}
	})
	t.Run("a leaving node's answer has kube-proxy's form", func(t *testing.T) {
		d := drive(t, l)
		d.Kubectl("label", "node", node, corev1.LabelNodeExcludeBalancers+"=true")
		d.WaitUntil(node+" fails both probes", func() bool {
			return l.Probe(node, nodeHealth.port) == http.StatusServiceUnavailable && l.Probe(node, servicePort) == http.StatusServiceUnavailable
		})
		nodeHealth.wantLeaving(t, l, func(own *answer) { own.Fields["nodeEligible"] = false })
		serviceHealth.wantLeaving(t, l, func(own *answer) {
			own.Fields["localEndpoints"] = 0.0
			own.Header.Set("X-Load-Balancing-Endpoint-Weight", "0")
		})
		nodeLife.wantRelayed(t, l)
		d.Kubectl("label", "node", node, corev1.LabelNodeExcludeBalancers+"-")
	})
	t.Run("a local check fails one node but never all", func(t *testing.T) { testLocalCheck(t, drive(t, l)) })

	placeMarkers(t, d)
	d.Kubectl("delete", "service/web", "service/local")
	d.WaitUntil("no node reports the check, and HAProxy serves nothing", func() bool {
		reports := func(node string) bool { return d.ReportsCheck(node, markerCheck) }
		return !slices.ContainsFunc(d.Nodes(), reports) && len(d.Cloud().LoadBalancers) == 0
	})
}

func markerOn(t *testing.T, d *scenario.Driver, node string) string {
	path, err := d.Lab.NodePath(t.Context(), node, markerFile)
	d.Must(err)
	d.Must(os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

func testLocalCheck(t *testing.T, d *scenario.Driver) {
	nodes := d.Nodes()
	first, others := nodes[0], nodes[1:]
	allPass := func(nodes []string) bool {
		return !slices.ContainsFunc(nodes, func(node string) bool { return d.Lab.Probe(node, healthprobe.DefaultPort) != http.StatusOK })
	}
	d.WaitUntil("every node passes", func() bool { return allPass(nodes) })

	d.Must(os.Remove(markerOn(t, d, first)))
	d.WaitUntilCheckFails(first, markerCheck)
	if !allPass(others) {
		t.Errorf("a check that fails on %s failed another node too", first)
	}

	for _, node := range others {
		d.Must(os.Remove(markerOn(t, d, node)))
	}
	d.WaitUntil("every node reports the check, and passes", func() bool {
		return !slices.ContainsFunc(nodes, func(node string) bool { return !d.ReportsCheck(node, markerCheck) }) && allPass(nodes)
	})
	d.Throughout(3*time.Second, "every node passes", func() bool { return allPass(nodes) })
}

type question struct {
	node string
	port int
	path string
}

func (q question) String() string { return fmt.Sprintf("%s:%d%s", q.node, q.port, q.path) }

// answer is a reply without what differs from one moment to the next.
type answer struct {
	Status int
	Header http.Header
	Fields map[string]any
}

func answerIn(t *testing.T, reply lab.Reply) answer {
	t.Helper()
	a := answer{Status: reply.Status, Header: reply.Header}
	if err := json.Unmarshal([]byte(reply.Body), &a.Fields); err != nil || len(a.Fields) == 0 {
		t.Fatalf("the body %q has no fields: %v", reply.Body, err)
	}
	for name, value := range a.Fields {
		if _, err := time.Parse(time.RFC3339Nano, fmt.Sprint(value)); err == nil {
			a.Fields[name] = "a time"
		}
	}
	for _, name := range []string{"Date", "Content-Length"} {
		if a.Header.Get(name) != "" {
			a.Header.Set(name, "present")
		}
	}
	return a
}

// ask returns kube-proxy's answer, which the node itself gets, and the agent's.
func (q question) ask(t *testing.T, l *lab.Lab, preamble string) (own, agents answer) {
	t.Helper()
	inside, err := l.AskOnNode(t.Context(), q.node, q.port, q.path)
	if err != nil || inside.Closes || inside.Status != http.StatusOK {
		t.Fatalf("%s from the node itself: got %+v, %v, want kube-proxy's 200 on a connection kept alive", q, inside, err)
	}
	outside, err := l.Ask(t.Context(), q.node, q.port, q.path, preamble)
	if err != nil || !outside.Closes {
		t.Fatalf("%s after %q: got %+v, %v, want the agent's answer with Connection: close", q, preamble, outside, err)
	}
	return answerIn(t, inside), answerIn(t, outside)
}

var preambles = []string{"", scenario.ProxyV1, "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00"}

func (q question) wantRelayed(t *testing.T, l *lab.Lab) {
	t.Helper()
	for _, preamble := range preambles {
		if own, agents := q.ask(t, l, preamble); !reflect.DeepEqual(own, agents) {
			t.Errorf("%s after %q:\nkube-proxy: %+v\nthe agent:  %+v", q, preamble, own, agents)
		}
	}
}

// wantLeaving allows a reason, a failing status, and the values that leave changes.
func (q question) wantLeaving(t *testing.T, l *lab.Lab, leave func(own *answer)) {
	t.Helper()
	for _, preamble := range preambles {
		want, got := q.ask(t, l, preamble)
		own := maps.Clone(want.Fields)
		want.Status = http.StatusServiceUnavailable
		leave(&want)
		if !maps.EqualFunc(own, want.Fields, func(a, b any) bool { return reflect.TypeOf(a) == reflect.TypeOf(b) }) {
			t.Fatalf("%s: kube-proxy's fields %v differ in name or type from %v", q, own, want.Fields)
		}
		if reason, _ := got.Fields["reason"].(string); reason == "" {
			t.Errorf("%s after %q gives no reason: %v", q, preamble, got.Fields)
		}
		if delete(got.Fields, "reason"); !reflect.DeepEqual(want, got) {
			t.Errorf("%s after %q:\nwant %+v\ngot  %+v", q, preamble, want, got)
		}
	}
}
