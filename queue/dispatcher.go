package queue

import (
	"iter"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// dispatcher shares messages among consumers: a queue's own, those of its outbox or its
// parking, or a stream's for one group.
//
// Invariant: each message is in exactly one place: waiting in a level, set aside
// (returned or delayed), or held by a member. Only the last two cost memory.
type dispatcher struct {
	queue  *queue
	levels []*level // By slot, so the highest priority is first.

	aside       map[wire.MessageID]*asideMessage
	asideIDs    *asideIDs           // Nil while none is aside.
	returned    heap[inReturnOrder] // Those aside that are ready.
	timed       heap[inWakeOrder]   // Those aside that are delayed or can expire.
	runs        expiryRuns
	groups      map[string]*group
	regroupings uint32 // Tells the present groups from those that a policy has ended.

	groupNameBytes, blockedBytes int64 // Of all groups.

	ready, delayed, held tally
	lent                 int   // How many of the held are with borrowers.
	ahead                int64 // How many wait on nodes.

	members   []*consumer            // All who may hold messages, gets and cancelled consumers too.
	consumers heap[inSeniorityOrder] // Those still served.
	open      heap[*share]           // Every share that can take a message, and some that no longer can.
	unpooled  *share
	single    bool // One consumer at a time is active.
	active    *consumer
	overdueAt int64 // No delivery times out before this.

	dirty bool

	// These are set while a capture has yet to write the collection.
	savingAside   *codec.MapCapture[wire.MessageID, *asideMessage]
	savingGroups  *codec.MapCapture[string, *group]
	savingMembers *membersCoder
}

// source is where a level's messages are stored.
type source interface {
	Read(seq uint64) (lane.Record, error)
	ReleaseRange(from, to uint64)
}

// level is the messages of one priority that have never been delivered.
type level struct {
	dispatcher *dispatcher
	slot       uint16
	source     source
	lane       *lane.Lane // The source, unless it is a stream's.
	waiting    seqset.Set
	scan       uint64 // With message groups: those waiting below this are blocked.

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

func (t tally) plus(other tally) tally { return tally{t.count + other.count, t.bytes + other.bytes} }

func (q *queue) newDispatcher() dispatcher { return dispatcher{queue: q, overdueAt: never} }

func (d *dispatcher) isMain() bool { return d == &d.queue.main }

// counted reports whether deliveries carry their counts, and are limited by them.
func (d *dispatcher) counted() bool {
	return d.queue.config.Kind != wire.Classic && d != d.queue.outbox
}

func (d *dispatcher) markDirty() {
	if !d.dirty {
		d.dirty = true
		d.queue.machine.dirtyDispatchers = append(d.queue.machine.dirtyDispatchers, d)
	}
}

// reconfigure adapts the main dispatcher to its queue's new Config.
func (d *dispatcher) reconfigure(old *wire.Config) {
	config := &d.queue.config
	d.single = config.SingleActive
	d.overdueAt = d.queue.machine.now
	if old.MessageTTL != config.MessageTTL && !d.queue.machine.safekeeping() {
		d.retimeAll()
	}
	if old.MessageGroups != config.MessageGroups {
		d.regroup()
	}
}

// level returns the level in that slot, or nil.
func (d *dispatcher) level(slot uint16) *level {
	for _, l := range d.levels {
		if l.slot == slot {
			return l
		}
	}
	return nil
}

func (d *dispatcher) openLevel(slot uint16) *level {
	l := d.level(slot)
	if l == nil {
		l = &level{dispatcher: d, slot: slot}
		l.openLane()
		d.levels = append(d.levels, l)
		slices.SortFunc(d.levels, func(a, b *level) int { return int(a.slot) - int(b.slot) })
	}
	return l
}

func (l *level) openLane() {
	q := l.dispatcher.queue
	l.lane = q.lane(l.slot)
	if l.source = l.lane; l.dispatcher.isParking() {
		l.source = parkedLane{l.lane, q.parking, l.slot}
	}
}

// store appends a message to a lane of the main dispatcher, and describes it in r. The caller
// must then deliver it, or let it wait.
func (d *dispatcher) store(r *ref, data []byte, msg *message.Message) *level {
	l, now := d.openLevel(d.queue.slotFor(msg)), d.queue.machine.now
	d.describe(r, wire.NewMessageID(l.slot, l.lane.Append(now, data)), now, msg)
	return l
}

// wait puts a message that no client has seen in its level.
func (d *dispatcher) wait(l *level, r *ref) {
	l.waiting.Add(r.id.Seq())
	d.ready.add(r.size)
	d.noteArrival(r)
	if r.transient {
		l.transient.Add(r.id.Seq())
		l.transientBytes += int64(r.size)
	}
	if r.ttl != noTTL {
		d.watchTTL(r)
	}
	d.queue.wakeBy(d.deadline(r))
}

// describe fills in r, field by field: copying whole refs shows in profiles.
func (d *dispatcher) describe(r *ref, id wire.MessageID, arrived int64, msg *message.Message) {
	r.id, r.arrived, r.ttl, r.size = id, arrived, noTTL, uint32(len(msg.Body))
	r.acquired, r.failed, r.transient, r.borrowed, r.group = 0, 0, false, false, nil
	if !d.ownsMessages() {
		if msg.Format == message.BatchReference {
			r.size = msg.Batch().AverageSize()
		}
		return
	}
	if msg.TTL.Set {
		r.ttl = msg.TTL.Value
	}
	if config := &d.queue.config; config.Kind == wire.Quorum {
		r.acquired, r.failed = msg.Acquired, msg.Failed
	} else {
		r.transient = !msg.Persistent && config.Durable
	}
}

// readMessage decodes a stored message into msg.
func readMessage(from source, seq uint64, msg *message.Message) (lane.Record, error) {
	record, err := from.Read(seq)
	if err == nil {
		err = msg.Decode(record.Data)
	}
	return record, err
}

// read decodes a message into Machine.loaded. It fails only if the machine does.
func (m *Machine) read(from source, seq uint64) (lane.Record, bool) {
	record, err := readMessage(from, seq, &m.loaded)
	m.charge(len(record.Data))
	return record, m.check(err)
}

// load reads a message that has left its level, and returns its encoding.
func (d *dispatcher) load(id wire.MessageID) ([]byte, bool) {
	record, ok := d.queue.machine.read(d.level(id.Slot()).source, id.Seq())
	return record.Data, ok
}

// peek describes a waiting message in r, and returns its encoding.
func (d *dispatcher) peek(r *ref, l *level, seq uint64) ([]byte, bool) {
	m := d.queue.machine
	record, err := l.source.Read(seq)
	if !m.check(err) || !m.check(m.loaded.Decode(record.Data)) {
		return nil, false
	}
	if d.describe(r, wire.NewMessageID(l.slot, seq), record.At, &m.loaded); seq < l.suspect {
		r.acquired++
	}
	return record.Data, true
}

// takeWaiting removes a message that peek returned from its level.
func (d *dispatcher) takeWaiting(l *level, r *ref) {
	d.queue.machine.charge(int(r.size))
	l.waiting.Remove(r.id.Seq())
	d.queue.stopsWaiting(r.id, r.size, r.transient)
	if r.transient && l.transient.Remove(r.id.Seq()) {
		l.transientBytes -= int64(r.size)
	}
	d.ready.remove(r.size)
}

// takeByID removes a ready message, or if asked a delayed one, from wherever it is.
func (d *dispatcher) takeByID(id wire.MessageID, delayedToo bool) (ref, bool) {
	if a := d.aside[id]; a != nil {
		if a.due != 0 && !delayedToo {
			return ref{}, false
		}
		return d.takeAside(a), true
	}
	l := d.level(id.Slot())
	if l == nil || !l.waiting.Has(id.Seq()) {
		return ref{}, false
	}
	var r ref
	_, ok := d.peek(&r, l, id.Seq())
	if ok {
		d.takeWaiting(l, &r)
	}
	return r, ok
}

// finish forgets a message that is in none of the dispatcher's places any more.
func (d *dispatcher) finish(r ref) {
	d.level(r.id.Slot()).source.ReleaseRange(r.id.Seq(), r.id.Seq()+1)
	if r.group != nil {
		d.passTurn(r.group)
	}
}

func (d *dispatcher) heldMessages() iter.Seq[*ref] {
	return func(yield func(*ref) bool) {
		for _, c := range d.members {
			for h := range c.held.all() {
				if !yield(&h.ref) {
					return
				}
			}
		}
	}
}
