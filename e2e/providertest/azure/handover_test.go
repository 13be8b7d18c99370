package azure

import (
	"slices"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/providers"
)

// These are the steps of docs/moving-azure.md.
func TestAnIPWhoseTagsWereRemovedPassesToAnotherService(t *testing.T) {
	f, old, name := parallelFixture(t), service("shop"), publicBalancer+"-uid-shop-v4"
	addresses := f.serve(old, "node1")
	ips := f.sdk.NewPublicIPAddressesClient()
	ip, err := ips.Get(t.Context(), azuresim.ResourceGroup, name, nil)
	must(t, err)
	ip.Tags = nil
	must(t, finish(ips.BeginCreateOrUpdate(t.Context(), azuresim.ResourceGroup, name, ip.PublicIPAddress, nil)))

	if writes := f.writesDuring(func() { f.ensure(old) }); len(writes) > 0 {
		t.Errorf("the repair wrote %v", writes)
	}
	f.wantAdmitted(old, client, true)
	heir := service("heir", "pip-name", name)
	f.wantRefused(heir, providers.ReasonAddressUnavailable, "in use")

	must(t, f.delete(old))
	if got := f.serve(heir, "node1"); !slices.Equal(got, addresses) {
		t.Errorf("got %v, want %v", got, addresses)
	}
}
