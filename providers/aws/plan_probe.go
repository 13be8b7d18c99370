package aws

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	minProbeInterval    = 5 * time.Second
	maxProbeInterval    = 300 * time.Second
	defaultProbeTimeout = 4 * time.Second
	minThreshold        = 2
	maxThreshold        = 10
	maxProbePath        = 1024
)

func (p *planner) readProbe() {
	readProbeSetting(p, &p.Probe.Interval, annotation.AWSProbeInterval, annotation.ProbeInterval)
	readProbeSetting(p, &p.Probe.HealthyThreshold, annotation.AWSHealthyThreshold, annotation.ProbeHealthyThreshold)
	readProbeSetting(p, &p.Probe.UnhealthyThreshold, annotation.AWSUnhealthyThreshold, annotation.ProbeUnhealthyThreshold)
	p.Probe = completeProbe(p.Probe, &p.mistakes)

	timeout, _ := annotation.AWSProbeTimeout.In(p.Reader)
	p.probeTimeout = min(cmp.Or(timeout, defaultProbeTimeout), p.Probe.Interval)
	if timeout > p.probeTimeout {
		p.Warn(annotation.AWSProbeTimeout.Name, fmt.Sprintf("AWS allows no more than the interval, so it is %v", p.probeTimeout))
	}

	keep := func(key annotation.Key[string], ours string) {
		if theirs, found := key.In(p.Reader); found && !strings.EqualFold(theirs, ours) {
			p.Warn(key.Name, fmt.Sprintf("%.60q is not applied, since it could fail every node or hide that one is leaving: "+
				"the probe stays HTTP on port %d at %s", theirs, p.Probe.Port, p.Probe.Path))
		}
	}
	keep(annotation.AWSProbeProtocol, "HTTP")
	keep(annotation.AWSProbePort, strconv.Itoa(int(p.Probe.Port)))
	keep(annotation.AWSProbePath, p.Probe.Path)
}

// readProbeSetting lets the vendor's annotation replace the cluster's default, but not our own annotation.
func readProbeSetting[T int32 | time.Duration](p *planner, setting *T, vendors, ours annotation.Key[T]) {
	value, _ := vendors.In(p.Reader)
	if _, overruled := ours.Of(p.Annotations); !overruled {
		*setting = cmp.Or(value, *setting)
	} else if value != 0 && value != *setting {
		p.Warn(vendors.Name, "it has no effect beside "+ours.Name)
	}
}

func completeProbe(probe healthprobe.Probe, mistakes *providers.Mistakes) healthprobe.Probe {
	probe.Interval = cmp.Or(probe.Interval, minProbeInterval)
	probe.HealthyThreshold = cmp.Or(probe.HealthyThreshold, minThreshold)
	probe.UnhealthyThreshold = cmp.Or(probe.UnhealthyThreshold, minThreshold)
	probe.Path = cmp.Or(probe.Path, healthprobe.DefaultPath)

	check := func(ok bool, setting, allowed string) {
		if !ok {
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf("the probe %s, but AWS allows %s", setting, allowed))
		}
	}
	thresholds := fmt.Sprintf("%d to %d", minThreshold, maxThreshold)
	check(probe.Port >= 1 && probe.Port <= 65535, fmt.Sprintf("port is %d", probe.Port), "1 to 65535")
	check(probe.Path[0] == '/' && len(probe.Path) <= maxProbePath && !strings.ContainsFunc(probe.Path, func(r rune) bool { return r <= ' ' || r > '~' }),
		fmt.Sprintf("path is %.60q", probe.Path), fmt.Sprintf("up to %d ASCII characters that start with / and hold no space", maxProbePath))
	check(probe.Interval >= minProbeInterval && probe.Interval <= maxProbeInterval && probe.Interval%time.Second == 0,
		fmt.Sprintf("interval is %v", probe.Interval), fmt.Sprintf("whole seconds from %ds to %ds", seconds(minProbeInterval), seconds(maxProbeInterval)))
	check(probe.HealthyThreshold >= minThreshold && probe.HealthyThreshold <= maxThreshold,
		fmt.Sprintf("healthy threshold is %d", probe.HealthyThreshold), thresholds)
	check(probe.UnhealthyThreshold >= minThreshold && probe.UnhealthyThreshold <= maxThreshold,
		fmt.Sprintf("unhealthy threshold is %d", probe.UnhealthyThreshold), thresholds)
	return probe
}
