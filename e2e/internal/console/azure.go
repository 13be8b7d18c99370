package console

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
)

const azureGroup = azuresim.ResourceGroup

var chosenByAzure = regexp.MustCompile(`"etag":"(\\.|[^"])*"`)

type azureConsole struct {
	Account
	balancers *armnetwork.LoadBalancersClient
	pools     *armnetwork.LoadBalancerBackendAddressPoolsClient
	ips       *armnetwork.PublicIPAddressesClient
	rules     *armnetwork.SecurityRulesClient
}

type simulatedToken struct{}

func (simulatedToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: azuresim.Token, ExpiresOn: time.Now().Add(time.Hour)}, nil
}

// Azure knows only the cluster's resource group.
func Azure(account Account) (Console, error) {
	clients, err := armnetwork.NewClientFactory(azuresim.Subscription, simulatedToken{}, &arm.ClientOptions{
		DisableRPRegistration: true,
		ClientOptions: policy.ClientOptions{
			Cloud:                           cloud.Configuration{Services: map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: account.URL, Audience: account.URL}}},
			InsecureAllowCredentialWithHTTP: true,
			Transport:                       account.Client,
			Retry:                           policy.RetryOptions{MaxRetries: 8, RetryDelay: retryPause},
		},
	})
	if err != nil {
		return nil, err
	}
	return &azureConsole{
		Account: account, balancers: clients.NewLoadBalancersClient(), pools: clients.NewLoadBalancerBackendAddressPoolsClient(),
		ips: clients.NewPublicIPAddressesClient(), rules: clients.NewSecurityRulesClient(),
	}, nil
}

func eachPage[Page any](ctx context.Context, pages *runtime.Pager[Page], visit func(Page)) error {
	for pages.More() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		visit(page)
	}
	return nil
}

// finish returns a step that waits for an operation, if it started.
func finish[Result any](poller *runtime.Poller[Result], err error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err != nil {
			return err
		}
		return errorOf(poller.PollUntilDone(ctx, &runtime.PollUntilDoneOptions{Frequency: time.Second}))
	}
}

func (c *azureConsole) Inventory(ctx context.Context) (Inventory, error) {
	inventory := Inventory{}
	balancersErr := eachPage(ctx, c.balancers.NewListPager(azureGroup, nil), func(page armnetwork.LoadBalancersClientListResponse) {
		for _, b := range page.Value {
			// Members come in the order in which they joined.
			for _, pool := range b.Properties.BackendAddressPools {
				for _, member := range pool.Properties.LoadBalancerBackendAddresses {
					note(inventory, chosenByAzure, fmt.Sprintf("balancer %s pool %s member %s", *b.Name, *pool.Name, *member.Name), member)
				}
				pool.Properties.LoadBalancerBackendAddresses = nil
			}
			note(inventory, chosenByAzure, "balancer "+*b.Name, b)
		}
	})
	ipsErr := eachPage(ctx, c.ips.NewListPager(azureGroup, nil), func(page armnetwork.PublicIPAddressesClientListResponse) {
		for _, ip := range page.Value {
			note(inventory, chosenByAzure, "public IP "+*ip.Name, ip)
		}
	})
	rulesErr := eachPage(ctx, c.rules.NewListPager(azureGroup, azuresim.SecurityGroup, nil), func(page armnetwork.SecurityRulesClientListResponse) {
		for _, rule := range page.Value {
			// These two are the whole group's.
			rule.Etag, rule.Properties.ProvisioningState = nil, nil
			note(inventory, chosenByAzure, "security rule "+*rule.Name, rule)
		}
	})
	return inventory, cmp.Or(balancersErr, ipsErr, rulesErr)
}

func azurePrefix(cluster string) string { return "lameduck-" + digest(cluster) }

func azureAddressName(cluster, uid string) string { return azurePrefix(cluster) + "-" + uid + "-v4" }

func (c *azureConsole) PlantLookAlikes(ctx context.Context) error {
	for i, l := range c.lookAlikes() {
		if err := c.plant(ctx, l, int32(501+i)); err != nil {
			return err
		}
	}
	return nil
}

func (c *azureConsole) plant(ctx context.Context, l lookAlike, priority int32) error {
	cluster := cmp.Or(l.cluster, c.Cluster)
	balancerName, ipName := azurePrefix(cluster), azureAddressName(cluster, l.uid)
	ruleName := ipName + "-tcp"
	if l.cluster == "" {
		// The cluster needs the balancer's own name, and a rule has only its name to say whose it is.
		balancerName, ruleName = balancerName+"-copy", ruleName+"-copy"
	}
	tags := map[string]*string{}
	for key, value := range l.marks("lameduck-cluster", "lameduck-service", "lameduck-service-uid") {
		tags[key] = &value
	}
	ruleMade := finish(c.rules.BeginCreateOrUpdate(ctx, azureGroup, azuresim.SecurityGroup, ruleName, armnetwork.SecurityRule{
		Properties: &armnetwork.SecurityRulePropertiesFormat{
			Description: new(lookAlikeService), Priority: &priority, Direction: new(armnetwork.SecurityRuleDirectionInbound),
			Access: new(armnetwork.SecurityRuleAccessAllow), Protocol: new(armnetwork.SecurityRuleProtocolTCP),
			SourceAddressPrefix: new("Internet"), SourcePortRange: new("*"), DestinationAddressPrefix: new("192.0.2.1"), DestinationPortRange: new("80"),
		},
	}, nil))
	if err := finish(c.ips.BeginCreateOrUpdate(ctx, azureGroup, ipName, armnetwork.PublicIPAddress{
		Location: new(azuresim.Location), Tags: tags, SKU: &armnetwork.PublicIPAddressSKU{Name: new(armnetwork.PublicIPAddressSKUNameStandard)},
		Properties: &armnetwork.PublicIPAddressPropertiesFormat{PublicIPAllocationMethod: new(armnetwork.IPAllocationMethodStatic)},
	}, nil))(ctx); err != nil {
		return err
	}
	// The IP stays unused, since Azure would refuse to delete one that is in use.
	subnet := fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Network/virtualNetworks/%s/subnets/%s",
		azuresim.Subscription, azureGroup, azuresim.VNet, azuresim.BalancerSubnet)
	return inOrder(ruleMade, finish(c.balancers.BeginCreateOrUpdate(ctx, azureGroup, balancerName, armnetwork.LoadBalancer{
		Location: new(azuresim.Location), Tags: tags, SKU: &armnetwork.LoadBalancerSKU{Name: new(armnetwork.LoadBalancerSKUNameStandard)},
		Properties: &armnetwork.LoadBalancerPropertiesFormat{FrontendIPConfigurations: []*armnetwork.FrontendIPConfiguration{{
			Name: new(l.uid + "_v4_default_web"), Properties: &armnetwork.FrontendIPConfigurationPropertiesFormat{Subnet: &armnetwork.Subnet{ID: &subnet}},
		}}},
	}, nil)))(ctx)
}
