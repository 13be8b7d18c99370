package aws

import (
	"iter"
	"math/big"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
)

// numberingLife bounds how long the machines that have gone keep their numbers.
const numberingLife = 24 * time.Hour

// instanceIndex makes sets of instances that take a bit for each, since every
// target group may hold all of thousands. The zero value is ready.
type instanceIndex struct {
	mu      sync.Mutex
	current *numbering
	// last saves looking up each instance, since most balancers get the same list.
	last atomic.Pointer[listedSet]
}

type listedSet struct {
	list []providers.Instance
	set  instanceSet
}

// activeIn returns the targets that are not draining.
func (x *instanceIndex) activeIn(targets []providers.Target) instanceSet {
	if last := x.last.Load(); last != nil && last.isActiveIn(targets) {
		return last.set
	}
	list := make([]providers.Instance, 0, len(targets))
	for i := range targets {
		if !targets[i].Draining {
			list = append(list, targets[i].Instance)
		}
	}
	set := x.setOf(slices.Values(list))
	x.last.Store(&listedSet{list, set})
	return set
}

func (l *listedSet) isActiveIn(targets []providers.Target) bool {
	rest := l.list
	for i := range targets {
		if targets[i].Draining {
			continue
		}
		if len(rest) == 0 || rest[0] != targets[i].Instance {
			return false
		}
		rest = rest[1:]
	}
	return len(rest) == 0
}

func (x *instanceIndex) setOf(instances iter.Seq[providers.Instance]) instanceSet {
	x.mu.Lock()
	if x.current == nil || time.Since(x.current.began) > numberingLife {
		x.current = &numbering{began: time.Now(), numbers: map[providers.Instance]int{}}
	}
	current := x.current
	x.mu.Unlock()
	return current.setOf(instances)
}

// numbering only grows. It is freed with the last set that uses it.
type numbering struct {
	began time.Time

	mu        sync.RWMutex
	numbers   map[providers.Instance]int
	instances []providers.Instance
}

func (n *numbering) setOf(instances iter.Seq[providers.Instance]) instanceSet {
	n.mu.RLock()
	defer n.mu.RUnlock()
	words := make([]big.Word, len(n.instances)/bits.UintSize+1)
	for instance := range instances {
		number, found := n.numbers[instance]
		if !found {
			n.mu.RUnlock()
			number = n.add(instance)
			n.mu.RLock()
		}
		for len(words) <= number/bits.UintSize {
			words = append(words, 0)
		}
		words[number/bits.UintSize] |= 1 << (number % bits.UintSize)
	}
	set := instanceSet{numbering: n}
	set.bits.SetBits(words)
	return set
}

func (n *numbering) add(instance providers.Instance) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	number, found := n.numbers[instance]
	if !found {
		number = len(n.instances)
		n.numbers[instance], n.instances = number, append(n.instances, instance)
	}
	return number
}

// instanceSet is never modified. The zero value is empty.
type instanceSet struct {
	numbering *numbering
	bits      big.Int
}

func (s instanceSet) isEmpty() bool { return s.bits.Sign() == 0 }

func (s instanceSet) all() iter.Seq[providers.Instance] {
	var instances []providers.Instance
	if s.numbering != nil {
		s.numbering.mu.RLock()
		instances = s.numbering.instances
		s.numbering.mu.RUnlock()
	}
	return func(yield func(providers.Instance) bool) {
		for i, word := range s.bits.Bits() {
			for ; word != 0; word &= word - 1 {
				if !yield(instances[i*bits.UintSize+bits.TrailingZeros(uint(word))]) {
					return
				}
			}
		}
	}
}

func (s instanceSet) with(other instanceSet) instanceSet { return s.combine(other, (*big.Int).Or) }
func (s instanceSet) without(other instanceSet) instanceSet {
	return s.combine(other, (*big.Int).AndNot)
}
func (s instanceSet) within(other instanceSet) instanceSet { return s.combine(other, (*big.Int).And) }

// unlike returns the instances that only one of the two has.
func (s instanceSet) unlike(other instanceSet) instanceSet { return s.combine(other, (*big.Int).Xor) }

// combine gives its result the newer of the two numberings.
func (s instanceSet) combine(other instanceSet, operation func(result, x, y *big.Int) *big.Int) instanceSet {
	switch {
	case s.numbering == other.numbering || other.numbering == nil:
	case s.numbering == nil || s.numbering.began.Before(other.numbering.began):
		s = other.numbering.setOf(s.all())
	default:
		other = s.numbering.setOf(other.all())
	}
	result := instanceSet{numbering: s.numbering}
	operation(&result.bits, &s.bits, &other.bits)
	return result
}
