package queue

import (
	"crypto/sha256"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/paged"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
)

// Times are in milliseconds.
const (
	// supersededLife lets readers that keep up see every message.
	supersededLife = 5000
	// tombstoneLife lets a reader that saw a key's value also see its deletion.
	tombstoneLife = 24 * 3_600_000
	// maxCompactionKeys bounds a stream's memory. Further keys are never compacted.
	maxCompactionKeys = 1 << 20
	prunedPerKey      = 16
)

// compaction knows the latest message of each key, and when the others go.
type compaction struct {
	latest     paged.List[keyed] // In an order that replicas share, so a snapshot needs no sorting.
	index      map[compactionKey]int
	prunedAt   uint64 // The stream's floor when latest was last rid of what is below it.
	overflowed bool   // Some key was not tracked.

	superseded, tombstones removals
}

// compactionKey is the start of a SHA-256, so that long keys cost no more.
type compactionKey [16]byte

type keyed struct {
	key    compactionKey
	offset uint64
	bytes  int64
}

// removals is offsets in order of when they are due.
type removals []*removal

type removal struct {
	due     int64
	offsets seqset.Set
}

// add lets an offset live for at least life, and at most a quarter longer.
func (r *removals) add(q *queue, offset uint64, life int64) {
	due := q.machine.now + life
	if n := len(*r); n == 0 || (*r)[n-1].due < due {
		*r = append(*r, &removal{due: due + life/4})
		q.wakeBy((*r)[0].due)
	}
	(*r)[len(*r)-1].offsets.Add(offset)
}

func (s *stream) keyOf(msg *message.Message) (compactionKey, bool) {
	key, kind, ok := s.queue.machine.formats.CompactionKey(msg, s.queue.config.CompactionKey)
	if !ok {
		return compactionKey{}, false
	}
	sum := sha256.Sum256(key)
	sum[0] ^= kind
	return compactionKey(sum[:]), true
}

// supersede makes the message just appended the latest of its key, if it has one.
func (s *stream) supersede(offset uint64, bytes int, msg *message.Message) {
	key, ok := s.keyOf(msg)
	if !ok {
		return
	}
	c, entry := &s.compaction, keyed{key, offset, int64(bytes)}
	i, known := c.index[entry.key]
	if known && c.latest.At(i).offset >= s.floor {
		earlier := c.latest.At(i)
		s.shrink(earlier.offset, earlier.bytes)
		c.superseded.add(s.queue, earlier.offset, supersededLife)
	}
	switch {
	case len(msg.Body) == 0:
		if known {
			c.forget(i)
		}
		// An untracked value would come back to life without its tombstone.
		if !c.overflowed {
			s.shrink(offset, entry.bytes)
			c.tombstones.add(s.queue, offset, tombstoneLife)
		}
	case known:
		c.latest.Set(i, entry)
	default:
		s.prune()
		s.track(entry)
	}
}

// prune forgets keys whose latest message retention has removed. That reads every key, so it waits
// until retention may have passed half of them, and then each new key pays for a few.
func (s *stream) prune() {
	c, unpruned, steps := &s.compaction, new(int), s.compaction.latest.Len()
	if s.upkeep != nil {
		unpruned, steps = &s.upkeep.unpruned, prunedPerKey
	}
	if *unpruned == 0 && s.floor-c.prunedAt > uint64(c.latest.Len()/2) {
		c.prunedAt, *unpruned = s.floor, c.latest.Len()
	}
	for *unpruned = min(*unpruned, c.latest.Len()); *unpruned > 0 && steps > 0; steps-- {
		if *unpruned--; c.latest.At(*unpruned).offset < s.floor {
			c.forget(*unpruned)
		}
	}
}

func (s *stream) track(entry keyed) {
	c, limit := &s.compaction, maxCompactionKeys
	if s.upkeep != nil && s.upkeep.unpruned > 0 {
		limit += maxCompactionKeys / prunedPerKey // The pruning may yet make room.
	}
	if c.latest.Len() >= limit {
		c.overflowed = true
		return
	}
	if c.index == nil {
		c.index = map[compactionKey]int{}
	}
	c.index[entry.key] = c.latest.Len()
	c.latest.Append(entry)
}

func (c *compaction) forget(i int) {
	last := c.latest.At(c.latest.Len() - 1)
	c.index[last.key] = i
	delete(c.index, c.latest.At(i).key)
	c.latest.Set(i, last)
	if c.latest.DropLast(); c.latest.Len() == 0 {
		c.index = nil // A map never shrinks.
	}
}

// removeDue is for the first level. Later ones use a sweep.
func (s *stream) removeDue(list *removals) {
	for len(*list) > 0 && s.queue.due((*list)[0].due) {
		offsets, held := &(*list)[0].offsets, s.held()
		var done uint64
		for from, to := range offsets.Ranges() {
			if to > s.floor {
				s.remove(max(from, s.floor), to, held)
			}
			if done = to; !s.queue.spend() {
				break
			}
		}
		if offsets.RemoveBelow(done); offsets.Len() == 0 {
			*list = slices.Delete(*list, 0, 1)
		}
	}
}

func (k *compaction) code(c *codec.Coder) {
	codec.Uints(c, &k.prunedAt)
	c.Bools(&k.overflowed)
	k.latest.Code(c, func(c *codec.Coder, entry keyed) keyed {
		if c.Reading() {
			copy(entry.key[:], c.In.Take(uint64(len(entry.key))))
		} else {
			c.Out = append(c.Out, entry.key[:]...)
		}
		codec.Uints(c, &entry.offset)
		codec.Ints(c, &entry.bytes)
		return entry
	})
	for _, list := range []*removals{&k.superseded, &k.tombstones} {
		codec.Pointers(c, list, func(r *removal) {
			codec.Ints(c, &r.due)
			r.offsets.Code(c)
		})
	}
	if c.Reading() && k.latest.Len() > 0 {
		k.index = make(map[compactionKey]int, k.latest.Len())
		for i := range k.latest.Len() {
			k.index[k.latest.At(i).key] = i
		}
	}
}
