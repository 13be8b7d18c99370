package gcp

import (
	"context"
	"maps"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/lameduck-lb/lameduck/providers"
)

// handWork is a refusal that lists firewall rules for a person to write.
type handWork struct{ error }

func (h handWork) Unwrap() error { return h.error }

// setFirewalls makes want the balancer's rules. One that fails does not stop the
// rest, so a quota cannot keep the sources from narrowing.
func (b *balancer) setFirewalls(ctx context.Context, have *inventory, want map[string]*computepb.Firewall) error {
	c, changes := b.cloud, firewallChanges(have.firewalls, want)
	if len(changes) == 0 {
		return nil
	}
	cause := "firewall-rules-management is Disabled"
	if !c.manualFirewalls {
		err := each(changes, func(change firewallChange) error { return c.changeFirewall(ctx, change) })
		if err == nil {
			have.firewalls = want
		}
		if !isForbidden(err) || c.networkProject == c.project {
			return err
		}
		cause = err.Error()
	}
	commands := make([]string, len(changes))
	for i, change := range changes {
		commands[i] = change.command(c.site)
	}
	return handWork{refuse(providers.ReasonPermissionDenied, "%s, so an administrator of project %s must run: %s",
		cause, c.networkProject, strings.Join(commands, " && "))}
}

func (c *cloud) changeFirewall(ctx context.Context, change firewallChange) error {
	switch {
	case change.want == nil:
		return c.remove(ctx, kindFirewall, change.name, func(id *string) (*compute.Operation, error) {
			return c.firewalls.Delete(ctx, &computepb.DeleteFirewallRequest{Project: c.networkProject, RequestId: id, Firewall: change.name})
		})
	case change.have == nil:
		return c.write(ctx, "create firewall rule "+change.name, func(id *string) (*compute.Operation, error) {
			return c.firewalls.Insert(ctx, &computepb.InsertFirewallRequest{Project: c.networkProject, RequestId: id, FirewallResource: change.want})
		})
	}
	// A patch could not empty a list.
	change.want.LogConfig = change.have.GetLogConfig()
	return c.write(ctx, "update firewall rule "+change.name, func(id *string) (*compute.Operation, error) {
		return c.firewalls.Update(ctx, &computepb.UpdateFirewallRequest{Project: c.networkProject, RequestId: id, Firewall: change.name, FirewallResource: change.want})
	})
}

// narrowSources is all that a refused edit may do: it shuts out the clients that
// the Service no longer names, and admits no new ones.
func (b *balancer) narrowSources(ctx context.Context, d *design, have *inventory) error {
	want := maps.Clone(have.firewalls)
	for _, family := range allFamilies {
		name := b.firewallName(admitClients, family)
		if want[name] == nil {
			continue
		}
		want[name] = proto.CloneOf(want[name])
		want[name].SourceRanges = texts(intersect(prefixes(want[name].GetSourceRanges()), d.SourceRanges))
		if len(want[name].GetSourceRanges()) == 0 {
			delete(want, name)
		}
	}
	return b.setFirewalls(ctx, have, want)
}
