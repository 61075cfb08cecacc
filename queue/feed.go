package queue

import (
	"iter"
	"slices"

	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// feed shares messages among consumers: a queue's own, those of its outbox or its
// parking, or a stream's for one group.
//
// Invariant: each message is in exactly one place: waiting in a level, set aside
// (returned or delayed), or held by a member. Only the last two cost memory.
type feed struct {
	queue  *queue
	levels []*level // By slot, so the highest priority is first.

	aside    map[wire.MessageID]*asideMessage
	returned heap[inReturnOrder] // Those aside that are ready.
	timed    heap[inWakeOrder]   // Those aside that are delayed or can expire.
	runs     expiryRuns
	groups   map[string]*group

	ready, delayed, held tally
	lent                 int // How many of the held are with borrowers.

	members   []*consumer     // All who may hold messages, gets and cancelled consumers too.
	consumers []*consumer     // Those still served, by priority and then by arrival.
	open      heap[*consumer] // Every consumer with room, and some that no longer have it.
	single    bool            // One consumer at a time is active.
	active    *consumer
	overdueAt int64 // No delivery times out before this.

	dirty bool
}

// source is where a level's messages are stored.
type source interface {
	Read(seq uint64) (lane.Record, error)
	ReleaseRange(from, to uint64)
}

// level is the messages of one priority that have never been delivered.
type level struct {
	feed    *feed
	slot    uint16
	source  source
	lane    *lane.Lane // The source, unless it is a stream's.
	waiting seqset.Set
	scan    uint64 // With message groups: those waiting below this are blocked.

	// On a durable classic queue, for a restart: see recovery.go.
	transient      seqset.Set
	transientBytes int64
	mark, suspect  uint64
}

// ref is what the machine remembers of a message that has left its level.
type ref struct {
	id               wire.MessageID
	arrived          int64
	ttl              int64 // The message's own, or noTTL.
	size             uint32
	acquired, failed uint32
	transient        bool
	borrowed         bool   // A borrower took it straight from its level.
	group            *group // Whose turn the message holds.
}

const noTTL = -1

// tally counts messages and the bytes of their bodies.
type tally struct{ count, bytes int64 }

func (t *tally) add(size uint32)    { t.count++; t.bytes += int64(size) }
func (t *tally) remove(size uint32) { t.count--; t.bytes -= int64(size) }
func (t *tally) merge(other tally)  { t.count += other.count; t.bytes += other.bytes }

func (q *queue) newFeed() feed { return feed{queue: q, overdueAt: never} }

func (f *feed) isMain() bool { return f == &f.queue.main }

// counted reports whether deliveries carry their counts, and are limited by them.
func (f *feed) counted() bool { return f.queue.config.Kind != wire.Classic && f != f.queue.outbox }

func (f *feed) markDirty() {
	if !f.dirty {
		f.dirty = true
		f.queue.machine.dirtyFeeds = append(f.queue.machine.dirtyFeeds, f)
	}
}

// reconfigure adapts the main feed to its queue's new Config.
func (f *feed) reconfigure(old *wire.Config) {
	config := &f.queue.config
	f.single = config.SingleActive
	f.overdueAt = f.queue.machine.now
	if old.MessageTTL != config.MessageTTL {
		for _, a := range f.sortedAside() {
			f.retime(a)
		}
	}
	if old.MessageGroups != config.MessageGroups {
		f.regroup()
	}
}

// level returns the level in that slot, or nil.
func (f *feed) level(slot uint16) *level {
	for _, l := range f.levels {
		if l.slot == slot {
			return l
		}
	}
	return nil
}

func (f *feed) openLevel(slot uint16) *level {
	l := f.level(slot)
	if l == nil {
		l = &level{feed: f, slot: slot}
		l.openLane()
		f.levels = append(f.levels, l)
		slices.SortFunc(f.levels, func(a, b *level) int { return int(a.slot) - int(b.slot) })
	}
	return l
}

func (l *level) openLane() {
	q := l.feed.queue
	l.lane = q.lane(l.slot)
	if l.source = l.lane; l.feed.isParking() {
		l.source = parkedLane{l.lane, q.parking, l.slot}
	}
}

// store appends a message to a lane of the main feed, and describes it in r. The caller
// must then deliver it, or let it wait.
func (f *feed) store(r *ref, data []byte, msg *message.Message) *level {
	l, now := f.openLevel(f.queue.slotFor(msg)), f.queue.machine.now
	f.describe(r, wire.NewMessageID(l.slot, l.lane.Append(now, data)), now, msg)
	return l
}

// wait puts a message that no client has seen in its level.
func (f *feed) wait(l *level, r *ref) {
	l.waiting.Add(r.id.Seq())
	f.ready.add(r.size)
	if r.transient {
		l.transient.Add(r.id.Seq())
		l.transientBytes += int64(r.size)
	}
	if r.ttl != noTTL {
		f.watchTTL(r)
	}
	f.queue.wakeBy(f.deadline(r))
}

// describe fills in r, field by field: copying whole refs shows in profiles.
func (f *feed) describe(r *ref, id wire.MessageID, arrived int64, msg *message.Message) {
	r.id, r.arrived, r.ttl, r.size = id, arrived, noTTL, uint32(len(msg.Body))
	r.acquired, r.failed, r.transient, r.borrowed, r.group = 0, 0, false, false, nil
	if !f.ownsMessages() {
		return
	}
	if msg.TTL.Set {
		r.ttl = msg.TTL.Value
	}
	if config := &f.queue.config; config.Kind == wire.Quorum {
		r.acquired, r.failed = msg.Acquired, msg.Failed
	} else {
		r.transient = !msg.Persistent && config.Durable
	}
}

// read decodes a message into Machine.loaded. It fails only if the machine does.
func (m *Machine) read(from source, seq uint64) (lane.Record, bool) {
	record, err := from.Read(seq)
	return record, m.check(err) && m.check(m.loaded.Decode(record.Data))
}

// load reads a message that has left its level, and returns its encoding.
func (f *feed) load(id wire.MessageID) ([]byte, bool) {
	record, ok := f.queue.machine.read(f.level(id.Slot()).source, id.Seq())
	return record.Data, ok
}

// peek describes a waiting message in r, and returns its encoding.
func (f *feed) peek(r *ref, l *level, seq uint64) ([]byte, bool) {
	m := f.queue.machine
	record, err := l.source.Read(seq)
	if !m.check(err) || !m.check(m.loaded.Decode(record.Data)) {
		return nil, false
	}
	if f.describe(r, wire.NewMessageID(l.slot, seq), record.At, &m.loaded); seq < l.suspect {
		r.acquired++
	}
	return record.Data, true
}

// takeWaiting removes a message that peek returned from its level.
func (f *feed) takeWaiting(l *level, r *ref) {
	l.waiting.Remove(r.id.Seq())
	if r.transient && l.transient.Remove(r.id.Seq()) {
		l.transientBytes -= int64(r.size)
	}
	f.ready.remove(r.size)
}

// takeByID removes a ready message, or if asked a delayed one, from wherever it is.
func (f *feed) takeByID(id wire.MessageID, delayedToo bool) (ref, bool) {
	if a := f.aside[id]; a != nil {
		if a.due != 0 && !delayedToo {
			return ref{}, false
		}
		return f.takeAside(a), true
	}
	l := f.level(id.Slot())
	if l == nil || !l.waiting.Has(id.Seq()) {
		return ref{}, false
	}
	var r ref
	_, ok := f.peek(&r, l, id.Seq())
	if ok {
		f.takeWaiting(l, &r)
	}
	return r, ok
}

// finish forgets a message that is in none of the feed's places any more.
func (f *feed) finish(r ref) {
	f.level(r.id.Slot()).source.ReleaseRange(r.id.Seq(), r.id.Seq()+1)
	if r.group != nil {
		f.passTurn(r.group)
	}
}

// exceptions yields every message that is held or aside, in no order.
func (f *feed) exceptions() iter.Seq[*ref] {
	return func(yield func(*ref) bool) {
		for _, a := range f.aside {
			if !yield(&a.ref) {
				return
			}
		}
		for _, c := range f.members {
			for h := range c.held.all() {
				if !yield(&h.ref) {
					return
				}
			}
		}
	}
}

// purge removes what no member holds, and returns how many messages that was.
func (f *feed) purge() int64 {
	count := f.ready.count + f.delayed.count
	for _, l := range f.levels {
		for from, to := range l.waiting.Ranges() {
			l.source.ReleaseRange(from, to)
		}
		l.waiting, l.transient, l.transientBytes = seqset.Set{}, seqset.Set{}, 0
	}
	for _, a := range f.sortedAside() {
		f.finish(f.takeAside(a))
	}
	f.ready, f.runs = tally{}, expiryRuns{}
	return count
}
