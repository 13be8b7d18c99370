package aws

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/internal/annotation"
)

// setting is an attribute that an annotation may set.
type setting struct {
	// read returns the value as AWS writes it.
	read func(string) (string, error)
	// initial comes back once the annotation no longer sets it.
	initial string
}

var balancerSettings = map[string]setting{
	attributeCrossZone:            {yesOrNo, "false"},
	attributeDenyInternet:         {yesOrNo, "false"},
	attributeAccessLogs:           {yesOrNo, "false"},
	attributeAccessLogBucket:      {shortText, ""},
	attributeAccessLogPrefix:      {shortText, ""},
	"deletion_protection.enabled": {yesOrNo, "false"},
	"zonal_shift.config.enabled":  {yesOrNo, "false"},
	"dns_record.client_routing_policy": {
		wordOr(nil, "any_availability_zone", "availability_zone_affinity", "partial_availability_zone_affinity"), "any_availability_zone"},
}

// groupSettings has no initial value for those that Lameduck sets in any case.
var groupSettings = map[string]setting{
	attributeCrossZone:           {read: wordOr(yesOrNo, followBalancer)},
	attributeProxyProtocol:       {read: yesOrNo},
	attributeDeregistrationDelay: {read: between(0, seconds(maxDeregistrationDelay))},
	attributeResetDeregistered:   {read: yesOrNo},
	attributeResetUnhealthy:      {read: yesOrNo},
	attributeUnhealthyDraining:   {read: between(0, seconds(maxUnhealthyDraining))},
	attributeClientIP:            {read: yesOrNo},
	attributeStickiness:          {read: yesOrNo},
	attributeStickinessType:      {read: wordOr(nil, "source_ip")},
	dnsMinimum + "count":         {wordOr(between(1, maxTargetQuota), "off"), "1"},
	dnsMinimum + "percentage":    {wordOr(between(1, 100), "off"), "off"},
	// Below these minimums AWS sends to every target, the leaving ones included.
	routingMinimum + "count":      {read: wordOr(nil, "1")},
	routingMinimum + "percentage": {read: wordOr(nil, "off")},
}

func yesOrNo(text string) (string, error) {
	yes, err := annotation.ParseBool(text)
	return strconv.FormatBool(yes), err
}

func shortText(text string) (string, error) {
	if len(text) > 1024 {
		return "", fmt.Errorf("%.60q is too long: give up to 1024 characters", text)
	}
	return text, nil
}

func between(least, most int32) func(string) (string, error) {
	return func(text string) (string, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < int(least) || n > int(most) {
			return "", fmt.Errorf("%.60q is not valid: give a whole number from %d to %d", text, least, most)
		}
		return strconv.Itoa(n), nil
	}
}

func wordOr(other func(string) (string, error), words ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if word := strings.ToLower(text); slices.Contains(words, word) {
			return word, nil
		}
		if other != nil {
			return other(text)
		}
		return "", fmt.Errorf(`%.60q is not supported: write "%s"`, text, strings.Join(words, `" or "`))
	}
}

// readAttributes drops what AWS would refuse, since that would fail the call that
// sets ours. A mistake in the decisive attribute, if there is one, refuses the Service instead.
func (p *planner) readAttributes(key annotation.Key[map[string]string], known map[string]setting, decisive string) attributes {
	pairs, _ := key.In(p.Reader)
	asked := attributes{}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if known[name].read == nil && decisive != "" && strings.Contains(name, decisive) {
			p.Refuse(key.Name, fmt.Sprintf("%.80q is not clear: write %s=true or %[2]s=false", name, decisive))
		} else if known[name].read == nil {
			p.Warn(key.Name, fmt.Sprintf("%.80q is not supported and has no effect", name))
		} else if value, err := known[name].read(pairs[name]); err == nil {
			asked[name] = value
		} else if name == decisive {
			p.Refuse(key.Name, fmt.Sprintf("%s: %v", name, err))
		} else {
			p.Warn(key.Name, fmt.Sprintf("%s has no effect, since %v", name, err))
		}
	}
	return asked
}

func (p *planner) readBalancerAttributes() {
	list := annotation.AWSAttributes.Name
	decisive := ""
	if p.dualStack {
		decisive = attributeDenyInternet
	}
	asked := p.readAttributes(annotation.AWSAttributes, balancerSettings, decisive)
	// An annotation of its own wins over the list, as it does with the vendor.
	set := func(name, attribute, value string) {
		if listed, found := asked[attribute]; found && listed != value {
			p.Warn(list, fmt.Sprintf("%s has no effect beside %s", attribute, name))
		}
		asked[attribute] = value
	}
	if on, found := annotation.AWSCrossZone.In(p.Reader); found {
		set(annotation.AWSCrossZone.Name, attributeCrossZone, strconv.FormatBool(on))
	}
	if on, found := annotation.AWSAccessLogs.In(p.Reader); found {
		set(annotation.AWSAccessLogs.Name, attributeAccessLogs, strconv.FormatBool(on))
	}
	if bucket, found := annotation.AWSAccessLogBucket.In(p.Reader); found {
		set(annotation.AWSAccessLogBucket.Name, attributeAccessLogBucket, bucket)
	}
	if prefix, found := annotation.AWSAccessLogPrefix.In(p.Reader); found {
		set(annotation.AWSAccessLogPrefix.Name, attributeAccessLogPrefix, prefix)
	}
	if asked[attributeAccessLogs] == "true" && asked[attributeAccessLogBucket] == "" {
		p.warn("access logs are not turned on, since no bucket is named: set annotation %s", annotation.AWSAccessLogBucket.Name)
		delete(asked, attributeAccessLogs)
	}
	switch deny, found := asked[attributeDenyInternet]; {
	case found && !p.dualStack:
		p.Warn(list, attributeDenyInternet+" has no effect on an IPv4 balancer")
		delete(asked, attributeDenyInternet)
	case deny == "false" && *p.Internal:
		p.Refuse(list, attributeDenyInternet+"=false would open an internal balancer to the internet: remove it, or make the balancer public")
	}
	p.askedOfBalancer = asked
}

func (p *planner) readGroupAttributes() {
	list := annotation.AWSGroupAttributes.Name
	asked := p.readAttributes(annotation.AWSGroupAttributes, groupSettings, attributeProxyProtocol)
	overrule := func(attribute, why string) {
		p.Warn(list, fmt.Sprintf("%s=%s is not applied, since %s", attribute, asked[attribute], why))
		delete(asked, attribute)
	}

	_, p.proxyProtocol = annotation.AWSProxyProtocol.In(p.Reader)
	if p.proxyProtocol && asked[attributeProxyProtocol] == "false" {
		overrule(attributeProxyProtocol, annotation.AWSProxyProtocol.Name+" turns it on")
	}
	p.proxyProtocol = p.proxyProtocol || asked[attributeProxyProtocol] == "true"
	delete(asked, attributeProxyProtocol)
	if i := slices.IndexFunc(p.listeners, listener.carriesUDP); i >= 0 && p.proxyProtocol {
		p.invalid("the PROXY protocol is supported only for TCP, but port %d carries UDP: move that port to another Service", p.listeners[i].port)
	}

	if asked[attributeResetUnhealthy] == "true" {
		overrule(attributeResetUnhealthy, "it would reset the connections of a node that is leaving")
	}
	deregistered, unhealthy := p.drainingTimes(p.delays)
	atLeast := func(attribute string, least time.Duration) {
		if asked.isBelow(attribute, least) {
			overrule(attribute, fmt.Sprintf("a drain needs %d", seconds(least)))
		}
	}
	atLeast(attributeDeregistrationDelay, deregistered)
	atLeast(attributeUnhealthyDraining, unhealthy)
	if p.DrainTimeout+p.delays.deregistration > maxDeregistrationDelay {
		p.warn("the drain timeout of %v and DeregistrationPropagation exceed the %v for which AWS drains a target", p.DrainTimeout, maxDeregistrationDelay)
	}

	if p.ClientIPAffinity && asked[attributeStickiness] == "false" {
		overrule(attributeStickiness, "spec.sessionAffinity is ClientIP")
	}
	p.askedOfGroups = asked
	if i := slices.IndexFunc(p.listeners, listener.isTLS); i >= 0 && p.isSticky() {
		p.warn("port %d takes TLS, where AWS cannot keep a client on one node", p.listeners[i].port)
	}
	if i := slices.IndexFunc(p.listeners, listener.carriesUDP); i >= 0 && asked[attributeClientIP] == "false" {
		p.Warn(list, fmt.Sprintf("%s=false has no effect on port %d, which carries UDP", attributeClientIP, p.listeners[i].port))
	}
}
