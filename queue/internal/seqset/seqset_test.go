package seqset_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/seqset"
)

func TestSetAgreesWithAMap(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		var set seqset.Set
		model := map[uint64]bool{}
		for step := range uint64(300) {
			seq := random.Uint64N(step*3 + 1)
			switch random.IntN(12) {
			case 0, 1, 2:
				set.Add(seq)
				model[seq] = true
			case 3:
				to := seq + random.Uint64N(140)
				set.AddRange(seq, to)
				for n := seq; n < to; n++ {
					model[n] = true
				}
			case 4:
				set.RemoveBelow(seq / 2)
				maps.DeleteFunc(model, func(n uint64, _ bool) bool { return n < seq/2 })
			case 5:
				r := codec.Decoder(codec.Encode(set.Code))
				if set.Code(r); r.Failed() || r.In.Len() != 0 {
					t.Fatalf("seed %d: reading back: %v, %d bytes left", seed, r.In.Err(), r.In.Len())
				}
			default:
				for n := range random.Uint64N(70) {
					if got := set.Remove(seq + n); got != model[seq+n] {
						t.Fatalf("seed %d: Remove(%d) = %v", seed, seq+n, got)
					}
					delete(model, seq+n)
				}
			}
			want := slices.Sorted(maps.Keys(model))
			var got []uint64
			for n, ok := set.Next(0); ok; n, ok = set.Next(n + 1) {
				got = append(got, n)
			}
			if !slices.Equal(got, want) || set.Len() != uint64(len(want)) || set.Has(seq) != model[seq] {
				t.Fatalf("seed %d step %d: got %v (Len %d), want %v", seed, step, got, set.Len(), want)
			}
		}
	}
}

func TestLongRunsAgreeWithAList(t *testing.T) {
	const size = 20_000
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var set seqset.Set
		var model [size + 1]bool
		for step := range 100 {
			seq := random.Uint64N(size)
			if next, ok := set.Next(seq); ok && random.IntN(2) == 0 {
				seq = next
			}
			switch random.IntN(10) {
			case 0, 1:
				to := min(seq+random.Uint64N(5000), size)
				set.AddRange(seq, to)
				for n := seq; n < to; n++ {
					model[n] = true
				}
			case 2:
				set.Add(seq)
				model[seq] = true
			case 3:
				set.RemoveBelow(seq / 2)
				clear(model[:seq/2])
			case 4:
				r := codec.Decoder(codec.Encode(set.Code))
				set.Code(r)
			default:
				if set.Remove(seq) != model[seq] {
					t.Fatalf("seed %d step %d: Remove(%d) is wrong", seed, step, seq)
				}
				model[seq] = false
			}
			var listed [size + 1]bool
			var count uint64
			for from, to := range set.Ranges() {
				if from > 0 && model[from-1] || model[to] {
					t.Fatalf("seed %d step %d: %d to %d is not maximal", seed, step, from, to)
				}
				for count += to - from; from < to; from++ {
					listed[from] = true
				}
			}
			probe := random.IntN(size)
			ahead := slices.Index(model[probe:], true)
			next, ok := set.Next(uint64(probe))
			if listed != model || set.Len() != count || set.Has(uint64(probe)) != model[probe] ||
				ok != (ahead >= 0) || ok && next != uint64(probe+ahead) {
				t.Fatalf("seed %d step %d: the set differs from the list", seed, step)
			}
		}
	}
}
