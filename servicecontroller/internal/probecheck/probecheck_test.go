package probecheck

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/pires/go-proxyproto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAProbeMovesUnlessThatLosesANode(t *testing.T) {
	for name, test := range map[string]struct {
		move  Move
		parts []string
	}{
		"every node answers":                {move: Move{Before: Replies{"a": 200}, After: Replies{"a": 503}}},
		"a dead node loses nothing":         {move: Move{Before: Replies{"a": 200, "b": Silent}, After: Replies{"a": 200, "b": Silent}, Serving: true}},
		"the old port has gone too":         {move: Move{Before: Replies{"a": Refused}, After: Replies{"a": Refused}, Serving: true}},
		"nothing listens":                   {Move{Before: Replies{"a": 200, "b": 200}, After: Replies{"a": Refused, "b": Refused}}, []string{"port 10256,", "port 10257", "from a, b.", "Nothing listens"}},
		"one node lags":                     {Move{Before: Replies{"a": 200, "b": 503}, After: Replies{"a": 200, "b": 404}}, []string{"from b.", "probe.path"}},
		"the controller has no path":        {Move{Before: Replies{"a": Silent}, After: Replies{"a": Silent}, Serving: true}, []string{"from a.", "time out"}},
		"most have left the old port":       {move: Move{Before: Replies{"a": Refused, "b": 200}, After: Replies{"a": 200, "b": Refused}}},
		"node ports are firewalled":         {move: Move{Before: Replies{"a": 200}, After: Replies{"a": Silent}, Serving: true, Local: true}},
		"or not open yet":                   {Move{Before: Replies{"a": 200}, After: Replies{"a": Refused}, Local: true}, []string{"from a."}},
		"leaving Local with no path":        {move: Move{From: Probe{Port: 31000}, Before: Replies{"a": Silent}, After: Replies{"a": Silent}, Serving: true}},
		"no path and nothing to lose":       {move: Move{Before: Replies{"a": Silent}, After: Replies{"a": Silent}}},
		"no path and no choice under Local": {move: Move{Before: Replies{"a": Silent}, After: Replies{"a": Silent}, Serving: true, Local: true}},
	} {
		test.move.From, test.move.To = Probe{Port: cmp.Or(test.move.From.Port, 10256), Path: "/healthz"}, Probe{Port: 10257, Path: "/healthz"}
		got := test.move.Objection()
		if (got == "") != (test.parts == nil) {
			t.Errorf("%s: got %q", name, got)
		}
		for _, part := range test.parts {
			if !strings.Contains(got, part) {
				t.Errorf("%s: no %q in %q", name, part, got)
			}
		}
	}
}

func TestTheLikelyCauseFollowsWhatNodesReallySay(t *testing.T) {
	serve := func(readsHeaders bool) (*httptest.Server, int32) {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(map[string]int{"/up": 200, "/down": 503, "/none": 404}[r.URL.Path])
		}))
		if readsHeaders {
			server.Listener = &proxyproto.Listener{Listener: server.Listener}
		}
		server.Start()
		t.Cleanup(server.Close)
		return server, int32(netip.MustParseAddrPort(server.Listener.Addr().String()).Port())
	}
	_, plain := serve(false)
	_, relayed := serve(true)
	gone, closed := serve(false)
	gone.Close()
	for probe, want := range map[Probe]string{
		{plain, "/up", false}: "a firewall likely", {relayed, "/up", true}: "a firewall likely",
		{plain, "/down", false}: "answer 503", {plain, "/none", false}: "no such path",
		{plain, "/up", true}: "no agent relays", {closed, "/up", false}: "Nothing listens",
	} {
		replies := Ask(t.Context(), []Node{{"a", netip.MustParseAddr("127.0.0.1")}}, probe)
		if got := LikelyCause(probe, replies); !strings.Contains(got, want) {
			t.Errorf("%s: got %v and %q, want %q", probe, replies, got, want)
		}
	}
}

func TestTheSampleIsSmallAndSpansThePools(t *testing.T) {
	var nodes []*corev1.Node
	for i := range 300 {
		nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%c-%d", 'a'+i%3, i)}, Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: map[bool]corev1.ConditionStatus{true: "True", false: "False"}[i%3 != 1]}},
		}})
	}
	pools := map[byte]int{}
	for _, node := range Sample(nodes) {
		pools[node.Name[0]]++
	}
	if pools['a'] != maxNodes/2 || pools['b'] != 0 || pools['c'] != maxNodes/2 {
		t.Errorf("got %v", pools)
	}
}
