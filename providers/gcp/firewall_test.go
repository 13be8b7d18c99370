package gcp

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

func TestPortRangesHoldExactlyThePorts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ports := sortedSet(rapid.SliceOfN(rapid.Int32Range(1, 20), 1, -1).Draw(t, "ports"))
		var got []int32
		for _, text := range allow(corev1.ProtocolTCP, ports).GetPorts() {
			ends := strings.Split(text, "-")
			first, _ := strconv.Atoi(ends[0])
			last, _ := strconv.Atoi(ends[len(ends)-1])
			for port := first; port <= last; port++ {
				got = append(got, int32(port))
			}
		}
		if !slices.Equal(got, ports) {
			t.Fatalf("got %v", got)
		}
	})
}

func TestAnIntersectionAdmitsWhomBothAdmit(t *testing.T) {
	client := rapid.Map(rapid.Byte(), func(b byte) netip.Addr { return netip.AddrFrom4([4]byte{b, 0, 0, 1}) })
	ranges := rapid.SliceOf(rapid.Custom(func(t *rapid.T) netip.Prefix {
		return netip.PrefixFrom(client.Draw(t, "address"), rapid.IntRange(0, 8).Draw(t, "bits")).Masked()
	}))
	rapid.Check(t, func(t *rapid.T) {
		these, those, ip := ranges.Draw(t, "these"), ranges.Draw(t, "those"), client.Draw(t, "client")
		admits := func(ranges []netip.Prefix) bool {
			return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(ip) })
		}
		if both := intersect(these, those); admits(both) != (admits(these) && admits(those)) {
			t.Fatalf("got %v", both)
		}
	})
}

func shopFirewalls(t *testing.T, cluster string) (rules map[string]*computepb.Firewall, clients string) {
	d, err := designFor(shopSpec(annotated()), propagation{})
	if err != nil {
		t.Fatal(err)
	}
	id, frontends := identify(cluster, shop), []*frontend{{family: corev1.IPv4Protocol, address: &computepb.Address{Address: new("192.0.2.1")}}}
	return firewallsFor(site{project: "shop", region: "us-east1"}, id, d, frontends, d.Probe.Port), id.firewallName(admitClients, corev1.IPv4Protocol)
}

func TestAnotherSpellingOfARuleIsNoChange(t *testing.T) {
	want, clients := shopFirewalls(t, "prod")
	have, _ := shopFirewalls(t, "prod")
	have[clients].DestinationRanges, have[clients].Allowed[0].IPProtocol, have[clients].Disabled = []string{"192.0.2.1"}, new("TCP"), new(false)
	if changes := firewallChanges(have, want); len(changes) != 0 {
		t.Errorf("got %+v", changes)
	}
}

func TestCommandsQuoteTheClusterAndClearWhatWasAdded(t *testing.T) {
	want, clients := shopFirewalls(t, "it's $(mine)")
	have, _ := shopFirewalls(t, "it's $(mine)")
	have[clients].SourceTags, have[clients].Disabled = []string{"any"}, new(true)
	host := site{networkProject: "host", network: "main"}

	const match = "--rules=tcp:80 --source-ranges=0.0.0.0/0 --destination-ranges=192.0.2.1/32"
	for got, want := range map[string]string{
		firewallChange{name: "r", want: want[clients]}.command(host): "create r --project=host --direction=INGRESS --priority=999 --action=ALLOW " + match +
			` --network=main --description='{"lameduck.dev/cluster":"it'\''s $(mine)","lameduck.dev/service":"default/shop","lameduck.dev/service-uid":"` + string(shop.UID) +
			`","lameduck.dev/home":"shop/us-east1"}'`,
		firewallChange{name: "r", have: have[clients], want: want[clients]}.command(host): "update r --project=host --priority=999 " + match + " --source-tags= --no-disabled",
	} {
		if want = "gcloud compute firewall-rules " + want; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
