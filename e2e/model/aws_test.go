package model

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
)

const (
	ec2Version = "Version=2016-11-15"
	elbVersion = "Version=2015-12-01"
)

var aws = &cloud{
	name: "aws", provide: providerOf("aws"),
	open: func(seed uint64) account {
		c := awssim.New(awssim.Options{Cluster: cluster, Seed: seed})
		return account{
			simulator: c,
			launch: func(node string, address netip.Addr, zone int) (sim.Machine, error) {
				return c.LaunchIn(node, address, awssim.Placement{Zone: []string{awssim.ZoneA, awssim.ZoneB}[zone]})
			},
			admits: func(service, _ string, client netip.Addr, port corev1.ServicePort) bool {
				return c.Admits(namespace+"/"+service, client, string(port.Protocol), int(port.Port))
			},
		}
	},
	nodeAddress: func(host byte) netip.Addr { return netip.AddrFrom4([4]byte{172, 31, 100, host}) },
	classify: func(_ *http.Request, body []byte) (string, bool) {
		// The SDK sorts the form, and only the first key matters.
		_, rest, _ := bytes.Cut(body, []byte("Action="))
		action, _, _ := bytes.Cut(rest, []byte("&"))
		return string(action), !bytes.HasPrefix(action, []byte("Describe"))
	},
	authorization: func(body []byte) string {
		service := "elasticloadbalancing"
		if isEC2(body) {
			service = "ec2"
		}
		return fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/20000101/%s/%s/aws4_request, SignedHeaders=host, Signature=%s", awssim.AccessKeyID, awssim.Region, service, strings.Repeat("0", 64))
	},
	refusal: func(body []byte, throttled bool) reply {
		const (
			ec2Error = "<Response><Errors><Error><Code>%s</Code><Message>Injected.</Message></Error></Errors></Response>"
			elbError = "<ErrorResponse><Error><Code>%s</Code><Message>Injected.</Message></Error></ErrorResponse>"
		)
		switch {
		case isEC2(body) && throttled:
			return refusal(http.StatusServiceUnavailable, "text/xml", fmt.Sprintf(ec2Error, "RequestLimitExceeded"))
		case isEC2(body):
			return refusal(http.StatusInternalServerError, "text/xml", fmt.Sprintf(ec2Error, "InternalError"))
		case throttled:
			return refusal(http.StatusBadRequest, "text/xml", fmt.Sprintf(elbError, "Throttling"))
		default:
			return refusal(http.StatusInternalServerError, "text/xml", fmt.Sprintf(elbError, "InternalFailure"))
		}
	},
	lookAlikes: []handWrite{
		awsWrite("CreateSecurityGroup", ec2Version, "VpcId="+awssim.VPC, "GroupDescription=hand", "GroupName=lameduck-"+digest(cluster+"\x00"+squattedUID)),
		awsWrite("CreateTargetGroup", elbVersion, "VpcId="+awssim.VPC, "Protocol=TCP", "Port=31000", "Name=lameduck-"+digest(cluster+"\x00"+ghostUID)+"-t31000"),
		awsWrite("AuthorizeSecurityGroupIngress", ec2Version, "GroupId="+awssim.NodeSecurityGroup, "IpPermissions.1.IpProtocol=tcp",
			"IpPermissions.1.FromPort=10256", "IpPermissions.1.ToPort=10256", "IpPermissions.1.IpRanges.1.CidrIp=10.9.0.0/16", "IpPermissions.1.IpRanges.1.Description=lameduck.dev/probe"),
	},
	settings: []setting{
		{evidence: "stickiness.enabled:true"},
		{key: "service.beta.kubernetes.io/aws-load-balancer-cross-zone-load-balancing-enabled", on: "true", evidence: "load_balancing.cross_zone.enabled:true"},
	},
	parts: func(services []*corev1.Service) map[string]int {
		parts := map[string]int{"balancer": len(services), "securityGroup": len(services) + count(len(services) > 0)}
		for _, s := range services {
			parts["listener"] += len(s.Spec.Ports)
			parts["targetGroup"] += len(s.Spec.Ports)
		}
		return parts
	},
}

func isEC2(body []byte) bool { return bytes.Contains(body, []byte(ec2Version)) }

func awsWrite(action string, parameters ...string) handWrite {
	return handWrite{http.MethodPost, "/", "Action=" + action + "&" + strings.Join(parameters, "&")}
}
