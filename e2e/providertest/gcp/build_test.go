package gcp

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestTheBalancerDrainsAndProbesFast(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web, dns)
	f.serve(spec, "node1")
	check, backend := f.all(checks)[0], f.backend()
	f.wantEqual("interval, timeout and thresholds", []int64{check.CheckIntervalSec, check.TimeoutSec, check.HealthyThreshold, check.UnhealthyThreshold}, []int64{1, 1, 1, 2})
	f.wantEqual("affinity", backend.SessionAffinity, "CLIENT_IP_PORT_PROTO")
	if got := backend.ConnectionDraining.DrainingTimeoutSec; got <= int64(spec.DrainTimeout.Seconds()) {
		t.Errorf("endpoints drain for %d s", got)
	}
}

func TestOptionsAreTurnedOnAndOffInPlace(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	ips := f.serve(spec, "node1")
	spec.Local, spec.Probe.Port, spec.ClientIPAffinity, spec.Annotations[annotationWeighted] = true, 31999, true, "pods-per-node"
	f.wantEqual("addresses", f.serve(spec, "node1"), ips)
	f.wantEqual("policy and affinity", []string{f.backend().LocalityLbPolicy, f.backend().SessionAffinity}, []string{"WEIGHTED_MAGLEV", "CLIENT_IP"})

	// Port 10256 states no weight.
	spec.Local, spec.Probe.Port = false, healthprobe.DefaultPort
	f.serve(spec, "node1")
	f.wantEqual("policy", f.backend().LocalityLbPolicy, "MAGLEV")
	f.wantNoWrites(func() { f.serve(spec, "node1") })
}

func TestGlobalAccessChangesInPlace(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), internal(service("shop", web))
	f.serve(spec, "node1")
	for _, want := range []bool{true, false} {
		spec.Annotations[annotationGlobalAccess] = fmt.Sprint(want)
		calls := f.during(func() { f.serve(spec, "node1") })
		f.wantEqual("deletions", calls["compute.forwardingRules.delete"], 0)
		f.wantEqual("global access", f.all(rules)[0].AllowGlobalAccess, want)
	}
}

func TestEditsOfManyPortsTouchOnlyTheFirewall(t *testing.T) {
	t.Parallel()
	var ports []providers.Port
	for _, port := range []int32{21, 25, 80, 81, 82, 443, 993, 5000, 8080, 8443, 9000, 65535} {
		ports = append(ports, providers.Port{Protocol: corev1.ProtocolTCP, Port: port})
	}
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", ports[:8]...)
	f.serve(spec, "node1")
	before := f.Usage().Writes
	spec.Ports = ports[3:]
	calls := f.during(func() { f.serve(spec, "node1") })
	f.wantEqual("writes, and updates of the firewall", []int{f.Usage().Writes - before, calls["compute.firewalls.update"]}, []int{1, 1})
	f.wantAdmitted(spec, client, true, ports[3:]...)
	f.wantAdmitted(spec, client, false, ports[:3]...)
}

func TestABroadAllowRuleOpensNothingAtTheAddress(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web, dns)
	f.asUser(http.MethodPost, firewalls, `{"name":"allow-all","network":%q,"sourceRanges":["0.0.0.0/0"],"allowed":[{"IPProtocol":"all"}]}`, network)
	spec.SourceRanges = ranges("192.0.2.0/24")
	f.serve(spec, "node1")

	ssh, probe := providers.Port{Protocol: corev1.ProtocolTCP, Port: 22}, providers.Port{Protocol: corev1.ProtocolTCP, Port: healthprobe.DefaultPort}
	insider, prober := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("35.191.0.1")
	f.wantAdmitted(spec, insider, true, web, dns)
	f.wantAdmitted(spec, insider, false, ssh, probe)
	f.wantAdmitted(spec, client, false, web, dns, ssh, probe)
	f.wantAdmitted(spec, prober, true, probe)
	f.wantAdmitted(spec, prober, false, web, dns, ssh)
}

func TestNodesNeedNoTags(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.config = strings.Replace(f.config, "node-tags", "; node-tags", 1)
	f.restart()
	f.addNode("node1", gcpsim.Placement{Tags: []string{"unknown"}})
	f.serve(spec, "node1")
	f.wantAdmitted(spec, client, true, web)
}

func TestTheNewProbePortIsOpenBeforeItIsProbed(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1")
	prober := netip.MustParseAddr("35.191.0.1")
	old, fresh := providers.Port{Protocol: corev1.ProtocolTCP, Port: spec.Probe.Port}, providers.Port{Protocol: corev1.ProtocolTCP, Port: 31999}
	f.interceptNext("PUT "+f.backend().Name, func(w http.ResponseWriter, r *http.Request) {
		f.wantAdmitted(spec, prober, true, old, fresh)
		f.ServeHTTP(w, r)
	})
	spec.Local, spec.Probe.Port = true, fresh.Port
	f.serve(spec, "node1")
	f.wantAdmitted(spec, prober, false, old)
}

func TestSharedVPC(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{SharedVPC: true}), internal(service("shop", web))
	f.serve(spec, "node1")
	f.wantAdmitted(spec, client, true, web)
	f.wantEqual("the host's firewall rules", len(f.all(gcpsim.HostProject+"/global/firewalls")), 3)
	must(t, f.delete(spec))
	f.wantResources(0)
}

func TestWithoutTheRightToTheHostsFirewallTheRulesAreSpelledOut(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{SharedVPC: true}), service("shop", web)
	f.Deny("compute.networks.updatePolicy")
	_, err := f.ensure(spec)
	f.wantReason(err, providers.ReasonPermissionDenied, "compute.networks.updatePolicy")
	// The commands name the address, so it alone is kept.
	f.wantResources(1)
	ip := f.all(addresses)[0].Address
	f.wantEqual("commands", f.runGcloud(err.Error()), 3)

	f.wantEqual("addresses", f.serve(spec, "node1"), []string{ip})
	f.wantAdmitted(spec, client, true, web)
	f.wantAdmitted(spec, client, false, tls)

	err = f.delete(spec)
	f.wantReason(err, providers.ReasonPermissionDenied, "firewall-rules delete")
	f.wantEqual("commands", f.runGcloud(err.Error()), 3)
	must(t, f.delete(spec))
	f.wantResources(0)
}

// runGcloud plays the administrator who is told to create or delete firewall rules.
func (f *fixture) runGcloud(message string) int {
	_, script, _ := strings.Cut(message, "must run: ")
	commands := strings.Split(script, " && ")
	for _, command := range commands {
		words, flags := strings.Fields(command), map[string]string{}
		for _, word := range words[5:] {
			flag, value, _ := strings.Cut(word, "=")
			flags[flag] = strings.Trim(value, "'")
		}
		collection := flags["--project"] + "/global/firewalls"
		if words[3] == "delete" {
			f.asUser(http.MethodDelete, collection+"/"+words[4], "")
			continue
		}
		var matches []string
		for rule := range strings.SplitSeq(flags["--rules"], ",") {
			protocol, port, _ := strings.Cut(rule, ":")
			matches = append(matches, fmt.Sprintf(`{"IPProtocol":%q,"ports":%s}`, protocol, jsonList(port)))
		}
		f.asUser(http.MethodPost, collection,
			`{"name":%q,"description":%q,"network":"projects/%s/global/networks/%s","priority":%s,"sourceRanges":%s,"destinationRanges":%s,"targetTags":%s,%q:[%s]}`,
			words[4], flags["--description"], flags["--project"], flags["--network"], flags["--priority"],
			jsonList(flags["--source-ranges"]), jsonList(flags["--destination-ranges"]), jsonList(flags["--target-tags"]),
			map[string]string{"ALLOW": "allowed", "DENY": "denied"}[flags["--action"]], strings.Join(matches, ","))
	}
	return len(commands)
}

func jsonList(commaSeparated string) string {
	if commaSeparated == "" {
		return "[]"
	}
	return `["` + strings.ReplaceAll(commaSeparated, ",", `","`) + `"]`
}

func TestEveryPageIsRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gcpsim.Options{PageSize: 1})
	f.addNode("node3", gcpsim.Placement{Zone: gcpsim.ZoneB})
	specs := []providers.Spec{service("shop", web, dns), service("blog", web)}
	for _, spec := range specs {
		f.serve(spec, "node1", "node2", "node3")
	}
	f.restart()
	owners, err := f.provider.List(t.Context())
	must(t, err)
	f.wantEqual("owners", len(owners), len(specs))
	for _, spec := range specs {
		f.wantNoWrites(func() { f.serve(spec, "node1", "node2", "node3") })
		must(t, f.delete(spec))
	}
	f.wantResources(0)
}

func TestTheDocumentedRoleIsExactlyWhatIsNeeded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gcpsim.Options{})
	public, private, undecided := service("public", web), internal(service("private", web)), internal(service("undecided", web))
	for _, spec := range []providers.Spec{public, private} {
		f.serve(spec, "node1", "node2")
		f.restart()
		f.converge(spec, "node1")
		spec.Probe.Port, spec.ClientIPAffinity, spec.Annotations[annotationGlobalAccess] = 10300, true, "true"
		f.serve(spec, "node1")
		must(t, f.delete(spec))
	}
	f.config = strings.Replace(f.config, "subnetwork-name", "; subnetwork-name", 1)
	f.restart()
	f.wantRefused(undecided, providers.ReasonNoSubnets, "subnets")

	page, err := os.ReadFile("../../../docs/gcp.md")
	must(t, err)
	_, block, _ := strings.Cut(string(page), "```yaml\ntitle:")
	block, _, _ = strings.Cut(block, "```")
	var role struct{ IncludedPermissions []string }
	must(t, yaml.Unmarshal([]byte("title:"+block), &role))
	f.wantEqual("the role in docs/gcp.md", role.IncludedPermissions, f.Permissions())
}
