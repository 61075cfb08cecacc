// Package keyset remembers the deduplication keys of a shard's queues, on disk.
//
// Each queue has a Set, and all the sets of a shard share one Index, so that memory does not
// depend on how the keys are spread over queues. The index is a log-structured merge tree:
// new keys gather in a table, a full table is written as a run, and runs of like size are
// merged, a segment at a time. Merging is also what removes keys that no set wants any more.
//
// Invariants: an answer depends only on the calls made, never on how far merging has got or
// on which filters are in memory. The same calls write the same lanes on every replica. No
// call does more than a few segments' worth of work.
//
// The goroutine that owns the Store owns the Index and its sets. After an error they are unusable.
package keyset

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/lane"
)

// Key is a digest, whose bits are evenly spread.
type Key [16]byte

// Limits are the keys that one set, and all the sets of an index, may hold.
type Limits struct{ Set, Index int64 }

// shape is part of the format. It is not constant so that tests can have deep trees of few keys.
type shape struct {
	segmentKeys  uint64 // Also the size of the table.
	segmentPages uint64
}

// Index holds the keys of many sets.
type Index struct {
	Limits Limits

	store *lane.Store
	cache *Cache
	shape shape

	sets map[uint64]*Set
	held int64 // The sum of their lengths.
	// Neither number is used twice. That is what makes the keys of a closed set dead.
	lastSet, lastRun uint64
	// salt keeps a publisher from choosing keys that all fall on one page.
	salt uint64

	table    table
	runs     []*run
	merging  *run // The smallest of the runs that are still being written, if there is any.
	nextStep int64
}

// NewIndex returns an empty index that keeps its runs in store and their filters in cache.
func NewIndex(store *lane.Store, cache *Cache, limits Limits) *Index {
	return &Index{
		Limits: limits, store: store, cache: cache, sets: map[uint64]*Set{},
		shape: shape{segmentKeys: 16384, segmentPages: 128},
	}
}

// name is a key of one set.
type name struct {
	key Key
	set uint64
}

// entry says when a key was added.
type entry struct {
	name
	at int64
}

// has reports whether n was added later than floor.
func (x *Index) has(n name, floor int64) (bool, error) {
	if at, found := x.table.find(n); found {
		return at > floor, nil // Any run has only earlier times for it.
	}
	p := newProbe(n, x.salt, floor)
	return p.search(x.runs)
}

func (x *Index) add(e entry, now int64) error {
	if !x.table.put(e) {
		return nil
	}
	count := uint64(len(x.table.entries))
	if count == x.shape.segmentKeys {
		x.flush(now)
	}
	if count%(x.shape.segmentKeys/stepsPerTable) == 0 {
		return x.step(now)
	}
	return nil
}

// flush makes room in the table. Keys with a short window never reach the disk.
func (x *Index) flush(now int64) {
	wanted := x.wantedAt(now)
	if x.table.keep(wanted); uint64(len(x.table.entries)) <= x.shape.segmentKeys/2 {
		return
	}
	r := x.newRun(1, now)
	b := newBuilder(r)
	for _, e := range x.table.entries {
		b.add(e, e.hash(x.salt))
	}
	b.write()
	x.table.clear()
	x.runs = append(x.runs, r)
	x.plan()
}

// wantedAt returns a test for the entries that some set still counts on.
func (x *Index) wantedAt(now int64) func(entry) bool {
	var last *Set
	return func(e entry) bool {
		if last == nil || last.number != e.set {
			last = x.sets[e.set]
		}
		return last != nil && e.at > last.floorAt(now)
	}
}

// shrink notes that some keys are no longer wanted.
func (x *Index) shrink(count int64) {
	if x.held -= count; x.held > 0 {
		x.plan()
		return
	}
	for _, r := range x.runs {
		x.drop(r)
	}
	x.table, x.runs, x.merging = table{}, nil, nil
}

// Code codes the index, which must come before its sets. The store must stand at the same point.
//
//	last set | last run | salt | next step | table | runs
func (x *Index) Code(c *codec.Coder) {
	codec.Uints(c, &x.lastSet, &x.lastRun, &x.salt)
	codec.Ints(c, &x.nextStep)
	x.table.code(c)
	c.Require(uint64(len(x.table.entries)) < x.shape.segmentKeys)
	if x.codeRuns(c, &x.runs); c.Reading() {
		x.chooseMerge()
	}
}
