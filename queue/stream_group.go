package queue

import (
	"cmp"
	"math"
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
		if len(s.groups) == wire.MaxConsumerGroups {
			return nil, wire.TooMany
		}
		offset, status := s.seekForGroup(wire.DecodeStart(sub.GroupStart))
		if status != wire.OK {
			return nil, status
		}
		g := s.newGroup(sub.Group)
		g.moveTo(offset)
		s.groups = slices.Insert(s.groups, i, g)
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
	for _, c := range slices.Clone(g.dispatcher.members) {
		c.release(0, c.lastDelivery, func(*ref) {})
	}
	g.dispatcher.purge()
	g.unpark(offset, math.MaxUint64)
	g.start, g.level().suspect = offset, 0
	for from, to := range g.stream.lane.Runs(offset) {
		g.offer(from, to)
	}
}

// unpark forgets the parked offsets in a range, and returns them.
func (g *consumerGroup) unpark(from, to uint64) (taken seqset.Set) {
	if first, ok := g.parked.Next(from); !ok || first >= to {
		return taken
	}
	var kept seqset.Set
	for first, end := range g.parked.Ranges() {
		kept.AddRange(first, min(end, from))
		taken.AddRange(max(first, from), min(end, to))
		kept.AddRange(max(first, to), end)
	}
	g.parked = kept
	return taken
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

// overtake drops what retention has passed, unless a member holds it.
func (g *consumerGroup) overtake(floor uint64) {
	d, waiting := &g.dispatcher, &g.level().waiting
	count := waiting.Len()
	waiting.RemoveBelow(floor)
	count -= waiting.Len()
	d.ready.count -= int64(count)
	parked := g.unpark(0, floor)
	count += parked.Len()
	for _, a := range sortedValues(d.aside) {
		if a.id.Seq() < floor {
			d.takeAside(a)
			count++
		}
	}
	if count > 0 {
		g.skipped += count
		d.queue.machine.notify(d.queue, GroupOvertaken, 0)
	}
}

// withdraw drops single offsets, unless a member holds them.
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

func (g *consumerGroup) info(now int64) (wire.GroupInfo, error) {
	d, log := &g.dispatcher, g.stream.lane
	info := wire.GroupInfo{
		Name: g.name, Offset: max(log.Next(), g.start), Consumers: len(d.consumers), Skipped: g.skipped, Parked: g.parked.Len(),
		Lag: uint64(d.ready.count + d.delayed.count + d.held.count), Unacked: uint64(d.held.count),
	}
	if offset, ok := g.level().waiting.Next(0); ok {
		info.Offset = offset
	}
	for r := range d.exceptions() {
		info.Offset = min(info.Offset, r.id.Seq())
	}
	if info.Lag == 0 {
		return info, nil
	}
	record, err := log.Read(info.Offset)
	info.LagMillis = max(now-record.At, 0)
	return info, err
}

func (g *consumerGroup) code(c *codec.Coder) {
	c.Texts(&g.name)
	codec.Uints(c, &g.start, &g.skipped)
	if g.dispatcher.code(c, g); g.stream.queue.machine.safekeeping() {
		g.parked.Code(c)
	}
	c.Require(len(g.dispatcher.levels) == 1)
}
