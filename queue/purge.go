package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/wire"
)

// purged is messages that have left their queue, and that their lanes still hold. A purge takes
// effect at once, and releasing its messages may take more entries.
type purged struct {
	dispatcher *dispatcher
	// Either the sequences of one level, or with aside set, the ids of messages in that map.
	members seqset.Set
	slot    uint16
	aside   map[wire.MessageID]*asideMessage
}

// longestRelease bounds the run that one step releases. A parked message takes time of its own.
const longestRelease = 1 << 15

// purge removes what no member holds, and returns how many messages that was.
func (d *dispatcher) purge() int64 {
	count := d.ready.count + d.delayed.count
	var all []*purged
	for _, l := range d.levels {
		all = append(all, &purged{dispatcher: d, members: l.waiting, slot: l.slot})
		l.waiting, l.transient, l.transientBytes = seqset.Set{}, seqset.Set{}, 0
	}
	if ids := d.asideIDs; ids != nil {
		all = append(all, &purged{dispatcher: d, members: ids.ready, aside: d.aside}, &purged{dispatcher: d, members: ids.delayed, aside: d.aside})
	}
	d.aside, d.asideIDs, d.returned, d.timed = nil, nil, nil, nil
	d.ready, d.delayed, d.runs = tally{}, tally{}, expiryRuns{}
	if d.queue.stream != nil {
		return count // A consumer group removes nothing from its stream.
	}
	for _, p := range all {
		if !p.release() {
			l := d.queue.continueLater()
			l.purged = append(l.purged, p)
		}
	}
	return count
}

func (q *queue) releasePurged() {
	for l := q.leftover; len(l.purged) > 0 && l.purged[0].release(); {
		l.purged[0], l.purged = nil, l.purged[1:]
	}
}

// release reports whether there was effort for all.
func (p *purged) release() (done bool) {
	d, m := p.dispatcher, p.dispatcher.queue.machine
	for from, to := range p.members.Ranges() {
		for from < to {
			if m.exhausted() && d.divisible() {
				p.members.RemoveBelow(from)
				return false
			}
			from = p.releaseFirst(from, to)
		}
	}
	return true
}

// releaseFirst releases the start of a run, and returns where the rest of it starts.
func (p *purged) releaseFirst(from, to uint64) uint64 {
	d, m := p.dispatcher, p.dispatcher.queue.machine
	if p.aside != nil {
		r := p.aside[wire.MessageID(from)].ref
		r.group = d.groupOf(&r)
		d.finish(r)
		m.charge(costOfStep)
		return from + 1
	}
	if d.isParking() {
		to = min(to, from+longestRelease)
		m.charge(int(to-from) * costOfAck)
	}
	d.level(p.slot).source.ReleaseRange(from, to)
	m.charge(costOfRelease)
	return to
}

func (p *purged) code(c *codec.Coder, q *queue) {
	parked := c.Present(!c.Reading() && p.dispatcher.isParking())
	if c.Require(!parked || q.parking != nil); c.Failed() {
		return
	}
	d := &q.main
	if parked {
		d = &q.parking.dispatcher
	}
	if c.Reading() {
		p.dispatcher = d
	}
	if !c.Present(p.aside != nil) {
		codec.Uints(c, &p.slot)
		p.members.Code(c)
		c.Require(d.level(p.slot) != nil)
		return
	}
	p.codeAside(c, d)
}

// codeAside shares the messages with a capture, since nothing changes them any more.
func (p *purged) codeAside(c *codec.Coder, d *dispatcher) {
	if c.Reading() {
		p.aside = map[wire.MessageID]*asideMessage{}
		c.ReadEach(func() {
			a := new(asideMessage)
			a.code(c, d, d.regroupings)
			p.aside[a.id] = a
			p.members.Add(uint64(a.id))
		})
		return
	}
	count, regroupings := int(p.members.Len()), d.regroupings
	write := func(c *codec.Coder, ids *seqset.Set, spend func(work int) bool) {
		for id, ok := ids.Next(0); ok && spend(2*holdingWork); id, ok = ids.Next(id + 1) {
			p.aside[wire.MessageID(id)].code(c, d, regroupings)
		}
	}
	if c.WriteCount(count); c.Postpones(count) {
		ids := p.members.Freeze()
		c.Later(func(out *codec.Capture) { write(out.Out(), ids, out.Spend) }, nil)
	} else {
		write(c, &p.members, func(int) bool { return true })
	}
}
