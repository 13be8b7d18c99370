package failover

import (
	"fmt"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	// missesToMark is how many rounds in a row a node must have missed. Nodes
	// that fail together are noticed up to a round apart, and all count by then.
	missesToMark = 4
	// missesToCount is when a silence is more than noise.
	missesToCount = 2
	// missesToWarn is when a node that has never answered is reported.
	missesToWarn = 60
	// mostSilent bounds how many nodes may be silent at once, however large the cluster.
	mostSilent = 5
	// recovery is how long a node must answer for its outage to be over.
	recovery = 30 * time.Second
)

// Reasons of the events on a silent Node.
const (
	reasonMarked      = "FailoverMarkedPods"
	reasonSpared      = "FailoverSparedPods"
	reasonFailed      = "FailoverFailed"
	reasonCleared     = "FailoverCleared"
	reasonUnconfirmed = "FailoverUnconfirmed"
	reasonStopped     = "FailoverStopped"
	reasonPaused      = "FailoverPaused"
	reasonUnavailable = "FailoverUnavailable"
)

// round is what one replica has learned by knocking on every node once.
type round struct {
	now time.Time
	// id is unique to the replica and the round.
	id      string
	ownNode string
	// apiSteady is false while the API server is away, and for a while after.
	apiSteady bool
	// nodes leaves out those that Kubernetes has itself given up on.
	nodes []sighting
}

type sighting struct {
	name, zone string
	// machine changes when the name passes to another machine or address.
	machine  string
	answered bool
	// failedOver says that some replica has marked the node's pods.
	failedOver bool
	// findings are this node's answers as a witness.
	findings healthprobe.Findings
}

// history is what a replica remembers of a node.
type history struct {
	machine string
	// answeringSince is zero until the machine is seen alive. Only then can it be suspected.
	answeringSince time.Time
	// marked outlasts a short return, so that a flapping node is marked once.
	marked bool
	silence
}

// silence is forgotten as soon as the node answers.
type silence struct {
	misses int
	since  time.Time
	// excused is set for good once the node was one of many. Otherwise the last
	// of them to return, or to be given up on, would look like a lone crash.
	excused bool
	inquiry inquiry
	// inquiries counts those so far, and nextInquiry is when another may open.
	inquiries   int
	nextInquiry time.Time
	// told is the reason of the last event.
	told string
}

type event struct{ node, reason, message string }

// conviction is a node whose pods are to be marked.
type conviction struct{ node, witness string }

type decision struct {
	histories map[string]history
	ask       []inquiry
	mark      []conviction
	// recovered are the nodes whose outage is over, though they still bear its annotation.
	recovered []string
	events    []event
}

// decide is the whole policy but for the choice of pods. It changes neither argument.
func decide(before map[string]history, r round) decision {
	d := decision{histories: make(map[string]history, len(r.nodes))}
	var silent []string
	var watched, counted int
	for _, node := range r.nodes {
		h := before[node.name].after(node, r.now)
		d.histories[node.name] = h
		if h.answeringSince.IsZero() {
			if h.misses == missesToWarn {
				d.events = append(d.events, event{node.name, reasonUnavailable, fmt.Sprintf(
					"The controller on %s has never reached the node's probe port, so it would not notice a crash: check the firewalls between them", r.ownNode)})
			}
			continue
		}
		watched++
		if h.misses > 0 {
			silent = append(silent, node.name)
		}
		if h.misses >= missesToCount {
			counted++
		}
		if node.failedOver && !h.marked && r.apiSteady {
			d.recovered = append(d.recovered, node.name)
		}
	}

	allowed := min(max(watched/10, 1), mostSilent)
	for _, name := range silent {
		h := d.histories[name]
		h.excused = h.excused || counted > allowed
		switch {
		case h.marked || name == r.ownNode:
			h.inquiry = inquiry{}
		case h.excused:
			h.inquiry = inquiry{}
			d.tell(&h, name, reasonStopped, fmt.Sprintf("%d of %d nodes are silent at once, which looks like a network fault: their pods are left to Kubernetes", len(silent), watched))
		case !r.apiSteady:
			h.inquiry = inquiry{}
			d.tell(&h, name, reasonPaused, "The node is silent, but the API server is or was just away: no pod is marked for now")
		case len(silent) > allowed:
			// The next round shows whether the others were noise.
			h.inquiry = inquiry{}
		default:
			d.investigate(&h, name, r)
		}
		d.histories[name] = h
	}
	return d
}

// after adds one sighting.
func (h history) after(node sighting, now time.Time) history {
	if h.machine != node.machine {
		h = history{machine: node.machine}
	}
	h.marked = h.marked || node.failedOver
	switch {
	case !node.answered:
		if h.misses++; h.misses == 1 {
			h.since = now
		}
	case h.misses > 0 || h.answeringSince.IsZero():
		h.silence, h.answeringSince = silence{}, now
	case now.Sub(h.answeringSince) >= recovery:
		h.marked = false
	}
	return h
}

// investigate opens an inquiry into a silent node, or follows up the open one.
func (d *decision) investigate(h *history, name string, r round) {
	if !h.inquiry.isOpen() {
		if r.now.Before(h.nextInquiry) {
			return
		}
		if h.inquiry = newInquiry(name, h.inquiries, r); !h.inquiry.isOpen() {
			d.tell(h, name, reasonUnconfirmed, "The node is silent, but too few nodes answer to serve as witness and control: no pod is marked")
			return
		}
		h.inquiries++
		d.ask = append(d.ask, h.inquiry)
		return
	}
	switch finding, witness := h.inquiry.outcome(r); finding {
	case healthprobe.FindingUnreachable:
		if h.misses < missesToMark {
			return
		}
		h.marked = true
		d.mark = append(d.mark, conviction{node: name, witness: witness})
	case healthprobe.FindingReached:
		d.tell(h, name, reasonCleared, fmt.Sprintf("The controller on %s cannot reach the node, but the agent on %s can: no pod is marked", r.ownNode, witness))
	case healthprobe.FindingCannotTell:
		d.tell(h, name, reasonUnconfirmed, "The node is silent, but no agent on another node could confirm it: no pod is marked")
	default:
		return
	}
	// Each inquiry writes to Nodes, so a lasting fault gets them ever more rarely.
	h.inquiry, h.nextInquiry = inquiry{}, r.now.Add(min(r.now.Sub(h.since), longestPause))
}

func (d *decision) tell(h *history, node, reason, message string) {
	if h.told != reason && h.misses >= missesToCount {
		h.told = reason
		d.events = append(d.events, event{node: node, reason: reason, message: message})
	}
}
