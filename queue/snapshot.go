package queue

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/internal/seqset"
)

// A snapshot is the machine without its messages, which its Store holds. Machines in
// the same state write the same bytes. The code methods below are the format:
//
//	version | time | counter | tombstones | sessions | queues | turns of the pools
//	queue:  id | Config | Counters | flags | main feed | [outbox] | [schedule] | [keys] | [stream]
//	        and from feature.Safekeeping on: more Config | recall | [parking] | [waitlists]
//	feed:   tallies | levels | expiry runs | groups | aside | members, each with what it holds
//
// The version is the machine's feature level, so every member can read what any writes.

// Snapshot encodes the machine's state.
func (m *Machine) Snapshot() []byte {
	var c coder
	m.code(&c)
	return c.out
}

// RestoreMachine decodes a snapshot. The store must stand at the same log entry.
func RestoreMachine(store *Store, snapshot []byte) (*Machine, error) {
	m, in := NewMachine(store), codec.NewReader(snapshot)
	c := coder{in: &in}
	m.code(&c)
	c.require(in.Len() == 0)
	if in.Err() != nil {
		return nil, in.Err()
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

func (m *Machine) code(c *coder) {
	if c.reading() {
		m.featureLevel = feature.Level(c.in.Version("a shard's snapshot", uint64(feature.Newest)))
	} else {
		codeUint(c, &m.featureLevel)
	}
	codeInt(c, &m.now)
	if codeUint(c, &m.counter); m.safekeeping() {
		codeInt(c, &m.ledSince)
	}
	codeList(c, &m.tombstones, func(id *ID) {
		codeUint(c, id)
		m.buried[*id] = struct{}{}
	})
	sessions := sortedValues(m.sessions)
	codeList(c, &sessions, func(s **session) {
		if c.reading() {
			*s = m.newSession(Session{})
		}
		(*s).code(c)
		m.sessions[(*s).Node] = *s
	})
	queues := sortedValues(m.queues)
	codeList(c, &queues, func(q **queue) {
		if c.reading() {
			*q = m.newQueue(0)
		}
		(*q).code(c)
		m.queues[(*q).id] = *q
	})
	for _, s := range sessions {
		for _, p := range sortedValues(s.pools) {
			codeUint(c, &p.prefetch)
			codeUint(c, &p.turn)
		}
	}
}

func (s *session) code(c *coder) {
	codeUint(c, &s.Node, &s.ID, &s.applied, &s.lastEvent)
	c.bools(&s.ended)
	codeList(c, &s.kept, func(e *keptEvent) {
		codeUint(c, &e.number)
		c.bytes(&e.data)
	})
}

func (q *queue) code(c *coder) {
	codeUint(c, &q.id)
	codeUint(c, &q.version)
	q.config.code(c)
	q.counters.code(c)
	c.bools(&q.doomed, &q.sealed, &q.deleted)
	wake := q.wake
	codeInt(c, &q.lastUsed, &wake)
	q.wakeBy(wake)
	q.main.code(c, nil)
	if c.present(q.outbox != nil) {
		if c.reading() {
			q.outbox = new(q.newFeed())
		}
		q.outbox.code(c, nil)
	}
	if c.present(q.schedule != nil) {
		if c.reading() {
			q.schedule = &schedule{lane: q.lane(scheduleSlot)}
		}
		q.schedule.code(c)
	}
	if c.present(q.seen != nil) {
		if c.reading() {
			q.seen = &seenKeys{}
		}
		q.seen.code(c)
	}
	if c.present(q.stream != nil) {
		if c.reading() {
			q.stream = newStream(q)
		}
		q.stream.code(c)
	}
	if q.machine.safekeeping() {
		q.codeSafekeeping(c)
	}
}

func (q *queue) codeSafekeeping(c *coder) {
	q.config.codeSafekeeping(c)
	codeInt(c, &q.recallUntil)
	c.bools(&q.recallOnlyForSeal)
	if c.present(q.parking != nil) {
		if c.reading() {
			q.parking = &parking{feed: q.newFeed()}
		}
		q.parking.code(c)
	}
	if c.present(q.waitlists != nil) {
		if c.reading() {
			q.waitlists = &waitlists{byTarget: map[Target]*waitlist{}}
		}
		q.waitlists.code(c, q)
	}
}

func (c *coder) set(s *seqset.Set) {
	if c.reading() {
		s.Read(c.in)
	} else {
		c.out = s.Append(c.out)
	}
}

func (c *coder) tallies(tallies ...*tally) {
	for _, t := range tallies {
		codeInt(c, &t.count, &t.bytes)
	}
}

func (s *schedule) code(c *coder) {
	c.set(&s.members)
	c.tallies(&s.waiting)
	var previous int64 // Neighbours in the heap tend to be close in time.
	codeList(c, &s.times, func(a *appointment) {
		difference := a.at - previous
		codeInt(c, &difference)
		codeUint(c, &a.seq)
		a.at = previous + difference
		previous = a.at
	})
}

func (s *seenKeys) code(c *coder) {
	var previous int64
	codeList(c, &s.order, func(item *sighting) {
		difference := item.at - previous
		codeInt(c, &difference)
		item.at = previous + difference
		previous = item.at
		if c.reading() {
			copy(item.key[:], c.in.Take(uint64(len(item.key))))
		} else {
			c.out = append(c.out, item.key[:]...)
		}
	})
	if c.require(len(s.order) > 0); c.reading() {
		s.keys = make(map[seenKey]struct{}, len(s.order))
		for _, item := range s.order {
			s.keys[item.key] = struct{}{}
		}
	}
}

// code codes a feed. shared is the stream that a group's feed reads, or else nil.
func (f *feed) code(c *coder, shared source) {
	c.tallies(&f.ready, &f.delayed, &f.held)
	c.bools(&f.single)
	codeInt(c, &f.overdueAt)
	codePointers(c, &f.levels, func(l *level) { l.code(c, f, shared) })
	f.codeRuns(c)
	groups := sortedValues(f.groups)
	if c.reading() {
		f.groups = nil
	}
	codePointers(c, &groups, func(g *group) {
		c.texts(&g.name)
		codeInt(c, &g.holders)
		codeUint(c, &g.popped, &g.pushed)
		if c.bytes(&g.blocked); f.groups == nil {
			f.groups = map[string]*group{}
		}
		f.groups[g.name] = g
	})
	aside := f.sortedAside()
	codePointers(c, &aside, func(a *asideMessage) {
		a.code(c, f)
		codeUint(c, &a.order)
		if codeInt(c, &a.due); c.reading() {
			f.indexAside(a)
		}
	})
	members := f.members
	codePointers(c, &members, func(member *consumer) { member.code(c, f) })
}

func (l *level) code(c *coder, f *feed, shared source) {
	codeUint(c, &l.slot)
	codeUint(c, &l.scan, &l.mark, &l.suspect)
	codeInt(c, &l.transientBytes)
	c.set(&l.waiting)
	if c.set(&l.transient); !c.reading() {
		return
	}
	if l.feed, l.source = f, shared; shared == nil {
		l.openLane()
	}
	if l.mark > 0 {
		f.queue.machine.marked[l] = struct{}{}
	}
}

func (f *feed) codeRuns(c *coder) {
	runs := &f.runs
	codeInt(c, &runs.pruneAt)
	codePointers(c, &runs.pending, func(run *expiryRun) {
		codeUint(c, &run.from, &run.to)
		codeInt(c, &run.ttl, &run.deadline)
		c.require(f.level(run.from.slot()) != nil)
	})
	codeList(c, &runs.growing, func(run **expiryRun) {
		index := slices.Index(runs.pending, *run)
		codeInt(c, &index)
		if c.require(index >= 0 && index < len(runs.pending)); !c.failed() {
			*run = runs.pending[index]
		}
	})
}

func (r *ref) code(c *coder, f *feed) {
	codeUint(c, &r.id)
	codeInt(c, &r.arrived, &r.ttl)
	codeUint(c, &r.size, &r.acquired, &r.failed)
	if c.bools(&r.transient); f.queue.machine.safekeeping() {
		c.bools(&r.borrowed)
	}
	c.require(f.level(r.id.slot()) != nil)
	if c.present(r.group != nil) {
		var name string
		if r.group != nil {
			name = r.group.name
		}
		c.texts(&name)
		r.group = f.groups[name]
		c.require(r.group != nil)
	}
}

func (member *consumer) code(c *coder, f *feed) {
	var node, poolID uint64
	active := f.active == member
	if !c.reading() {
		if node = member.session.Node; member.pool != nil {
			poolID = member.pool.id
		}
	}
	codeUint(c, &member.id)
	codeUint(c, &node, &poolID, &member.joined, &member.turn, &member.lastDelivery)
	codeUint(c, &member.prefetch, &member.reserve)
	codeInt(c, &member.credit, &member.priority, &member.timeout, &member.defaultTimeout)
	c.bools(&member.exclusive, &member.noAck, &member.get, &member.cancelled, &member.timedOut, &active)
	if member.contender.code(c); f.queue.machine.safekeeping() {
		c.bools(&member.borrower)
		codeUint(c, &member.recalledThrough)
	}
	held := slices.Collect(member.held.all())
	codePointers(c, &held, func(h *holding) {
		h.code(c, f)
		codeUint(c, &h.delivery, &h.event)
		codeInt(c, &h.since)
		c.require(h.event != 0)
	})
	if !c.reading() {
		return
	}
	member.feed, member.session = f, f.queue.machine.sessions[node]
	if c.require(member.session != nil); c.failed() {
		return
	}
	for _, h := range held {
		*member.held.push() = *h
	}
	if member.enrol(); member.borrower {
		f.lent += len(held)
	}
	if poolID != 0 {
		member.session.joinPool(member, poolID)
	}
	if active {
		f.active = member
	}
	if !member.cancelled {
		member.serve()
		f.open.push(member)
	}
}
