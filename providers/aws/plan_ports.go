package aws

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

const maxListeners = 50

type listener struct {
	protocol       elbtypes.ProtocolEnum
	port, nodePort int32
}

func (l listener) carriesUDP() bool { return slices.Contains(ipProtocols(l.protocol), udp) }

func (l listener) isTLS() bool { return l.protocol == elbtypes.ProtocolEnumTls }

// tlsSettings are the same for all of a balancer's TLS listeners.
type tlsSettings struct {
	// certificates starts with the default one.
	certificates []string
	policy       string
	toPods       bool
}

// groupKind is what cannot change in a target group.
type groupKind struct {
	protocol elbtypes.ProtocolEnum
	nodePort int32
	ipv6     bool
}

func (d *design) groupKind(l listener) groupKind {
	kind := groupKind{protocol: l.protocol, nodePort: l.nodePort, ipv6: d.ipv6Targets}
	if l.isTLS() && !d.tls.toPods {
		kind.protocol = elbtypes.ProtocolEnumTcp
	}
	return kind
}

func (p *planner) readListeners() {
	p.listeners = listenersFor(p.Ports, &p.mistakes)
	for _, l := range p.listeners {
		if l.protocol == elbtypes.ProtocolEnumTcpUdp {
			p.warn("port %d carries both TCP and UDP, so AWS may reset its connections to a node that fails its probe", l.port)
		}
	}
}

func listenersFor(ports []providers.Port, mistakes *providers.Mistakes) []listener {
	byPort := map[int32]listener{}
	for _, port := range ports {
		l := listener{protocol: elbtypes.ProtocolEnum(port.Protocol), port: port.Port, nodePort: port.NodePort}
		twin, shared := byPort[port.Port]
		switch {
		case port.Protocol != corev1.ProtocolTCP && port.Protocol != corev1.ProtocolUDP:
			mistakes.Add(providers.ReasonUnsupportedProtocol, fmt.Sprintf("port %d is %s: use TCP or UDP", port.Port, port.Protocol))
		case port.NodePort == 0:
			mistakes.Add(providers.ReasonNoNodePorts, fmt.Sprintf("port %d has no nodePort: set one", port.Port))
		case shared && twin.nodePort != l.nodePort:
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(
				"spec.ports has port %d twice, with nodePorts %d and %d, but AWS sends a port's TCP and UDP to one place: give both the same nodePort",
				l.port, twin.nodePort, l.nodePort))
		case shared && twin.protocol != l.protocol:
			l.protocol = elbtypes.ProtocolEnumTcpUdp
		}
		byPort[l.port] = l
	}
	if len(byPort) == 0 || len(byPort) > maxListeners {
		mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf(
			"spec.ports has %d port numbers, but a Network Load Balancer takes 1 to %d: use one Service for each %[2]d", len(byPort), maxListeners))
	}
	return slices.SortedFunc(maps.Values(byPort), func(a, b listener) int { return cmp.Compare(a.port, b.port) })
}

// portsCalled returns the ports that have that name or number.
func portsCalled(ports []providers.Port, name string) []providers.Port {
	return slices.DeleteFunc(slices.Clone(ports), func(port providers.Port) bool {
		return !strings.EqualFold(port.Name, name) && strconv.Itoa(int(port.Port)) != name
	})
}

func (p *planner) readTLS() {
	certificates, _ := annotation.AWSCertificates.In(p.Reader)
	backend, _ := annotation.AWSBackendProtocol.In(p.Reader)
	backend = strings.ToLower(backend)
	if len(certificates) == 0 {
		needsCertificate := func(given bool, name string) {
			if given {
				p.Warn(name, "it has no effect without "+annotation.AWSCertificates.Name)
			}
		}
		needsCertificate(annotation.AWSTLSPorts.IsSet(p.Reader), annotation.AWSTLSPorts.Name)
		needsCertificate(annotation.AWSTLSPolicy.IsSet(p.Reader), annotation.AWSTLSPolicy.Name)
		needsCertificate(backend != "tcp", annotation.AWSBackendProtocol.Name)
		return
	}

	names, _ := annotation.AWSTLSPorts.In(p.Reader)
	policy, _ := annotation.AWSTLSPolicy.In(p.Reader)
	p.tls = tlsSettings{certificates: certificates, policy: policy}
	switch backend {
	case "tcp":
	case "ssl", "tls", "https":
		p.tls.toPods = true
	case "http":
		p.Warn(annotation.AWSBackendProtocol.Name, `"http" acts as "tcp": a Network Load Balancer adds no X-Forwarded headers`)
	default:
		p.Refuse(annotation.AWSBackendProtocol.Name, fmt.Sprintf(`%.60q does not say whether the pods speak TLS: write "tcp" or "ssl"`, backend))
	}
	for _, name := range names {
		p.terminateTLS(name)
	}
}

// terminateTLS refuses a name that it cannot place, which would leave a port unencrypted.
func (p *planner) terminateTLS(name string) {
	ports := p.Ports
	if name != "*" {
		ports = portsCalled(ports, name)
	}
	placed := false
	for i, l := range p.listeners {
		if !slices.ContainsFunc(ports, func(port providers.Port) bool { return port.Port == l.port && port.Protocol == corev1.ProtocolTCP }) {
			continue
		}
		if placed = true; l.carriesUDP() {
			p.Refuse(annotation.AWSCertificates.Name, fmt.Sprintf("port %d also carries UDP, and so cannot take TLS: leave it out of %s", l.port, annotation.AWSTLSPorts.Name))
		} else {
			p.listeners[i].protocol = elbtypes.ProtocolEnumTls
		}
	}
	if !placed {
		p.Refuse(annotation.AWSTLSPorts.Name, fmt.Sprintf("%.60q is none of the Service's TCP ports: give their names or numbers", name))
	}
}

func (p *planner) readIdleTimeout() {
	p.idleTimeout, _ = annotation.AWSIdleTimeout.In(p.Reader)
	if p.idleTimeout != 0 && !slices.ContainsFunc(p.listeners, listener.hasIdleTimeout) {
		p.Warn(annotation.AWSIdleTimeout.Name, "it has no effect, since AWS fixes the idle timeout of TLS and UDP ports")
	}
}

func (l listener) hasIdleTimeout() bool {
	return l.protocol == elbtypes.ProtocolEnumTcp || l.protocol == elbtypes.ProtocolEnumTcpUdp
}
