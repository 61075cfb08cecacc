package queue

import (
	"cmp"
	"io"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/wire"
)

// A snapshot is the machine without its messages, which its Store holds. Machines in
// the same state write the same bytes. The code methods below are the format:
//
//	version | time | counter | tombstones | [index of keys] | epochs | [ended epochs with consumers] | queues | turns of the pools
//	queue:  id | Config | Counters | flags | main dispatcher | [outbox] | [schedule] | [keys] | [stream]
//	        and from feature.Safekeeping on: more Config | recall | [schedule is suspect] | [set of keys] | [parking] | [waitlists] | [leftover]
//	dispatcher:   tallies | levels | expiry runs | groups | aside | members, each with what it holds
//
// The version is the machine's feature level, so every member can read what any writes.
//
// A function that is given a Coder of its own may run after later entries. See capture.go.

// RestoreMachine decodes a snapshot as it reads it. The store must stand at the same log entry.
func RestoreMachine(store *Store, formats Formats, snapshot io.Reader) (*Machine, error) {
	m, c := NewMachine(store, formats), codec.StreamDecoder(snapshot)
	m.code(c)
	if c.Require(c.AtEnd()); c.Failed() {
		return nil, c.In.Err()
	}
	return m, nil
}

func sortedValues[K cmp.Ordered, V any](items map[K]V) []V {
	values := make([]V, 0, len(items))
	for _, key := range slices.Sorted(maps.Keys(items)) {
		values = append(values, items[key])
	}
	return values
}

func (m *Machine) code(c *codec.Coder) {
	if c.Reading() {
		m.featureLevel = feature.Level(c.In.Version("a shard's snapshot", uint64(feature.Newest)))
	} else {
		codec.Uints(c, &m.featureLevel)
	}
	codec.Ints(c, &m.now)
	if codec.Uints(c, &m.counter); m.safekeeping() {
		codec.Ints(c, &m.ledSince, &m.ahead)
	}
	codec.List(c, &m.tombstones, func(id *wire.ID) {
		codec.Uints(c, id)
		m.buried[*id] = struct{}{}
	})
	if m.safekeeping() {
		m.keys.Code(c)
		m.codeDamage(c)
	}
	epochs := sortedValues(m.epochs)
	codec.List(c, &epochs, func(ep **epoch) {
		if c.Reading() {
			*ep = m.newEpoch(wire.Epoch{})
		}
		(*ep).code(c)
		m.epochs[(*ep).Node] = *ep
	})
	if m.safekeeping() {
		epochs = append(epochs, m.codeEnding(c)...)
	}
	codec.Map(c, &m.queues, &m.savingQueues, func(c *codec.Coder, _ wire.ID, q *queue) (wire.ID, *queue) {
		if !c.Reading() {
			q.code(c)
			return q.id, q
		}
		q = m.newQueue(0)
		if q.code(c); !c.Failed() {
			q.beforeChange()
			m.measureChanged()
		}
		return q.id, q
	})
	for _, ep := range epochs {
		ep.codePools(c)
	}
}

func (ep *epoch) code(c *codec.Coder) {
	codec.Uints(c, &ep.Node, &ep.ID, &ep.applied, &ep.lastEvent)
	c.Bools(&ep.ended)
	codec.ChangingList(c, &ep.kept, func(c *codec.Coder, e *keptEvent) {
		codec.Uints(c, &e.number)
		c.Bytes(&e.data)
		c.Require(len(e.data) > 0)
	})
	if m := ep.machine; m.safekeeping() {
		codec.Ints(c, &ep.stateLimit)
		m.lowerStateLimit(ep.stateLimit)
	}
}

// codePools needs no count, since the consumers have named the pools.
func (ep *epoch) codePools(c *codec.Coder) {
	codec.Values(c, ep.pools, &ep.savingPools, func(c *codec.Coder, _ uint64, p *pool) {
		codec.Uints(c, &p.prefetch)
		if codec.Uints(c, &p.turn); p.machine.safekeeping() {
			p.job.code(c, p.machine)
		}
	})
}

func (q *queue) code(c *codec.Coder) {
	codec.Uints(c, &q.id)
	codec.Uints(c, &q.version)
	q.config.Code(c)
	q.counters.code(c)
	c.Bools(&q.deleting, &q.sealed, &q.deleted)
	wake := q.wake
	codec.Ints(c, &q.lastUsed, &wake)
	q.wakeBy(wake)
	q.main.code(c, nil)
	if c.Present(q.outbox != nil) {
		q.openOutbox().code(c, nil)
	}
	if c.Present(q.schedule != nil) {
		if c.Reading() {
			q.schedule = &schedule{lane: q.lane(scheduleSlot)}
		}
		q.schedule.code(c)
	}
	if c.Present(q.seen != nil) {
		if c.Reading() {
			q.seen = &seenKeys{}
		}
		q.seen.code(c)
	}
	if c.Present(q.stream != nil) {
		if c.Reading() {
			q.stream = newStream(q)
		}
		q.stream.code(c)
	}
	if q.machine.safekeeping() {
		q.codeSafekeeping(c)
	}
}

func (q *queue) codeSafekeeping(c *codec.Coder) {
	q.config.CodeSafekeeping(c)
	codec.Ints(c, &q.recallUntil)
	c.Bools(&q.recallOnlyForSeal, &q.dismissing)
	codec.Uints(c, &q.aheadBelow)
	codec.Ints(c, &q.askedBackAt)
	q.polling.code(c)
	if q.schedule != nil {
		c.Bools(&q.schedule.suspect)
	}
	q.machine.keys.CodeSet(c, &q.keys)
	if c.Present(q.parking != nil) {
		if c.Reading() {
			q.parking = &parking{dispatcher: q.newDispatcher()}
		}
		q.parking.code(c)
	}
	if c.Present(q.waitlists != nil) {
		if c.Reading() {
			q.waitlists = &waitlists{byTarget: map[wire.Target]*waitlist{}}
		}
		q.waitlists.code(c, q)
	}
	if c.Present(q.leftover != nil) {
		if c.Reading() {
			q.leftover = q.newLeftover()
		}
		q.leftover.code(c, q)
	}
}

func codeTallies(c *codec.Coder, tallies ...*tally) {
	for _, t := range tallies {
		codec.Ints(c, &t.count, &t.bytes)
	}
}

// code codes a dispatcher. shared is the stream that a group's dispatcher reads, or else nil.
func (d *dispatcher) code(c *codec.Coder, shared source) {
	codeTallies(c, &d.ready, &d.delayed, &d.held)
	c.Bools(&d.single)
	codec.Ints(c, &d.overdueAt)
	codec.Pointers(c, &d.levels, func(l *level) { l.code(c, d, shared) })
	d.codeRuns(c)
	codec.Map(c, &d.groups, &d.savingGroups, func(c *codec.Coder, _ string, g *group) (string, *group) {
		if c.Reading() {
			g = new(group)
		}
		c.Texts(&g.name)
		codec.Ints(c, &g.holders)
		codec.Uints(c, &g.popped, &g.pushed)
		if c.FixedBytes(&g.blocked); c.Reading() {
			d.groupNameBytes += int64(len(g.name))
			d.blockedBytes += int64(len(g.blocked))
		}
		return g.name, g
	})
	regroupings := d.regroupings
	codec.Map(c, &d.aside, &d.savingAside, func(c *codec.Coder, _ wire.MessageID, a *asideMessage) (wire.MessageID, *asideMessage) {
		if c.Reading() {
			a = new(asideMessage)
		}
		a.code(c, d, regroupings)
		codec.Uints(c, &a.order)
		if codec.Ints(c, &a.due); c.Reading() {
			d.indexAside(a)
		}
		return a.id, a
	})
	d.codeMembers(c)
}

func (l *level) code(c *codec.Coder, d *dispatcher, shared source) {
	codec.Uints(c, &l.slot)
	codec.Uints(c, &l.scan, &l.mark, &l.suspect)
	codec.Ints(c, &l.transientBytes)
	l.waiting.Code(c)
	if l.transient.Code(c); !c.Reading() {
		return
	}
	if l.dispatcher, l.source = d, shared; shared == nil {
		l.openLane()
	}
	if l.mark > 0 {
		d.queue.machine.marked[l] = struct{}{}
	}
}

func (d *dispatcher) codeRuns(c *codec.Coder) {
	runs := &d.runs
	codec.Ints(c, &runs.pruneAt)
	runs.pending.Code(c, func(c *codec.Coder, run expiryRun) expiryRun {
		codec.Uints(c, &run.from, &run.to)
		codec.Ints(c, &run.ttl, &run.deadline)
		c.Require(d.level(run.from.Slot()) != nil)
		return run
	})
	codec.List(c, &runs.pending.Followed, func(index *int) {
		codec.Ints(c, index)
		c.Require(*index >= 0 && *index < runs.pending.Len())
	})
}

// code is given the dispatcher's regroupings as they were at the snapshot's entry.
func (r *ref) code(c *codec.Coder, d *dispatcher, regroupings uint32) {
	codec.Uints(c, &r.id)
	codec.Ints(c, &r.arrived, &r.ttl)
	codec.Uints(c, &r.size, &r.acquired, &r.failed)
	if c.Bools(&r.transient); d.queue.machine.safekeeping() {
		c.Bools(&r.borrowed)
	}
	c.Require(d.level(r.id.Slot()) != nil)
	if !c.Present(r.group != nil && r.group.regroupings == regroupings) {
		return
	}
	if !c.Reading() {
		c.Texts(&r.group.name)
		return
	}
	var name string
	c.Texts(&name)
	r.group = d.groups[name]
	c.Require(r.group != nil)
}
