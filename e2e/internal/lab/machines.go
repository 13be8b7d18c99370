package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/lameduck-lb/lameduck/e2e/internal/child"
	"github.com/lameduck-lb/lameduck/e2e/internal/controlplane"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

const rpcService = "Lab"

// Facts are what only the supervisor knows. The type is exported for net/rpc.
type Facts struct {
	// ClientNamespaceFD is the supervisor's handle on the client's network.
	ClientNamespaceFD int
	Access            sim.Access
}

// machines is the supervisor's side of the socket. Its methods have the form
// that net/rpc asks for.
type machines struct {
	record
	cloud sim.Cloud
	api   *cloudAPI
	plane *controlplane.ControlPlane
	facts Facts

	mu       sync.Mutex
	launched nodeNumber
	running  map[string]machine
}

type machine struct {
	number nodeNumber
	init   *child.Process
}

func (m *machines) Facts(_ struct{}, facts *Facts) error {
	*facts = m.facts
	return nil
}

func (m *machines) Cloud(_ struct{}, report *sim.Report) error {
	*report = m.cloud.Report()
	return nil
}

func (m *machines) StopAPIServer(_ string, _ *struct{}) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.plane.StopAPIServer()
	return nil
}

// StartAPIServer forks from the control plane's cgroup, for the server to inherit.
func (m *machines) StartAPIServer(_ string, _ *struct{}) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.Cgroups.Child(controlPlaneCgroup).Join(); err != nil {
		return err
	}
	if err := errors.Join(m.plane.StartAPIServer(), m.Cgroups.Child(cloudCgroup).Join()); err != nil {
		return err
	}
	return m.plane.WaitUntilReady(context.Background())
}

// Launch starts the next node, and does not wait for it to boot.
func (m *machines) Launch(noPodNetwork bool, number *int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.launched == maxNodes {
		return fmt.Errorf("this lab has started its %d nodes: start a new lab", maxNodes)
	}
	m.launched++
	n := m.launched
	if err := m.Cgroups.Child(n.name()).Create(nodeWeight); err != nil {
		return err
	}
	cmd := m.command(nodeRole)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET |
		syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC}
	orders, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer orders.Close()
	process, err := child.Start(cmd, m.dir().log(n.name()))
	if err != nil {
		return err
	}
	if err := connectNode(n, process.Pid(), noPodNetwork); err != nil {
		return err
	}
	m.running[n.name()], *number = machine{n, process}, int(n)
	return json.NewEncoder(orders).Encode(nodeOrders{Number: n, Machine: m.cloud.Launch(n.name(), n.address()), NoPodNetwork: noPodNetwork})
}

// Check fails unless the node is running.
func (m *machines) Check(node string, _ *struct{}) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	found, err := m.find(node)
	if err != nil {
		return err
	}
	return found.init.Err()
}

// InitPid is the node's first process, as the supervisor numbers it.
func (m *machines) InitPid(node string, pid *int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	found, err := m.find(node)
	if err == nil {
		*pid = found.init.Pid()
	}
	return err
}

// PowerOff cuts the link first, so that no FIN or RST leaves the node.
func (m *machines) PowerOff(node string, _ *struct{}) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	found, err := m.find(node)
	if err != nil {
		return err
	}
	if err := disconnectNode(found.number); err != nil {
		return fmt.Errorf("cutting the link of %s: %w", node, err)
	}
	found.init.Kill()
	delete(m.running, node)
	return m.cloud.PowerOff(node)
}

func (m *machines) Notice(node string, _ *struct{}) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, err := m.find(node); err != nil {
		return err
	}
	return m.cloud.Notice(node)
}

// LoadImage loads an archive on the running nodes, and keeps it for later ones.
func (m *machines) LoadImage(archive string, _ *struct{}) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var imports errgroup.Group
	for _, found := range m.running {
		imports.Go(func() error {
			return importImage(m.Tools, fmt.Sprintf("/proc/%d/root%s", found.init.Pid(), containerdSocket), archive)
		})
	}
	if err := imports.Wait(); err != nil {
		return err
	}
	kept, err := os.ReadDir(m.dir().images())
	if err != nil {
		return err
	}
	return os.Rename(archive, m.dir().image(len(kept)))
}

func (m *machines) find(node string) (machine, error) {
	found, ok := m.running[node]
	if !ok {
		return machine{}, fmt.Errorf("no node called %q is running: choose from %s",
			node, strings.Join(slices.Sorted(maps.Keys(m.running)), ", "))
	}
	return found, nil
}
