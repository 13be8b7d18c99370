package awssim

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

const trafficPort = "traffic-port"

// healthCheck is a target group's probe. Its times are in seconds.
type healthCheck struct {
	protocol, port, path, matcher string
	interval, timeout             int
	thresholds                    thresholds
}

var (
	defaultCheck = healthCheck{protocol: "TCP", port: trafficPort, interval: 30, thresholds: thresholds{healthy: 5, unhealthy: 2}}
	checkPath    = regexp.MustCompile(`^/[!-~]*$`)
)

// modified returns h with the request's changes.
func (h healthCheck) modified(p params) (healthCheck, error) {
	h.protocol, h.port = p.getOr("HealthCheckProtocol", h.protocol), p.getOr("HealthCheckPort", h.port)
	defaultTimeout := 10
	if h.protocol == "HTTP" {
		defaultTimeout = 6
	}
	var errs [4]error
	h.interval, errs[0] = p.integer("HealthCheckIntervalSeconds", h.interval, 5, 300)
	h.timeout, errs[1] = p.integer("HealthCheckTimeoutSeconds", cmp.Or(h.timeout, defaultTimeout), 2, 120)
	h.thresholds.healthy, errs[2] = p.integer("HealthyThresholdCount", h.thresholds.healthy, 2, maxThreshold)
	h.thresholds.unhealthy, errs[3] = p.integer("UnhealthyThresholdCount", h.thresholds.unhealthy, 2, maxThreshold)
	switch err := errors.Join(errs[:]...); {
	case err != nil:
		return h, err
	case p.getOr("HealthCheckEnabled", "true") != "true":
		return h, invalid("Health checks must be enabled for target type 'instance'")
	case !oneOf("TCP", "HTTP", "HTTPS")(h.protocol):
		return h, invalid("The health check protocol '%s' must be TCP, HTTP or HTTPS", h.protocol)
	case !between(1, 65535, trafficPort)(h.port):
		return h, invalid("The health check port '%s' must be a port number or '%s'", h.port, trafficPort)
	case h.timeout > h.interval:
		return h, invalid("Health check timeout '%d' must be smaller than or equal to the interval '%d'", h.timeout, h.interval)
	case h.protocol == "TCP" && (p.has("HealthCheckPath") || p.has("Matcher")):
		return h, invalid("Health check paths and matchers are not supported for TCP health checks")
	case h.protocol == "TCP":
		h.path, h.matcher = "", ""
		return h, nil
	}
	h.path = p.getOr("HealthCheckPath", cmp.Or(h.path, "/"))
	h.matcher = p.getOr("Matcher.HttpCode", cmp.Or(h.matcher, "200-399"))
	if len(h.path) > 1024 || !checkPath.MatchString(h.path) {
		return h, invalid("The health check path '%s' must begin with '/' and have at most 1024 printable ASCII characters, without spaces", h.path)
	}
	if len(statusRanges(h.matcher)) == 0 {
		return h, invalid("The health check matcher '%s' must list codes or ranges between 200 and 599", h.matcher)
	}
	return h, nil
}

// statusRanges parses a matcher such as "200,300-399". It is nil for a bad one.
func statusRanges(matcher string) [][2]int {
	var ranges [][2]int
	for part := range strings.SplitSeq(matcher, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		low, _ := strconv.Atoi(from)
		high, _ := strconv.Atoi(to)
		if low < 200 || high > 599 || low > high {
			return nil
		}
		ranges = append(ranges, [2]int{low, high})
	}
	return ranges
}

func (h healthCheck) accepts(status int) bool {
	for _, r := range statusRanges(h.matcher) {
		if r[0] <= status && status <= r[1] {
			return true
		}
	}
	return false
}

// portFor is the port probed on a target that takes traffic on targetPort.
func (h healthCheck) portFor(targetPort int) int {
	if port, err := strconv.Atoi(h.port); err == nil {
		return port
	}
	return targetPort
}

func (h healthCheck) render() elements {
	rendered := elements{
		text("HealthCheckEnabled", "true"), text("HealthCheckProtocol", h.protocol), text("HealthCheckPort", h.port),
		number("HealthCheckIntervalSeconds", h.interval), number("HealthCheckTimeoutSeconds", h.timeout),
		number("HealthyThresholdCount", h.thresholds.healthy), number("UnhealthyThresholdCount", h.thresholds.unhealthy),
	}
	if h.protocol != "TCP" {
		rendered = append(rendered, text("HealthCheckPath", h.path), parent("Matcher", text("HttpCode", h.matcher)))
	}
	return rendered
}
