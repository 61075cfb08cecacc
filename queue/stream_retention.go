package queue

import (
	"cmp"
	"slices"
	"sort"

	"github.com/warrenmq/warren/queue/internal/seqset"
)

const (
	defaultSegmentBytes = 500_000_000
	// maxSegments keeps a stream's state small. Past it, the smallest neighbours merge.
	maxSegments = 4096
	// spareFor is how often, in milliseconds, removing a held message is tried again.
	spareFor = 5000
)

// segment is the unit of retention: the offsets from first up to the next segment's.
// It has nothing to do with files, which differ between replicas.
type segment struct {
	first  uint64
	bytes  int64
	latest int64 // When its last message arrived.
}

// grow counts a new record. A segment is closed by the first record that finds it
// full, so the newest, which retention never removes, is never empty.
func (s *stream) grow(offset uint64, bytes int64) {
	limit := cmp.Or(s.queue.config.SegmentBytes, defaultSegmentBytes)
	if n := len(s.segments); n == 0 || s.segments[n-1].bytes >= limit {
		if n == maxSegments && s.upkeep != nil {
			s.mergeManySmall()
		} else if n == maxSegments {
			s.mergeSmallest()
		}
		s.segments = append(s.segments, segment{first: offset})
	}
	open := &s.segments[len(s.segments)-1]
	open.bytes += bytes
	open.latest = s.queue.machine.now
	s.bytes += bytes
}

func (s *stream) mergeSmallest() {
	pair := func(i int) int64 { return s.segments[i].bytes + s.segments[i+1].bytes }
	best := 0
	for i := range len(s.segments) - 1 {
		if pair(i) < pair(best) {
			best = i
		}
	}
	s.segments[best] = segment{s.segments[best].first, pair(best), s.segments[best+1].latest}
	s.segments = slices.Delete(s.segments, best+1, best+2)
}

// mergeManySmall merges enough of the smallest pairs that a stream whose every message starts a
// segment need not look through them all for each.
func (s *stream) mergeManySmall() {
	const merges = maxSegments / 16
	old, pairs := s.segments, make([]int64, len(s.segments)-1)
	for i := range pairs {
		pairs[i] = old[i].bytes + old[i+1].bytes
	}
	largest := slices.Sorted(slices.Values(pairs))[2*merges]
	s.segments = old[:0]
	for i, left := 0, merges; i < len(old); i++ {
		next := old[i]
		if left > 0 && i < len(pairs) && pairs[i] <= largest {
			next = segment{next.first, pairs[i], old[i+1].latest}
			i, left = i+1, left-1
		}
		s.segments = append(s.segments, next)
	}
}

// shrink stops counting a record that compaction will remove.
func (s *stream) shrink(offset uint64, bytes int64) {
	if i := sort.Search(len(s.segments), func(i int) bool { return s.segments[i].first > offset }); i > 0 {
		s.segments[i-1].bytes -= bytes
		s.bytes -= bytes
	}
}

// retain removes the oldest segments while the stream is too large or they too old.
func (s *stream) retain() {
	config, now := &s.queue.config, s.queue.machine.now
	n := 0
	for ; n < len(s.segments)-1; n++ {
		if !config.MaxLengthBytes.ExceededBy(s.bytes) {
			if config.MaxAge <= 0 {
				break
			}
			if age := now - s.segments[n].latest; age < config.MaxAge {
				s.queue.wakeBy(now + min(config.MaxAge-age, never-now))
				break
			}
		}
		s.bytes -= s.segments[n].bytes
	}
	if n == 0 {
		return
	}
	from, spread := s.floor, s.spreadsWork()
	s.segments = s.segments[n:]
	s.floor = s.segments[0].first
	if s.lane.SetFloor(s.floor); spread {
		s.sweepOn()
		return
	}
	for _, g := range s.groups {
		g.overtake(s.floor)
	}
	s.release(from, s.floor, s.held())
}

// The rest is how the first level removes messages: all in one entry. Later ones use a sweep.

// held returns the offsets that members of groups hold. Those have to stay readable,
// because a delivery is sent again if its node missed it.
func (s *stream) held() *seqset.Set {
	var held seqset.Set
	for _, g := range s.groups {
		for _, c := range g.dispatcher.members {
			for h := range c.held.all() {
				held.Add(h.id.Seq())
			}
		}
	}
	return &held
}

// release frees the offsets that are in no group's waiting or aside any more.
func (s *stream) release(from, to uint64, held *seqset.Set) {
	for offset, ok := held.Next(from); ok && offset < to; offset, ok = held.Next(from) {
		s.lane.ReleaseRange(from, offset)
		s.spared.Add(offset)
		s.queue.wakeBy(s.queue.machine.now + spareFor)
		from = offset + 1
	}
	s.lane.ReleaseRange(from, to)
}

// remove takes offsets from every group, and frees them.
func (s *stream) remove(from, to uint64, held *seqset.Set) {
	for _, g := range s.groups {
		g.withdraw(from, to)
	}
	s.release(from, to, held)
}

func (s *stream) releaseSpared() {
	if s.spared.Len() == 0 {
		return
	}
	spared, held := s.spared, s.held()
	s.spared = seqset.Set{}
	for from, to := range spared.Ranges() {
		s.remove(from, to, held)
	}
}
