package azure

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
)

// Config is a checked azure.json.
type Config struct {
	place
	cloud cloud.Configuration
	// endpoint replaces the cloud's Resource Manager.
	endpoint string
	identity identity
	tuning   tuning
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
	if reader == nil {
		reader = strings.NewReader("")
	}
	text, err := readConfigFile(reader)
	if err != nil {
		return Config{}, err
	}
	var mistakes []error
	file, isObject := newSection("", text, &mistakes)
	if !isObject {
		return Config{}, errors.New("the cloud config is not an object of settings: give the text of the cluster's azure.json")
	}
	config := Config{place: readPlace(file), cloud: readCloud(file), endpoint: readEndpoint(file), identity: readIdentity(file), tuning: readTuning(file)}
	if sku := file.text("loadBalancerSku"); strings.EqualFold(sku, "basic") {
		file.reject("loadBalancerSku", sku, "a machine cannot be behind both Basic and Standard balancers, so move the cluster to Standard")
	}
	if len(mistakes) > 0 {
		return Config{}, errors.Join(mistakes...)
	}
	return config, nil
}

func readPlace(file section) place {
	const subscription, group = "a subscription's ID", "a resource group's name"
	p := place{
		subscription:  file.required("subscriptionId", validSubscription, subscription),
		location:      regionName(file.required("location", validLocation, "the cluster's region, such as westeurope")),
		group:         file.required("resourceGroup", validGroup, group),
		vnet:          file.required("vnetName", validName, "the name of the nodes' virtual network"),
		subnet:        file.optional("subnetName", validName, "the name of a subnet"),
		securityGroup: file.required("securityGroupName", validName, "the name of the nodes' network security group"),
	}
	p.subscription = cmp.Or(file.optional("networkResourceSubscriptionID", validSubscription, subscription), p.subscription)
	p.balancerGroup = cmp.Or(file.optional("loadBalancerResourceGroup", validGroup, group), p.group)
	p.vnetGroup = cmp.Or(file.optional("vnetResourceGroup", validGroup, group), p.group)
	p.securityGroupGroup = cmp.Or(file.optional("securityGroupResourceGroup", validGroup, group), p.group)
	return p
}

// regionName turns "West Europe" into "westeurope".
func regionName(location string) string {
	return strings.ToLower(strings.ReplaceAll(location, " ", ""))
}

func readCloud(file section) cloud.Configuration {
	name := file.text("cloud")
	found, known := clouds[strings.ToLower(name)]
	if !known {
		file.reject("cloud", name, "write AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud")
	}
	return found
}

func readEndpoint(file section) string {
	const key = "resourceManagerEndpoint"
	text := file.text(key)
	if text == "" {
		return ""
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		file.complain(key, "is not a plain URL: write one such as https://management.azure.com, with no user or query")
		return ""
	}
	return u.String()
}

func readIdentity(file section) identity {
	return identity{
		tenant:          file.text("tenantId"),
		client:          file.text("aadClientId"),
		secret:          new(file.text("aadClientSecret")),
		tokenFile:       file.text("aadFederatedTokenFile"),
		workload:        file.flag("useFederatedWorkloadIdentityExtension"),
		managed:         file.flag("useManagedIdentityExtension"),
		managedIdentity: file.text("userAssignedIdentityID"),
	}
}

func readTuning(file section) tuning {
	ours, isObject := newSection("lameduck.", file.take("lameduck"), file.mistakes)
	if !isObject {
		file.complain("lameduck", `is not an object: write one such as {"poolPropagation": "30s"}`)
	}
	t := tuning{
		healthPropagation: ours.duration("healthPropagation", defaultHealthPropagation),
		poolPropagation:   ours.duration("poolPropagation", defaultPoolPropagation),
	}
	percent := cmp.Or(ours.scalar("rateLimitPercent"), "100")
	var err error
	if t.ratePercent, err = strconv.Atoi(percent); err != nil || t.ratePercent < 1 || t.ratePercent > maxRatePercent {
		ours.reject("rateLimitPercent", percent, fmt.Sprintf("give a whole number from 1 to %d", maxRatePercent))
	}
	for _, key := range slices.Sorted(maps.Keys(ours.values)) {
		ours.complain(fmt.Sprintf("%.60s", key), "is not a setting: there are healthPropagation, poolPropagation and rateLimitPercent")
	}
	return t
}

func (p place) id(group, kind, name string) string {
	return fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Network/%s/%s", p.subscription, group, kind, name)
}

func (p place) vnetID() string { return p.id(p.vnetGroup, "virtualNetworks", p.vnet) }
