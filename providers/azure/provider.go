// Package azure gives each Service a frontend on one of the cluster's two Azure
// Standard Load Balancers, the public or the internal one.
package azure

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
)

type provider struct {
	account          *account
	tuning           tuning
	public, internal *balancer
	ips              publicIPs
	firewall         *firewall
	health           *healthReader
	jobs             jobs
	departures       departures
}

// New returns the provider for one cluster. It makes no calls.
func New(ctx context.Context, config Config, clusterName string) (providers.Provider, error) {
	if clusterName == "" {
		return nil, errors.New("the cluster's name is empty: set one that no other cluster in the subscription has")
	}
	if config.subscription == "" {
		return nil, errors.New("there is no cloud config: give the cluster's azure.json")
	}
	account, err := connect(ctx, config)
	if err != nil {
		return nil, err
	}
	cluster := cluster(clusterName)
	public, internal := newBalancer(account, cluster, false), newBalancer(account, cluster, true)
	public.sibling, internal.sibling = internal, public
	return &provider{
		account: account, tuning: config.tuning, public: public, internal: internal,
		ips:      publicIPs{account: account, cluster: cluster},
		firewall: newFirewall(account, cluster),
		health:   newHealthReader(account),
		jobs:     jobs{life: account.life, byOwner: map[types.UID]*job{}, unborn: map[types.UID]bool{}},
	}, nil
}

func (*provider) PassesThrough() {}

func (*provider) Instance(providerID string) (providers.Instance, error) {
	return instanceOf(providerID)
}

func (p *provider) balancers() []*balancer { return []*balancer{p.public, p.internal} }

// locate finds the balancer that has rules for the owner, in a layout that was
// read since the given time. It reports ErrNotFound only from recent layouts.
func (p *provider) locate(ctx context.Context, owner providers.Owner, since time.Time) (*balancer, *layout, error) {
	recently := time.Now().Add(-p.account.budget.shorten(layoutLife))
	for _, known := range []bool{true, false} {
		for _, b := range p.balancers() {
			if known && !b.layout.last().serves(owner.UID) {
				continue
			}
			l, err := b.layout.get(ctx, since)
			if err != nil {
				return nil, nil, explain(err)
			}
			if l.serves(owner.UID) {
				return b, l, nil
			}
		}
		since = recently
	}
	return nil, nil, notFound(owner)
}

func notFound(owner providers.Owner) error {
	return fmt.Errorf("no balancer has rules for %s: %w", owner, providers.ErrNotFound)
}
