package azure

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"

	"github.com/lameduck-lb/lameduck/internal/cloudconfig"
)

// Config is a checked azure.json.
type Config struct {
	place
	cloud cloud.Configuration
	// endpoint replaces the cloud's Resource Manager.
	endpoint string
	identity identity
	tuning   tuning
	warnings []string
}

// place is where the cluster's network is.
type place struct {
	subscription, location            string
	group, balancerGroup              string
	vnet, vnetGroup, subnet           string
	securityGroup, securityGroupGroup string
}

// identity is what the file says about signing in.
type identity struct {
	tenant, client string
	// secret is a pointer so that printing a Config does not show it.
	secret          *string
	tokenFile       string
	workload        bool
	managed         bool
	managedIdentity string
}

// tuning is what Azure does not promise, and so can be set.
type tuning struct {
	healthPropagation, poolPropagation time.Duration
	ratePercent                        int
}

const (
	// With the default probe, this leaves a spot node's pods half of its 30 s.
	defaultHealthPropagation = 5 * time.Second
	defaultPoolPropagation   = 30 * time.Second

	maxPropagation = 30 * time.Minute
	maxRatePercent = 10000
)

var (
	clouds = map[string]cloud.Configuration{
		"":                       cloud.AzurePublic,
		"azurecloud":             cloud.AzurePublic,
		"azurepubliccloud":       cloud.AzurePublic,
		"azurechinacloud":        cloud.AzureChina,
		"azureusgovernment":      cloud.AzureGovernment,
		"azureusgovernmentcloud": cloud.AzureGovernment,
	}
	validSubscription = regexp.MustCompile(`^[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$`)
	validLocation     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9 ]*$`)
)

// ParseConfig reads the azure.json of the vendor's cloud controller manager,
// with our own "lameduck" object. It contacts nothing, and its error lists every
// mistake. A nil reader is an empty file.
func ParseConfig(reader io.Reader) (Config, error) {
	file, err := cloudconfig.ReadObject(reader, "lameduck")
	if err != nil {
		return Config{}, err
	}
	vendor := file.Vendor
	config := Config{place: readPlace(vendor), cloud: readCloud(vendor), endpoint: readEndpoint(vendor), identity: readIdentity(vendor), tuning: readTuning(file.Ours)}
	if sku := vendor.Get("loadBalancerSku"); strings.EqualFold(sku.Text(), "basic") {
		sku.Reject("a machine cannot be behind both Basic and Standard balancers, so move the cluster to Standard")
	}
	ignoreTheVendorsOwn(vendor)
	if config.warnings, err = file.Finish(); err != nil {
		return Config{}, err
	}
	return config, nil
}

func readPlace(file *cloudconfig.Section) place {
	const subscription, group = "give a subscription's ID", "give a resource group's name"
	required := func(key string, pattern *regexp.Regexp, cure string) string {
		return file.Get(key).Required(cure).Match(pattern, cure)
	}
	p := place{
		subscription:  required("subscriptionId", validSubscription, subscription),
		location:      regionName(required("location", validLocation, "give the cluster's region, such as westeurope")),
		group:         required("resourceGroup", validGroup, group),
		vnet:          required("vnetName", validName, "give the name of the nodes' virtual network"),
		subnet:        file.Get("subnetName").Match(validName, "give the name of a subnet"),
		securityGroup: required("securityGroupName", validName, "give the name of the nodes' network security group"),
	}
	p.subscription = strings.ToLower(cmp.Or(file.Get("networkResourceSubscriptionID").Match(validSubscription, subscription), p.subscription))
	p.balancerGroup = cmp.Or(file.Get("loadBalancerResourceGroup").Match(validGroup, group), p.group)
	p.vnetGroup = cmp.Or(file.Get("vnetResourceGroup").Match(validGroup, group), p.group)
	p.securityGroupGroup = cmp.Or(file.Get("securityGroupResourceGroup").Match(validGroup, group), p.group)
	return p
}

// regionName turns "West Europe" into "westeurope".
func regionName(location string) string {
	return strings.ToLower(strings.ReplaceAll(location, " ", ""))
}

func readCloud(file *cloudconfig.Section) cloud.Configuration {
	name := file.Get("cloud")
	found, known := clouds[strings.ToLower(name.Text())]
	if !known {
		name.Reject("write AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud")
	}
	return found
}

func readEndpoint(file *cloudconfig.Section) string {
	const example = "https://management.azure.com"
	endpoint := file.Get("resourceManagerEndpoint")
	text := endpoint.URL(example)
	if strings.ContainsAny(text, "@?") {
		endpoint.Complain("is not a plain URL: write one such as " + example + ", with no user or query")
	}
	return text
}

func readIdentity(file *cloudconfig.Section) identity {
	return identity{
		tenant:          file.Get("tenantId").Text(),
		client:          file.Get("aadClientId").Text(),
		secret:          new(file.Get("aadClientSecret").Text()),
		tokenFile:       file.Get("aadFederatedTokenFile").Text(),
		workload:        file.Get("useFederatedWorkloadIdentityExtension").Bool(),
		managed:         file.Get("useManagedIdentityExtension").Bool(),
		managedIdentity: file.Get("userAssignedIdentityID").Text(),
	}
}

// ignoreTheVendorsOwn names only those of the vendor's many keys that bear on balancers.
func ignoreTheVendorsOwn(file *cloudconfig.Section) {
	file.IgnoreBecause("Lameduck builds balancers of its own", "loadBalancerName", "multipleStandardLoadBalancerConfigurations")
	file.IgnoreBecause("Lameduck sets only its own tags, and keeps those that you add", "tags", "tagsMap")
	file.IgnoreBecause("client certificates are not supported", "aadClientCertPath")
	file.IgnoreBecause("the network must be in the cluster's tenant", "networkResourceTenantID")
	file.IgnoreBecause("edge zones are not supported", "extendedLocationName")
	file.IgnoreBecause("the probe is set by --probe-port and --probe-path", "clusterServiceLoadBalancerHealthProbeMode",
		"clusterServiceSharedLoadBalancerHealthProbePort", "clusterServiceSharedLoadBalancerHealthProbePath")
}

func readTuning(ours *cloudconfig.Section) tuning {
	return tuning{
		healthPropagation: ours.Get("healthPropagation").Duration(defaultHealthPropagation, maxPropagation),
		poolPropagation:   ours.Get("poolPropagation").Duration(defaultPoolPropagation, maxPropagation),
		ratePercent:       ours.Get("rateLimitPercent").Count(100, maxRatePercent),
	}
}

func (p place) id(group, kind, name string) string {
	return fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Network/%s/%s", p.subscription, group, kind, name)
}

func (p place) vnetID() string { return p.id(p.vnetGroup, "virtualNetworks", p.vnet) }
