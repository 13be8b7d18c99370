package failover

import (
	"fmt"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// world plays rounds for a replica on n0. An agent answers two rounds after it is asked.
type world struct {
	nodes []string
	zones map[string]string
	// dead nodes answer nobody, and hidden ones answer all but the replica.
	dead, hidden map[string]bool
	// The agents of mute nodes say nothing, and those of blind ones reach nothing.
	mute, blind map[string]bool
	failedOver  map[string]bool
	machines    map[string]string
	apiAway     bool

	rounds    int
	histories map[string]history
	answers   []answer

	asked     []inquiry
	marked    []string
	recovered []string
	events    []string
}

type answer struct {
	due         int
	witness, id string
	finding     healthprobe.Finding
}

func newWorld(size int) *world {
	w := &world{
		zones: map[string]string{}, machines: map[string]string{},
		dead: map[string]bool{}, hidden: map[string]bool{}, mute: map[string]bool{}, blind: map[string]bool{}, failedOver: map[string]bool{},
	}
	for i := range size {
		w.nodes = append(w.nodes, fmt.Sprint("n", i))
	}
	return w
}

func (w *world) play(rounds int) {
	for range rounds {
		w.rounds++
		d := decide(w.histories, w.round())
		w.histories = d.histories
		for _, opened := range d.ask {
			w.ask(opened)
		}
		for _, dead := range d.mark {
			w.marked = append(w.marked, dead.node)
		}
		for _, node := range d.recovered {
			w.failedOver[node], w.recovered = false, append(w.recovered, node)
		}
		for _, e := range d.events {
			w.events = append(w.events, e.node+" "+e.reason)
		}
	}
}

func (w *world) round() round {
	r := round{now: time.Unix(0, 0).Add(time.Duration(w.rounds) * roundPeriod), id: fmt.Sprint("r", w.rounds), ownNode: "n0", apiSteady: !w.apiAway}
	for _, name := range w.nodes {
		node := sighting{
			name: name, zone: w.zones[name], machine: name + w.machines[name],
			answered: !w.dead[name] && !w.hidden[name], failedOver: w.failedOver[name], findings: healthprobe.Findings{},
		}
		for _, a := range w.answers {
			if a.witness == name && a.due <= w.rounds {
				node.findings[a.id] = a.finding
			}
		}
		r.nodes = append(r.nodes, node)
	}
	return r
}

func (w *world) ask(opened inquiry) {
	w.asked = append(w.asked, opened)
	for _, asked := range opened.witnesses {
		finding := healthprobe.FindingReached
		switch {
		case w.mute[asked.node] || w.dead[asked.node]:
			continue
		case w.blind[asked.node] || w.dead[asked.control]:
			finding = healthprobe.FindingCannotTell
		case w.dead[opened.suspect]:
			finding = healthprobe.FindingUnreachable
		}
		w.answers = append(w.answers, answer{w.rounds + 2, asked.node, opened.id, finding})
	}
}

// giveUpOn is what Kubernetes does after about 50 s.
func (w *world) giveUpOn(node string) {
	w.nodes = slices.DeleteFunc(w.nodes, func(name string) bool { return name == node })
}

func set(flags map[string]bool, nodes ...string) {
	for _, node := range nodes {
		flags[node] = true
	}
}
