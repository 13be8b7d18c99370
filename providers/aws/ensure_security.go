package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

func (b *build) claimSecurityGroups(ctx context.Context) error {
	clients, backend, err := b.backend.claim(ctx, b.design.Owner, b.clients)
	if err != nil {
		return err
	}
	b.clients, b.backendID = clients, backend.id
	// An inbound rule here would open every balancer of the cluster.
	return b.account.revoke(ctx, backend.id, backend.rules)
}

// findUsersGroups returns the IDs of the security groups that annotations name.
func (b *build) findUsersGroups(ctx context.Context) (ids []string, _ error) {
	for _, name := range b.design.securityGroupNames {
		found, err := b.securityGroupsCalled(ctx, name)
		switch {
		case err != nil:
			return nil, err
		case len(found) != 1:
			return nil, refuse(providers.ReasonInvalidService, "%s has %d security groups called %q: give the ID of one in annotation %s or %s",
				b.account.vpc, len(found), name, annotation.AWSSecurityGroups.Name, annotation.AWSExtraSecurityGroups.Name)
		case found[0].tags.has(tagCluster):
			return nil, refuse(providers.ReasonOwnershipConflict, "security group %q is one that Lameduck made and will delete: name one of your own", name)
		}
		ids = append(ids, found[0].id)
	}
	return ids, nil
}

// securityGroupsCalled tries the ID, the Name tag and the group's name, in that order.
func (b *build) securityGroupsCalled(ctx context.Context, name string) (found []securityGroup, err error) {
	if strings.HasPrefix(name, "sg-") {
		found, err = b.account.securityGroups(ctx, "group-id", literal(name))
	}
	for _, filter := range []string{"tag:Name", "group-name"} {
		if len(found) == 0 && err == nil {
			found, err = b.account.securityGroups(ctx, filter, literal(name))
		}
	}
	return found, err
}

func (b *build) wantedSecurityGroups() []string {
	ids := append(b.design.ownSecurityGroups(b.clients.id, b.backendID), b.usersGroups...)
	slices.Sort(ids)
	return slices.Compact(ids)
}

// secureBalancer attaches the groups even if not every range fits, since the old ones may admit anybody.
func (b *build) secureBalancer(ctx context.Context) error {
	admitErr := b.admitClientsToOldAndNewPorts(ctx)
	if admitErr != nil && !hasCode(admitErr, codeTooManyRules) {
		return admitErr
	}
	return cmp.Or(b.attachSecurityGroups(ctx), admitErr)
}

// detachUnnamedGroups takes away the user's groups that may admit more than the Service now does.
func (b *build) detachUnnamedGroups(ctx context.Context) error {
	if !b.design.usersAdmitClients && b.design.admitsEveryone() {
		return nil
	}
	attached, err := b.account.securityGroups(ctx, "group-id", b.balancer.securityGroups...)
	if err != nil {
		return err
	}
	keep := slices.Clone(b.balancer.securityGroups)
	for _, g := range attached {
		named := slices.ContainsFunc(b.design.securityGroupNames, func(name string) bool { return name == g.id || name == g.name || name == g.tags["Name"] })
		if !named && !g.tags.has(tagCluster) {
			keep = slices.DeleteFunc(keep, func(id string) bool { return id == g.id })
		}
	}
	if len(keep) == len(b.balancer.securityGroups) {
		return nil
	}
	if len(keep) == 0 {
		// A balancer with no group would admit everyone.
		keep = []string{b.clients.id}
	}
	return b.account.setSecurityGroups(ctx, b.balancer.arn, keep)
}

// attachSecurityGroups comes early, so that a group that the user took away goes even if a later step fails.
func (b *build) attachSecurityGroups(ctx context.Context) error {
	if b.balancer == nil {
		return nil
	}
	if want := b.wantedSecurityGroups(); !slices.Equal(slices.Sorted(slices.Values(b.balancer.securityGroups)), want) {
		if err := b.account.setSecurityGroups(ctx, b.balancer.arn, want); err != nil {
			return err
		}
	}
	return b.retagBalancer(ctx, noteChange(b.balancer.tags, b.balancerNotes(), tagSkipNodeRules))
}

// admitClientsToOldAndNewPorts comes first, so that narrower ranges apply even
// if a later step fails, and a port stays open for as long as it has a listener.
func (b *build) admitClientsToOldAndNewPorts(ctx context.Context) error {
	if b.design.usersAdmitClients {
		return nil
	}
	want := clientRules(b.design.listeners, b.design.SourceRanges)
	var old []listener
	for _, l := range b.listeners {
		old = append(old, listener{protocol: l.protocol, port: l.port})
	}
	leaving := slices.DeleteFunc(slices.Clone(b.clients.rules), func(r rule) bool {
		return !listensOn(old, r.ports) || listensOn(b.design.listeners, r.ports)
	})
	err := b.setClientRules(ctx, append(want, without(narrowedRules(leaving, b.design.SourceRanges), want)...))
	if hasCode(err, codeTooManyRules) && len(leaving) > 0 {
		return b.admitClients(ctx)
	}
	return err
}

func (b *build) admitClients(ctx context.Context) error {
	if b.design.usersAdmitClients {
		return b.setClientRules(ctx, nil)
	}
	return b.setClientRules(ctx, clientRules(b.design.listeners, b.design.SourceRanges))
}

// setClientRules adds before it revokes. At the quota it revokes all the same and
// admits as many as fit, rather than stay open to clients that the Service shuts out.
func (b *build) setClientRules(ctx context.Context, want []rule) error {
	authorize := func(rules []rule) error {
		err := b.account.authorize(ctx, b.clients.id, rules)
		if err == nil {
			b.clients.rules = append(b.clients.rules, rules...)
		}
		return err
	}
	missing, extra := without(want, b.clients.rules), without(b.clients.rules, want)
	err := authorize(missing)
	if err != nil && !hasCode(err, codeTooManyRules) {
		return err
	}
	if err := b.account.revoke(ctx, b.clients.id, extra); err != nil {
		return err
	}
	b.clients.rules = without(b.clients.rules, extra)
	if err == nil || b.balancer == nil {
		return err
	}
	_, err = asManyAsFit(missing, len(missing), codeTooManyRules, authorize)
	return err
}

// repairNodeRules comes before a new probe port or node port is used.
func (b *build) repairNodeRules(ctx context.Context) error {
	if b.design.skipNodeRules {
		return nil
	}
	groups := b.attachedGroups()
	if len(groups) == 0 {
		groups = b.wantedGroups()
	}
	instances, err := b.instancesIn(ctx, groups)
	if err != nil {
		return err
	}
	if err := b.nodes.repair(ctx, instances, b.design.nodeNeeds()); err != nil {
		return err
	}
	b.state.held.Clear(nodeRulesKey)
	return nil
}

func listensOn(listeners []listener, p ports) bool {
	return slices.ContainsFunc(listeners, func(l listener) bool {
		return p.from == l.port && p.to == l.port && slices.Contains(ipProtocols(l.protocol), p.protocol)
	})
}
