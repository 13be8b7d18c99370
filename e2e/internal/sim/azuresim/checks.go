package azuresim

import (
	"net/netip"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

const longestProbeTimeout = 30 * time.Second

// result is how a probe ended, by the health API's name for it.
type result string

const (
	undecided result = "NA"
	passed    result = "Up_Probe_Success"
	badStatus result = "Down_Probe_HttpStatusCodeError"
	refused   result = "Down_Probe_HttpEndpointUnreachable"
	silent    result = "Down_Probe_TcpProbeTimeout"
)

// check is one probe's view of one member. Rules that share a probe share it.
type check struct {
	probe  *probe
	member netip.Addr
	due    time.Time
	// watched says that Run sends its probes.
	watched bool
	// streak counts how many results in a row have been like the last.
	last   result
	streak int
	// verdict is what the health API shows. The data plane has routed, and the
	// changes in between are on their way.
	verdict result
	routed  bool
	changes []change
}

type checkKey struct {
	probe  string
	member netip.Addr
}

func keyOf(p *probe, member netip.Addr) checkKey { return checkKey{strings.ToLower(p.name), member} }

type change struct {
	at time.Time
	up bool
}

type deployment struct {
	at     time.Time
	layout *layout
}

func (p *probe) timeout() time.Duration { return min(p.interval, longestProbeTimeout) }

// observe takes a result. Only an explicit failure bypasses the threshold.
func (k *check) observe(r result, at time.Time, delay func() time.Duration) {
	if r != k.last {
		k.last, k.streak = r, 0
	}
	k.streak++
	if (r == passed || r == silent) && k.streak < k.probe.threshold {
		return
	}
	if up := r == passed; up != (k.verdict == passed) {
		k.changes = append(k.changes, change{at.Add(delay()), up})
	}
	k.verdict = r
}

func (c *Cloud) record(k *check, r result, at time.Time) {
	k.observe(r, at, func() time.Duration { return c.delays.health.Draw(c.random) })
}

// advance brings a balancer's data plane up to c.now. Nothing overtakes what
// set out before it.
func (c *Cloud) advance(b *balancer) {
	for len(b.deployments) > 0 && !b.deployments[0].at.After(c.now) {
		c.deploy(b, b.deployments[0])
		b.deployments = b.deployments[1:]
	}
	for _, k := range b.checks {
		if c.options.Network == nil {
			c.answerProbes(k)
		}
		for len(k.changes) > 0 && !k.changes[0].at.After(c.now) {
			k.routed, k.changes = k.changes[0].up, k.changes[1:]
		}
	}
}

// deploy starts probing the new members, each at some point in its first interval.
func (c *Cloud) deploy(b *balancer, d deployment) {
	checks := map[checkKey]*check{}
	for _, r := range d.layout.rules {
		if r.probe == nil {
			continue
		}
		for _, m := range d.layout.membersOf(r) {
			key := keyOf(r.probe, m.address)
			if checks[key] != nil {
				continue
			}
			k := b.checks[key]
			if k == nil {
				phase := simkit.Between(0, r.probe.interval.Seconds()).Draw(c.random)
				k = &check{member: m.address, due: d.at.Add(phase), verdict: undecided}
			}
			k.probe, checks[key] = r.probe, k
		}
	}
	b.live, b.checks = d.layout, checks
}

// answerProbes stands in for the network. Whatever could change the answer
// takes the lock first, so it has been the same since the last call.
func (c *Cloud) answerProbes(k *check) {
	if k.due.After(c.now) {
		return
	}
	r, wait := passed, time.Duration(0)
	switch m := c.machines[k.member]; {
	case m == nil || !m.running || !c.letsProbeIn(k.member, k.probe.port):
		r, wait = silent, k.probe.timeout()
	case m.failingPorts[k.probe.port] && k.probe.path != "":
		r = badStatus
	}
	for ; !k.due.Add(wait).After(c.now); k.due = k.due.Add(k.probe.interval) {
		c.record(k, r, k.due.Add(wait))
	}
}
