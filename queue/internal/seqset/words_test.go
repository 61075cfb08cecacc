package seqset_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/seqset"
)

func TestManyScatteredNumbersAgreeWithAList(t *testing.T) {
	const size = 200_000
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		var set seqset.Set
		var model []uint64
		for round := range 12 {
			frozen, before := set.Freeze(), codec.Encode(set.Code)
			for range random.IntN(3000) {
				seq := random.Uint64N(size)
				set.Add(seq)
				model = append(model, seq)
			}
			slices.Sort(model)
			low, high := random.Uint64N(size/2)*random.Uint64N(2), size-random.Uint64N(size/2)*random.Uint64N(2)
			from := random.Uint64N(size)
			set.RemoveBelow(low)
			set.RemoveFrom(high)
			model = slices.DeleteFunc(slices.Compact(model), func(seq uint64) bool {
				if seq < low || seq >= high {
					return true
				}
				return (seq >= from && seq < from+size/4 || random.IntN(4) == 0) && set.Remove(seq)
			})
			var listed, stepped []uint64
			for from, to := range set.Ranges() {
				for ; from < to; from++ {
					listed = append(listed, from)
				}
			}
			for seq, ok := set.Next(0); ok && set.Has(seq); seq, ok = set.Next(seq + 1) {
				stepped = append(stepped, seq)
			}
			if !slices.Equal(listed, model) || !slices.Equal(stepped, model) || set.Len() != uint64(len(model)) {
				t.Fatalf("seed %d round %d: the set differs from the list", seed, round)
			}
			if !bytes.Equal(codec.Encode(frozen.Code), before) {
				t.Fatalf("seed %d round %d: a frozen copy has changed", seed, round)
			}
		}
		if set.RemoveBelow(size); set.Footprint() != 0 {
			t.Fatalf("seed %d: the empty set takes %d bytes", seed, set.Footprint())
		}
	}
}

// A set that grew as one list would move half of it for each number, and now and then copy all of it.
func TestALargeSetGrowsAPageAtATime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var set seqset.Set
	for range 20_000 {
		before := set.Footprint()
		if set.Add(random.Uint64N(1 << 40)); set.Footprint()-before > 8<<10 {
			t.Fatalf("one number moved %d bytes", before)
		}
	}
}
