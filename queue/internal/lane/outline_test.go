package lane_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue/internal/lane"
)

func TestReleasingInRandomOrderReadsASmallMultiple(t *testing.T) {
	const budget = 256 << 10
	id := lane.ID{Queue: 1}
	// The last has too many records for the finest outlines to fit.
	for _, c := range []struct{ n, size, most int }{{100, 60_000, 5}, {4000, 1000, 5}, {8000, 100, 6}, {24_000, 200, 9}} {
		t.Run(fmt.Sprint(c.n, " of ", c.size), func(t *testing.T) {
			r := newReplica(t, budget)
			r.fill(id, c.n, c.size)
			for i, seq := range rand.New(rand.NewPCG(1, 1)).Perm(c.n) {
				if i%(c.n/8) == 0 { // A checkpoint empties the cache, and rewrites sparse files.
					r.checkpoint()
				}
				r.want(id, uint64(seq), uint64(seq)+1, c.size)
				r.Lane(id).Release(uint64(seq))
				must(t, r.Maintain())
				if memory := r.MemoryBytes(); memory > 2*budget {
					t.Fatalf("%d bytes in memory", memory)
				}
			}
			if read, stored := r.bytesRead.Load(), int64(c.n*c.size); read > int64(c.most)*stored {
				t.Errorf("read %d bytes to release %d", read, stored)
			}
		})
	}
}

func TestAPieceOfABlockIsCheckedLikeTheWhole(t *testing.T) {
	id := lane.ID{Queue: 1}
	r := newReplica(t, 0)
	r.fill(id, 400, 1000)
	r.checkpoint()
	r.want(id, 390, 391, 1000)
	r.checkpoint()
	path := r.paths("*.lane")[0]
	data, err := os.ReadFile(path)
	must(t, err)
	data[len(data)-1]++
	must(t, os.WriteFile(path, data, 0o600))

	before := r.bytesRead.Load()
	r.want(id, 395, 396, 1000)
	if read := r.bytesRead.Load() - before; read > 1100 {
		t.Errorf("read %d bytes for a record of 1000", read)
	}
	if _, err := r.Lane(id).Read(399); !errors.Is(err, disk.ErrCorrupt) {
		t.Errorf("a damaged record gave %v", err)
	}
}

func TestBudgetCountsOutlines(t *testing.T) {
	id, budget := lane.ID{Queue: 1}, lane.NewBudget(0)
	r := newReplica(t, 0)
	r.fill(id, 400, 1000)
	r.checkpoint()
	must(t, r.Close())
	var err error
	r.Store, err = lane.Open(r.disk, r.dir, budget)
	must(t, err)
	must(t, r.Restore(r.snapshot))
	r.want(id, 390, 391, 1000)
	r.checkpoint() // It empties the cache.
	if used := budget.Used(); used == 0 || used != r.MemoryBytes() {
		t.Errorf("the budget counts %d bytes of %d", used, r.MemoryBytes())
	}
}
