package queue

import (
	"cmp"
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
//	        and from feature.Safekeeping on: more Config | recall | [set of keys] | [parking] | [waitlists] | [leftover]
//	dispatcher:   tallies | levels | expiry runs | groups | aside | members, each with what it holds
//
// The version is the machine's feature level, so every member can read what any writes.

// Snapshot encodes the machine's state.
func (m *Machine) Snapshot() []byte { return codec.Encode(m.code) }

// RestoreMachine decodes a snapshot. The store must stand at the same log entry.
func RestoreMachine(store *Store, formats Formats, snapshot []byte) (*Machine, error) {
	m, c := NewMachine(store, formats), codec.Decoder(snapshot)
	m.code(c)
	if c.Require(c.In.Len() == 0); c.Failed() {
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
	queues := sortedValues(m.queues)
	codec.List(c, &queues, func(q **queue) {
		if c.Reading() {
			*q = m.newQueue(0)
		}
		(*q).code(c)
		m.queues[(*q).id] = *q
	})
	for _, ep := range epochs {
		for _, p := range sortedValues(ep.pools) {
			codec.Uints(c, &p.prefetch)
			if codec.Uints(c, &p.turn); m.safekeeping() {
				p.job.code(c, m)
			}
		}
	}
}

func (ep *epoch) code(c *codec.Coder) {
	codec.Uints(c, &ep.Node, &ep.ID, &ep.applied, &ep.lastEvent)
	c.Bools(&ep.ended)
	codec.List(c, &ep.kept, func(e *keptEvent) {
		codec.Uints(c, &e.number)
		c.Bytes(&e.data)
		c.Require(len(e.data) > 0)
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
	groups := sortedValues(d.groups)
	codec.Pointers(c, &groups, func(g *group) {
		c.Texts(&g.name)
		codec.Ints(c, &g.holders)
		codec.Uints(c, &g.popped, &g.pushed)
		if c.Bytes(&g.blocked); d.groups == nil {
			d.groups = map[string]*group{}
		}
		d.groups[g.name] = g
	})
	aside := sortedValues(d.aside)
	codec.Pointers(c, &aside, func(a *asideMessage) {
		a.code(c, d)
		codec.Uints(c, &a.order)
		if codec.Ints(c, &a.due); c.Reading() {
			d.indexAside(a)
		}
	})
	members := d.members
	codec.Pointers(c, &members, func(member *consumer) { member.code(c, d) })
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
	codec.Pointers(c, &runs.pending, func(run *expiryRun) {
		codec.Uints(c, &run.from, &run.to)
		codec.Ints(c, &run.ttl, &run.deadline)
		c.Require(d.level(run.from.Slot()) != nil)
	})
	codec.List(c, &runs.growing, func(run **expiryRun) {
		index := slices.Index(runs.pending, *run)
		codec.Ints(c, &index)
		if c.Require(index >= 0 && index < len(runs.pending)); !c.Failed() {
			*run = runs.pending[index]
		}
	})
}

func (r *ref) code(c *codec.Coder, d *dispatcher) {
	codec.Uints(c, &r.id)
	codec.Ints(c, &r.arrived, &r.ttl)
	codec.Uints(c, &r.size, &r.acquired, &r.failed)
	if c.Bools(&r.transient); d.queue.machine.safekeeping() {
		c.Bools(&r.borrowed)
	}
	c.Require(d.level(r.id.Slot()) != nil)
	if c.Present(d.groupOf(r) != nil) {
		var name string
		if r.group != nil {
			name = r.group.name
		}
		c.Texts(&name)
		r.group = d.groups[name]
		c.Require(r.group != nil)
	}
}
