package gcp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

const (
	namesPerFilter = 50
	machineLife    = time.Hour
	// absenceLife lets all Services share one lookup of a machine that has gone.
	absenceLife = 2 * time.Second
)

// machines knows each instance's subnet, which decides its endpoint group. All Services share it.
type machines struct {
	cloud *cloud
	// turn is held while asking, so that a new node is looked up once.
	turn pace.Mutex

	mu    sync.Mutex
	known map[providers.Instance]machine
}

// machine has either a subnet or the reason why it cannot be a target.
type machine struct {
	subnet  string
	err     error
	expires time.Time
}

func (m *machines) forget(instance providers.Instance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.known, instance)
}

// recall moves what is known into found, and returns the rest by zone.
func (m *machines) recall(instances []providers.Instance, found map[providers.Instance]machine) map[string][]providers.Instance {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, unknown := time.Now(), map[string][]providers.Instance{}
	maps.DeleteFunc(m.known, func(_ providers.Instance, known machine) bool { return now.After(known.expires) })
	for _, instance := range instances {
		if known, ok := m.known[instance]; ok {
			found[instance] = known
		} else {
			unknown[zoneOf(instance)] = append(unknown[zoneOf(instance)], instance)
		}
	}
	return unknown
}

func (m *machines) find(ctx context.Context, instances []providers.Instance) (map[providers.Instance]machine, error) {
	found := map[providers.Instance]machine{}
	if len(m.recall(instances, found)) == 0 {
		return found, nil
	}
	return found, m.turn.With(ctx, func() error {
		for zone, unknown := range m.recall(instances, found) {
			for batch := range slices.Chunk(unknown, namesPerFilter) {
				read := m.read(ctx, zone, batch)
				maps.Copy(found, read)
				m.mu.Lock()
				maps.Copy(m.known, read)
				m.mu.Unlock()
			}
		}
		return nil
	})
}

func (m *machines) read(ctx context.Context, zone string, instances []providers.Instance) map[providers.Instance]machine {
	c, names := m.cloud, make([]string, len(instances))
	for i, instance := range instances {
		names[i] = nameIn(string(instance))
	}
	listed, err := byName(list(ctx, c, "list the instances in "+zone, c.instances.List,
		&computepb.ListInstancesRequest{Project: c.project, Zone: zone, Filter: nameFilter("(" + strings.Join(names, "|") + ")")}))

	read := map[providers.Instance]machine{}
	for i, instance := range instances {
		interfaces := listed[names[i]].GetNetworkInterfaces()
		ours := slices.IndexFunc(interfaces, func(nic *computepb.NetworkInterface) bool { return nameIn(nic.GetNetwork()) == c.network })
		soon := time.Now().Add(absenceLife)
		switch {
		case err != nil:
			read[instance] = machine{err: err}
		case listed[names[i]] == nil:
			read[instance] = machine{err: fmt.Errorf("project %s has no such instance", c.project), expires: soon}
		case ours < 0:
			read[instance] = machine{err: fmt.Errorf("it is not in network %s: correct network-name in the cloud config", c.network), expires: soon}
		default:
			read[instance] = machine{subnet: nameIn(interfaces[ours].GetSubnetwork()), expires: time.Now().Add(machineLife)}
		}
	}
	return read
}
