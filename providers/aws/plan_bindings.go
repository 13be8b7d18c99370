package aws

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

// portBinding is a binding and the Service's ports that it carries.
type portBinding struct {
	binding
	ports []providers.Port
}

func (p *planner) readBindings() {
	name := annotation.AWSTargetGroups.Name
	entries, _ := annotation.AWSTargetGroups.In(p.Reader)
	for _, entry := range entries {
		ports := p.Ports
		if entry.Port != "" {
			ports = portsCalled(ports, entry.Port)
		}
		if len(ports) == 0 {
			p.Refuse(name, fmt.Sprintf("%.60q is none of the Service's ports: give their names or numbers", entry.Port))
			continue
		}
		nodePort := ports[0].NodePort
		i := slices.IndexFunc(p.bindings, func(b portBinding) bool { return b.arn == entry.ARN })
		switch {
		case slices.ContainsFunc(ports, func(port providers.Port) bool { return port.NodePort != nodePort }):
			p.Refuse(name, fmt.Sprintf("%s could be for more than one port: write the port's name and = before it", entry.ARN))
		case nodePort == 0:
			p.mistakes.Add(providers.ReasonNoNodePorts, fmt.Sprintf("port %d has no nodePort: set one", ports[0].Port))
		case i < 0:
			p.bindings = append(p.bindings, portBinding{binding{entry.ARN, nodePort}, slices.Clone(ports)})
		case p.bindings[i].nodePort == nodePort:
			p.bindings[i].ports = append(p.bindings[i].ports, ports...)
		default:
			p.Refuse(name, fmt.Sprintf("%s is given for two ports: use a target group for each", entry.ARN))
		}
	}
}

// checkBoundService deals with all that would shape a balancer, since none is built.
func (p *planner) checkBoundService() {
	name := annotation.AWSTargetGroups.Name
	p.Probe = completeProbe(p.Probe, &p.mistakes)
	if !p.admitsEveryone() {
		p.Refuse(name, "the Service's source ranges cannot hold on your own balancer: move them to its security group")
	}
	if p.RequestedIP != "" {
		p.warn("spec.loadBalancerIP has no effect beside annotation %s", name)
	}
	for _, port := range p.Ports {
		if !slices.ContainsFunc(p.bindings, func(b portBinding) bool { return slices.Contains(b.ports, port) }) {
			p.Warn(name, fmt.Sprintf("%s port %d has no target group, and so gets no traffic", port.Protocol, port.Port))
		}
	}
	for _, key := range []annotation.Key[[]string]{annotation.AWSSecurityGroups, annotation.AWSCertificates} {
		if _, found := key.In(p.Reader); found {
			p.Refuse(key.Name, "it cannot hold on your own balancer: set it there, and remove it here")
		}
	}

	honoured := []string{annotation.AWSInternal.Name, annotation.AWSScheme.Name, annotation.AWSType.Name, annotation.AWSTargetType.Name, annotation.AWSNodeLabels.Name}
	var idle []string
	for _, key := range slices.Sorted(maps.Keys(p.Annotations)) {
		if suffix, isVendors := strings.CutPrefix(key, annotation.AWSPrefix); isVendors && p.Annotations[key] != "" && !slices.Contains(honoured, key) {
			idle = append(idle, suffix)
		}
	}
	if len(idle) > 0 {
		p.Warn(name, fmt.Sprintf("your balancer is never changed, so these %s* annotations have no effect: %.400s", annotation.AWSPrefix, strings.Join(idle, ", ")))
	}
}

// boundGroupWarnings says where a group of the user's would make a drain lose or delay something.
func (d *design) boundGroupWarnings(g targetGroup, delays propagation) (warnings []string) {
	warn := func(format string, args ...any) {
		warnings = append(warnings, "target group "+g.name+" "+fmt.Sprintf(format, args...))
	}
	deregistered, unhealthy := d.drainingTimes(delays)
	if !g.check.hears(d.Probe.Port) {
		warn("does not see a node fail Lameduck's probe, so drains wait for deregistration: probe with HTTP on port %d at %s, and accept 200-399", d.Probe.Port, d.Probe.Path)
	}
	switch {
	case g.resetsUnhealthy() && slices.Contains(ipProtocols(g.protocol), udp):
		warn("carries both TCP and UDP, so AWS may reset its connections to a node that fails its probe, and drains wait for deregistration")
	case g.resetsUnhealthy():
		warn("resets the connections of a node that fails its probe, so drains wait for deregistration: set %s=false and %s=%d",
			attributeResetUnhealthy, attributeUnhealthyDraining, seconds(unhealthy))
	case g.attributes[attributeResetUnhealthy] == "false" && g.attributes.isBelow(attributeUnhealthyDraining, unhealthy):
		warn("may reset a leaving node's connections before its drain ends: set %s=%d", attributeUnhealthyDraining, seconds(unhealthy))
	}
	if g.attributes.isBelow(attributeDeregistrationDelay, deregistered) {
		warn("may reset a leaving node's connections before its drain ends: set %s=%d", attributeDeregistrationDelay, seconds(deregistered))
	}
	return warnings
}
