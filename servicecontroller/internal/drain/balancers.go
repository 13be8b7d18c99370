package drain

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/claim"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/work"
)

const (
	fastestPoll = time.Second
	slowestPoll = 30 * time.Second
	callTimeout = time.Minute
)

// balancers holds what was last seen of each balancer and what it should be,
// and makes the cloud calls that close the gap.
type balancers struct {
	config                    Config
	replan                    func()
	observeQueue, targetQueue workqueue.TypedRateLimitingInterface[providers.Owner]

	mu      sync.Mutex
	tracked map[providers.Owner]*balancer
}

type balancer struct {
	service *corev1.Service
	// seen is nil until the cloud has answered, and while missing is set.
	seen    *providers.Observation
	seenAt  time.Time
	missing bool
	// unreadable says that the latest reading failed, so that seen may be long out of date.
	unreadable bool
	// dismissed are the targets that were told to drain since that answer.
	dismissed map[providers.Instance]bool

	// The rest is from the last pass.
	targets   []providers.Target
	endpoints map[string]plan.Endpoints
	health    Health
	// stirredAt is when something happened that may change a target's health.
	stirredAt time.Time
}

func newBalancers(config Config, replan func()) *balancers {
	return &balancers{
		config: config, replan: replan, tracked: map[providers.Owner]*balancer{},
		observeQueue: work.NewQueue[providers.Owner]("target_health", fastestPoll, slowestPoll),
		targetQueue:  work.NewQueue[providers.Owner]("targets", 500*time.Millisecond, time.Minute),
	}
}

func (t *balancers) run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { work.Run(ctx, t.observeQueue, t.config.Workers, t.observe) })
	running.Go(func() { work.Run(ctx, t.targetQueue, t.config.Workers, t.setTargets) })
	running.Wait()
}

func (t *balancers) balances(service *corev1.Service) bool { return claim.HasBalancer(service) }

func (t *balancers) describe(node *corev1.Node, described *plan.Node) {
	// A node whose ID is missing or foreign is no target; its condition says so.
	instance, err := t.config.Provider.Instance(node.Spec.ProviderID)
	if err != nil {
		return
	}
	described.Target = providers.Target{Instance: instance, Zone: node.Labels[corev1.LabelTopologyZone]}
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			described.Target.Addresses = append(described.Target.Addresses, ip)
		}
	}
}

// complete has nothing to add to what the cloud said.
func (t *balancers) complete(*plan.Input) time.Time { return time.Time{} }

// snapshot makes services the ones that are tracked, and returns their balancers.
func (t *balancers) snapshot(services []*corev1.Service) []plan.Balancer {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.tracked
	t.tracked = make(map[providers.Owner]*balancer, len(services))
	var snapshot []plan.Balancer
	for _, service := range services {
		owner := providers.OwnerOf(service)
		b := before[owner]
		if b == nil {
			b = &balancer{stirredAt: time.Now(), dismissed: map[providers.Instance]bool{}}
			t.observeQueue.Add(owner)
		}
		b.service, t.tracked[owner] = service, b

		planned := balancerOf(service, t.config.ProbePort)
		nodePorts := planned.NodePorts
		if b.seen != nil && len(nodePorts)+len(planned.Addresses) > 0 {
			planned.Observation, planned.ObservedAt, planned.Dismissed = *b.seen, b.seenAt, maps.Clone(b.dismissed)
			if len(planned.NodePorts) == 0 {
				// A passthrough balancer knows none, but verdicts know it by them.
				planned.NodePorts = nodePorts
			}
			if b.unreadable {
				planned.Targets = b.presumedTargets()
			}
		} else if b.missing || len(service.Status.LoadBalancer.Ingress) == 0 {
			// One that has not been read yet matters only if it may have clients.
			continue
		}
		snapshot = append(snapshot, planned)
	}
	return snapshot
}

// set takes a pass's result, and queues the calls that it needs.
func (t *balancers) set(in plan.Input, result plan.Result) {
	verdictsChanged := slices.ContainsFunc(in.Nodes, func(node plan.Node) bool {
		return !reflect.DeepEqual(node.Last.Verdict, result.Nodes[node.Name].Verdict)
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, planned := range in.Balancers {
		targets, decided := result.Targets[planned.Owner]
		b := t.tracked[planned.Owner]
		if !decided || b.missing {
			continue
		}
		retarget := !reflect.DeepEqual(b.targets, targets)
		if retarget {
			t.targetQueue.Add(planned.Owner)
		}
		if retarget || verdictsChanged || !maps.Equal(b.endpoints, planned.Endpoints) {
			b.stirredAt = time.Now()
			t.observeQueue.AddAfter(planned.Owner, fastestPoll)
		}
		b.targets, b.endpoints = targets, planned.Endpoints
		b.noteDismissals()
		t.setHealth(planned.Owner, b, summarize(planned, targets))
	}
}

// presumedTargets adds those that were set since the last reading. Without them
// a node that takes traffic would count as drained at once.
func (b *balancer) presumedTargets() map[providers.Instance]providers.Health {
	presumed := map[providers.Instance]providers.Health{}
	for _, target := range b.targets {
		presumed[target.Instance] = providers.Pending
	}
	maps.Copy(presumed, b.seen.Targets)
	return presumed
}

func (b *balancer) noteDismissals() {
	for _, target := range b.targets {
		if target.Draining {
			b.dismissed[target.Instance] = true
		}
	}
}

func (t *balancers) setHealth(owner providers.Owner, b *balancer, health Health) {
	if b.health != health {
		b.health = health
		t.config.HealthChanged(owner)
	}
}

func (t *balancers) health(owner providers.Owner) Health {
	if b, tracked := t.get(owner); tracked {
		return b.health
	}
	return HealthUnknown
}

// get returns a copy.
func (t *balancers) get(owner providers.Owner) (balancer, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b := t.tracked[owner]; b != nil {
		return *b, true
	}
	return balancer{}, false
}

func (t *balancers) observe(ctx context.Context, owner providers.Owner) {
	if _, tracked := t.get(owner); !tracked {
		t.observeQueue.Forget(owner)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	askedAt := time.Now()
	seen, err := t.config.Provider.Observe(ctx, owner)
	if err != nil && !errors.Is(err, providers.ErrNotFound) {
		// Planning goes on from the last reading, since probes need no cloud API.
		klog.FromContext(ctx).Error(err, "Cannot read the targets' health", "service", owner)
		t.observeQueue.AddRateLimited(owner)
		t.mu.Lock()
		defer t.mu.Unlock()
		if b := t.tracked[owner]; b != nil {
			b.unreadable = true
		}
		return
	}
	t.observeQueue.Forget(owner)

	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.tracked[owner]
	if b == nil {
		return
	}
	before := b.seen
	wasMissing := b.missing
	b.seen, b.seenAt, b.missing, b.unreadable = &seen, askedAt, err != nil, false
	if b.missing {
		b.seen, b.targets = nil, nil
		t.setHealth(owner, b, HealthMissing)
	}
	dismissed := len(b.dismissed)
	clear(b.dismissed)
	b.noteDismissals()
	if dismissed != len(b.dismissed) || wasMissing != b.missing || !reflect.DeepEqual(before, b.seen) {
		b.stirredAt = askedAt
	}
	// The planner also acts on a reading that should have changed and has not.
	if time.Since(b.stirredAt) < seen.Timing.Detect+t.config.Settings.DrainTimeout || b.stirredAt.Equal(askedAt) {
		t.replan()
	}
	// Offering the same targets again is free, and mends a change made by hand.
	if b.targets != nil && t.targetQueue.NumRequeues(owner) == 0 {
		t.targetQueue.Add(owner)
	}
	t.observeQueue.AddAfter(owner, pollInterval(time.Since(b.stirredAt)))
}

// pollInterval grows with the time since anything happened, so that a drain is
// followed closely and a quiet balancer costs few reads.
func pollInterval(quiet time.Duration) time.Duration {
	return min(max(quiet/8, fastestPoll), slowestPoll)
}

func (t *balancers) setTargets(ctx context.Context, owner providers.Owner) {
	b, tracked := t.get(owner)
	if !tracked || b.targets == nil {
		t.targetQueue.Forget(owner)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := t.config.Provider.SetTargets(ctx, owner, slices.Clone(b.targets))
	if err == nil || errors.Is(err, providers.ErrNotFound) || errors.Is(ctx.Err(), context.Canceled) {
		t.targetQueue.Forget(owner)
		return
	}
	t.config.Recorder.Eventf(b.service, corev1.EventTypeWarning, "UpdateLoadBalancerFailed", "Cannot set the targets: %v", err)
	t.targetQueue.AddRateLimited(owner)
}
