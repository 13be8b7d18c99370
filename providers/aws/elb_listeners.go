package aws

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

type liveListener struct {
	arn      string
	protocol elbtypes.ProtocolEnum
	port     int32
	// targetGroup is an ARN, or empty unless the listener forwards to exactly one.
	targetGroup string
	// certificate is the default one. It and policy are set only for TLS.
	certificate, policy string
}

// listeners is keyed by port.
func (a *account) listeners(ctx context.Context, arn string) (map[int32]liveListener, error) {
	listeners := map[int32]liveListener{}
	for pages := elb.NewDescribeListenersPaginator(a.elb, &elb.DescribeListenersInput{LoadBalancerArn: &arn}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, l := range page.Listeners {
			live := liveListener{arn: aws.ToString(l.ListenerArn), protocol: l.Protocol, port: aws.ToInt32(l.Port), targetGroup: forwardedTo(l.DefaultActions)}
			if l.Protocol == elbtypes.ProtocolEnumTls && len(l.Certificates) > 0 {
				live.certificate, live.policy = aws.ToString(l.Certificates[0].CertificateArn), aws.ToString(l.SslPolicy)
			}
			listeners[live.port] = live
		}
	}
	return listeners, nil
}

// putListener changes the listener in place if it has an ARN, and else creates it.
func (a *account) putListener(ctx context.Context, balancerARN string, l liveListener, t tags) (liveListener, error) {
	forward := []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: &l.targetGroup}}
	var certificates []elbtypes.Certificate
	var policy *string
	if l.certificate != "" {
		certificates, policy = toCertificate(l.certificate), &l.policy
	}
	if l.arn != "" {
		_, err := a.elb.ModifyListener(ctx, &elb.ModifyListenerInput{
			ListenerArn: &l.arn, Protocol: l.protocol, Port: &l.port, DefaultActions: forward, Certificates: certificates, SslPolicy: policy,
		})
		return l, err
	}
	out, err := a.elb.CreateListener(ctx, &elb.CreateListenerInput{
		LoadBalancerArn: &balancerARN, Protocol: l.protocol, Port: &l.port, DefaultActions: forward, Certificates: certificates, SslPolicy: policy,
		Tags: toELBTags(t),
	})
	if err != nil {
		return l, err
	}
	if len(out.Listeners) == 0 {
		return l, emptyReply("CreateListener")
	}
	l.arn = aws.ToString(out.Listeners[0].ListenerArn)
	return l, nil
}

func (a *account) deleteListener(ctx context.Context, arn string) error {
	_, err := a.elb.DeleteListener(ctx, &elb.DeleteListenerInput{ListenerArn: &arn})
	return ignoreCode(err, codeNoListener)
}

// certificates returns the default one and those that SNI picks among.
func (a *account) certificates(ctx context.Context, l liveListener) ([]string, error) {
	have := []string{l.certificate}
	for pages := elb.NewDescribeListenerCertificatesPaginator(a.elb, &elb.DescribeListenerCertificatesInput{ListenerArn: &l.arn}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, c := range page.Certificates {
			if !aws.ToBool(c.IsDefault) {
				have = append(have, aws.ToString(c.CertificateArn))
			}
		}
	}
	return have, nil
}

// setExtraCertificates takes all of the wanted ones, the listener's default included.
func (a *account) setExtraCertificates(ctx context.Context, l liveListener, want []string) error {
	have, err := a.certificates(ctx, l)
	if err != nil {
		return err
	}
	var addErr error
	for _, arn := range want {
		if addErr == nil && !slices.Contains(have, arn) {
			_, addErr = a.elb.AddListenerCertificates(ctx, &elb.AddListenerCertificatesInput{ListenerArn: &l.arn, Certificates: toCertificate(arn)})
		}
	}
	// At the quota the old ones go first, and the next Ensure adds the rest.
	if addErr != nil && !hasCode(addErr, codeTooManyCertificates) {
		return addErr
	}
	for _, arn := range have {
		if !slices.Contains(want, arn) {
			if _, err := a.elb.RemoveListenerCertificates(ctx, &elb.RemoveListenerCertificatesInput{ListenerArn: &l.arn, Certificates: toCertificate(arn)}); err != nil {
				return err
			}
		}
	}
	return addErr
}

func toCertificate(arn string) []elbtypes.Certificate {
	return []elbtypes.Certificate{{CertificateArn: &arn}}
}

// setListenerAttribute writes only if the value differs.
func (a *account) setListenerAttribute(ctx context.Context, arn, key, value string) error {
	out, err := a.elb.DescribeListenerAttributes(ctx, &elb.DescribeListenerAttributesInput{ListenerArn: &arn})
	if err != nil || slices.ContainsFunc(out.Attributes, func(have elbtypes.ListenerAttribute) bool {
		return aws.ToString(have.Key) == key && aws.ToString(have.Value) == value
	}) {
		return err
	}
	_, err = a.elb.ModifyListenerAttributes(ctx, &elb.ModifyListenerAttributesInput{
		ListenerArn: &arn, Attributes: []elbtypes.ListenerAttribute{{Key: &key, Value: &value}},
	})
	return err
}

func forwardedTo(actions []elbtypes.Action) string {
	if len(actions) != 1 {
		return ""
	}
	if forward := actions[0].ForwardConfig; forward != nil && len(forward.TargetGroups) == 1 {
		return aws.ToString(forward.TargetGroups[0].TargetGroupArn)
	}
	return aws.ToString(actions[0].TargetGroupArn)
}
