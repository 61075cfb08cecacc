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
				r := codec.NewReader(set.Append(nil))
				if set.Read(&r); r.Err() != nil || r.Len() != 0 {
					t.Fatalf("seed %d: reading back: %v, %d bytes left", seed, r.Err(), r.Len())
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
