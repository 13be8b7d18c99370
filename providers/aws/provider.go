// Package aws gives each Service an AWS Network Load Balancer.
package aws

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

type provider struct {
	tuning
	account     *account
	cluster     cluster
	clusterTags clusterTags
	// fallbackSubnet takes an internal balancer if no subnet has the role tag.
	fallbackSubnet string
	binder         binder
	backend        *backendGroup
	nodes          *nodeAccess
	index          instanceIndex
	census         census
	// refused holds the instances that AWS would not take as targets.
	refused pace.Holdoffs[providers.Instance]

	mu     sync.Mutex
	states map[types.UID]*balancerState
}

// New returns the provider for one cluster. It calls no AWS API, and asks the
// instance metadata service only if the region or the VPC is not configured.
func New(ctx context.Context, config Config, clusterName string) (providers.Provider, error) {
	if clusterName == "" {
		return nil, errors.New("the cluster's name is empty: set one that no other cluster in the account has")
	}
	account, err := connect(ctx, config)
	if err != nil {
		return nil, err
	}
	cluster := cluster(clusterName)
	ours := clusterTags{cluster.vendorTag()}
	if config.vendorClusterID != "" {
		ours = append(ours, vendorTagPrefix+config.vendorClusterID)
	}
	nodes := newNodeAccess(account, cluster, config.skipNodeRules)
	nodes.clusterTags = ours
	return &provider{
		account:        account,
		cluster:        cluster,
		tuning:         config.tuned(),
		clusterTags:    ours,
		fallbackSubnet: config.subnetID,
		backend:        newBackendGroup(account, cluster, nodes),
		nodes:          nodes,
		states:         map[types.UID]*balancerState{},
	}, nil
}

var providerIDPattern = regexp.MustCompile(`^(?:aws://[^/]*/(?:[^/]*/)?)?(i-[0-9a-z]+)$`)

func (p *provider) Instance(providerID string) (providers.Instance, error) {
	match := providerIDPattern.FindStringSubmatch(providerID)
	if match == nil {
		return "", fmt.Errorf("spec.providerID %q is not an EC2 instance such as aws:///us-east-1a/i-0123456789abcdef0", providerID)
	}
	return providers.Instance(match[1]), nil
}

func (p *provider) state(owner providers.Owner) *balancerState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stateLocked(owner)
}

// keptState is state for Ensure, whose notes must last until Delete.
func (p *provider) keptState(owner providers.Owner) *balancerState {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.stateLocked(owner)
	state.kept = true
	return state
}

func (p *provider) stateLocked(owner providers.Owner) *balancerState {
	if p.states[owner.UID] == nil {
		p.states[owner.UID] = &balancerState{index: &p.index, members: map[string]*membership{}}
	}
	return p.states[owner.UID]
}

func (p *provider) forget(owner providers.Owner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.states, owner.UID)
}

func (p *provider) forgetUnlessKept(owner providers.Owner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if state := p.states[owner.UID]; state != nil && !state.kept {
		delete(p.states, owner.UID)
	}
}
