package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/wire"
)

// consumerGroup shares a stream's messages among its members. It is the source of
// its own dispatcher, which therefore sees one message per offset and removes none.
type consumerGroup struct {
	offsetSource
	name       string
	dispatcher dispatcher
	start      uint64     // Where it was last sent, which may be past the stream's end.
	skipped    uint64     // Messages that retention removed first.
	parked     seqset.Set // Offsets that no member is offered until an operator says so.
	offered    uint64     // With an upkeep: what the stream has from here on has yet to be offered.

	oldest arrival // Of what it last had to settle. It is no part of the state.
}

func (s *stream) newGroup(name string) *consumerGroup {
	g := &consumerGroup{offsetSource: offsetSource{stream: s}, name: name, dispatcher: s.queue.newDispatcher()}
	g.dispatcher.levels = []*level{{dispatcher: &g.dispatcher, slot: streamSlot, source: g}}
	return g
}

func (s *stream) findGroup(name string) (index int, found bool) {
	return slices.BinarySearchFunc(s.groups, name, func(g *consumerGroup, name string) int { return cmp.Compare(g.name, name) })
}

// join returns the dispatcher for a new consumer, making its group if need be.
func (s *stream) join(sub *wire.Subscription) (*dispatcher, wire.Status) {
	if sub.Group == "" {
		return &s.queue.main, wire.OK
	}
	i, found := s.findGroup(sub.Group)
	if !found {
		if len(s.groups) == wire.MaxConsumerGroups || s.refusesGroup() {
			return nil, wire.TooMany
		}
		offset, status := s.seekForGroup(wire.DecodeStart(sub.GroupStart))
		if status != wire.OK {
			return nil, status
		}
		g := s.newGroup(sub.Group)
		s.groups = slices.Insert(s.groups, i, g)
		g.moveTo(offset)
	}
	d := &s.groups[i].dispatcher
	if d.single != sub.SingleActive {
		if len(d.consumers) > 0 {
			return nil, wire.InUse
		}
		d.single, d.active = sub.SingleActive, nil
	}
	return d, wire.OK
}

// seekForGroup refuses an offset past the end, since the group would pass over the
// messages up to it as they arrive, with no lag to show for it.
func (s *stream) seekForGroup(start wire.Start) (uint64, wire.Status) {
	switch offset, ok := s.seek(start); {
	case !ok:
		return 0, wire.Unsupported
	case offset > s.lane.Next() && s.queue.machine.safekeeping():
		return s.lane.Next(), wire.PastTheEnd
	default:
		return offset, wire.OK
	}
}

// consumerGroup returns the group that the dispatcher serves.
func (d *dispatcher) consumerGroup() *consumerGroup { return d.levels[0].source.(*consumerGroup) }

func (g *consumerGroup) level() *level { return g.dispatcher.levels[0] }

// offer adds offsets that are in none of the dispatcher's places.
func (g *consumerGroup) offer(from, to uint64) {
	if from = max(from, g.start); from < to {
		g.level().waiting.AddRange(from, to)
		g.dispatcher.ready.count += int64(to - from)
		g.dispatcher.markDirty()
	}
}

// moveTo forgets what was delivered, and goes on from offset.
func (g *consumerGroup) moveTo(offset uint64) {
	s, d := g.stream, &g.dispatcher
	spread := s.spreadsWork()
	s.queue.machine.charge(g.costOfHeld())
	for _, c := range slices.Clone(d.members) {
		c.release(0, c.lastDelivery, func(*ref) {})
	}
	d.purge()
	g.parked.RemoveFrom(offset)
	g.start, g.level().suspect = offset, 0
	if !spread {
		for from, to := range s.lane.Runs(offset) {
			g.offer(from, to)
		}
		return
	}
	g.offered = max(offset, s.floor)
	if s.regroup(); !g.catchUp(s.lane.Next()) {
		s.upkeep.groupsBehind = len(s.groups)
	}
}

// unpark forgets the first parked offsets of a range, as many as the effort allows, and returns
// them. The rest of the range starts at next.
func (g *consumerGroup) unpark(from, to uint64) (taken seqset.Set, next uint64) {
	for offset, ok := g.parked.Next(from); ok && offset < to; offset, ok = g.parked.Next(offset) {
		if taken.Len() > 0 && g.stream.queue.machine.exhausted() {
			return taken, offset
		}
		g.parked.Remove(offset)
		taken.Add(offset)
		g.stream.queue.machine.charge(costOfStep)
	}
	return taken, to
}

// restoreParked parks those of a backup's offsets, which may be nil, that the stream still
// has and that the group would otherwise not get again.
func (g *consumerGroup) restoreParked(offsets *seqset.Set) {
	if g.parked = (seqset.Set{}); offsets == nil {
		return
	}
	for from, to := range offsets.Ranges() {
		for first, end := range g.stream.lane.Runs(max(from, g.stream.floor)) {
			if first >= min(to, g.start) {
				break
			}
			g.parked.AddRange(first, min(end, to, g.start))
		}
	}
	if s := g.stream; s.upkeep != nil {
		s.subtract(&g.parked, &s.upkeep.sweep.offsets) // The sweep may have passed this group.
	}
}

// redrive offers parked messages again, with fresh counts, and flagged as redelivered.
func (g *consumerGroup) redrive(offsets *seqset.Set) {
	l := g.level()
	for from, to := range offsets.Ranges() {
		l.waiting.AddRange(from, to)
		l.suspect = max(l.suspect, to)
	}
	g.dispatcher.ready.count += int64(offsets.Len())
	g.dispatcher.markDirty()
}

// overtake drops what retention has passed, unless a member holds it. It is for the first level.
func (g *consumerGroup) overtake(floor uint64) {
	d, count := &g.dispatcher, g.dropUndelivered(floor)
	for a := d.nextAside(0); a != nil && a.id.Seq() < floor; a = d.nextAside(0) {
		d.takeAside(a)
		count++
	}
	g.skip(count)
}

// dropUndelivered drops the waiting and parked offsets below floor, and returns their number.
func (g *consumerGroup) dropUndelivered(floor uint64) uint64 {
	waiting := &g.level().waiting
	wereWaiting, wereParked := waiting.Len(), g.parked.Len()
	waiting.RemoveBelow(floor)
	g.parked.RemoveBelow(floor)
	g.dispatcher.ready.count -= int64(wereWaiting - waiting.Len())
	return wereWaiting - waiting.Len() + wereParked - g.parked.Len()
}

// skip counts messages that retention removed before the group was done with them.
func (g *consumerGroup) skip(count uint64) {
	if q := g.stream.queue; count > 0 {
		g.skipped += count
		q.machine.notify(q, GroupOvertaken, 0)
	}
}

// withdraw drops single offsets, unless a member holds them. It is for the first level.
func (g *consumerGroup) withdraw(from, to uint64) {
	d, waiting := &g.dispatcher, &g.level().waiting
	for offset, ok := waiting.Next(from); ok && offset < to; offset, ok = waiting.Next(offset) {
		waiting.Remove(offset)
		d.ready.count--
	}
	for offset, ok := g.parked.Next(from); ok && offset < to; offset, ok = g.parked.Next(offset) {
		g.parked.Remove(offset)
	}
	for offset := from; offset < to && len(d.aside) > 0; offset++ {
		if a := d.aside[wire.MessageID(offset)]; a != nil {
			d.takeAside(a)
		}
	}
}

func (g *consumerGroup) code(c *codec.Coder) {
	c.Texts(&g.name)
	codec.Uints(c, &g.start, &g.skipped)
	if g.dispatcher.code(c, g); g.stream.queue.machine.safekeeping() {
		g.parked.Code(c)
	}
	c.Require(len(g.dispatcher.levels) == 1)
}
