package azure

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
)

// sayLasts is how long, at least, a Service that is not heard from still has a
// say. The controller attends to each twice a minute, but with hundreds of
// probes to read, the health budget stretches that to several minutes.
const sayLasts = 10 * time.Minute

// The third admin state, Up, would override the probe and is never set.
const (
	followsProbe = armnetwork.LoadBalancerBackendAddressAdminStateNone
	down         = armnetwork.LoadBalancerBackendAddressAdminStateDown
)

type member struct {
	address netip.Addr
	state   armnetwork.LoadBalancerBackendAddressAdminState
}

// members is a pool's content. A member's name is its Instance.
type members map[providers.Instance]member

func (m members) inService() bool {
	for _, member := range m {
		if member.state != down {
			return true
		}
	}
	return false
}

// wish is one Service's targets, sorted. Services with equal targets share one,
// so that the cost of a union does not grow with their number.
type wish struct{ targets []providers.Target }

// voices holds what each Service on a balancer has asked for.
type voices map[types.UID]voice

type voice struct {
	// wish is nil until the Service has spoken to this process.
	wish    *wish
	heardAt time.Time
	// withdrawn marks a Service that is being deleted.
	withdrawn bool
}

// speak records a Service's targets, and reports whether they are news.
func (v voices) speak(uid types.UID, targets []providers.Target, now time.Time) (changed bool) {
	targets = slices.SortedFunc(slices.Values(targets), func(a, b providers.Target) int { return cmp.Compare(a.Instance, b.Instance) })
	same := func(a, b providers.Target) bool {
		return a.Instance == b.Instance && a.Draining == b.Draining && slices.Equal(a.Addresses, b.Addresses)
	}
	wished, compared := &wish{targets: targets}, map[*wish]bool{nil: true}
	for _, other := range v {
		if !compared[other.wish] && slices.EqualFunc(other.wish.targets, targets, same) {
			wished = other.wish
			break
		}
		compared[other.wish] = true
	}
	before := v[uid]
	v[uid] = voice{wish: wished, heardAt: now, withdrawn: before.withdrawn}
	return before.wish != wished
}

// welcome notes a Service that is new, and so needs nothing until it speaks.
func (v voices) welcome(uid types.UID) {
	if heard := v[uid]; heard.wish == nil {
		v[uid] = voice{withdrawn: heard.withdrawn}
	}
}

// renew keeps a wish alive while the controller cannot repeat it, as when reads fail.
func (v voices) renew(uid types.UID, now time.Time) {
	if heard := v[uid]; heard.wish != nil {
		heard.heardAt = now
		v[uid] = heard
	}
}

// poll returns the wishes of the Services that use a pool, and whether one that
// has not spoken yet may still need what is there. It starts that one's clock.
func (v voices) poll(l *layout, pool poolName, now time.Time, lasts time.Duration) (wishes []*wish, awaited bool) {
	maps.DeleteFunc(v, func(uid types.UID, heard voice) bool { return !l.serves(uid) && now.Sub(heard.heardAt) > lasts })
	for uid, t := range l.tenants {
		if !t.uses(pool) {
			continue
		}
		if _, found := v[uid]; !found {
			v[uid] = voice{heardAt: now}
		}
		switch heard := v[uid]; {
		case heard.withdrawn || now.Sub(heard.heardAt) > lasts:
		case heard.wish == nil:
			awaited = true
		case !slices.Contains(wishes, heard.wish):
			wishes = append(wishes, heard.wish)
		}
	}
	return wishes, awaited
}

// joiner is a machine with an address that its pool does not have for it yet.
type joiner struct {
	instance providers.Instance
	address  netip.Addr
}

// claim is all that the Services say of one machine.
type claim struct {
	active bool
	// addresses are those of the pool's family, from the Services that want it active.
	addresses []netip.Addr
}

func gatherClaims(f family, current members, wishes []*wish, awaited bool) map[providers.Instance]claim {
	claims := make(map[providers.Instance]claim, len(current))
	if awaited {
		for instance, m := range current {
			claims[instance] = claim{active: m.state != down}
		}
	}
	for _, w := range wishes {
		for _, target := range w.targets {
			c := claims[target.Instance]
			if !target.Draining {
				c.active = true
				c.addresses = append(c.addresses, usable(target.Addresses, f, current[target.Instance].address)...)
			}
			claims[target.Instance] = c
		}
	}
	return claims
}

// usable returns the address to register, if there is one: the present one, or
// else the first, which is the node's primary.
func usable(addresses []netip.Addr, f family, present netip.Addr) []netip.Addr {
	i := slices.Index(addresses, present)
	if i < 0 {
		i = slices.IndexFunc(addresses, func(a netip.Addr) bool { return a.IsGlobalUnicast() && familyOf(a) == f })
	}
	if i < 0 {
		return nil
	}
	return addresses[i : i+1]
}

// union returns what a pool should hold, and why some machines cannot join it. A
// member follows its probe if any Service wants it active, is down if some list
// it and none does, and goes if none lists it. barred gives a reason to keep a
// joiner out, or nil.
func union(f family, current members, wishes []*wish, awaited bool, barred func(joiner) error) (members, map[providers.Instance]error) {
	claims := gatherClaims(f, current, wishes, awaited)
	next, failures := make(members, len(claims)), map[providers.Instance]error{}
	holders := make(map[netip.Addr]providers.Instance, len(claims))
	var joiners []joiner
	for instance, c := range claims {
		m, present := current[instance]
		if present {
			m.state = down
			if c.active {
				m.state = followsProbe
			}
			next[instance], holders[m.address] = m, instance
		}
		switch {
		case len(c.addresses) > 0 && !slices.Contains(c.addresses, m.address):
			joiners = append(joiners, joiner{instance, slices.MinFunc(c.addresses, netip.Addr.Compare)})
		case c.active && !present:
			failures[instance] = fmt.Errorf("its Node has no InternalIP of family %s", f.version())
		}
	}

	slices.SortFunc(joiners, func(a, b joiner) int { return cmp.Compare(a.instance, b.instance) })
	for _, j := range joiners {
		// A departed machine's address may be given to a new one while it still drains.
		holder, taken := holders[j.address]
		taken = taken && next[holder].address == j.address
		if taken && slices.Contains(claims[holder].addresses, j.address) {
			failures[j.instance] = fmt.Errorf("target %s has its address %s too: delete the Node that is out of date", holder, j.address)
			continue
		}
		if err := barred(j); err != nil {
			failures[j.instance] = err
			continue
		}
		if taken {
			delete(next, holder)
		}
		next[j.instance], holders[j.address] = member{address: j.address, state: followsProbe}, j.instance
	}

	if next.inService() {
		return next, failures
	}
	// A pool with nobody left in service fails closed.
	return current, failures
}
