package queue

import (
	"iter"

	"github.com/warrenmq/warren/queue/internal/keyset"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/wire"
)

// A queue's lanes are numbered by slot. Priority p has slot 255-p. Waitlists come last.
const (
	lowestSlot   = 255
	scheduleSlot = 256
	outboxSlot   = 257
)

// queue is one queue or stream. An idle one is just this struct.
type queue struct {
	machine  *Machine
	id       wire.ID
	version  uint64
	config   wire.Config
	counters Counters

	main      dispatcher
	outbox    *dispatcher // Dead letters and due delayed messages, until their targets have them.
	waitlists *waitlists  // Those of them whose target cannot take them yet.
	parking   *parking
	schedule  *schedule   // Messages that wait for their time.
	seen      *seenKeys   // Deduplication keys from the first feature level.
	keys      *keyset.Set // All later ones.
	stream    *stream

	leftover  *leftover
	presences []presence

	recallUntil       int64 // When the recall that is under way ends by itself, or 0.
	recallOnlyForSeal bool  // No purge or pause waits for that recall.
	// aheadBelow is above the slot of every message that may wait on a node, and 0 if none does.
	aheadBelow  uint16
	askedBackAt int64 // When they were last asked for.
	polling     polling

	lastUsed   int64 // Of a deleted queue, when it was deleted.
	deleting   bool  // Waits for the topology to delete it.
	sealed     bool  // Deleting by a conditional delete, which promised that nothing is lost.
	dismissing bool  // Its deletion takes several entries, and is under way.
	deleted    bool  // Gone but for its outbox.

	wake         int64 // Nothing is due before this; perhaps nothing is then either.
	wakePosition int

	footprint int64 // As last measured.
	changed   bool  // Since then.
}

func (q *queue) before(other *queue) bool {
	return q.wake < other.wake || q.wake == other.wake && q.id < other.id
}

func (q *queue) place(position int) { q.wakePosition = position }

func (m *Machine) newQueue(id wire.ID) *queue {
	q := &queue{machine: m, id: id, lastUsed: m.now, wake: never}
	q.main = q.newDispatcher()
	return q
}

func (m *Machine) configure(id wire.ID, version uint64, config *wire.Config) {
	if _, buried := m.buried[id]; buried {
		return
	}
	q := m.find(id)
	if q == nil {
		q = m.newQueue(id)
		q.beforeChange()
		q.config = *config
		m.queues[id] = q
		m.notify(q, QueueCreated, 0)
		if config.Kind == wire.Stream {
			q.stream = newStream(q)
		}
	} else if q.deleted || version <= q.version || config.Kind != q.config.Kind {
		return
	}
	old := q.config
	q.version, q.config = version, *config
	if old.Expires != config.Expires {
		q.lastUsed = m.now // A new policy must not find the queue long expired.
	}
	q.reconfigureKeys(&old)
	q.main.reconfigure(&old)
	q.askForReadAhead() // It was chosen by the old rules.
	q.tick()
}

func (q *queue) lane(slot uint16) *lane.Lane {
	return q.machine.store.Lane(lane.ID{Queue: uint64(q.id), Level: slot})
}

func (q *queue) dropLane(slot uint16) {
	q.machine.store.Drop(lane.ID{Queue: uint64(q.id), Level: slot})
}

// dispatchers yields the queue's dispatchers in a fixed order.
func (q *queue) dispatchers() iter.Seq[*dispatcher] {
	return func(yield func(*dispatcher) bool) {
		if !yield(&q.main) || q.outbox != nil && !yield(q.outbox) || q.parking != nil && !yield(&q.parking.dispatcher) || q.stream == nil {
			return
		}
		for _, g := range q.stream.groups {
			if !yield(&g.dispatcher) {
				return
			}
		}
	}
}

// needSync holds back the entry's reports until it is on disk, if the queue is to last.
func (q *queue) needSync() {
	q.machine.result.NeedsSync = q.machine.result.NeedsSync || q.config.Durable
}

func (q *queue) wakeBy(at int64) {
	if at >= q.wake {
		return
	}
	q.wake = at
	if q.wakePosition == 0 {
		q.machine.timers.push(q)
	} else {
		q.machine.timers.fix(q.wakePosition)
	}
}

func (q *queue) stopTimer() {
	if q.wake = never; q.wakePosition != 0 {
		q.machine.timers.remove(q.wakePosition)
	}
}

// tick does all that is due, and finds when the queue must next wake.
func (q *queue) tick() {
	q.useIfWaiting()
	q.stopTimer()
	if q.stream != nil {
		q.stream.tick()
	}
	q.main.expire()
	if q.parking != nil {
		q.parking.dispatcher.expire()
	}
	q.releaseScheduled()
	q.forgetKeys()
	if q.recalling() && q.due(q.recallUntil) {
		q.endRecall()
	}
	for d := range q.dispatchers() {
		d.wakeAside()
		d.timeOutConsumers()
		d.markDirty()
	}
	q.expireIfUnused()
}

// afterDispatch deals with what the dispatcher's consumers did not take.
func (q *queue) afterDispatch(d *dispatcher) {
	switch {
	case d.isMain() && q.stream != nil:
		d.electReaders()
	case d.isMain():
		q.dropHead()
	case d != q.outbox:
	case q.forwarding().count > d.held.count && len(d.consumers) == 0:
		q.machine.notify(q, OutboxWaiting, 0)
	case q.deleted && q.forwarding().count == 0:
		q.vanish()
	}
}
