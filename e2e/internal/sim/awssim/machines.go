package awssim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

const spotLead = 120 * time.Second

type machine struct {
	id, node, mac string
	// ordinal is the machine's place in the fleet.
	ordinal int
	address netip.Addr
	// ipv6Address is the zero value unless the machine has a primary IPv6 address.
	ipv6Address netip.Addr
	subnet      *subnet
	groups      []*securityGroup
	tags        tags
	running     bool
	// replaced says that a newer machine has this one's address.
	replaced bool
	// reclaimAt is the wall time in the spot notice, if there is one.
	reclaimAt time.Time
	// failingPorts is what SetProbeAnswer was told.
	failingPorts map[int]bool
}

// Placement says how a machine differs from those that Launch starts.
type Placement struct {
	// Zone is ZoneA if empty.
	Zone string
	// SecurityGroups holds the IDs of groups to add to NodeSecurityGroup.
	SecurityGroups []string
	// NoIPv6 leaves out the IPv6 address that Options.IPv6 gives a machine.
	NoIPv6 bool
}

// Launch starts a machine in ZoneA, unless the node has one running.
func (c *Cloud) Launch(node string, address netip.Addr) sim.Machine {
	c.lock()
	defer c.mu.Unlock()
	if m := c.nodes[node]; m != nil && m.running {
		return m.identity()
	}
	return c.launch(node, address, c.nodeSubnet(ZoneA), nil).identity()
}

// LaunchIn starts a machine with the given placement.
func (c *Cloud) LaunchIn(node string, address netip.Addr, placement Placement) (sim.Machine, error) {
	c.lock()
	defer c.mu.Unlock()
	if m := c.nodes[node]; m != nil && m.running {
		return sim.Machine{}, fmt.Errorf("node %q is already running as %s", node, m.id)
	}
	subnet := c.nodeSubnet(cmp.Or(placement.Zone, ZoneA))
	if subnet == nil {
		return sim.Machine{}, fmt.Errorf("node %q: zone %q is not one of %v", node, placement.Zone, zones)
	}
	var extra []*securityGroup
	for _, id := range placement.SecurityGroups {
		group := c.securityGroups[id]
		if group == nil {
			return sim.Machine{}, fmt.Errorf("node %q: security group %q does not exist", node, id)
		}
		extra = append(extra, group)
	}
	m := c.launch(node, address, subnet, extra)
	if placement.NoIPv6 {
		m.ipv6Address = netip.Addr{}
	}
	return m.identity(), nil
}

func (c *Cloud) launch(node string, address netip.Addr, subnet *subnet, extra []*securityGroup) *machine {
	c.stopped = slices.DeleteFunc(c.stopped, func(old *machine) bool {
		old.replaced = old.address == address
		return old.replaced
	})
	n := len(c.machines) + 1
	m := &machine{
		id:           "i-0" + c.newID(16),
		node:         node,
		ordinal:      len(c.fleet),
		mac:          fmt.Sprintf("0e:00:00:00:%02x:%02x", byte(n>>8), byte(n)),
		address:      address,
		subnet:       subnet,
		groups:       slices.Concat(extra, []*securityGroup{c.securityGroups[NodeSecurityGroup]}),
		tags:         tags{"Name": node, clusterTagPrefix + c.options.Cluster: "owned"},
		running:      true,
		failingPorts: map[int]bool{},
	}
	if subnet.ipv6Block.IsValid() {
		bytes := subnet.ipv6Block.Addr().As16()
		bytes[11] = 1
		binary.BigEndian.PutUint32(bytes[12:], uint32(n))
		m.ipv6Address = netip.AddrFrom16(bytes)
	}
	c.machines[m.id], c.nodes[node], c.fleet = m, m, append(c.fleet, m)
	return m
}

func (m *machine) addressIn(f family) netip.Addr {
	if f == ipv6 {
		return m.ipv6Address
	}
	return m.address
}

func (m *machine) identity() sim.Machine {
	return sim.Machine{ProviderID: "aws:///" + m.subnet.zone + "/" + m.id, Region: Region, Zone: m.subnet.zone}
}

// PowerOff implements sim.Cloud.
func (c *Cloud) PowerOff(node string) error {
	return c.changeMachine(node, func(m *machine) {
		if m.running {
			m.running, c.stopped = false, append(c.stopped, m)
		}
	})
}

// Notice implements sim.Cloud. It does not stop the machine when the time is up.
func (c *Cloud) Notice(node string) error {
	return c.changeMachine(node, func(m *machine) {
		if m.reclaimAt.IsZero() {
			m.reclaimAt = time.Now().Add(c.clock.Wall(spotLead))
		}
	})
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
