package probecheck

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Kubernetes takes node ports from this range by default.
const firstNodePort, lastNodePort = 30000, 32767

// answers is true of a health server's yes or no.
func (r Reply) answers() bool { return r == http.StatusOK || r == http.StatusServiceUnavailable }

func (r Replies) nodes(matches func(Reply) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(node string) bool { return !matches(r[node]) })
}

// AllAnswer reports whether no node failed to answer.
func (r Replies) AllAnswer() bool { return len(r.nodes(Reply.answers)) == len(r) }

func (p Probe) String() string {
	text := fmt.Sprintf("%s on port %d", p.Path, p.Port)
	if p.ProxyProtocol {
		text += " with a PROXY header"
	}
	return text
}

// Move is a change of a live balancer's probe.
type Move struct {
	From, To Probe
	// Before and After are the nodes' replies to each.
	Before, After Replies
	// Serving says that the balancer has healthy targets now.
	Serving bool
	// Local means that the old probe sends traffic to nodes that would drop it.
	Local bool
}

// Objection says why the probe must stay as it is, or returns "".
func (m Move) Objection() string {
	losers := m.losers()
	if len(losers) == 0 {
		return ""
	}
	return fmt.Sprintf("The balancer still probes %s, because %s got no answer from %s. %s",
		m.From, m.To, strings.Join(slices.Sorted(maps.Keys(losers)), ", "), LikelyCause(m.To, losers))
}

// losers returns the nodes that the move would take out, if that outweighs staying.
func (m Move) losers() Replies {
	losers, gainers := Replies{}, 0
	for node, after := range m.After {
		switch before := m.Before[node]; {
		case m.Local && after == Silent:
			// A firewall often admits only the balancer to node ports.
		case before.answers() && !after.answers():
			losers[node] = after
		case after.answers() && (m.Local || !before.answers()):
			gainers++
		}
	}
	// A healthCheckNodePort is closed when its Service leaves Local.
	fromLocal := m.From.Port >= firstNodePort && m.From.Port <= lastNodePort
	blind := len(m.After.nodes(func(r Reply) bool { return r != Silent })) == 0
	switch {
	case blind && m.Serving && !m.Local && !fromLocal:
		return m.After
	case gainers >= len(losers):
		return nil
	default:
		return losers
	}
}

// LikelyCause says why a balancer's probe fails on nodes that gave the controller these replies.
func LikelyCause(probe Probe, replies Replies) string {
	some := func(reply Reply) bool { return len(replies.nodes(func(r Reply) bool { return r == reply })) > 0 }
	switch {
	case len(replies) == 0:
		return "If this lasts, check that the nodes answer there."
	case some(http.StatusOK):
		return "Nodes pass it when the controller asks, so if this lasts, a firewall likely keeps the balancer's probes from that port."
	case some(http.StatusServiceUnavailable):
		return "The nodes themselves answer 503, and its body says why: look at kube-proxy, and at the Nodes' conditions."
	case some(http.StatusBadRequest) && probe.ProxyProtocol:
		return "kube-proxy cannot read a PROXY header, and no agent relays it: check that the agents run, and have no ProbeRedirectFailing."
	case len(replies.nodes(func(r Reply) bool { return r > Refused })) > 0:
		return "What listens there is no health server, or has no such path: correct probe.port or probe.path."
	case some(Refused):
		return "Nothing listens on that port: set probe.port to kube-proxy's, or turn on agent.bind.enabled if there is no kube-proxy."
	default:
		return "Connections from the controller time out: admit it and the balancers to that port in the nodes' firewall, or correct probe.port."
	}
}
