package awssim_test

import (
	"fmt"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
)

func certificates(arns ...string) (list []elbtypes.Certificate) {
	for _, arn := range arns {
		list = append(list, elbtypes.Certificate{CertificateArn: &arn})
	}
	return list
}

func (a *account) secure(listener *string) (*elb.ModifyListenerOutput, error) {
	return a.elb.ModifyListener(a.t.Context(), &elb.ModifyListenerInput{ListenerArn: listener, Protocol: "TLS", Certificates: certificates(awssim.Certificate)})
}

func (a *account) addCertificate(listener *string, arn string) string {
	return code(a.elb.AddListenerCertificates(a.t.Context(), &elb.AddListenerCertificatesInput{ListenerArn: listener, Certificates: certificates(arn)}))
}

func TestBadTLSListenersAreRefused(t *testing.T) {
	type input = elb.CreateListenerInput
	a := newAccount(t, awssim.Options{Speedup: brisk})
	s, sticky := a.stack("web", "TCP"), a.targetGroup("sticky", "TCP")
	a.ok(a.setAttributes(sticky, "stickiness.enabled", "true"))
	for name, c := range map[string]struct {
		change func(*input)
		want   string
	}{
		"no certificate":      {func(in *input) { in.Certificates = nil }, "ValidationError"},
		"two certificates":    {func(in *input) { in.Certificates = certificates(awssim.Certificate, awssim.SecondCertificate) }, "ValidationError"},
		"no ARN":              {func(in *input) { in.Certificates = certificates("web") }, "ValidationError"},
		"unknown certificate": {func(in *input) { in.Certificates = certificates(awssim.Certificate + "0") }, "CertificateNotFound"},
		"unknown policy":      {func(in *input) { in.SslPolicy = new("strict") }, "SSLPolicyNotFound"},
		"unknown ALPN policy": {func(in *input) { in.AlpnPolicy = []string{"h2"} }, "ALPNPolicyNotFound"},
		"certificate on TCP":  {func(in *input) { in.Protocol = "TCP" }, "ValidationError"},
		"TCP_UDP group":       {func(in *input) { in.DefaultActions = forwardTo(a.targetGroup("both", "TCP_UDP")) }, "IncompatibleProtocols"},
		"sticky group":        {func(in *input) { in.DefaultActions = forwardTo(sticky) }, "InvalidConfigurationRequest"},
	} {
		in := &input{LoadBalancerArn: s.balancer, Protocol: "TLS", Port: new(int32(443)), Certificates: certificates(awssim.Certificate), DefaultActions: forwardTo(s.group)}
		c.change(in)
		equal(t, name, code(a.elb.CreateListener(t.Context(), in)), c.want)
	}
	equal(t, "a TLS group behind TCP", code(a.listen(s.balancer, "TCP", 443, a.targetGroup("tls", "TLS"))), "IncompatibleProtocols")
}

func TestAListenerHasCertificatesOnlyWhileItIsTLS(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{}), t.Context()
	s := a.stack("web", "TCP")
	offered := func() (list []string) {
		for _, c := range must(a.elb.DescribeListenerCertificates(ctx, &elb.DescribeListenerCertificatesInput{ListenerArn: s.listener})).Certificates {
			list = append(list, fmt.Sprint(*c.CertificateArn, *c.IsDefault))
		}
		return list
	}
	remove := func(arn string) string {
		return code(a.elb.RemoveListenerCertificates(ctx, &elb.RemoveListenerCertificatesInput{ListenerArn: s.listener, Certificates: certificates(arn)}))
	}
	equal(t, "adding to TCP", a.addCertificate(s.listener, awssim.Certificate), "ValidationError")
	secured := must(a.secure(s.listener)).Listeners[0]
	equal(t, "settings", []string{*secured.Certificates[0].CertificateArn, *secured.SslPolicy}, []string{awssim.Certificate, "ELBSecurityPolicy-2016-08"})
	equal(t, "stickiness", a.setAttributes(s.group, "stickiness.enabled", "true"), "InvalidConfigurationRequest")
	a.ok(a.addCertificate(s.listener, awssim.SecondCertificate))
	a.ok(a.addCertificate(s.listener, awssim.SecondCertificate))
	equal(t, "both", offered(), []string{awssim.Certificate + "true", awssim.SecondCertificate + "false"})
	equal(t, "removing the default", remove(awssim.Certificate), "OperationNotPermitted")
	a.ok(remove(awssim.SecondCertificate))
	equal(t, "one", offered(), []string{awssim.Certificate + "true"})
	must(a.elb.ModifyListener(ctx, &elb.ModifyListenerInput{ListenerArn: s.listener, Protocol: "TCP"}))
	equal(t, "none", offered(), nil)
}

func TestOnlyListenersOfPlainTCPHaveAnIdleTimeout(t *testing.T) {
	a, ctx := newAccount(t, awssim.Options{}), t.Context()
	web, dns := a.stack("web", "TCP"), a.stack("dns", "UDP")
	set := func(listener *string, seconds string) string {
		return code(a.elb.ModifyListenerAttributes(ctx, &elb.ModifyListenerAttributesInput{
			ListenerArn: listener, Attributes: []elbtypes.ListenerAttribute{{Key: new("tcp.idle_timeout.seconds"), Value: &seconds}},
		}))
	}
	read := func() string {
		return *must(a.elb.DescribeListenerAttributes(ctx, &elb.DescribeListenerAttributesInput{ListenerArn: web.listener})).Attributes[0].Value
	}
	equal(t, "TCP", strings.Join([]string{read(), set(web.listener, "59"), set(web.listener, "60"), read()}, ","), "350,ValidationError,,60")
	equal(t, "UDP", set(dns.listener, "60"), "InvalidConfigurationRequest")
	must(a.secure(web.listener))
	equal(t, "TLS", set(web.listener, "60"), "InvalidConfigurationRequest")
}
