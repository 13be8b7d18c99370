// Package haproxy is a site with no cloud: a real HAProxy in front of every
// machine, and the script with which an operator keeps its configuration current.
//
// It never reads a Node, so only probes take one out.
package haproxy

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

// Options say where HAProxy runs.
type Options struct {
	// Program is the path of haproxy, and Log of the file for its output.
	Program, Log string
	// Dir gets its configuration and its stats socket.
	Dir string
	// Kubeconfig must exist by the time of Run.
	Kubeconfig string
	// Addresses supplies one address for each Service.
	Addresses netip.Prefix
}

// Site implements sim.Cloud.
type Site struct {
	options Options

	mu       sync.Mutex
	daemon   daemon
	launched []machine
	// balancers and machines are what HAProxy is configured with.
	balancers []balancer
	machines  []machine
	// broken ends Run, since Report cannot return an error.
	broken error
}

// New returns a site with no machines.
func New(options Options) *Site {
	return &Site{options: options, daemon: daemon{program: options.Program, log: options.Log, files: files(options.Dir)}}
}

// ServeHTTP refuses everything: there is no API.
func (*Site) ServeHTTP(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }

// Metadata refuses everything too.
func (*Site) Metadata() http.Handler { return http.NotFoundHandler() }

// Access has no way in, only what drain-only mode must be told.
func (*Site) Access(string) sim.Access { return sim.Access{ProbeReaction: probeReaction} }

// Launch adds the machine to every backend. It has no provider ID and no zone.
func (s *Site) Launch(node string, address netip.Addr) sim.Machine {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.launched = slices.DeleteFunc(slices.Clone(s.launched), func(m machine) bool { return m.node == node })
	s.launched = append(s.launched, machine{node, address})
	return sim.Machine{}
}

// PowerOff leaves the machine in the backends, to fail its probes.
func (*Site) PowerOff(string) error { return nil }

// Notice always fails.
func (*Site) Notice(node string) error {
	return fmt.Errorf("%s is in no cloud, so nothing can serve it a spot notice: start the lab with another --cloud", node)
}

// Report reads the targets' states from HAProxy.
func (s *Site) Report() sim.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	report := sim.Report{LoadBalancers: []sim.LoadBalancer{}}
	if len(s.balancers) == 0 {
		return report
	}
	states, err := s.daemon.states()
	if err != nil {
		s.broken = errors.Join(s.broken, fmt.Errorf("reading HAProxy's statistics: %w", err))
		return report
	}
	for _, b := range s.balancers {
		listed := sim.LoadBalancer{
			Service: b.service, Address: b.address.String(),
			Probe: sim.Probe{Port: int(b.probePort), Path: probePath}, Targets: []sim.Target{},
		}
		for _, m := range s.machines {
			worst := sim.Healthy
			for _, p := range b.proxies {
				if state := states[server{p.name, m.node}]; state != sim.Healthy && worst != sim.Unhealthy {
					worst = state
				}
			}
			listed.Targets = append(listed.Targets, sim.Target{Node: m.node, State: worst})
		}
		report.LoadBalancers = append(report.LoadBalancers, listed)
	}
	return report
}
