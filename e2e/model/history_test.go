package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// verb is something that happens to a Service or a Node.
type verb string

const (
	// create replaces a Service of that name at once, finalizer or not.
	create      verb = "create"
	setPorts    verb = "set ports of"
	renumber    verb = "change the node ports of"
	flipPolicy  verb = "flip the traffic policy of"
	setRanges   verb = "set source ranges of"
	setSelector verb = "set the node selector of"
	flipSetting verb = "flip a setting of"
	// flipScheme is an edit that every cloud must refuse. It is undone by the end.
	flipScheme verb = "flip the scheme of"
	remove     verb = "delete"
	purge      verb = "strip the finalizer and delete"
	retype     verb = "make a ClusterIP of"

	join     verb = "join"
	cordon   verb = "cordon"
	uncordon verb = "uncordon"
	condemn  verb = "scale down"
	die      verb = "power off"
	depart   verb = "remove"
)

// The bits of create's choice.
const (
	isInternal = 1 << iota
	isLocal
	isRestricted
	hasMorePorts
)

// squatted is the Service whose name in the cloud someone else has taken.
const squatted = "squatted"

type event struct {
	// wait is the time since the last event.
	wait    time.Duration
	verb    verb
	subject string
	// choice selects among the verb's variants.
	choice int
}

func (e event) String() string { return fmt.Sprintf("%s %s (%d)", e.verb, e.subject, e.choice) }

// fixedHistories have a crash tried after each of their calls.
var fixedHistories = map[string][]event{
	"life": {
		{0, join, "node0", 0}, {0, join, "node1", 1}, {0, create, "web", isRestricted},
		{25 * time.Second, condemn, "node0", 0}, {5 * time.Second, remove, "web", 0},
	},
	"edits": {
		{0, join, "node0", 0}, {0, create, "web", isInternal | isRestricted},
		{25 * time.Second, setPorts, "web", 2}, {10 * time.Second, renumber, "web", 0},
		{10 * time.Second, flipPolicy, "web", 0}, {10 * time.Second, setRanges, "web", 2},
	},
	"turnover": {
		{0, join, "node0", 0}, {0, create, "web", 0}, {0, create, "api", isLocal},
		{25 * time.Second, join, "node1", 1}, {time.Second, depart, "node0", 0},
		{15 * time.Second, create, "web", hasMorePorts}, {time.Second, purge, "api", 0},
	},
}

// randomHistory is short, since many short ones find more than a few long ones.
func randomHistory(random *rand.Rand) (history []event) {
	var nodes, services, cordoned []string
	joined := 0
	add := func(wait time.Duration, v verb, subject string) {
		switch v {
		case join:
			subject = fmt.Sprint("node", joined)
			nodes, joined = append(nodes, subject), joined+1
		case cordon:
			cordoned = append(cordoned, subject)
		case depart:
			nodes = without(nodes, subject)
		case create:
			services = append(without(services, subject), subject)
		case remove, purge, retype:
			services = without(services, subject)
		}
		history = append(history, event{wait, v, subject, random.IntN(16)})
	}
	for range 1 + random.IntN(3) {
		add(0, join, "")
	}
	add(0, create, "web")
	for range 4 + random.IntN(7) {
		// Most events come while the last is still being worked on.
		wait := time.Duration(random.ExpFloat64() * float64(5*time.Second))
		switch v := pick(random, verbs); {
		case v == create || len(services) == 0:
			add(wait, create, pick(random, []string{"web", "web", "api", "api", "api", squatted}))
		case v == join || len(nodes) == 0:
			add(wait, join, "")
		case v == uncordon && len(cordoned) > 0:
			add(wait, v, pick(random, cordoned))
		case v == uncordon:
			add(wait, cordon, pick(random, nodes))
		case slices.Contains([]verb{cordon, condemn, die, depart}, v):
			add(wait, v, pick(random, nodes))
		default:
			add(wait, v, pick(random, services))
		}
	}
	// Otherwise few histories would reach a balancer that serves.
	history[joinsAtStart(history)+1].wait += time.Duration(random.IntN(3)) * 12 * time.Second
	if slices.Contains(services, squatted) {
		add(10*time.Second, remove, squatted)
	}
	return history
}

// verbs repeats those that should come more often.
var verbs = []verb{
	create, create, setPorts, setPorts, renumber, flipPolicy, setRanges, setSelector, flipSetting, flipScheme, remove, remove, purge, retype,
	join, join, join, cordon, cordon, uncordon, uncordon, condemn, die, depart, depart,
}

func joinsAtStart(history []event) int {
	return slices.IndexFunc(history, func(e event) bool { return e.verb != join })
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func without(names []string, name string) []string {
	return slices.DeleteFunc(names, func(other string) bool { return other == name })
}
