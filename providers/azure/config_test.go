package azure

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
)

const (
	testSecret = "hunter2~secret"
	vendorFile = `{
	"cloud": "AzurePublicCloud",
	"tenantId": "tenant",
	"subscriptionId": "22222222-2222-4222-8222-222222222222",
	"aadClientId": "client",
	"aadClientSecret": "` + testSecret + `",
	"resourceGroup": "MC_prod",
	"location": "westeurope",
	"vnetName": "net",
	"vnetResourceGroup": "",
	"subnetName": "nodes",
	"securityGroupName": "nsg",
	"useManagedIdentityExtension": false,
	"loadBalancerSku": "Standard",
	"cloudProviderRateLimitQPS": 10.5,
	"routeRateLimit": {"cloudProviderRateLimit": true},
	"multipleStandardLoadBalancerConfigurations": null
}`
)

func with(settings string) string { return strings.TrimSuffix(vendorFile, "}") + "," + settings + "}" }

func mustParse(t *testing.T, text string) Config {
	t.Helper()
	config, err := ParseConfig(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestTheVendorsFileIsReadHoweverItWasSaved(t *testing.T) {
	want := Config{
		place: place{
			subscription: "22222222-2222-4222-8222-222222222222", location: "westeurope", group: "MC_prod", balancerGroup: "MC_prod",
			vnet: "net", vnetGroup: "MC_prod", subnet: "nodes", securityGroup: "nsg", securityGroupGroup: "MC_prod",
		},
		cloud:    cloud.AzurePublic,
		identity: identity{tenant: "tenant", client: "client", secret: new(testSecret)},
		tuning:   tuning{healthPropagation: 5 * time.Second, poolPropagation: 30 * time.Second, ratePercent: 100},
	}
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+vendorFile)))
	for name, text := range map[string]string{
		"as it is":      vendorFile,
		"by Notepad":    "\ufeff" + strings.ReplaceAll(vendorFile, "\n", "\r\n"),
		"by PowerShell": string(wide),
		"in other case": strings.NewReplacer("subscriptionId", "SubscriptionID", "AzurePublicCloud", "AZUREPUBLICCLOUD").Replace(vendorFile),
		"typed by hand": strings.NewReplacer("false", `"False"`, "westeurope", " West Europe", "null\n", "null,\n").Replace(vendorFile),
		"as YAML":       "# prod\n" + strings.NewReplacer("\t", "", ",\n", "\n", `"`, "").Replace(strings.Trim(vendorFile, "{}")),
		"with comments": "// prod\n" + with(`/* "location":
			"eastus", */ "note": "a \" // b" // it's "ours"`+"\n"),
		"with our empty": with(`"lameduck": null`),
	} {
		got := mustParse(t, text)
		if got.warnings = nil; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	if shown := fmt.Sprintf("%v %+[1]v %#[1]v", want); strings.Contains(shown, testSecret) {
		t.Errorf("printing a Config shows the secret: %s", shown)
	}
}

func TestSettingsOverrideTheDefaults(t *testing.T) {
	got := mustParse(t, with(`"cloud": "AzureChinaCloud", "vnetResourceGroup": "net", "securityGroupResourceGroup": "sec", "loadBalancerResourceGroup": "lb",
		"Lameduck": {"healthPropagation": "1s", "PoolPropagation": "1m", "rateLimitPercent": "50"}`))
	if got.tuning != (tuning{time.Second, time.Minute, 50}) || got.vnetGroup+got.securityGroupGroup+got.balancerGroup != "netseclb" ||
		got.cloud.Services[cloud.ResourceManager].Endpoint != "https://management.chinacloudapi.cn" {
		t.Errorf("got %+v", got)
	}
}

func TestMistakesAreAllNamedAndShowNoSecret(t *testing.T) {
	for text, mentions := range map[string][]string{
		"":                          {"subscriptionId", "location", "resourceGroup", "vnetName", "securityGroupName"},
		"/etc/azure.json":           {"not an object"},
		vendorFile[:200]:            {"neither JSON nor YAML", "line"},
		"secret: *" + "hunter2":     {"neither JSON nor YAML"},
		"aadClientSecret: [123456]": {"line 1: aadClientSecret", "one value"},
		vendorFile + strings.Repeat(" ", 256<<10):                                  {"larger"},
		with(`"cloud": "AzureStackCloud", "loadBalancerSku": "basic"`):             {"AzureStackCloud", "Standard"},
		with(`"resourceGroup": "a/b", "useManagedIdentityExtension": "perhaps"`):   {"a/b", "perhaps"},
		with(`"resourceManagerEndpoint": "management.azure.com"`):                  {"resourceManagerEndpoint"},
		with(`"resourceManagerEndpoint": "https://me:hunter2@example.com"`):        {"resourceManagerEndpoint"},
		with(`"AADClientSecret": "another"`):                                       {"twice"},
		with(`"lameduck": {"poolPropagation": 5, "rateLimitPercent": 0, "x": ""}`): {"lameduck.poolPropagation", "lameduck.rateLimitPercent", "lameduck.x"},
		with(`"lameduck": "fast"`):                                                 {"not an object"},
	} {
		_, err := ParseConfig(strings.NewReader(text))
		for _, mention := range mentions {
			if message := fmt.Sprint(err); !strings.Contains(message, mention) || strings.Contains(message, "hunter2") || strings.Contains(message, "123456") {
				t.Errorf("%.40q gave %q, want a mention of %q and no secret", text, message, mention)
			}
		}
	}
}

func TestIncompleteCredentialsAreRefused(t *testing.T) {
	for mention, incomplete := range map[string]identity{
		"aadClientSecret":       {tenant: "tenant", client: "client"},
		"aadFederatedTokenFile": {tenant: "tenant", client: "client", workload: true},
	} {
		if _, err := incomplete.credential(cloud.Configuration{}, func(string) string { return "" }); !strings.Contains(fmt.Sprint(err), mention) {
			t.Errorf("got %v, want a mention of %s", err, mention)
		}
	}
}
