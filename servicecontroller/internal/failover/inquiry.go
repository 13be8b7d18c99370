package failover

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	witnessesAsked = 2
	// waitForAll is how long one witness's word waits for the other's, whose agent may be down.
	waitForAll = 2 * time.Second
	// inquiryLife is the age at which answers are too old to act on. They come
	// through the Node cache, so a stale cache convicts nobody.
	inquiryLife  = 4 * time.Second
	longestPause = 30 * time.Second
)

// inquiry is a question put to the agents of other nodes.
type inquiry struct {
	id, suspect string
	opened      time.Time
	witnesses   []witness
}

// witness is a node that is asked, with the live node on which it tests its own path.
type witness struct{ node, control string }

func (i inquiry) isOpen() bool { return len(i.witnesses) > 0 }

// newInquiry picks among the nodes that answer, differently at each attempt,
// since some run no agent. The result is not open if there are too few.
func newInquiry(suspect string, attempt int, r round) inquiry {
	zoneOf := func(name string) string {
		if i := slices.IndexFunc(r.nodes, func(node sighting) bool { return node.name == name }); i >= 0 {
			return r.nodes[i].zone
		}
		return ""
	}
	ownZone, suspectZone := zoneOf(r.ownNode), zoneOf(suspect)
	// A witness in another zone shares less of this replica's path, and a
	// control in the suspect's zone tests more of the witness's.
	elsewhere := func(node sighting) bool { return attempt == 0 && node.zone != ownZone }
	nearSuspect := func(node sighting) bool { return node.zone == suspectZone }

	i := inquiry{id: fmt.Sprintf("%s-%08x", r.id, crc32.ChecksumIEEE([]byte(suspect))), suspect: suspect, opened: r.now}
	for taken := []string{r.ownNode}; len(i.witnesses) < witnessesAsked; {
		node := pick(r.nodes, taken, elsewhere, i.id)
		control := pick(r.nodes, []string{node}, nearSuspect, i.id)
		if node == "" || control == "" {
			break
		}
		i.witnesses, taken = append(i.witnesses, witness{node: node, control: control}), append(taken, node)
	}
	return i
}

// pick returns a node that answers and is not taken, a preferred one if it can. The seed breaks ties.
func pick(nodes []sighting, taken []string, preferred func(sighting) bool, seed string) (best string) {
	var bestScore uint64
	for _, node := range nodes {
		if !node.answered || slices.Contains(taken, node.name) {
			continue
		}
		// The product undoes the linearity of a CRC, under which seeds would agree on the order.
		score := uint64(crc32.ChecksumIEEE([]byte(node.name+seed)) * 2654435761)
		if preferred(node) {
			score |= 1 << 32
		}
		if best == "" || score > bestScore {
			best, bestScore = node.name, score
		}
	}
	return best
}

// outcome returns what the witnesses have found, and which one says so. It is empty while they may yet speak.
func (i inquiry) outcome(r round) (_ healthprobe.Finding, by string) {
	age, answers := r.now.Sub(i.opened), 0
	for _, node := range r.nodes {
		finding, answered := node.findings[i.id]
		if !answered || !i.asks(node.name) {
			continue
		}
		answers++
		switch finding {
		case healthprobe.FindingReached:
			return finding, node.name
		case healthprobe.FindingUnreachable:
			by = cmp.Or(by, node.name)
		}
	}
	complete := answers == len(i.witnesses)
	switch {
	case age >= inquiryLife, complete && by == "":
		return healthprobe.FindingCannotTell, ""
	case by != "" && (complete || age >= waitForAll):
		return healthprobe.FindingUnreachable, by
	default:
		return "", ""
	}
}

func (i inquiry) asks(node string) bool {
	return slices.ContainsFunc(i.witnesses, func(w witness) bool { return w.node == node })
}
