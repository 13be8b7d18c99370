package aws

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

const (
	// instanceRefresh is how often Ensure rereads which groups an instance has.
	instanceRefresh = 10 * time.Minute
	// instanceExpiry is when an instance that no balancer asks about is forgotten.
	instanceExpiry = 24 * time.Hour
)

// nodeAccess keeps the rules that let the backend group into the nodes' own security groups.
type nodeAccess struct {
	account     *account
	cluster     cluster
	clusterTags clusterTags
	disabled    bool

	// writing is held from reading the rules until they are changed.
	writing pace.Mutex

	mu        sync.Mutex
	backend   string
	instances map[providers.Instance]instanceGroups
	groups    map[string]securityGroup
	// lastAsked and its groups save a walk, since most balancers have the same targets.
	lastAsked  instanceSet
	lastGroups [][]string
}

type instanceGroups struct {
	// ids is sorted and joined with spaces, so that like instances compare equal.
	ids    string
	readAt time.Time
}

type ruleChange struct {
	group       string
	add, remove []rule
}

func newNodeAccess(account *account, c cluster, disabled bool) *nodeAccess {
	return &nodeAccess{
		account: account, cluster: c, disabled: disabled,
		instances: map[providers.Instance]instanceGroups{}, groups: map[string]securityGroup{},
	}
}

func (n *nodeAccess) setBackend(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.backend = id
}

// isOpen answers from memory.
func (n *nodeAccess) isOpen(instances map[providers.Instance]bool, needs nodeNeeds) bool {
	if n.disabled {
		return true
	}
	changes, known := n.changes(instances, needs)
	return known && len(changes) == 0
}

// isOpenTo is isOpen for the hot path.
func (n *nodeAccess) isOpenTo(instances instanceSet, needs nodeNeeds) bool {
	if n.disabled {
		return true
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	needNothing := func(sets [][]string) bool {
		changes, known := n.changesLocked(sets, needs)
		return known && len(changes) == 0
	}
	if instances.without(n.lastAsked).isEmpty() && needNothing(n.lastGroups) {
		return true
	}
	sets, known := n.groupSetsLocked(instances.all())
	if known {
		n.lastAsked, n.lastGroups = instances, sets
	}
	return known && needNothing(sets)
}

// repair is open for Ensure. It rereads the rules, but holds nobody up if they are right.
func (n *nodeAccess) repair(ctx context.Context, instances map[providers.Instance]bool, needs nodeNeeds) error {
	if n.disabled {
		return nil
	}
	if err := n.read(ctx, instances, instanceRefresh); err != nil || n.isOpen(instances, needs) {
		return err
	}
	return n.open(ctx, instances, needs)
}

func (n *nodeAccess) open(ctx context.Context, instances map[providers.Instance]bool, needs nodeNeeds) error {
	if err := n.writing.Lock(ctx); err != nil {
		return err
	}
	defer n.writing.Unlock()
	if n.isOpen(instances, needs) {
		return nil
	}
	backend, err := n.account.ownSecurityGroup(ctx, n.cluster.backendGroupName(), n.cluster.sharedTags())
	if err != nil {
		return err
	}
	if backend == nil {
		return fmt.Errorf("security group %s is missing, so the nodes cannot admit the balancer yet", n.cluster.backendGroupName())
	}
	n.setBackend(backend.id)
	if err := n.read(ctx, instances, instanceExpiry); err != nil {
		return err
	}
	changes, _ := n.changes(instances, needs)
	var firstErr error
	for _, change := range changes {
		firstErr = cmp.Or(firstErr, n.apply(ctx, change))
	}
	return firstErr
}

func (n *nodeAccess) apply(ctx context.Context, change ruleChange) error {
	err := n.account.authorize(ctx, change.group, change.add)
	if err == nil {
		err = n.account.revoke(ctx, change.group, change.remove)
	}
	if err != nil {
		return fmt.Errorf("the nodes' security group %s: %w", change.group, explain(err))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	group := n.groups[change.group]
	group.rules = append(without(group.rules, change.remove), change.add...)
	n.groups[change.group] = group
	return nil
}

// read refreshes the instances' groups, and the instances that were read longer than maxAge ago.
func (n *nodeAccess) read(ctx context.Context, instances map[providers.Instance]bool, maxAge time.Duration) error {
	now := time.Now()
	var stale []string
	n.mu.Lock()
	maps.DeleteFunc(n.instances, func(_ providers.Instance, i instanceGroups) bool { return now.Sub(i.readAt) > instanceExpiry })
	for instance := range instances {
		if now.Sub(n.instances[instance].readAt) > maxAge {
			stale = append(stale, string(instance))
		}
	}
	n.mu.Unlock()
	found, err := n.account.instanceGroups(ctx, stale)
	if err != nil {
		return err
	}

	n.mu.Lock()
	for _, id := range stale {
		ids := slices.Sorted(slices.Values(found[providers.Instance(id)]))
		n.instances[providers.Instance(id)] = instanceGroups{ids: strings.Join(ids, " "), readAt: now}
	}
	if len(stale) > 0 {
		n.lastAsked, n.lastGroups = instanceSet{}, nil
	}
	sets, _ := n.groupSetsLocked(maps.Keys(instances))
	n.mu.Unlock()
	ids := slices.Compact(slices.Sorted(slices.Values(slices.Concat(sets...))))
	groups, err := n.account.securityGroups(ctx, "group-id", ids...)
	if err != nil {
		return err
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	for _, id := range ids {
		n.groups[id] = securityGroup{}
	}
	for _, group := range groups {
		n.groups[group.id] = group
	}
	return nil
}

// groupSetsLocked returns each distinct combination of groups among the instances.
func (n *nodeAccess) groupSetsLocked(instances iter.Seq[providers.Instance]) (sets [][]string, known bool) {
	distinct, known := map[string]bool{}, true
	for instance := range instances {
		i, found := n.instances[instance]
		distinct[i.ids], known = true, known && found
	}
	for _, ids := range slices.Sorted(maps.Keys(distinct)) {
		sets = append(sets, strings.Fields(ids))
	}
	return sets, known
}

func (n *nodeAccess) changes(instances map[providers.Instance]bool, needs nodeNeeds) (changes []ruleChange, known bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	sets, instancesKnown := n.groupSetsLocked(maps.Keys(instances))
	changes, known = n.changesLocked(sets, needs)
	return changes, known && instancesKnown
}

func (n *nodeAccess) changesLocked(sets [][]string, needs nodeNeeds) (changes []ruleChange, known bool) {
	known = true
	for _, ids := range sets {
		var groups []securityGroup
		for _, id := range ids {
			group, found := n.groups[id]
			known = known && found && n.backend != ""
			if group.id != "" {
				groups = append(groups, group)
			}
		}
		if len(groups) == 0 {
			continue
		}
		group := chooseNodeGroup(groups, n.clusterTags, n.backend)
		add, remove := nodeRuleChanges(group.rules, n.backend, needs)
		if len(add)+len(remove) > 0 && !slices.ContainsFunc(changes, func(c ruleChange) bool { return c.group == group.id }) {
			changes = append(changes, ruleChange{group.id, add, remove})
		}
	}
	return changes, known
}

// chooseNodeGroup picks one of an instance's groups, since a rule in any admits to it.
func chooseNodeGroup(groups []securityGroup, ours clusterTags, backend string) securityGroup {
	admitsBackend := func(g securityGroup) bool {
		return slices.ContainsFunc(g.rules, func(r rule) bool { return r.group == backend })
	}
	return slices.MinFunc(groups, func(a, b securityGroup) int {
		return cmp.Or(
			trueFirst(admitsBackend(a), admitsBackend(b)),
			trueFirst(ours.areOn(a.tags), ours.areOn(b.tags)),
			cmp.Compare(a.id, b.id))
	})
}

// close removes our rules from every group, and reports whether someone else's
// still name the backend group.
func (n *nodeAccess) close(ctx context.Context, backend string) (named bool, err error) {
	if err := n.writing.Lock(ctx); err != nil {
		return false, err
	}
	defer n.writing.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.backend = ""
		clear(n.groups)
	}()
	groups, err := n.account.securityGroups(ctx, "ip-permission.group-id", backend)
	if err != nil {
		return false, err
	}
	for _, group := range groups {
		var ours []rule
		for _, r := range group.rules {
			if r.isOurNodeRule(backend) {
				ours = append(ours, r)
			} else if r.group == backend {
				named = true
			}
		}
		if err := n.account.revoke(ctx, group.id, ours); err != nil {
			return false, err
		}
	}
	return named, nil
}
