package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/smithy-go"
)

// setBefore lists the attributes that annotations have set on this balancer, its listeners and its groups.
func (b *build) setBefore() ledger {
	if b.balancer == nil {
		return ""
	}
	return ledger(b.balancer.tags[tagAttributes])
}

func (b *build) tagsForNew() tags { return merged(withLedger(b.design.usersTags), b.tags) }

// balancerNotes are what a later process must know of the design.
func (b *build) balancerNotes() tags {
	notes := tags{}
	if keys := b.design.attributesToUndo(); len(keys) > 0 {
		notes[tagAttributes] = string(ledgerOf(keys))
	}
	if b.design.skipNodeRules {
		notes[tagSkipNodeRules] = "true"
	}
	return notes
}

func (b *build) retagBalancer(ctx context.Context, change tagChange) error {
	err := b.account.retag(ctx, b.balancer.arn, change)
	if err == nil {
		b.balancer.tags = change.appliedTo(b.balancer.tags)
	}
	return err
}

// extendLedger comes before any attribute is set, since one that the ledger lacks
// could never be undone and so is skipped. A key leaves only once it is undone.
func (b *build) extendLedger(ctx context.Context) error {
	both := b.setBefore().with(b.design.attributesToUndo())
	if b.balancer == nil || both == b.setBefore() {
		return nil
	}
	return b.tolerate("attributes", b.retagBalancer(ctx, tagChange{add: tags{tagAttributes: string(both)}}))
}

// ensureOptionalSettings comes last, so that deletion protection never holds up a
// rollback. What AWS refuses here becomes a warning, since the balancer serves.
func (b *build) ensureOptionalSettings(ctx context.Context) error {
	before, warned := b.setBefore(), len(b.warnings)
	if err := b.tolerate("balancer's attributes", b.setBalancerAttributes(ctx, b.design.optionalAttributes(before))); err != nil {
		return err
	}
	if err := b.tolerate("idle timeout", b.ensureIdleTimeout(ctx, before)); err != nil {
		return err
	}
	if len(b.warnings) == warned && before.with(b.design.attributesToUndo()) == before {
		if err := b.tolerate("attributes", b.retagBalancer(ctx, noteChange(b.balancer.tags, b.balancerNotes(), tagAttributes))); err != nil {
			return err
		}
	}
	return b.tolerate("tags", b.ensureUsersTags(ctx))
}

// tolerate turns a refusal into a warning, and returns any error that is worth a retry.
func (b *build) tolerate(what string, err error) error {
	if why, refused := lastingRefusal(err); refused {
		b.warnings = append(b.warnings, fmt.Sprintf("the %s could not be set: %s", what, why))
		return nil
	}
	return err
}

// lastingRefusal describes an error that a retry would not cure.
func lastingRefusal(err error) (why string, refused bool) {
	if needsPerson(err) {
		return explain(err).Error(), true
	}
	if cause, found := errors.AsType[smithy.APIError](err); found && hasCode(err, "ValidationError", "InvalidConfigurationRequest", "TooManyTags", "TagLimitExceeded") {
		return fmt.Sprintf("AWS refused with %s: %.200s", cause.ErrorCode(), cause.ErrorMessage()), true
	}
	return "", false
}

func (b *build) ensureIdleTimeout(ctx context.Context, setBefore ledger) error {
	if !setBefore.lists(attributeIdleTimeout) {
		return nil
	}
	want := secondsText(cmp.Or(b.design.idleTimeout, defaultIdleTimeout))
	for _, l := range b.design.listeners {
		if l.hasIdleTimeout() {
			if err := b.account.setListenerAttribute(ctx, b.listeners[l.port].arn, attributeIdleTimeout, want); err != nil {
				return err
			}
		}
	}
	return nil
}

// ensureUsersTags tags the balancer before its listeners and untags it after them,
// so that its ledger says whether theirs are worth a read.
func (b *build) ensureUsersTags(ctx context.Context) error {
	users := b.design.usersTags
	if len(users) > 0 {
		if err := b.retagBalancer(ctx, usersTagChange(b.balancer.tags, users)); err != nil {
			return err
		}
	}
	tagged := map[string]tags{}
	if b.balancer.tags.has(tagUsersTags) {
		var arns []string
		for _, l := range b.design.listeners {
			arns = append(arns, b.listeners[l.port].arn)
		}
		var err error
		if tagged, err = b.account.elbTags(ctx, arns); err != nil {
			return err
		}
	}
	for _, g := range b.wantedGroups() {
		tagged[g.arn] = g.tags
	}
	for _, arn := range slices.Sorted(maps.Keys(tagged)) {
		if err := b.account.retag(ctx, arn, usersTagChange(tagged[arn], users)); err != nil {
			return err
		}
	}
	if err := b.account.retagSecurityGroup(ctx, b.clients, usersTagChange(b.clients.tags, users)); err != nil {
		return err
	}
	return b.retagBalancer(ctx, usersTagChange(b.balancer.tags, users))
}
