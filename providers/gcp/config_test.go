package gcp

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const vendorFile = `[global]
token-url = nil
token-body = "{\"projectNumber\":123,\"clusterId\":\"a;b\"}"
project-id = example.com:shop
network-project-id = host
network-name = main
subnetwork-name = nodes
stack-type = IPV4_IPV6
secondary-range-name = pods
node-tags = worker
node-tags = control-plane
node-instance-prefix = shop
external-instance-groups-prefix =
regional = true
multizone = true
local-zone = europe-west4-b
api-endpoint = https://compute.example.com/compute/v1/
container-api-endpoint = https://container.example.com/
alpha-features = ILBSubsets
alpha-features = Other
firewall-rules-management = Enabled

[lameduck]
detach-propagation = 90s
rate-limit = 5
`

func TestTheFileIsReadAsPeopleWriteIt(t *testing.T) {
	want := Config{
		site: site{
			project: "example.com:shop", region: "europe-west4", networkProject: "host", network: "main", subnet: "nodes",
			nodeTags: []string{"control-plane", "worker"},
		},
		endpoint: "https://compute.example.com",
		tuning:   &tuning{propagation: propagation{health: 10 * time.Second, detach: 90 * time.Second, attach: 30 * time.Second}, callsPerSecond: 5},
	}
	for name, edits := range map[string][]string{
		"as it is":             nil,
		"on Windows":           {"\n", "\r\n", "[global]", "\ufeff[global]"},
		"in other case":        {"[global]", "[Global]", "project-id", "Project-ID", "Enabled", "enabled", "= main", "= Main", "worker", "WORKER"},
		"with comments":        {"\n", " ; why\n# more\n"},
		"from a later release": {"regional", "something-new = 1\nregional"},
		"indented":             {"\n", "\n\t ", " = ", "="},
		"quoted":               {"= main", `= "main"`},
		"tags in a row":        {"worker\nnode-tags = ", "worker, "},
		"with links": {
			"network-project-id = host\n", "", "local-zone = europe-west4-b\n", "",
			"= main", "= https://www.googleapis.com/compute/v1/projects/host/global/networks/main",
			"= nodes", "= projects/host/regions/europe-west4/subnetworks/nodes",
		},
		"an old endpoint": {"/compute/v1/", "/compute/v1/projects/"},
		"a bare endpoint": {"/compute/v1/", ""},
	} {
		got, err := ParseConfig(strings.NewReader(strings.NewReplacer(edits...).Replace(vendorFile)))
		got.warnings = nil
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestEveryMistakeInTheFileIsListed(t *testing.T) {
	_, err := ParseConfig(strings.NewReader(`stray = 1
[global]
project-id = My Project
network-project-id = host
network-name = projects/other/global/networks/main
local-zone = us-central1
node-tags
projectid = secret
api-endpoint = https://www.googleapis.com/compute/beta/
firewall-rules-management = maybe
[lameduck]
health-propagation = 10
rate-limit = 0
[lame]
`))
	for _, want := range []string{
		"line 1", "project-id is", "another key says host", "local-zone is", "node-tags has no value", "line 8: [global] projectid is not a setting",
		"api-endpoint is", "firewall-rules-management is", "health-propagation is", "rate-limit is", "line 14: unknown section",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no mention of %q in: %v", want, err)
		}
	}
}

func TestADamagedFileIsRefusedOrSafeToUse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(vendorFile)-1).Draw(t, "at")
		config, err := ParseConfig(strings.NewReader(vendorFile[:at] + rapid.StringN(0, 4, -1).Draw(t, "damage") + vendorFile[at+1:]))
		inPaths := strings.Join(append(config.nodeTags, config.project, config.region, config.networkProject, config.network, config.subnet), "")
		if err == nil && (strings.ContainsAny(inPaths, "/?#%'\" \n") || config.tuned().callsPerSecond < 1) {
			t.Fatalf("accepted %+v", config)
		}
	})
}

func TestTheMetadataServerFillsInTheRest(t *testing.T) {
	entries := map[string]string{
		"project/project-id": "shop", "instance/zone": "projects/123/zones/us-east1-c",
		"instance/network-interfaces/0/network": "projects/123/networks/main",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if text, found := entries[strings.TrimPrefix(r.URL.Path, "/computeMetadata/v1/")]; found {
			_, _ = w.Write([]byte(text))
		} else {
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())

	want := site{project: "shop", region: "us-east1", networkProject: "shop", network: "main"}
	if got, err := discover(t.Context(), site{}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	clear(entries)
	if _, err := discover(t.Context(), site{project: "shop", region: "us-east1"}); err == nil || !strings.HasPrefix(err.Error(), "set network-name") {
		t.Errorf("got %v, want to be told to set network-name", err)
	}
}
