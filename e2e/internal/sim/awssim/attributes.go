package awssim

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The attributes that change what the simulator does.
const (
	deletionProtection    = "deletion_protection.enabled"
	crossZone             = "load_balancing.cross_zone.enabled"
	deregistrationDelay   = "deregistration_delay.timeout_seconds"
	resetDeregistered     = "deregistration_delay.connection_termination.enabled"
	unhealthyPrefix       = "target_health_state.unhealthy."
	resetUnhealthy        = unhealthyPrefix + "connection_termination.enabled"
	unhealthyDrainSeconds = unhealthyPrefix + "draining_interval_seconds"
	preserveClientIP      = "preserve_client_ip.enabled"
	proxyProtocol         = "proxy_protocol_v2.enabled"
	stickiness            = "stickiness.enabled"
	dnsMinimum            = "target_group_health.dns_failover.minimum_healthy_targets."
	routingMinimum        = "target_group_health.unhealthy_state_routing.minimum_healthy_targets."

	followBalancer = "use_load_balancer_configuration"
)

type attributes map[string]string

func (a attributes) on(key string) bool { return a[key] == "true" }

// number is zero for "off".
func (a attributes) number(key string) int {
	n, _ := strconv.Atoi(a[key])
	return n
}

type attribute struct {
	initial string
	valid   func(string) bool
}

func oneOf(values ...string) func(string) bool {
	return func(v string) bool { return slices.Contains(values, v) }
}

func between(low, high int, words ...string) func(string) bool {
	return func(v string) bool {
		n, err := strconv.Atoi(v)
		return (err == nil && low <= n && n <= high) || slices.Contains(words, v)
	}
}

func anyText(string) bool { return true }

var boolean = oneOf("true", "false")

var balancerAttributes = map[string]attribute{
	deletionProtection:           {"false", boolean},
	crossZone:                    {"false", boolean},
	"access_logs.s3.enabled":     {"false", boolean},
	"access_logs.s3.bucket":      {"", anyText},
	"access_logs.s3.prefix":      {"", anyText},
	"ipv6.deny_all_igw_traffic":  {"false", boolean},
	"zonal_shift.config.enabled": {"false", boolean},
	"dns_record.client_routing_policy": {"any_availability_zone",
		oneOf("any_availability_zone", "availability_zone_affinity", "partial_availability_zone_affinity")},
}

var groupAttributes = map[string]attribute{
	deregistrationDelay:           {"300", between(0, 3600)},
	resetDeregistered:             {"false", boolean},
	resetUnhealthy:                {"true", boolean},
	unhealthyDrainSeconds:         {"0", between(0, 360000)},
	preserveClientIP:              {"true", boolean},
	proxyProtocol:                 {"false", boolean},
	crossZone:                     {followBalancer, oneOf("true", "false", followBalancer)},
	stickiness:                    {"false", boolean},
	"stickiness.type":             {"source_ip", oneOf("source_ip")},
	dnsMinimum + "count":          {"1", between(1, math.MaxInt32, "off")},
	dnsMinimum + "percentage":     {"off", between(1, 100, "off")},
	routingMinimum + "count":      {"1", between(1, math.MaxInt32)},
	routingMinimum + "percentage": {"off", between(1, 100, "off")},
}

func defaultsOf(known map[string]attribute) attributes {
	defaults := attributes{}
	for key, a := range known {
		defaults[key] = a.initial
	}
	return defaults
}

// modified returns a copy of a with the request's changes.
func (a attributes) modified(p params, known map[string]attribute) (attributes, error) {
	changes := p.structs("Attributes.member")
	if len(changes) == 0 {
		return nil, invalid("At least one attribute must be specified")
	}
	next, seen := maps.Clone(a), map[string]bool{}
	for _, change := range changes {
		key, value := change.get("Key"), change.get("Value")
		switch {
		case known[key].valid == nil:
			return nil, invalid("Attribute key '%s' is not recognized", key)
		case !known[key].valid(value):
			return nil, invalid("The value '%s' of attribute '%s' is not valid", value, key)
		case seen[key]:
			return nil, invalid("Attribute key '%s' has been specified more than once", key)
		}
		next[key], seen[key] = value, true
	}
	return next, nil
}

func (c *Cloud) describeBalancerAttributes(p params) (elements, error) {
	b, err := c.balancer(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	return elements{pairs("Attributes", b.attributes)}, nil
}

func (c *Cloud) modifyBalancerAttributes(p params) (elements, error) {
	b, err := c.balancer(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	next, err := b.attributes.modified(p, balancerAttributes)
	if err != nil {
		return nil, err
	}
	if next.on("access_logs.s3.enabled") && next["access_logs.s3.bucket"] == "" {
		return nil, invalid("The value of 'access_logs.s3.bucket' cannot be empty")
	}
	b.attributes = next
	return elements{pairs("Attributes", next)}, nil
}

func (c *Cloud) describeGroupAttributes(p params) (elements, error) {
	g, err := c.targetGroup(p.get("TargetGroupArn"))
	if err != nil {
		return nil, err
	}
	return elements{pairs("Attributes", g.attributes)}, nil
}

func (c *Cloud) modifyGroupAttributes(p params) (elements, error) {
	g, err := c.targetGroup(p.get("TargetGroupArn"))
	if err != nil {
		return nil, err
	}
	next, err := g.attributes.modified(p, groupAttributes)
	if err != nil {
		return nil, err
	}
	for _, change := range p.structs("Attributes.member") {
		key := change.get("Key")
		if g.carriesUDP() && (strings.HasPrefix(key, unhealthyPrefix) || !next.on(preserveClientIP) && key == preserveClientIP) {
			return nil, refuse("InvalidConfigurationRequest", "Attribute '%s' cannot be set on a %s target group", key, g.protocol)
		}
	}
	if next.on(resetUnhealthy) && next.number(unhealthyDrainSeconds) > 0 {
		return nil, invalid("'%s' can be set only when '%s' is false", unhealthyDrainSeconds, resetUnhealthy)
	}
	for _, unit := range []string{"count", "percentage"} {
		if next[dnsMinimum+unit] != "off" && next.number(dnsMinimum+unit) < next.number(routingMinimum+unit) {
			return nil, invalid("'%s' must be at least '%s'", dnsMinimum+unit, routingMinimum+unit)
		}
	}
	g.attributes = next
	return elements{pairs("Attributes", next)}, nil
}
