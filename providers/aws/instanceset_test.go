package aws

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/providers"
)

func TestInstanceSetsCombineAcrossNumberings(t *testing.T) {
	instances := rapid.SliceOfN(rapid.Map(rapid.IntRange(0, 200), func(i int) providers.Instance { return providers.Instance(fmt.Sprint("i-", i)) }), 0, 300)
	rapid.Check(t, func(t *rapid.T) {
		var index instanceIndex
		draw := func() (instanceSet, sets.Set[providers.Instance]) {
			if index.current != nil && rapid.Bool().Draw(t, "renumber") {
				index.current.began = index.current.began.Add(-2 * numberingLife)
			}
			if drawn := instances.Draw(t, "instances"); len(drawn) > 0 {
				return index.setOf(slices.Values(drawn)), sets.New(drawn...)
			}
			return instanceSet{}, sets.New[providers.Instance]()
		}
		check := func(name string, got instanceSet, want sets.Set[providers.Instance]) {
			if !slices.Equal(slices.Sorted(got.all()), sets.List(want)) || got.isEmpty() != (len(want) == 0) || got.numbering != index.current {
				t.Fatalf("%s gave %v, want %v in the newest numbering", name, slices.Sorted(got.all()), sets.List(want))
			}
		}
		a, plainA := draw()
		b, plainB := draw()
		check("with", a.with(b), plainA.Union(plainB))
		check("without", a.without(b), plainA.Difference(plainB))
		check("without, from the newer", b.without(a), plainB.Difference(plainA))
		check("within", a.within(b), plainA.Intersection(plainB))
		check("unlike", a.unlike(b), plainA.SymmetricDifference(plainB))
	})
}

func TestEachListOfTargetsGetsItsOwnActiveOnes(t *testing.T) {
	target := rapid.Custom(func(t *rapid.T) providers.Target {
		return providers.Target{Instance: rapid.SampledFrom([]providers.Instance{"i-1", "i-2"}).Draw(t, "instance"), Draining: rapid.Bool().Draw(t, "draining")}
	})
	var index instanceIndex
	rapid.Check(t, func(t *rapid.T) {
		targets, want := rapid.SliceOfN(target, 0, 3).Draw(t, "targets"), sets.New[providers.Instance]()
		for _, target := range targets {
			if !target.Draining {
				want.Insert(target.Instance)
			}
		}
		if got := slices.Sorted(index.activeIn(targets).all()); !slices.Equal(got, sets.List(want)) {
			t.Fatalf("got %v", got)
		}
	})
}
