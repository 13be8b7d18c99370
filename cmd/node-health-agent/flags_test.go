//go:build linux

package main

import (
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/healthprobe/agent"
)

func TestTwoFlagsAreEnough(t *testing.T) {
	got, err := parseFlags([]string{"--node-name", "node1", "--lease-namespace=system", "-v", "2"})
	want := agent.Config{
		NodeName: "node1", Port: 10356, KubeProxyPort: 10256, LeaseNamespace: "system", LeaseName: "lameduck",
		Notices: "auto", ActAlone: "always", VIPProbePorts: agent.PortRange{First: 30000, Last: 32767},
	}
	if err != nil || got.agent != want || got.verbosity != 2 {
		t.Errorf("got %+v at level %d, %v", got.agent, got.verbosity, err)
	}
}

func TestEveryMistakeIsListedOnce(t *testing.T) {
	for args, want := range map[string][]string{
		"": {"--node-name is required", "--lease-namespace is required"},
		"stray --prot=1 -x --node-name=A/B --lease-namespace=a.b --lease-name= --port -1 --kube-proxy-port=http -v=loud": {
			"--prot is not", "-x is not", `"stray" is not`, `--node-name="A/B"`, `--lease-namespace="a.b"`,
			"--lease-name is required", `--port="-1"`, `--kube-proxy-port="http"`, `--v="loud"`,
		},
		"--node-name=a --lease-namespace=b --notices=gce --metadata-endpoint=localhost:80 --act-alone=true": {
			`--notices="gce"`, `--metadata-endpoint="localhost:80"`, `--act-alone="true"`,
		},
		"--node-name=a --lease-namespace=b --metadata-endpoint=http://localhost/?a":       {"no user, query"},
		"--node-name=a --lease-namespace=b --vip-probe-ports=32767-30000":                 {"node port range"},
		`--node-name=a --lease-namespace=b --upstream-url=cilium --checks=[{"name":"a"}]`: {`--upstream-url="cilium"`, "needs --bind", `--checks: check 1 ("a"): give exactly one`},
		"--hold --forever": {"--forever is not"},
		"--node-name=a --lease-namespace=b --port=10256":                 {"both 10256"},
		"--node-name=a --lease-namespace=b --port=0 --kube-proxy-port=0": {`--port="0"`, `--kube-proxy-port="0"`},
		"--node-name=a --lease-namespace=b --port":                       {"needs an argument: --port"},
	} {
		_, err := parseFlags(strings.Fields(args))
		if err == nil {
			t.Fatalf("%q was accepted", args)
		}
		lines := strings.Split(err.Error(), "\n")
		if len(lines) != len(want) {
			t.Fatalf("%q: got\n%v\nwant %q", args, err, want)
		}
		for i, line := range lines {
			if !strings.Contains(line, want[i]) {
				t.Errorf("%q: got %q, want %q", args, line, want[i])
			}
		}
	}
}
