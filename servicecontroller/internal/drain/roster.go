package drain

import (
	"slices"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// roster gives each machine its slot. It is not safe for concurrent use.
type roster struct {
	slots    map[providers.Instance]plan.Slot
	machines []providers.Instance
	free     []plan.Slot
}

func (r *roster) slotOf(instance providers.Instance) plan.Slot {
	if slot, known := r.slots[instance]; known {
		return slot
	}
	slot := plan.Slot(len(r.machines))
	if last := len(r.free) - 1; last >= 0 {
		slot, r.free = r.free[last], r.free[:last]
	} else {
		r.machines = append(r.machines, "")
	}
	if r.slots == nil {
		r.slots = map[providers.Instance]plan.Slot{}
	}
	r.slots[instance], r.machines[slot] = slot, instance
	return slot
}

// enrol gives the nodes their slots and returns every slot's machine. It frees
// the slots that have no node and are not in use.
func (r *roster) enrol(nodes []plan.Node, inUse func(plan.Slot) bool) []providers.Instance {
	for i := range nodes {
		if instance := nodes[i].Target.Instance; instance != "" {
			nodes[i].Slot = r.slotOf(instance)
		}
	}
	hasNode := make([]bool, len(r.machines))
	for i := range nodes {
		if nodes[i].Target.Instance != "" {
			hasNode[nodes[i].Slot] = true
		}
	}
	for i, instance := range r.machines {
		if slot := plan.Slot(i); instance != "" && !hasNode[slot] && !inUse(slot) {
			delete(r.slots, instance)
			r.machines[slot], r.free = "", append(r.free, slot)
		}
	}
	return slices.Clone(r.machines)
}

func (r *roster) statesOf(targets map[providers.Instance]providers.Health) plan.States {
	states := plan.Draft[plan.State]{BySlot: make(plan.States, len(r.machines)), Changed: true}
	for instance, health := range targets {
		states.Set(r.slotOf(instance), plan.StateOf(health))
	}
	return states.BySlot
}
