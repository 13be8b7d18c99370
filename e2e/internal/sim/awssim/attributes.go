package awssim

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// LogBucket is the account's only S3 bucket, to which balancers may write access logs.
const LogBucket = "simulated-access-logs"

// The attributes that the simulator acts on or checks.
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
	idleTimeout           = "tcp.idle_timeout.seconds"
	denyInternetIPv6      = "ipv6.deny_all_igw_traffic"
	secondaryIPs          = "secondary_ips.auto_assigned.per_subnet"
	logBucket             = "access_logs.s3.bucket"
	logPrefix             = "access_logs.s3.prefix"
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

func validLogPrefix(v string) bool {
	return !strings.HasPrefix(v, "/") && !strings.HasSuffix(v, "/") && !strings.Contains(v, "AWSLogs")
}

var boolean = oneOf("true", "false")

var balancerAttributes = map[string]attribute{
	deletionProtection:           {"false", boolean},
	crossZone:                    {"false", boolean},
	"access_logs.s3.enabled":     {"false", boolean},
	logBucket:                    {"", anyText},
	logPrefix:                    {"", validLogPrefix},
	denyInternetIPv6:             {"false", boolean},
	secondaryIPs:                 {"0", between(0, 7)},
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

var listenerAttributes = map[string]attribute{idleTimeout: {"350", between(60, 6000)}}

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
	b, err := c.balancers.find(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	return elements{pairs("Attributes", b.attributes)}, nil
}

func (c *Cloud) modifyBalancerAttributes(p params) (elements, error) {
	b, err := c.balancers.find(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	next, err := b.attributes.modified(p, balancerAttributes)
	if err != nil {
		return nil, err
	}
	switch logging := next.on("access_logs.s3.enabled"); {
	case logging && next[logBucket] == "":
		return nil, invalid("The value of '%s' cannot be empty", logBucket)
	case logging && next[logBucket] != LogBucket:
		return nil, misconfigured("Access Denied for bucket: %s. Please check S3bucket permission", next[logBucket])
	case next.number(secondaryIPs) < b.attributes.number(secondaryIPs):
		return nil, invalid("The value of '%s' cannot be decreased", secondaryIPs)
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
			return nil, misconfigured("Attribute '%s' cannot be set on a %s target group", key, g.protocol)
		}
	}
	if next.on(stickiness) && g.meetsTLS() {
		return nil, errStickyTLS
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

// listenerWithAttributes finds a listener of one of the protocols that have any.
func (c *Cloud) listenerWithAttributes(p params) (*listener, error) {
	l, err := c.listeners.find(p.get("ListenerArn"))
	if err == nil && l.protocol != "TCP" && l.protocol != "TCP_UDP" {
		return nil, misconfigured("Listener attributes are not supported for %s listeners", l.protocol)
	}
	return l, err
}

func (c *Cloud) describeListenerAttributes(p params) (elements, error) {
	l, err := c.listenerWithAttributes(p)
	if err != nil {
		return nil, err
	}
	return elements{pairs("Attributes", l.attributes)}, nil
}

func (c *Cloud) modifyListenerAttributes(p params) (elements, error) {
	l, err := c.listenerWithAttributes(p)
	if err != nil {
		return nil, err
	}
	next, err := l.attributes.modified(p, listenerAttributes)
	if err != nil {
		return nil, err
	}
	l.attributes = next
	return elements{pairs("Attributes", next)}, nil
}
