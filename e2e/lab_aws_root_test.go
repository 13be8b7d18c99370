package e2e_test

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/testapp"
)

// testIngressNginxService has the annotations of ingress-nginx's AWS manifests.
func testIngressNginxService(t *testing.T, d *scenario.Driver) {
	const prefix = "service.beta.kubernetes.io/aws-load-balancer-"
	s := newSite(t, d, "nginx", scenario.Local, func(app *scenario.App) {
		app.Service.Annotations = map[string]string{
			prefix + "type":                              "nlb",
			prefix + "backend-protocol":                  "tcp",
			prefix + "cross-zone-load-balancing-enabled": "true",
			prefix + "ssl-cert":                          awssim.Certificate,
			prefix + "ssl-ports":                         "https",
			prefix + "connection-idle-timeout":           "60",
		}
		app.Service.Spec.Ports = []corev1.ServicePort{
			{Name: "http", AppProtocol: new("http"), Port: 80, TargetPort: intstr.FromInt32(testapp.Port)},
			{Name: "https", AppProtocol: new("https"), Port: 443, TargetPort: intstr.FromInt32(testapp.Port)},
		}
	})
	pod := s.startPods("node3")[0]
	s.waitUntilReady()
	s.wantPublished(false)
	s.front().waitUntilOpen()

	// The pod speaks no TLS, so the handshake can only be the balancer's.
	client := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		DialContext: d.Lab.Dialer(lab.Client), DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // The simulator signs its own certificates.
	}}
	response, err := client.Get("https://" + s.Balancer().Address)
	d.Must(err)
	defer response.Body.Close()
	d.Must(response.TLS.PeerCertificates[0].VerifyHostname(awssim.CertificateName))
	var answer testapp.Answer
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Pod != pod {
		t.Errorf("over HTTPS: got %+v, %v, want an answer from %s", answer, err, pod)
	}

	warnings, err := d.Lab.Kube.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{
		FieldSelector: "reason=SettingIgnored,involvedObject.name=" + s.Name,
	})
	d.Must(err)
	for _, warning := range warnings.Items {
		t.Errorf("a setting was not honoured: %s", warning.Message)
	}
}

// bindHandMadeBalancer builds a balancer as the docs advise, and binds a Service
// on the pods of "web" to its target group.
func bindHandMadeBalancer(t *testing.T, d *scenario.Driver) *site {
	const name, nodePort = "handmade", 30003
	ctx, endpoint := t.Context(), lab.CloudAPI()
	keys := credentials.NewStaticCredentialsProvider(awssim.AccessKeyID, awssim.SecretAccessKey, "")
	inside := &http.Client{Transport: &http.Transport{DialContext: d.Lab.Dialer(lab.Inside), DisableKeepAlives: true}}
	balancers := elb.New(elb.Options{Region: awssim.Region, BaseEndpoint: &endpoint, Credentials: keys, HTTPClient: inside})
	network := ec2.New(ec2.Options{Region: awssim.Region, BaseEndpoint: &endpoint, Credentials: keys, HTTPClient: inside})

	subnets, err := network.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{
		{Name: new("tag:Name"), Values: []string{"public-" + awssim.Region + "a"}},
	}})
	d.Must(err)
	balancer, err := balancers.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		Name: new(name), Type: elbtypes.LoadBalancerTypeEnumNetwork, Subnets: []string{*subnets.Subnets[0].SubnetId},
		// This is how the lab's report tells whose balancer it is.
		Tags: []elbtypes.Tag{{Key: new("lameduck.dev/service"), Value: new("default/" + name)}},
	})
	d.Must(err)
	group, err := balancers.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
		Name: new(name), VpcId: new(awssim.VPC), Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(nodePort)),
		HealthCheckProtocol: elbtypes.ProtocolEnumHttp, HealthCheckPort: new("10256"), HealthCheckPath: new("/healthz"),
		HealthCheckIntervalSeconds: new(int32(5)), HealthCheckTimeoutSeconds: new(int32(4)),
		HealthyThresholdCount: new(int32(2)), UnhealthyThresholdCount: new(int32(2)),
	})
	d.Must(err)
	arn := group.TargetGroups[0].TargetGroupArn
	_, err = balancers.ModifyTargetGroupAttributes(ctx, &elb.ModifyTargetGroupAttributesInput{TargetGroupArn: arn, Attributes: []elbtypes.TargetGroupAttribute{
		{Key: new("target_health_state.unhealthy.connection_termination.enabled"), Value: new("false")},
		{Key: new("target_health_state.unhealthy.draining_interval_seconds"), Value: new("300")},
	}})
	d.Must(err)
	_, err = balancers.CreateListener(ctx, &elb.CreateListenerInput{
		LoadBalancerArn: balancer.LoadBalancers[0].LoadBalancerArn, Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(80)),
		DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: arn}},
	})
	d.Must(err)
	for _, port := range []int32{nodePort, 10256} {
		_, err = network.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
			GroupId:       new(awssim.NodeSecurityGroup),
			IpPermissions: []ec2types.IpPermission{{IpProtocol: new("tcp"), FromPort: &port, ToPort: &port, IpRanges: []ec2types.IpRange{{CidrIp: new("0.0.0.0/0")}}}},
		})
		d.Must(err)
	}

	return newSite(t, d, "web", scenario.ServiceName(name), func(app *scenario.App) {
		app.Service.Annotations = map[string]string{"lameduck.dev/aws-target-groups": "http=" + *arn}
		app.Service.Spec.Ports[0].NodePort = nodePort
	})
}

// unbind deletes the Service, which must leave the balancer, and empty it.
func (s *site) unbind() {
	s.d.Kubectl("delete", "service", s.Name)
	if balancer := s.Balancer(); balancer.Address == "" || len(s.Healthy()) > 0 {
		s.t.Errorf("the hand-made balancer is left as %+v, want it there with no target in service", balancer)
	}
}
