package awssim_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

// shakeHands returns nil if that fails. It makes nothing of the certificate.
func (top *topology) shakeHands(serverName string) *tls.Conn {
	plain, err := top.Dial("tcp")
	if err != nil {
		return nil
	}
	conn := tls.Client(plain, &tls.Config{ServerName: serverName, InsecureSkipVerify: true})
	top.t.Cleanup(func() { plain.Close() })
	if conn.SetDeadline(time.Now().Add(time.Second)) != nil || conn.Handshake() != nil {
		return nil
	}
	return conn
}

func TestRootATLSListenerDecryptsWithTheCertificateThatTheClientNames(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		must(top.secure(top.listener))
		top.ok(top.addCertificate(top.listener, awssim.SecondCertificate))
		simtest.Eventually(t, "the listener speaks TLS", func() bool { return top.shakeHands("") != nil })
		for asked, want := range map[string]string{"other.test": awssim.CertificateName, awssim.SecondCertificateName: awssim.SecondCertificateName} {
			conn := top.shakeHands(asked)
			equal(t, "names", conn.ConnectionState().PeerCertificates[0].DNSNames, []string{want})
			equal(t, "version", conn.ConnectionState().Version, tls.VersionTLS12)
			equal(t, "a node's reply", strings.HasPrefix(simtest.Ask(conn), "node"), true)
		}
		must(top.elb.ModifyListener(t.Context(), &elb.ModifyListenerInput{ListenerArn: top.listener, SslPolicy: new("ELBSecurityPolicy-TLS13-1-3-2021-06")}))
		equal(t, "version under another policy", top.shakeHands("").ConnectionState().Version, tls.VersionTLS13)
	})
}

func TestRootATLSGroupsTargetsGetTLSAgain(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		// The router is the one host on which this test can listen.
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
		server.Listener.Close()
		server.Listener = must(net.Listen("tcp", fmt.Sprint(top.Network.Gateway, ":", nodePort)))
		server.StartTLS()
		defer server.Close()
		group := top.targetGroup("tls", "TLS")
		top.ok(top.register(group, top.launch("router", top.Network.Gateway.String())))
		must(top.elb.ModifyListener(t.Context(), &elb.ModifyListenerInput{
			ListenerArn: top.listener, Protocol: "TLS", Certificates: certificates(awssim.Certificate), DefaultActions: forwardTo(group),
		}))
		simtest.Eventually(t, "the target answers", func() bool {
			conn := top.shakeHands("")
			if conn == nil {
				return false
			}
			fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
			return strings.Contains(simtest.Ask(conn), "418")
		})
	})
}

func TestRootABalancerMadeByHandServesBothProtocolsOnAnElasticIP(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		balancer := must(top.createMapped("by-hand", "internet-facing", top.mapped("public-*", awssim.ElasticIP1))).LoadBalancers[0]
		group := top.targetGroup("both", elbtypes.ProtocolEnumTcpUdp)
		must(top.listen(balancer.LoadBalancerArn, "TCP_UDP", 53, group))
		top.ok(top.register(group, top.node2.id))
		top.Address = *top.elasticIP(awssim.ElasticIP1).PublicIp + ":53"
		top.awaitHealth(group, top.node2.id, unhealthy)
		top.ok(top.authorize(awssim.NodeSecurityGroup, permit("tcp", probePort, "172.31.0.0/16")))
		top.awaitHealth(group, top.node2.id, "healthy")
		for _, protocol := range []string{"tcp", "udp"} {
			top.ok(top.authorize(awssim.NodeSecurityGroup, permit(protocol, nodePort, simtest.ClientAddress+"/32")))
			top.AwaitServers(protocol, "node2")
		}
	})
}
