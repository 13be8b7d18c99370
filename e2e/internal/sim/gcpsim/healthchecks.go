package gcpsim

import (
	"cmp"
	"regexp"
)

var validPath = regexp.MustCompile(`^/[!-~]*$`)

type healthCheck struct {
	meta
	Type               string     `json:"type"`
	CheckIntervalSec   int        `json:"checkIntervalSec"`
	TimeoutSec         int        `json:"timeoutSec"`
	HealthyThreshold   int        `json:"healthyThreshold"`
	UnhealthyThreshold int        `json:"unhealthyThreshold"`
	HTTP               *httpCheck `json:"httpHealthCheck"`
	LogConfig          *logConfig `json:"logConfig,omitempty"`
}

type httpCheck struct {
	Port              int    `json:"port"`
	PortSpecification string `json:"portSpecification,omitempty"`
	RequestPath       string `json:"requestPath"`
	ProxyHeader       string `json:"proxyHeader"`
}

type logConfig struct {
	Enable bool `json:"enable"`
}

func (*healthCheck) traits(q Quotas) traits {
	return traits{kind: "compute#healthCheck", quota: "HEALTH_CHECKS", limit: q.HealthChecks}
}

func (*healthCheck) uses(resource) bool { return false }

func (h *healthCheck) admit(*request) error {
	if h.Type != "HTTP" || h.HTTP == nil {
		return invalid("type", h.Type, "Only the type HTTP, with an httpHealthCheck, is simulated.")
	}
	h.CheckIntervalSec, h.TimeoutSec = cmp.Or(h.CheckIntervalSec, 5), cmp.Or(h.TimeoutSec, 5)
	h.HealthyThreshold, h.UnhealthyThreshold = cmp.Or(h.HealthyThreshold, 2), cmp.Or(h.UnhealthyThreshold, 2)
	h.HTTP.Port, h.HTTP.RequestPath = cmp.Or(h.HTTP.Port, 80), cmp.Or(h.HTTP.RequestPath, "/")
	h.HTTP.ProxyHeader = cmp.Or(h.HTTP.ProxyHeader, "NONE")
	if !validPath.MatchString(h.HTTP.RequestPath) {
		return invalid("httpHealthCheck.requestPath", h.HTTP.RequestPath, "Must be a path that starts with a slash.")
	}
	return cmp.Or(
		between("checkIntervalSec", h.CheckIntervalSec, 1, 300),
		between("timeoutSec", h.TimeoutSec, 1, h.CheckIntervalSec),
		between("healthyThreshold", h.HealthyThreshold, 1, 10),
		between("unhealthyThreshold", h.UnhealthyThreshold, 1, 10),
		between("httpHealthCheck.port", h.HTTP.Port, 1, maxPort),
		oneOf("httpHealthCheck.portSpecification", h.HTTP.PortSpecification, "", "USE_FIXED_PORT"),
		oneOf("httpHealthCheck.proxyHeader", h.HTTP.ProxyHeader, "NONE"),
	)
}
