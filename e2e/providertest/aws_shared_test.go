package providertest

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestAWSABackendGroupThatOutlivedEveryServiceIsSwept(t *testing.T) {
	t.Parallel()
	a := newAWSTest(t, awssim.Options{})
	a.serve(service("shop", web), "node1")
	own, group := a.clientGroup(), a.targetGroups()[web.NodePort]
	_, err := a.elb.DeleteLoadBalancer(t.Context(), &elb.DeleteLoadBalancerInput{LoadBalancerArn: a.nlb().LoadBalancerArn})
	must(t, err)
	a.eventually(func() error {
		_, err := a.elb.DeleteTargetGroup(t.Context(), &elb.DeleteTargetGroupInput{TargetGroupArn: group.TargetGroupArn})
		return err
	})
	a.eventually(func() error {
		_, err := a.ec2.DeleteSecurityGroup(t.Context(), &ec2.DeleteSecurityGroupInput{GroupId: own})
		return err
	})

	a.restart()
	owners, err := a.provider.List(t.Context())
	must(t, err)
	for _, owner := range owners {
		must(t, a.delete(providers.Spec{Owner: owner}))
	}
	a.wantResources(0)
}
