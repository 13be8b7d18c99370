package azuresim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

var zones = []string{"1", "2", "3"}

type machine struct {
	// name is the VM's, which in a scale set is not the node's.
	node, name    string
	identity      sim.Machine
	address, ipv6 netip.Addr
	standalone    bool
	running       bool
	// failingPorts is what SetProbeAnswer was told.
	failingPorts map[int]bool
}

// Placement says how a machine differs from those that Launch starts.
type Placement struct {
	// Zone is 1, 2 or 3, and 1 if empty.
	Zone string
	// Standalone makes a VM that is named after the node and not in ScaleSet.
	Standalone bool
	// IPv6 is a second address.
	IPv6 netip.Addr
}

// Launch starts a machine of ScaleSet in zone 1, unless the node has one running.
func (c *Cloud) Launch(node string, address netip.Addr) sim.Machine {
	c.lock()
	defer c.mu.Unlock()
	if m := c.nodes[node]; m != nil && m.running {
		return m.identity
	}
	return c.launch(node, address, Placement{})
}

// LaunchIn starts a machine with the given placement.
func (c *Cloud) LaunchIn(node string, address netip.Addr, placement Placement) (sim.Machine, error) {
	c.lock()
	defer c.mu.Unlock()
	if m := c.nodes[node]; m != nil && m.running {
		return sim.Machine{}, fmt.Errorf("node %q is already running as %s", node, m.name)
	}
	if placement.Zone != "" && !slices.Contains(zones, placement.Zone) {
		return sim.Machine{}, fmt.Errorf("node %q: zone %q is not one of %v", node, placement.Zone, zones)
	}
	return c.launch(node, address, placement), nil
}

func (c *Cloud) launch(node string, address netip.Addr, placement Placement) sim.Machine {
	name, path := fmt.Sprintf("%s_%d", ScaleSet, c.launches), fmt.Sprintf("virtualMachineScaleSets/%s/virtualMachines/%d", ScaleSet, c.launches)
	if placement.Standalone {
		name, path = node, "virtualMachines/"+node
	}
	c.launches++
	m := &machine{
		node: node, name: name, address: address, ipv6: placement.IPv6, standalone: placement.Standalone, running: true, failingPorts: map[int]bool{},
		identity: sim.Machine{
			// The vendor's node controller writes the group in lower case.
			ProviderID: "azure:///subscriptions/" + Subscription + "/resourceGroups/" + strings.ToLower(ResourceGroup) + "/providers/Microsoft.Compute/" + path,
			Region:     Location,
			Zone:       Location + "-" + cmp.Or(placement.Zone, zones[0]),
		},
	}
	c.nodes[node], c.machines[address] = m, m
	if m.ipv6.IsValid() {
		c.machines[m.ipv6] = m
	}
	return m.identity
}

// PowerOff implements sim.Cloud.
func (c *Cloud) PowerOff(node string) error {
	return c.changeMachine(node, func(m *machine) { m.running = false })
}

// SetProbeAnswer decides whether a node answers probes of a port with 200 or
// 503 in an account with no Network. It panics if the node was never launched.
func (c *Cloud) SetProbeAnswer(node string, port int, ok bool) {
	if err := c.changeMachine(node, func(m *machine) { m.failingPorts[port] = !ok }); err != nil {
		panic(err)
	}
}

func (c *Cloud) changeMachine(node string, change func(*machine)) error {
	c.lock()
	defer c.mu.Unlock()
	m := c.nodes[node]
	if m == nil {
		return fmt.Errorf("node %q has no machine", node)
	}
	change(m)
	return nil
}
