package integration

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const hiddenSecret = "hunter2"

// printConfig runs the binary where every address that it could contact fails the test.
func printConfig(t *testing.T, cloud, config string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	trap := httptest.NewUnstartedServer(http.NotFoundHandler())
	trap.Config.ConnState = func(net.Conn, http.ConnState) { t.Errorf("--print-config on %s opened a connection", cloud) }
	trap.Start()
	defer trap.Close()

	command := exec.Command(controllerBinary, append([]string{"--print-config", "--cloud-provider=" + cloud, "--cluster-name=shop", "--master=" + trap.URL}, args...)...)
	if config != "" {
		path := filepath.Join(t.TempDir(), "cloud.conf")
		check(os.WriteFile(path, []byte(config), 0o600))
		command.Args = append(command.Args, "--cloud-config="+path)
	}
	command.Env = []string{"GCE_METADATA_HOST=" + trap.Listener.Addr().String(), "AWS_SECRET_ACCESS_KEY=" + hiddenSecret}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL", "AZURE_AUTHORITY_HOST", "MSI_ENDPOINT"} {
		command.Env = append(command.Env, name+"="+trap.URL)
	}
	var out, errOut strings.Builder
	command.Stdout, command.Stderr = &out, &errOut
	err = command.Run()
	if strings.Contains(out.String()+errOut.String(), hiddenSecret) {
		t.Errorf("a secret was shown:\n%s%s", &out, &errOut)
	}
	return out.String(), errOut.String(), err
}

func TestPrintConfigShowsWhatIsInEffectHoweverTheFileWasSaved(t *testing.T) {
	const azure = `{"subscriptionId": "22222222-2222-4222-8222-222222222222", "location": "westeurope", "resourceGroup": "shop",
		"vnetName": "net", "securityGroupName": "nsg", "aadClientSecret": "` + hiddenSecret + `"`
	for cloud, c := range map[string]struct {
		clean, messy, warning string
		want                  []string
	}{
		"none": {want: []string{`"cloudConfig": null`, `"drain-only-method": "auto"`}},
		"aws": {
			clean:   "[Global]\nVPC = vpc-1\n[ServiceOverride \"1\"]\nService = ec2\nURL = https://me:" + hiddenSecret + "@ec2.example.com\n",
			messy:   "\ufeff; prod\r\n[serviceoverride \"a\"]\r\nservice=EC2\r\nurl=\"https://me:" + hiddenSecret + "@ec2.example.com\"\r\n[GLOBAL]\r\nvpc = VPC-1 # ours\r\nElbSecurityGroup = sg-1",
			warning: "line 7: [Global] ElbSecurityGroup is ignored",
			want:    []string{`"VPC": "vpc-1"`, `"Region": null`, "https://HIDDEN@ec2.example.com", `"TargetsPerZone": 500`, `"probe-interval": "5s"`},
		},
		"gcp": {
			clean:   "[global]\nproject-id = shop\napi-endpoint = https://example.com/?key=" + hiddenSecret + "\n",
			messy:   "[Global]\r\nProject-ID = 'Shop'\r\napi-endpoint = https://example.com/?key=" + hiddenSecret + "\r\ntoken-body = \"{\\\"key\\\": \\\"" + hiddenSecret + "\\\"}\"\r\n",
			warning: "token-body is ignored",
			want:    []string{`"network-project-id": "shop"`, `"rate-limit": 20`, `"probe-interval": "1s"`},
		},
		"azure": {
			clean:   azure + "}",
			messy:   "\ufeff// prod\r\n" + strings.Replace(azure, "vnetName", "VNETNAME", 1) + `, "vmType": "vmss", "aadClientCertPassword": "` + hiddenSecret + `",}`,
			warning: "vmType",
			want:    []string{`"aadClientSecret": "HIDDEN"`, `"vnetResourceGroup": "shop"`, `"cloud": "AzurePublicCloud"`, `"probe-healthy-threshold": 2`},
		},
	} {
		flags := []string{"--floor-percent=30", "--probe-path=/healthz?key=" + hiddenSecret}
		clean, quiet, err := printConfig(t, cloud, c.clean, flags...)
		if err != nil || quiet != "" || !json.Valid([]byte(clean)) {
			t.Fatalf("%s: %v\n%s%s", cloud, err, clean, quiet)
		}
		for _, want := range append(c.want, `"floor-percent": 30`, `"drain-timeout": "1m30s"`, `"drain-taints": []`, `"cluster-name": "shop"`) {
			if !strings.Contains(clean, want) {
				t.Errorf("%s: no %s in\n%s", cloud, want, clean)
			}
		}
		if messy, warnings, err := printConfig(t, cloud, c.messy, flags...); err != nil || messy != clean || !strings.Contains(warnings, c.warning) {
			t.Errorf("%s: the untidy file gave %v\n%s%s", cloud, err, messy, warnings)
		}
	}
}

func TestPrintConfigListsMistakesAndPrintsNothing(t *testing.T) {
	for _, c := range []struct {
		cloud, config, flag string
		mentions            []string
	}{
		{"aws", "[Global]\nRegoin = us-east-1\nVPC = subnet-1\nSecretKey = " + hiddenSecret, "--floor-percent=101", []string{"line 2", "line 3", "line 4", "--floor-percent"}},
		{"aws", "", "--probe-interval=1s", []string{"interval"}},
		{"gcp", strings.Repeat("#", 1<<20), "--cluster-name=", []string{"64 KiB", "--cluster-name"}},
		{"azure", "", "--v=0", []string{"--cloud-config is not given", "subscriptionId is missing", "vnetName is missing"}},
	} {
		out, mistakes, err := printConfig(t, c.cloud, c.config, c.flag)
		for _, mention := range c.mentions {
			if err == nil || out != "" || !strings.Contains(mistakes, mention) {
				t.Errorf("%s: got %v and\n%s%s\nwant a mention of %q", c.cloud, err, out, mistakes, mention)
			}
		}
	}
}
