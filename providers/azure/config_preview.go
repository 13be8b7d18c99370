package azure

import (
	"cmp"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"

	"github.com/lameduck-lb/lameduck/internal/cloudconfig"
)

var cloudNames = map[string]string{
	cloud.AzurePublic.ActiveDirectoryAuthorityHost:     "AzurePublicCloud",
	cloud.AzureChina.ActiveDirectoryAuthorityHost:      "AzureChinaCloud",
	cloud.AzureGovernment.ActiveDirectoryAuthorityHost: "AzureUSGovernmentCloud",
}

// Preview is for Lameduck's own command. It contacts nothing.
func (c Config) Preview(string) cloudconfig.Preview {
	orNull, secret := cloudconfig.OrNull, ""
	if value(c.identity.secret) != "" {
		secret = cloudconfig.Hidden
	}
	injectedToken := os.Getenv("AZURE_FEDERATED_TOKEN_FILE")
	return cloudconfig.Preview{
		Warnings: c.warnings,
		Plan:     (&provider{tuning: c.tuning}).Plan,
		Settings: cloudconfig.Settings{
			"cloud":                      cloudNames[c.cloud.ActiveDirectoryAuthorityHost],
			"resourceManagerEndpoint":    cloudconfig.HideInURL(cmp.Or(c.endpoint, c.cloud.Services[cloud.ResourceManager].Endpoint)),
			"subscriptionId":             c.subscription,
			"location":                   c.location,
			"resourceGroup":              c.group,
			"loadBalancerResourceGroup":  c.balancerGroup,
			"vnetName":                   c.vnet,
			"vnetResourceGroup":          c.vnetGroup,
			"subnetName":                 orNull(c.subnet),
			"securityGroupName":          c.securityGroup,
			"securityGroupResourceGroup": c.securityGroupGroup,

			"tenantId":                              orNull(cmp.Or(os.Getenv("AZURE_TENANT_ID"), c.identity.tenant)),
			"aadClientId":                           orNull(cmp.Or(os.Getenv("AZURE_CLIENT_ID"), c.identity.client)),
			"aadClientSecret":                       orNull(secret),
			"aadFederatedTokenFile":                 orNull(cmp.Or(injectedToken, c.identity.tokenFile)),
			"useFederatedWorkloadIdentityExtension": c.identity.workload || injectedToken != "",
			"useManagedIdentityExtension":           c.identity.managed,
			"userAssignedIdentityID":                orNull(c.identity.managedIdentity),

			"lameduck": cloudconfig.Settings{
				"healthPropagation": c.tuning.healthPropagation.String(),
				"poolPropagation":   c.tuning.poolPropagation.String(),
				"rateLimitPercent":  c.tuning.ratePercent,
			},
		},
	}
}
