package haproxy

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// ProxyAnnotation set to "true" puts a PROXY v1 header on a Service's connections and probes.
	ProxyAnnotation = "lameduck.dev/proxy-protocol"

	probePath = "/healthz"
	// kubeProxyPort is where kube-proxy answers for the node as a whole.
	kubeProxyPort = 10256
	// probeReaction covers two probes, each 3 s after the last one ended, with
	// 1 s to connect and 1 s to answer.
	probeReaction = 10 * time.Second
)

// A retry or a redispatch would hide a lost connection.
const preamble = `global
  maxconn 2000
  nbthread 1
  stats socket %q mode 600 level admin expose-fd listeners
  server-state-file %q

defaults
  mode tcp
  balance roundrobin
  retries 0
  no option redispatch
  timeout connect 1s
  timeout check 1s
  timeout client 1h
  timeout server 1h
  load-server-state-from-file global
  default-server inter 3s fall 2 rise 1
`

type machine struct {
	node    string
	address netip.Addr
}

// balancer is what HAProxy does for one Service.
type balancer struct {
	// service is namespace/name.
	service   string
	address   netip.Addr
	probePort int32
	proxies   []proxy
	sendProxy bool
}

// proxy is the frontend and the backend of one of a Service's ports.
type proxy struct {
	name           string
	port, nodePort int32
}

// balancerFor gives no proxies for a Service that HAProxy cannot serve.
func balancerFor(service *corev1.Service) balancer {
	b := balancer{service: service.Namespace + "/" + service.Name, probePort: kubeProxyPort}
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return b
	}
	b.sendProxy = service.Annotations[ProxyAnnotation] == "true"
	if service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		b.probePort = service.Spec.HealthCheckNodePort
	}
	for _, port := range service.Spec.Ports {
		if port.Protocol == corev1.ProtocolTCP && port.NodePort != 0 {
			// Saved state overrides the configured ports, so new ports need a new name.
			name := fmt.Sprintf("%s_%s_%d_%d", service.Namespace, service.Name, port.NodePort, b.probePort)
			b.proxies = append(b.proxies, proxy{name: name, port: port.Port, nodePort: port.NodePort})
		}
	}
	return b
}

func configFor(dir files, balancers []balancer, machines []machine) string {
	var text strings.Builder
	fmt.Fprintf(&text, preamble, dir.socket(), dir.state())
	for _, b := range balancers {
		header := ""
		if b.sendProxy {
			header = " send-proxy check-send-proxy"
		}
		for _, p := range b.proxies {
			fmt.Fprintf(&text, "\nlisten %s\n  bind %s:%d\n  option httpchk GET %s\n", p.name, b.address, p.port, probePath)
			for _, m := range machines {
				fmt.Fprintf(&text, "  server %s %s:%d check port %d%s\n", m.node, m.address, p.nodePort, b.probePort, header)
			}
		}
	}
	return text.String()
}

// stateFor returns the state file for a reload, given the answer to "show
// servers state". A new server starts down: left alone, HAProxy would send it
// traffic before its first probe.
func stateFor(saved string, balancers []balancer, machines []machine) string {
	const (
		version = "1\n"
		// Stopped, with weight 1 and a check that is enabled but has not run.
		unprobed = "0 %s 0 %s %s 0 0 1 1 0 1 0 0 6 0 0 0 - %d -\n"
	)
	known := map[server]string{}
	for line := range strings.Lines(saved) {
		if fields := strings.Fields(line); len(fields) > 3 {
			known[server{proxy: fields[1], node: fields[3]}] = line
		}
	}
	var text strings.Builder
	text.WriteString(version)
	for _, b := range balancers {
		for _, p := range b.proxies {
			for _, m := range machines {
				line, found := known[server{p.name, m.node}]
				if !found {
					line = fmt.Sprintf(unprobed, p.name, m.node, m.address, p.nodePort)
				}
				text.WriteString(line)
			}
		}
	}
	return text.String()
}
