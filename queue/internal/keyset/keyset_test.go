package keyset_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/keyset"
)

const (
	start   = 1_700_000_000_000
	day     = 24 * 3_600_000
	forever = 1 << 40
)

// modelSet forgets each key at the very moment that its window ends.
type modelSet struct {
	window int64
	added  map[int]int64
}

func (m *modelSet) expire(now int64) {
	for key, at := range m.added {
		if at+m.window <= now {
			delete(m.added, key)
		}
	}
}

// One replica has all its filters. The other has room for a few, and keeps being restarted.
func TestRandomUseGetsTheAnswersOfAMapOnEveryReplica(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random, now := rand.New(rand.NewPCG(seed, 2)), int64(start)
			steady, twin := newReplica(t, keyset.NewCacheOf(1<<30), 16, 4), newReplica(t, keyset.NewCacheOf(500), 16, 4)
			both := []*replica{steady, twin}
			var models [4]*modelSet
			for step := range 8000 {
				set, key, window, choice := random.IntN(4), random.IntN(1500), 1+random.Int64N(2<<random.IntN(14)), random.IntN(1000)
				now += random.Int64N(2)
				m := models[set]
				switch {
				case m == nil:
					models[set] = &modelSet{window, map[int]int64{}}
					for _, r := range both {
						r.sets[set] = r.index.Open(window, now)
					}
				case choice < 1:
					models[set] = nil
					for _, r := range both {
						r.sets[set].Close()
						r.sets[set] = nil
					}
				case choice < 4:
					m.expire(now)
					m.window = window
					for _, r := range both {
						r.sets[set].SetWindow(window, now)
					}
				case choice < 6:
					twin.restart()
				case choice < 60:
					m.expire(now)
					for _, r := range both {
						r.sets[set].Expire(now)
						must(t, r.index.Tend(now))
					}
					if got := steady.sets[set].Len(); got < int64(len(m.added)) {
						t.Fatalf("step %d: %d keys are counted, and %d are held", step, got, len(m.added))
					}
				default:
					at, want := m.added[key]
					want = want && now < at+m.window
					for _, r := range both {
						if got := r.has(set, key, now); got != want {
							t.Fatalf("step %d: key %d, added %d ms ago, is found: %v, want %v", step, key, now-at, got, want)
						} else if !got {
							m.added[key] = now
							r.add(set, key, now)
						}
					}
				}
			}
			steady.checkpoints = twin.checkpoints
			if !bytes.Equal(codec.Encode(steady.code), codec.Encode(twin.code)) || !bytes.Equal(steady.checkpoint(), twin.checkpoint()) {
				t.Fatal("the replicas differ")
			}
		})
	}
}

func TestMergingKeepsUpThoughNoAddWritesMoreThanTwoSegments(t *testing.T) {
	const pages, count = 2, 20_000
	r := newReplica(t, keyset.NewCacheOf(1<<30), 16, pages)
	r.sets[0] = r.index.Open(forever, start)
	before := r.index.Records()
	for key := range count {
		r.add(0, key, start)
		after, written := r.index.Records(), uint64(0)
		for run, records := range after {
			written += records - before[run]
		}
		if before = after; written > 2*(pages+1) || r.index.Runs() > 20 {
			t.Fatalf("key %d wrote %d records, and left %d runs", key, written, r.index.Runs())
		}
	}
}

func TestAStartReadsNoKeysAndAnAbsentKeyRarelyReadsAny(t *testing.T) {
	const count, absent = 60_000, 10_000
	r := newReplica(t, keyset.NewCacheOf(2*count), 1024, 8)
	r.sets[0] = r.index.Open(forever, start)
	for key := range count {
		r.add(0, key, start)
	}
	r.reads, r.cache = 0, keyset.NewCacheOf(3*count)
	if r.restart(); r.reads > 3 {
		t.Fatalf("a start took %d reads", r.reads)
	}
	for key := count; key < count+2*absent; key++ {
		if key == count+absent {
			r.reads = 0 // The filters are in memory by now.
		}
		if r.has(0, key, start) {
			t.Fatalf("key %d was never added", key)
		}
	}
	if r.reads > absent/50 {
		t.Fatalf("%d absent keys took %d reads", absent, r.reads)
	}
}

func TestDiskComesBackWhenKeysExpireOrTheirSetIsClosed(t *testing.T) {
	const count = 20_000
	r := newReplica(t, keyset.NewCacheOf(1<<30), 256, 2)
	r.sets[0], r.sets[1], r.sets[2] = r.index.Open(forever, start), r.index.Open(forever, start), r.index.Open(day, start)
	for key := range 2 * count {
		r.add(1+key%2, key, start)
		if key%100 == 0 {
			r.add(0, key, start)
		}
	}
	now := r.settle(start)
	full := r.diskBytes()
	r.sets[1].Close()
	if took := r.settle(now) - now; took < count/256*90 {
		t.Fatalf("the keys that are left were rewritten in %d ms, which could outrun checkpoints", took)
	}
	if half := r.diskBytes(); half > full*2/3 {
		t.Fatalf("%d of %d bytes are left of half the keys", half, full)
	}
	r.sets[2].Expire(start + day)
	now = r.settle(start + day)
	if left := r.diskBytes(); left > full/8 || !r.has(0, 100, now) {
		t.Fatalf("%d of %d bytes are left of one key in a hundred", left, full)
	}
	if r.sets[0].Close(); r.diskBytes() != 0 {
		t.Fatal("files are left of no keys")
	}
}

func TestFiltersBorrowIdleMemoryAndGiveItBack(t *testing.T) {
	const count = 20_000
	node := budget.New(0)
	filters := node.Pool(budget.Keys)
	filters.Add(filters.Limit()) // As if other shards had filled it.
	r := newReplica(t, keyset.NewCache(node), 1024, 8)
	r.sets[0] = r.index.Open(forever, start)
	for key := range count {
		r.add(0, key, start)
	}
	if borrowed := filters.Used() - filters.Limit(); borrowed < count || borrowed > 3*count {
		t.Fatalf("%d keys have %d bytes of filters", count, borrowed)
	}
	node.Pool(budget.Deliveries).Add(node.Limit() - filters.Limit())
	must(t, r.index.Tend(start))
	if !r.has(0, 1, start) || r.has(0, count, start) || filters.Used() > filters.Limit() {
		t.Fatalf("an answer has changed, or %d bytes are still borrowed", filters.Used()-filters.Limit())
	}
}
