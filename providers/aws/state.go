package aws

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

// layout is what SetTargets and Observe need to know of a balancer. It is never modified.
type layout struct {
	// groups are the target groups that listeners forward to.
	groups    []targetGroup
	crossZone bool
	// probeIsNodePort is known only to Ensure. Without it, a probe port outside
	// the default range gets a rule of its own.
	probeIsNodePort bool
	// zones is how many the balancer is in, or zero if that is not known.
	zones int
	// skipNodeRules leaves the nodes' security groups to the user.
	skipNodeRules bool
	// boundProbePort is the Service's probe port if the groups are the user's, and else zero.
	boundProbePort int32
}

func (l *layout) isBound() bool { return l.boundProbePort != 0 }

func (l *layout) nodeNeeds() nodeNeeds {
	needs := nodeNeeds{probeIsNodePort: l.probeIsNodePort}
	for _, g := range l.groups {
		needs.addNodePort(g.protocol, g.nodePort)
		needs.probePort = g.check.Port
	}
	return needs
}

// balancerState is what this process remembers of one balancer. Losing it costs only reads.
type balancerState struct {
	index *instanceIndex
	// kept is guarded by the provider's lock.
	kept bool
	// history belongs to Ensure and Delete, which never overlap.
	history history
	// writing orders calls of SetTargets. Ensure and Delete take it only to leave a user's
	// group, or to move a listener that has no target to drain.
	writing pace.Mutex
	// unbound holds the user's groups that were left, which a call of SetTargets
	// with an older layout must not fill again. writing guards it.
	unbound map[binding]bool
	// held is keyed by the ARN of a target group that is full, or by nodeRulesKey.
	held pace.Holdoffs[string]

	mu      sync.Mutex
	layout  *layout
	version int
	members map[string]*membership
	// offered is what SetTargets was last given, or nil before its first call.
	offered *instanceSet
}

const nodeRulesKey = "node rules"

// history is what one Ensure leaves for the next.
type history struct {
	// unborn is set once this process has seen that there is no balancer, and
	// addressed once it may have had an address. Only one that is the first and
	// not the second is ever rolled back.
	unborn, addressed bool
	// rollingBack is the cause of a rollback that AWS has not finished.
	rollingBack error
	// looked is set once this process may have changed the target groups.
	looked bool
	// tidy means that no detached target group is left to look for.
	tidy bool
	// doubtedAt is when a listing may have been too old to show a group, so that
	// the groups are counted once more later.
	doubtedAt time.Time
	// emptySince is when a listener that must move was first seen with no target.
	emptySince time.Time
	// replacedUntil says, by ARN, how long a replaced target group's connections have to end.
	replacedUntil map[string]time.Time
}

func (s *balancerState) currentLayout() (*layout, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.layout, s.version
}

// setLayout takes nil to have the next user read it afresh.
func (s *balancerState) setLayout(l *layout) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setLayoutLocked(l)
}

// replaceLayout is setLayout unless another has been set since version. It returns the one that stands.
func (s *balancerState) replaceLayout(l *layout, version int) *layout {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.version == version {
		s.setLayoutLocked(l)
	}
	return s.layout
}

func (s *balancerState) setLayoutLocked(l *layout) {
	s.layout = l
	s.version++
	maps.DeleteFunc(s.members, func(arn string, _ *membership) bool {
		return l == nil || !slices.ContainsFunc(l.groups, func(g targetGroup) bool { return g.arn == arn })
	})
}

func (s *balancerState) offer(wanted instanceSet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offered = &wanted
}

func (s *balancerState) lastOffer() *instanceSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offered
}

func (s *balancerState) membership(g targetGroup) *membership {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members[g.arn] == nil {
		s.members[g.arn] = newMembership(s.index)
	}
	return s.members[g.arn]
}

// withLayout runs use on the balancer's layout, and once more on a fresh one if
// a target group turns out to be gone.
func (p *provider) withLayout(ctx context.Context, owner providers.Owner, use func(*balancerState, *layout) error) error {
	state := p.state(owner)
	l, version := state.currentLayout()
	if l != nil && len(l.groups) > 0 {
		if err := use(state, l); !hasCode(err, codeNoTargetGroup) {
			return err
		}
		_, version = state.currentLayout()
	}
	l, err := p.readLayout(ctx, owner)
	if ignoreCode(err, codeNoBalancer) != nil {
		return explain(err)
	}
	if l = state.replaceLayout(l, version); l == nil {
		p.forgetUnlessKept(owner)
		return providers.ErrNotFound
	}
	return use(state, l)
}

// readMembers reads a group's targets, and brings its membership up to date.
func (p *provider) readMembers(ctx context.Context, g targetGroup, members *membership) ([]targetHealth, error) {
	startedAt := time.Now()
	targets, err := p.account.targetHealth(ctx, g)
	if err == nil {
		members.read(targets, startedAt)
	}
	return targets, err
}

// knownMembers reads only if it must.
func (p *provider) knownMembers(ctx context.Context, state *balancerState, g targetGroup) (*membership, error) {
	members := state.membership(g)
	if members.isKnown() {
		return members, nil
	}
	_, err := p.readMembers(ctx, g, members)
	return members, err
}
