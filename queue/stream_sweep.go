package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/wire"
)

// maxSweptOffsets bounds the single offsets of one sweep, which a group gives up in one step.
const maxSweptOffsets = 4096

// sweep removes messages from a stream over as many entries as it takes. It takes them from one
// group after another, and then from the lane.
//
// Invariant: of the offsets that are being swept, a group that has had its turn has only those
// in stream.spared, and is offered none again. So no group has what the lane has released.
type sweep struct {
	// Retention has passed the offsets from released up to floor, and the lane still has them.
	released, floor uint64
	// offsets were compacted, or were spared before.
	offsets seqset.Set

	clearing  bool   // Some groups have yet to have their turn.
	nextGroup string // The first of them has this name, or the next above.

	// The spared offsets from retryFrom on are swept again at retryAt.
	retryAt   int64
	retryFrom uint64
}

func (w *sweep) covers(offset uint64) bool {
	return offset >= w.released && offset < w.floor || w.offsets.Has(offset)
}

// sweepOn removes what is due, as far as the entry's effort goes.
func (s *stream) sweepOn() {
	w := &s.upkeep.sweep
	for w.released < w.floor || w.offsets.Len() > 0 || s.startSweep() {
		if !s.clearGroups() || !s.releaseSwept() {
			return
		}
	}
}

// startSweep reports whether there is anything to sweep. If not, the stream wakes when there is.
func (s *stream) startSweep() bool {
	w := &s.upkeep.sweep
	s.gatherSpared()
	s.gatherDue(&s.compaction.superseded)
	s.gatherDue(&s.compaction.tombstones)
	s.queue.machine.charge(int(w.offsets.Len()) * costOfOffset)
	w.floor, w.nextGroup = s.floor, ""
	w.clearing = w.released < w.floor || w.offsets.Len() > 0
	return w.clearing
}

func (s *stream) gatherSpared() {
	w := &s.upkeep.sweep
	if s.spared.Len() == 0 || !s.queue.due(w.retryAt) {
		return
	}
	if w.retryFrom = w.gather(&s.spared, w.retryFrom); w.offsets.Len() < maxSweptOffsets {
		w.retryAt, w.retryFrom = s.queue.machine.now+spareFor, 0
		if s.spared.Len() > 0 {
			s.queue.wakeBy(w.retryAt)
		}
	}
}

func (s *stream) gatherDue(list *removals) {
	w := &s.upkeep.sweep
	for len(*list) > 0 && w.offsets.Len() < maxSweptOffsets && s.queue.due((*list)[0].due) {
		due := &(*list)[0].offsets
		due.RemoveBelow(s.floor)
		if w.gather(due, 0); due.Len() == 0 {
			(*list)[0], *list = nil, (*list)[1:]
		}
	}
}

// gather moves offsets from a set into the sweep until that is full, and returns where to go on.
func (w *sweep) gather(set *seqset.Set, from uint64) uint64 {
	for offset, ok := set.Next(from); ok && w.offsets.Len() < maxSweptOffsets; offset, ok = set.Next(from) {
		set.Remove(offset)
		w.offsets.Add(offset)
		from = offset + 1
	}
	return from
}

func (s *stream) clearGroups() (done bool) {
	w := &s.upkeep.sweep
	for i, _ := s.findGroup(w.nextGroup); w.clearing && i < len(s.groups); i++ {
		g := s.groups[i]
		if w.nextGroup = g.name; !s.queue.spend() || !g.dropBelow(w.floor) {
			return false
		}
		g.drop(&w.offsets)
		g.spareHeld()
	}
	w.clearing = false
	return true
}

// dropBelow is overtake for as long as the effort lasts.
func (g *consumerGroup) dropBelow(floor uint64) (done bool) {
	s, d := g.stream, &g.dispatcher
	if !g.catchUp(floor) {
		return false
	}
	count := g.dropUndelivered(floor)
	s.queue.machine.charge(int(min(count, effortPerEntry)) * costOfVisit) // The sets may have had a word for each.
	for {
		a := d.nextAside(0)
		if done = a == nil || a.id.Seq() >= floor; done || !s.afford(costOfOffset) {
			g.skip(count)
			return done
		}
		d.takeAside(a)
		count++
	}
}

// drop takes single offsets from the group, unless a member holds them.
func (g *consumerGroup) drop(offsets *seqset.Set) {
	s, d := g.stream, &g.dispatcher
	d.ready.count -= s.subtract(&g.level().waiting, offsets)
	s.subtract(&g.parked, offsets)
	for offset, ok := offsets.Next(0); ok; offset, ok = offsets.Next(offset + 1) {
		a := d.nextAside(wire.MessageID(offset))
		if a == nil {
			return
		}
		s.queue.machine.charge(costOfOffset)
		if offset = a.id.Seq(); offsets.Has(offset) {
			d.takeAside(a)
		}
	}
}

// subtract removes offsets from a set, and returns how many that had. It costs nothing for a
// group that has kept up.
func (s *stream) subtract(set, offsets *seqset.Set) (removed int64) {
	steps := 0
	for offset, ok := offsets.Next(0); ok; offset, ok = offsets.Next(offset + 1) {
		if offset, ok = set.Next(offset); !ok {
			break
		}
		if steps++; offsets.Has(offset) {
			set.Remove(offset)
			removed++
		}
	}
	s.queue.machine.charge(steps * costOfOffset)
	return removed
}

// spareHeld keeps what members hold, because a delivery is sent again if its node missed it.
// This is one pass, since messages change hands between entries. The memory budget bounds it.
func (g *consumerGroup) spareHeld() {
	s, w := g.stream, &g.stream.upkeep.sweep
	before := s.spared.Len()
	for r := range g.dispatcher.heldMessages() {
		if w.covers(r.id.Seq()) {
			s.spared.Add(r.id.Seq())
		}
	}
	if s.queue.machine.charge(g.costOfHeld()); s.spared.Len() == before {
		return
	}
	if before == 0 && w.retryFrom == 0 {
		w.retryAt = s.queue.machine.now + spareFor
	}
	s.queue.wakeBy(w.retryAt)
}

// costOfHeld is that of one pass over what the members hold.
func (g *consumerGroup) costOfHeld() int {
	return (len(g.dispatcher.members) + int(g.dispatcher.held.count)) * costOfAck
}

func (s *stream) releaseSwept() (done bool) {
	w := &s.upkeep.sweep
	for w.released < w.floor {
		if !s.queue.spend() {
			return false
		}
		from, to := s.firstRun(w.released, w.floor)
		w.released = to
		if spared, ok := s.spared.Next(from); ok && spared < to {
			to, w.released = spared, spared+1
		}
		s.lane.ReleaseRange(from, to)
	}
	for offset, ok := w.offsets.Next(0); ok; offset, ok = w.offsets.Next(offset) {
		if !s.queue.spend() {
			return false
		}
		if w.offsets.Remove(offset); !s.spared.Has(offset) {
			s.lane.Release(offset)
		}
	}
	return true
}

func (w *sweep) code(c *codec.Coder) {
	codec.Uints(c, &w.released, &w.floor, &w.retryFrom)
	codec.Ints(c, &w.retryAt)
	c.Bools(&w.clearing)
	c.Texts(&w.nextGroup)
	w.offsets.Code(c)
}
