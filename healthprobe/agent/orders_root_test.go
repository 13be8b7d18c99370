//go:build linux

package agent_test

import (
	"encoding/json"
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

var serviceHealth = url(testnet.NodeIPv4, servicePort, "/healthz")

func (r *rig) order(answer healthprobe.Answer, lasting time.Duration) {
	r.orderOn(servicePort, answer, lasting)
}

func (r *rig) orderOn(port int32, answer healthprobe.Answer, lasting time.Duration) {
	text, _ := json.Marshal([]healthprobe.Order{{Port: port, Answer: answer, Until: time.Now().Add(lasting)}})
	r.api.edit(func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, healthprobe.OrdersAnnotation, string(text))
	})
}

func TestRootAnOrderToPassLapsesWithNoController(t *testing.T) {
	r := newRig(t).start()
	r.noEndpoints.Store(true)
	r.expect(patience, serviceHealth, fails)

	r.order(healthprobe.AnswerPass, 3*time.Second)
	if body := r.expect(patience, serviceHealth, passes); !strings.Contains(body, `"reason":"terminating pods serve`) {
		t.Errorf("%s gives no reason", body)
	}
	r.expect(patience, serviceHealth, fails)
	testnet.Within(t, patience, "the table is gone", func() bool { return !r.node.HasTable("lameduck") })
}

func TestRootAnOrderToFailLeavesOtherPortsAlone(t *testing.T) {
	r := newRig(t).start()
	r.order(healthprobe.AnswerFail, time.Minute)
	r.expect(patience, serviceHealth, fails)
	r.expect(0, healthz, passes)
	r.expect(0, url(testnet.NodeIPv4, otherPort, "/"), passes)
}

func TestRootAnOrderEndsIdleConnectionsOfItsPortAlone(t *testing.T) {
	r := newRig(t).start()
	dial := func(ip string, port int) net.Conn {
		conn, err := r.balancer.Dial(t.Context(), "tcp", hostPort(ip, port))
		testnet.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		testnet.Must(t, conn.SetDeadline(time.Now().Add(patience)))
		return conn
	}
	ordered := []net.Conn{dial(testnet.NodeIPv4, servicePort), dial(testnet.NodeIPv6, servicePort)}
	other := dial(testnet.NodeIPv4, otherPort)

	r.order(healthprobe.AnswerStandBy, time.Minute)
	for _, conn := range ordered {
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the idle connection to %s got %v", conn.RemoteAddr(), err)
		}
	}
	_, writeErr := other.Write([]byte("GET / HTTP/1.0\r\n\r\n"))
	_, readErr := other.Read(make([]byte, 1))
	testnet.Must(t, errors.Join(writeErr, readErr))
	r.expect(0, serviceHealth, passes)
}
