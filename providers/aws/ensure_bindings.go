package aws

import (
	"context"
	"maps"
	"slices"
	"strconv"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

// bind is Ensure for a Service that names the user's target groups.
func (b *build) bind(ctx context.Context) (status providers.Status, err error) {
	if b.balancer, err = b.account.ownBalancer(ctx, b.name, b.tags); err != nil {
		return status, err
	}
	if b.clients, err = b.account.ownSecurityGroup(ctx, b.name, b.tags); err != nil {
		return status, err
	}
	var wanted []binding
	for _, port := range b.design.bindings {
		wanted = append(wanted, port.binding)
	}
	stale := slices.DeleteFunc(b.clients.bindings(), func(old binding) bool { return slices.Contains(wanted, old) })
	bound, err := b.account.readBound(ctx, wanted)
	if err != nil {
		return status, err
	}
	if err := b.checkBound(ctx, bound); err != nil {
		return status, err
	}
	l, err := b.account.boundLayout(ctx, bound, b.design.Probe.Port)
	if err != nil {
		return status, err
	}
	if err := b.rebind(ctx, bound, wanted, stale); err != nil {
		return status, err
	}
	b.state.setLayout(l)

	for _, lb := range bound.balancers {
		status.Ingress = append(status.Ingress, corev1.LoadBalancerIngress{Hostname: lb.hostname})
		status.Provisioning = status.Provisioning || lb.provisioning()
	}
	for _, g := range bound.groups {
		status.Warnings = append(status.Warnings, b.design.boundGroupWarnings(g, b.propagation)...)
	}
	return status, b.binder.forget(ctx, b.design.Owner, bound.groups)
}

// checkBound refuses the groups that cannot serve the Service, or are another's to fill.
func (b *build) checkBound(ctx context.Context, bound boundGroups) error {
	var mistakes providers.Mistakes
	wrong := func(reason providers.Reason, arn, why string) {
		mistakes.Add(reason, "annotation "+annotation.AWSTargetGroups.Name+": "+arn+" "+why)
	}
	var arns []string
	for _, g := range bound.groups {
		arns = append(arns, g.arn)
	}
	tagged, err := b.account.elbTags(ctx, arns)
	if err != nil {
		return err
	}
	for _, want := range b.design.bindings {
		i := slices.Index(arns, want.arn)
		if i < 0 {
			wrong(providers.ReasonInvalidService, want.arn, "does not exist: correct the ARN")
			continue
		}
		g, keys := bound.groups[i], slices.Sorted(maps.Keys(tagged[want.arn]))
		family := map[bool]corev1.IPFamily{false: corev1.IPv4Protocol, true: corev1.IPv6Protocol}[g.ipv6]
		switch mark := slices.IndexFunc(keys, func(key string) bool { return startsWithAny(key, controllerTags) }); {
		case mark >= 0:
			wrong(providers.ReasonOwnershipConflict, g.arn, "is managed by a controller, as its tag "+keys[mark]+" shows: name a group of your own")
		case !g.holdsInstances:
			wrong(providers.ReasonInvalidService, g.arn, "cannot hold nodes: name a group whose target type is instance")
		case g.vpc != b.account.vpc:
			wrong(providers.ReasonInvalidService, g.arn, "is in "+g.vpc+": name a group in "+b.account.vpc)
		case slices.ContainsFunc(want.ports, func(port providers.Port) bool { return !g.carries(port) }):
			wrong(providers.ReasonInvalidService, g.arn, "is a "+string(g.protocol)+" group: name one with the port's protocol")
		case !slices.Contains(b.design.Families, family):
			wrong(providers.ReasonInvalidService, g.arn, "is an "+string(family)+" group: name one of a family in spec.ipFamilies")
		case len(g.balancers) == 0:
			wrong(providers.ReasonInvalidService, g.arn, "belongs to no balancer: have a listener forward to it")
		}
	}
	for _, lb := range bound.balancers {
		if *b.design.Internal && lb.scheme != elbtypes.LoadBalancerSchemeEnumInternal {
			wrong(providers.ReasonInvalidService, lb.name, "is a public balancer, but the Service asks for an internal one: name other groups")
		}
	}
	return mistakes.Err()
}

// rebind makes the record say wanted. A stale binding stays on it until its members have gone.
func (b *build) rebind(ctx context.Context, bound boundGroups, wanted, stale []binding) (err error) {
	record := tags{tagProbePort: strconv.Itoa(int(b.design.Probe.Port))}
	for _, want := range wanted {
		record[want.tagKey()] = want.arn
	}
	recorded := b.clients.bindings()
	if b.balancer != nil || slices.ContainsFunc(wanted, func(want binding) bool { return !slices.Contains(recorded, want) }) {
		if err := b.binder.mu.Lock(ctx); err != nil {
			return err
		}
		defer b.binder.mu.Unlock()
		if err := b.checkUnclaimed(ctx, wanted); err != nil {
			return err
		}
	}
	for _, g := range bound.groups {
		if !slices.Contains(recorded, g.binding()) {
			if err := b.checkNoStrangers(ctx, g); err != nil {
				return err
			}
		}
	}
	if err := b.checkHostnameStays(ctx, bound, stale); err != nil {
		return err
	}
	if b.clients != nil && len(recorded) == 0 {
		// A balancer was begun before the annotation came.
		if err := b.deleteAll(ctx, b.design.Owner, b.state); err != nil {
			return err
		}
		b.clients = nil
	}

	keys := slices.Sorted(maps.Keys(record))
	for _, old := range stale {
		if err := b.leave(ctx, b.state, old); err != nil {
			return err
		}
		keys = append(keys, old.tagKey())
	}
	if len(stale) > 0 {
		// What is known of the groups' members is about the old node ports.
		b.state.setLayout(nil)
	}
	if b.clients == nil {
		b.clients, err = b.account.createSecurityGroup(ctx, b.name, "Target groups of Service "+b.design.Owner.String(), merged(record, b.tags))
	}
	if err == nil {
		err = b.account.retagSecurityGroup(ctx, b.clients, noteChange(b.clients.tags, record, keys...))
	}
	if err != nil {
		return err
	}

	if err := b.state.writing.Lock(ctx); err != nil {
		return err
	}
	defer b.state.writing.Unlock()
	for _, want := range wanted {
		delete(b.state.unbound, want)
		if !slices.Contains(recorded, want) {
			b.binder.holders = merged(b.binder.holders, map[string]providers.Owner{want.arn: b.design.Owner})
		}
	}
	return nil
}

// checkUnclaimed looks at the records of every cluster in the VPC.
func (b *build) checkUnclaimed(ctx context.Context, wanted []binding) error {
	records, err := b.account.securityGroups(ctx, "tag-key", tagProbePort)
	if err != nil {
		return err
	}
	rivals := map[string]string{}
	for arn, holder := range b.binder.holders {
		if holder.UID != b.design.Owner.UID {
			rivals[arn] = holder.String()
		}
	}
	for _, record := range records {
		for _, theirs := range record.bindings() {
			if record.name != b.name {
				rivals[theirs.arn] = record.tags[tagService] + " of cluster " + record.tags[tagCluster]
			}
		}
	}
	for _, want := range wanted {
		if rival, found := rivals[want.arn]; found {
			return refuse(providers.ReasonOwnershipConflict, "annotation %s: %s is filled by Service %s: name another group", annotation.AWSTargetGroups.Name, want.arn, rival)
		}
	}
	return nil
}

// checkNoStrangers guards a new binding, after which every member at the node port counts as ours.
func (b *build) checkNoStrangers(ctx context.Context, g targetGroup) error {
	members, err := b.account.targetHealth(ctx, g)
	if err != nil {
		return err
	}
	var ids []string
	for _, m := range members {
		if !m.isLeaving() {
			ids = append(ids, string(m.instance))
		}
	}
	strangers, err := b.account.instancesWithout(ctx, ids, b.clusterTags)
	if err != nil || len(strangers) == 0 {
		return err
	}
	return refuse(providers.ReasonOwnershipConflict,
		"annotation %s: %s has members at port %d that lack the tag %s, such as %s, and they would be deregistered: give the Service another nodePort, or tag them if they are this cluster's nodes",
		annotation.AWSTargetGroups.Name, g.arn, g.nodePort, b.cluster.vendorTag(), slices.Min(strangers))
}

// checkHostnameStays refuses an edit that leaves the Service with none of its hostnames.
func (b *build) checkHostnameStays(ctx context.Context, bound boundGroups, stale []binding) error {
	if b.balancer != nil {
		return refuse(providers.ReasonAddressChangeRefused, "annotation %s would replace load balancer %s, and so change the address: remove it, or create another Service",
			annotation.AWSTargetGroups.Name, b.name)
	}
	if len(stale) == 0 {
		return nil
	}
	before, err := b.account.readBound(ctx, b.clients.bindings())
	if err != nil || len(before.balancers) == 0 {
		return err
	}
	for _, old := range before.balancers {
		if slices.ContainsFunc(bound.balancers, func(next balancer) bool { return next.arn == old.arn }) {
			return nil
		}
	}
	return refuse(providers.ReasonAddressChangeRefused, "annotation %s names no group of load balancer %s any more, which would change the address: undo the edit, or create another Service",
		annotation.AWSTargetGroups.Name, before.balancers[0].name)
}

// refuseUnbinding answers a Service that no longer names the user's groups.
func (b *build) refuseUnbinding(ctx context.Context) error {
	if err := b.resolve(ctx); err != nil {
		return err
	}
	return refuse(providers.ReasonAddressChangeRefused, "without annotation %s a new balancer would change the address: put it back, or create another Service",
		annotation.AWSTargetGroups.Name)
}
