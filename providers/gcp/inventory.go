package gcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/compute/apiv1/computepb"
	"golang.org/x/sync/errgroup"

	"github.com/lameduck-lb/lameduck/providers"
)

const (
	kindAddress  = "address"
	kindRule     = "forwarding rule"
	kindFirewall = "firewall rule"
	kindCheck    = "health check"
	kindService  = "backend service"
	kindGroup    = "network endpoint group"
)

// inventoryReads is how many calls an inventory takes.
const inventoryReads = 5

// inventory is the resources whose names have one prefix, by name. It leaves out
// the endpoint groups, which Ensure does not touch.
type inventory struct {
	addresses map[string]*computepb.Address
	rules     map[string]*computepb.ForwardingRule
	firewalls map[string]*computepb.Firewall
	checks    map[string]*computepb.HealthCheck
	services  map[string]*computepb.BackendService
}

// nameFilter takes a regular expression.
func nameFilter(pattern string) *string { return new(fmt.Sprintf(`name eq "%s"`, pattern)) }

// byName takes a project that has gone for one that holds nothing.
func byName[T resource](items []T, err error) (map[string]T, error) {
	named := make(map[string]T, len(items))
	for _, item := range items {
		named[item.GetName()] = item
	}
	if isNotFound(err) {
		err = nil
	}
	return named, err
}

func (c *cloud) inventory(ctx context.Context, prefix string) (*inventory, error) {
	have, filter := &inventory{}, nameFilter(prefix+".*")
	var reads errgroup.Group
	reads.Go(func() (err error) {
		have.addresses, err = byName(c.listAddresses(ctx, filter))
		return err
	})
	reads.Go(func() (err error) {
		have.rules, err = byName(c.listRules(ctx, filter))
		return err
	})
	reads.Go(func() (err error) {
		have.firewalls, err = byName(list(ctx, c, "list firewall rules", c.firewalls.List,
			&computepb.ListFirewallsRequest{Project: c.networkProject, Filter: filter}))
		return err
	})
	reads.Go(func() (err error) {
		have.checks, err = byName(list(ctx, c, "list health checks", c.checks.List,
			&computepb.ListRegionHealthChecksRequest{Project: c.project, Region: c.region, Filter: filter}))
		return err
	})
	reads.Go(func() (err error) {
		have.services, err = byName(list(ctx, c, "list backend services", c.services.List,
			&computepb.ListRegionBackendServicesRequest{Project: c.project, Region: c.region, Filter: filter}))
		return err
	})
	return have, reads.Wait()
}

func (c *cloud) listAddresses(ctx context.Context, filter *string) ([]*computepb.Address, error) {
	return list(ctx, c, "list addresses", c.addresses.List, &computepb.ListAddressesRequest{Project: c.project, Region: c.region, Filter: filter})
}

func (c *cloud) listRules(ctx context.Context, filter *string) ([]*computepb.ForwardingRule, error) {
	return list(ctx, c, "list forwarding rules", c.rules.List, &computepb.ListForwardingRulesRequest{Project: c.project, Region: c.region, Filter: filter})
}

// listGroups finds the region's endpoint groups, including those that were never linked.
func (c *cloud) listGroups(ctx context.Context, prefix string) (groups []*computepb.NetworkEndpointGroup, err error) {
	scopes, err := list(ctx, c, "list network endpoint groups", c.groups.AggregatedList,
		&computepb.AggregatedListNetworkEndpointGroupsRequest{Project: c.project, Filter: nameFilter(prefix + ".*")})
	for _, scope := range scopes {
		if strings.HasPrefix(scope.Key, "zones/"+c.region+"-") {
			groups = append(groups, scope.Value.GetNetworkEndpointGroups()...)
		}
	}
	if isNotFound(err) {
		err = nil
	}
	return groups, err
}

func (have *inventory) all() []resource {
	return slices.Concat(resources(have.addresses), resources(have.rules), resources(have.firewalls), resources(have.checks), resources(have.services))
}

func resources[T resource](named map[string]T) (all []resource) {
	for _, r := range named {
		all = append(all, r)
	}
	return all
}

// keepOurs drops the resources that are not the Service's, and names one of them.
func (have *inventory) keepOurs(id identity) error {
	return cmp.Or(keepOurs(id, kindAddress, have.addresses), keepOurs(id, kindRule, have.rules), keepOurs(id, kindFirewall, have.firewalls),
		keepOurs(id, kindCheck, have.checks), keepOurs(id, kindService, have.services))
}

func keepOurs[T resource](id identity, kind string, named map[string]T) (conflict error) {
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if err := id.claim(kind, named[name]); err != nil {
			delete(named, name)
			conflict = err
		}
	}
	return conflict
}

func (p *provider) List(ctx context.Context) ([]providers.Owner, error) {
	have, err := p.cloud.inventory(ctx, namePrefix)
	if err != nil {
		return nil, explain(err)
	}
	groups, err := p.cloud.listGroups(ctx, namePrefix)
	if err != nil {
		return nil, explain(err)
	}
	// A cluster of the same name may share the network, and its Services would pass for orphans.
	maps.DeleteFunc(have.firewalls, func(_ string, rule *computepb.Firewall) bool { return marksOf(rule).Home != p.cloud.home() })
	all := have.all()
	for _, group := range groups {
		all = append(all, group)
	}
	owners := map[string]providers.Owner{}
	for _, r := range all {
		owner := marksOf(r).owner()
		if id := identify(p.cluster, owner); id.owns(r) && strings.HasPrefix(r.GetName(), id.name) {
			owners[id.name] = owner
		}
	}
	return slices.Collect(maps.Values(owners)), nil
}

// each works on all the items at once. Of several errors it returns the earliest
// item's, so that a repeated failure reads the same.
func each[T any](items []T, work func(T) error) error {
	errs := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { errs[i] = work(item) })
	}
	running.Wait()
	return cmp.Or(errs...)
}
