package gcpsim

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

const running = "RUNNING"

type machine struct {
	meta
	Status string `json:"status"`
	Tags   struct {
		Items []string `json:"items,omitempty"`
	} `json:"tags"`
	NetworkInterfaces [1]networkInterface `json:"networkInterfaces"`

	address, ipv6 netip.Addr
	preempted     bool
	// failingPorts is what SetProbeAnswer was told.
	failingPorts map[int]bool
}

type networkInterface struct {
	Name              string             `json:"name"`
	Network           string             `json:"network"`
	Subnetwork        string             `json:"subnetwork"`
	NetworkIP         netip.Addr         `json:"networkIP"`
	StackType         string             `json:"stackType"`
	IPv6AccessType    string             `json:"ipv6AccessType,omitempty"`
	IPv6Address       string             `json:"ipv6Address,omitempty"`
	IPv6AccessConfigs []ipv6AccessConfig `json:"ipv6AccessConfigs,omitempty"`
}

type ipv6AccessConfig struct {
	Type         string `json:"type"`
	ExternalIPv6 string `json:"externalIpv6"`
}

// Placement says how a machine differs from those that Launch starts.
type Placement struct {
	// Zone is ZoneA if empty.
	Zone string
	// Subnet is that of Options if empty, and then the machine is dual-stack if
	// the subnet is.
	Subnet string
	// DualStack needs a subnet with IPv6.
	DualStack bool
	// Tags are the network tags. Nil means NodeTag.
	Tags []string
}

// Launch starts a machine in ZoneA, unless the node has one running. The machine
// has the node's name, so a new one has the provider ID of the one it replaces.
// It panics if Options.Subnet does not exist.
func (c *Cloud) Launch(node string, address netip.Addr) sim.Machine {
	c.lock()
	defer c.mu.Unlock()
	if m := c.machines[node]; m == nil || m.Status != running {
		if err := c.launch(node, address, Placement{}); err != nil {
			panic(err)
		}
	}
	return c.machines[node].identity()
}

// LaunchIn starts a machine with the given placement.
func (c *Cloud) LaunchIn(node string, address netip.Addr, placement Placement) (sim.Machine, error) {
	c.lock()
	defer c.mu.Unlock()
	if m := c.machines[node]; m != nil && m.Status == running {
		return sim.Machine{}, fmt.Errorf("node %q is already running", node)
	}
	if err := c.launch(node, address, placement); err != nil {
		return sim.Machine{}, err
	}
	return c.machines[node].identity(), nil
}

func (c *Cloud) launch(node string, address netip.Addr, placement Placement) error {
	zone, subnetName := cmp.Or(placement.Zone, ZoneA), cmp.Or(placement.Subnet, c.options.Subnet)
	s := find[*subnet](c, c.subnetLink(subnetName))
	switch {
	case !slices.Contains(zones, zone):
		return fmt.Errorf("node %q: zone %q is not one of %v", node, zone, zones)
	case s == nil:
		return fmt.Errorf("node %q: subnet %q does not exist", node, subnetName)
	case placement.DualStack && s.IPv6AccessType == "":
		return fmt.Errorf("node %q: subnet %q has no IPv6 range", node, subnetName)
	}
	if old := c.machines[node]; old != nil {
		c.terminate(old)
	}
	m := &machine{Status: running, address: address, failingPorts: map[int]bool{}}
	if m.Tags.Items = slices.Clone(placement.Tags); placement.Tags == nil {
		m.Tags.Items = []string{NodeTag}
	}
	nic := &m.NetworkInterfaces[0]
	*nic = networkInterface{Name: "nic0", Network: s.Network, Subnetwork: s.SelfLink, NetworkIP: address, StackType: "IPV4_ONLY"}
	if placement.DualStack || placement.Subnet == "" && s.IPv6AccessType != "" {
		m.ipv6 = c.allocateRange(s)
		nic.StackType, nic.IPv6AccessType = s.StackType, s.IPv6AccessType
		if s.IPv6AccessType == internal {
			nic.IPv6Address = spell(m.ipv6)
		} else {
			nic.IPv6AccessConfigs = []ipv6AccessConfig{{"DIRECT_IPV6", spell(m.ipv6)}}
		}
	}
	c.add(m, "compute#instance", zoneLink(zone)+"/instances/"+node)
	c.machines[node] = m
	return nil
}

func (m *machine) identity() sim.Machine {
	zone := path.Base(m.Zone)
	return sim.Machine{ProviderID: "gce://" + Project + "/" + zone + "/" + m.Name, Region: Region, Zone: zone, GuestRoutes: true}
}

// PowerOff implements sim.Cloud. The machine stays in its endpoint groups.
func (c *Cloud) PowerOff(node string) error {
	return c.changeMachine(node, func(m *machine) { m.Status = "TERMINATED" })
}

// Terminate deletes the node's machine, which takes it out of its endpoint groups.
func (c *Cloud) Terminate(node string) error { return c.changeMachine(node, c.terminate) }

func (c *Cloud) terminate(m *machine) {
	c.remove(m)
	delete(c.machines, m.Name)
	for _, g := range all[*endpointGroup](c) {
		delete(g.endpoints, m.Name)
	}
	c.relink(c.now, func(frontend) bool { return true })
}

// Notice implements sim.Cloud. It never stops the machine.
func (c *Cloud) Notice(node string) error {
	return c.changeMachine(node, func(m *machine) { m.preempted = true })
}

// SetProbeAnswer decides whether a node answers probes of a port with 200 and
// weight 1, or with 503 and weight 0, in a project with no Network. It panics if
// the node has no machine.
func (c *Cloud) SetProbeAnswer(node string, port int, ok bool) {
	if err := c.changeMachine(node, func(m *machine) { m.failingPorts[port] = !ok }); err != nil {
		panic(err)
	}
}

func (c *Cloud) changeMachine(node string, change func(*machine)) error {
	c.lock()
	defer c.mu.Unlock()
	m := c.machines[node]
	if m == nil {
		return fmt.Errorf("node %q has no machine", node)
	}
	change(m)
	c.reaim(m)
	return nil
}
