package seqset_test

import (
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/queue/internal/seqset"
)

func TestRemoveFromLeavesExactlyWhatIsBelow(t *testing.T) {
	const size = 8000
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 3))
		var set seqset.Set
		var model [2 * size]bool
		for range 6 {
			for range 3 {
				from := rng.Uint64N(size)
				to := from + rng.Uint64N(1<<rng.IntN(13))
				for set.AddRange(from, to); from < to; from++ {
					model[from] = true
				}
			}
			limit := rng.Uint64N(size)
			set.RemoveFrom(limit)
			clear(model[limit:])
			var count uint64
			for seq, want := range model {
				if want {
					count++
				}
				if set.Has(uint64(seq)) != want {
					t.Fatalf("seed %d: Has(%d) is not %v", seed, seq, want)
				}
			}
			if set.Len() != count {
				t.Fatalf("seed %d: the set counts %d of %d", seed, set.Len(), count)
			}
		}
	}
}
