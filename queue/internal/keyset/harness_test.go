package keyset_test

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/keyset"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/test/crashdisk"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func keyOf(n int) keyset.Key {
	sum := sha256.Sum256(binary.AppendUvarint(nil, uint64(n)))
	return keyset.Key(sum[:])
}

// replica is an index with a few sets, on a store that has little memory.
type replica struct {
	t           testing.TB
	dir         string
	disk        *crashdisk.Disk
	cache       *keyset.Cache
	keys, pages uint64 // Of a segment.
	store       *lane.Store
	index       *keyset.Index
	sets        [4]*keyset.Set
	checkpoints uint64
	reads       int
}

func newReplica(t testing.TB, cache *keyset.Cache, segmentKeys, segmentPages uint64) *replica {
	r := &replica{t: t, dir: t.TempDir(), disk: crashdisk.New(), cache: cache, keys: segmentKeys, pages: segmentPages}
	r.disk.Inject(func(op crashdisk.Op, _ string) error {
		if op == crashdisk.OpRead {
			r.reads++
		}
		return nil
	})
	r.open()
	t.Cleanup(func() { must(t, r.store.Close()) })
	return r
}

func (r *replica) open() {
	store, err := lane.Open(r.disk, r.dir, lane.NewBudget(64<<10))
	must(r.t, err)
	r.store, r.index, r.sets = store, keyset.NewIndex(store, r.cache, keyset.Limits{}), [4]*keyset.Set{}
	r.index.SetShape(r.keys, r.pages)
}

func (r *replica) code(c *codec.Coder) {
	r.index.Code(c)
	for i := range r.sets {
		r.index.CodeSet(c, &r.sets[i])
	}
}

// checkpoint returns the store's snapshot.
func (r *replica) checkpoint() []byte {
	r.checkpoints++
	checkpoint, err := r.store.Checkpoint(r.checkpoints)
	must(r.t, err)
	lanes, err := checkpoint.Sync()
	must(r.t, err)
	must(r.t, r.store.Commit(lanes))
	return lanes
}

func (r *replica) restart() {
	state, lanes := codec.Decoder(codec.Encode(r.code)), r.checkpoint()
	must(r.t, r.store.Close())
	r.open()
	must(r.t, r.store.Restore(lanes))
	r.code(state)
	must(r.t, state.In.Err())
}

func (r *replica) has(set, key int, now int64) bool {
	found, err := r.sets[set].Has(keyOf(key), now)
	must(r.t, err)
	return found
}

func (r *replica) add(set, key int, now int64) {
	must(r.t, r.sets[set].Add(keyOf(key), now, now))
	must(r.t, r.store.Maintain())
}

// settle finishes all merges, and returns the time then.
func (r *replica) settle(now int64) int64 {
	for at, merging := r.index.NextStep(); merging; at, merging = r.index.NextStep() {
		now = max(now, at)
		must(r.t, r.index.Tend(now))
		must(r.t, r.store.Maintain())
	}
	return now
}

func (r *replica) diskBytes() (total int64) {
	r.checkpoint()
	r.checkpoint() // The first leaves a file alone that may still be draining.
	entries, err := r.disk.List(r.dir)
	must(r.t, err)
	for _, e := range entries {
		if strings.HasSuffix(e.Name, ".lane") {
			total += e.Size
		}
	}
	return total
}
