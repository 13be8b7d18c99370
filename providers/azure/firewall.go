package azure

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
)

// firewall keeps our rules in the nodes' network security group, which the
// vendor's controller and other clusters write too. It writes single rules, one
// at a time. Azure refuses a priority that another writer has just taken, and
// then the round is worked out again.
type firewall struct {
	account *account
	cluster cluster
	group   *latest[securityGroup]
	writing *semaphore.Weighted
}

// securityGroup is one reading of the group.
type securityGroup struct {
	exists bool
	ours   map[types.UID]securityRules
	// taken holds everyone's inbound priorities.
	taken map[int32]bool
}

func newFirewall(a *account, c cluster) *firewall {
	w := &firewall{account: a, cluster: c, writing: semaphore.NewWeighted(1)}
	w.group = newLatest(securityGroup{}, w.read)
	return w
}

func (w *firewall) read(ctx context.Context) (securityGroup, error) {
	response, err := w.account.clients.NewSecurityGroupsClient().Get(ctx, w.account.securityGroupGroup, w.account.securityGroup, nil)
	if err != nil {
		return securityGroup{}, ignoreGone(describe("networkSecurityGroups/read", err))
	}
	group := securityGroup{exists: true, ours: map[types.UID]securityRules{}, taken: map[int32]bool{}}
	for _, child := range value(response.Properties).SecurityRules {
		properties := value(child.Properties)
		if value(properties.Direction) == armnetwork.SecurityRuleDirectionInbound {
			group.taken[value(properties.Priority)] = true
		}
		if uid, f, ours := w.cluster.parseSecurityRule(value(child.Name)); ours {
			if group.ours[uid] == nil {
				group.ours[uid] = securityRules{}
			}
			group.ours[uid][value(child.Name)] = readSecurityRule(properties, f)
		}
	}
	return group, nil
}

// set gives a Service the rules that decide returns for those that it has. It
// does nothing if a reading from after since shows them in place.
func (w *firewall) set(ctx context.Context, uid types.UID, since time.Time, decide func(securityRules) securityRules) error {
	group, err := w.group.get(ctx, since)
	if err != nil || len(changesBetween(group.ours[uid], decide(group.ours[uid]))) == 0 {
		return err
	}
	if err := w.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.writing.Release(1)
	defer w.group.doubt()
	return untilSettled(ctx, w.account.budget, func() error {
		group, err := w.group.refresh(ctx)
		if err != nil {
			return err
		}
		return w.change(ctx, group.ours[uid], decide(group.ours[uid]), maps.Clone(group.taken))
	})
}

// change goes on past a rule that Azure rejects, so that the rest still close.
func (w *firewall) change(ctx context.Context, existing, wanted securityRules, taken map[int32]bool) (objection error) {
	for _, name := range changesBetween(existing, wanted) {
		var err error
		if r, kept := wanted[name]; kept {
			r.priority = existing[name].priority
			err = w.put(ctx, name, r, taken)
		} else {
			err = w.delete(ctx, name)
		}
		if err != nil && !rejected(err) && !needsPerson(err) {
			return err
		}
		objection = cmp.Or(objection, err)
	}
	return objection
}

func (w *firewall) put(ctx context.Context, name string, r securityRule, taken map[int32]bool) error {
	a := w.account
	if !inBand(r.allow, r.priority) {
		if r.priority = freePriority(r.allow, taken); r.priority == 0 {
			return because(providers.ReasonQuotaExceeded, "network security group %s has no free priority: remove rules", a.securityGroup)
		}
	}
	taken[r.priority] = true
	_, err := operate(ctx, a.budget, "networkSecurityGroups/securityRules/write", func() (*runtime.Poller[armnetwork.SecurityRulesClientCreateOrUpdateResponse], error) {
		return a.clients.NewSecurityRulesClient().BeginCreateOrUpdate(ctx, a.securityGroupGroup, a.securityGroup, name, r.resource(), nil)
	})
	return err
}

func (w *firewall) delete(ctx context.Context, name string) error {
	a := w.account
	_, err := operate(ctx, a.budget, "networkSecurityGroups/securityRules/delete", func() (*runtime.Poller[armnetwork.SecurityRulesClientDeleteResponse], error) {
		return a.clients.NewSecurityRulesClient().BeginDelete(ctx, a.securityGroupGroup, a.securityGroup, name, nil)
	})
	return ignoreGone(err)
}

// revoke deletes those of a Service's rules that match.
func (w *firewall) revoke(ctx context.Context, uid types.UID, since time.Time, matches func(name string, r securityRule) bool) error {
	return w.set(ctx, uid, since, func(existing securityRules) securityRules {
		kept := maps.Clone(existing)
		maps.DeleteFunc(kept, matches)
		return kept
	})
}

// evict deletes other Services' rules for a private address that is now uid's.
// Azure hands such addresses out again, and a rule left for one would still admit.
func (w *firewall) evict(ctx context.Context, uid types.UID, since time.Time, address string) error {
	group, err := w.group.get(ctx, since)
	if err != nil {
		return err
	}
	for other := range group.ours {
		if other == uid {
			continue
		}
		if err := w.revoke(ctx, other, since, func(_ string, r securityRule) bool { return r.destination == address }); err != nil {
			return err
		}
	}
	return nil
}
