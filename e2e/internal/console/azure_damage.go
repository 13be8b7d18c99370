package console

import (
	"context"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
)

// onBalancer edits the public balancer, which must serve no other Service.
func (c *azureConsole) onBalancer(edit func(*armnetwork.LoadBalancerPropertiesFormat)) func(context.Context) error {
	return func(ctx context.Context) error {
		b, err := c.balancers.Get(ctx, azureGroup, azurePrefix(c.Cluster), nil)
		if err != nil {
			return err
		}
		edit(b.Properties)
		return finish(c.balancers.BeginCreateOrUpdate(ctx, azureGroup, *b.Name, b.LoadBalancer, nil))(ctx)
	}
}

// onClientRule passes do the security rule that admits the Service's clients.
func (c *azureConsole) onClientRule(uid string, do func(context.Context, *armnetwork.SecurityRule) error) func(context.Context) error {
	return func(ctx context.Context) error {
		prefix := azureAddressName(c.Cluster, uid) + "-tcp"
		var found *armnetwork.SecurityRule
		if err := eachPage(ctx, c.rules.NewListPager(azureGroup, azuresim.SecurityGroup, nil), func(page armnetwork.SecurityRulesClientListResponse) {
			for _, rule := range page.Value {
				if strings.HasPrefix(*rule.Name, prefix) {
					found = rule
				}
			}
		}); err != nil {
			return err
		}
		if found == nil {
			return fmt.Errorf("no security rule's name starts with %s", prefix)
		}
		return do(ctx, found)
	}
}

func (c *azureConsole) Edits(uid string) []Damage {
	return []Damage{
		{Name: "slows the probe", Do: c.onBalancer(func(b *armnetwork.LoadBalancerPropertiesFormat) {
			for _, probe := range b.Probes {
				probe.Properties.IntervalInSeconds = new(int32(30))
			}
		})},
		{Name: "changes the idle timeout", Do: c.onBalancer(func(b *armnetwork.LoadBalancerPropertiesFormat) {
			for _, rule := range b.LoadBalancingRules {
				rule.Properties.IdleTimeoutInMinutes = new(int32(77))
			}
		})},
		{Name: "opens every port", Do: c.onClientRule(uid, func(ctx context.Context, rule *armnetwork.SecurityRule) error {
			rule.Properties.DestinationPortRange, rule.Properties.DestinationPortRanges = new("*"), nil
			return finish(c.rules.BeginCreateOrUpdate(ctx, azureGroup, azuresim.SecurityGroup, *rule.Name, *rule, nil))(ctx)
		})},
	}
}

func (c *azureConsole) Deletions(uid string) []Damage {
	deleteBalancer := func(ctx context.Context) error {
		return finish(c.balancers.BeginDelete(ctx, azureGroup, azurePrefix(c.Cluster), nil))(ctx)
	}
	return []Damage{
		{Name: "empties the pool, and deletes the clients' security rule", Do: c.onClientRule(uid, func(ctx context.Context, rule *armnetwork.SecurityRule) error {
			empty := armnetwork.BackendAddressPool{Properties: &armnetwork.BackendAddressPoolPropertiesFormat{}}
			return inOrder(
				finish(c.pools.BeginCreateOrUpdate(ctx, azureGroup, azurePrefix(c.Cluster), "v4", empty, nil)),
				finish(c.rules.BeginDelete(ctx, azureGroup, azuresim.SecurityGroup, *rule.Name, nil)))(ctx)
		})},
		{Name: "deletes the balancer", Do: deleteBalancer},
		{Name: "deletes the balancer and its public IP", LosesAddress: true, Do: inOrder(deleteBalancer, func(ctx context.Context) error {
			return finish(c.ips.BeginDelete(ctx, azureGroup, azureAddressName(c.Cluster, uid), nil))(ctx)
		})},
	}
}
