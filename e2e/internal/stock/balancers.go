package stock

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/api"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

const pollInterval = 2 * time.Second

// balancers adapts a provider to cloudprovider.LoadBalancer.
type balancers struct {
	provider providers.Provider
	defaults providers.Defaults

	mu sync.Mutex
	// targets saves working out each node again for every Service, which would
	// charge the adapter's time to the upstream controller.
	targets map[string]nodeTarget
}

type nodeTarget struct {
	node   *corev1.Node
	target providers.Target
}

// newBalancers has the same defaults as Lameduck.
func newBalancers(provider providers.Provider, probePort int32) *balancers {
	return &balancers{provider: provider, targets: map[string]nodeTarget{}, defaults: providers.Defaults{
		Probe:        healthprobe.Probe{Port: probePort, Path: healthprobe.DefaultPath},
		DrainTimeout: 90 * time.Second,
	}}
}

// GetLoadBalancer gives no status: the controller asks only whether there is
// something to delete.
func (b *balancers) GetLoadBalancer(ctx context.Context, _ string, service *corev1.Service) (*corev1.LoadBalancerStatus, bool, error) {
	owners, err := b.provider.List(ctx)
	exists := slices.ContainsFunc(owners, func(o providers.Owner) bool { return o.UID == service.UID })
	return &corev1.LoadBalancerStatus{}, exists, err
}

func (*balancers) GetLoadBalancerName(_ context.Context, _ string, service *corev1.Service) string {
	return cloudprovider.DefaultLoadBalancerName(service)
}

func (b *balancers) EnsureLoadBalancer(ctx context.Context, cluster string, service *corev1.Service, nodes []*corev1.Node) (*corev1.LoadBalancerStatus, error) {
	plan, err := providers.PlanFor(b.provider, service, b.defaults)
	if err != nil {
		return nil, err
	}
	status, err := b.provider.Ensure(ctx, plan)
	if errors.Is(err, providers.ErrInProgress) || err == nil && len(status.Ingress) == 0 {
		return nil, api.NewRetryError(providers.ErrInProgress.Error(), pollInterval)
	} else if err != nil {
		return nil, err
	}
	return &corev1.LoadBalancerStatus{Ingress: status.Ingress}, b.UpdateLoadBalancer(ctx, cluster, service, nodes)
}

func (b *balancers) UpdateLoadBalancer(ctx context.Context, _ string, service *corev1.Service, nodes []*corev1.Node) error {
	targets, err := b.targetsOf(nodes)
	if err != nil {
		return err
	}
	return b.provider.SetTargets(ctx, providers.OwnerOf(service), targets)
}

func (b *balancers) targetsOf(nodes []*corev1.Node) ([]providers.Target, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	targets := make([]providers.Target, len(nodes))
	for i, node := range nodes {
		if known := b.targets[node.Name]; known.node == node {
			targets[i] = known.target
			continue
		}
		instance, err := b.provider.Instance(node.Spec.ProviderID)
		if err != nil {
			return nil, err
		}
		targets[i] = providers.Target{Instance: instance, Zone: node.Labels[corev1.LabelTopologyZone]}
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
				targets[i].Addresses = append(targets[i].Addresses, ip)
			}
		}
		b.targets[node.Name] = nodeTarget{node, targets[i]}
	}
	return targets, nil
}

func (b *balancers) EnsureLoadBalancerDeleted(ctx context.Context, _ string, service *corev1.Service) error {
	err := b.provider.Delete(ctx, providers.OwnerOf(service))
	if errors.Is(err, providers.ErrInProgress) {
		return api.NewRetryError(err.Error(), pollInterval)
	}
	return err
}
