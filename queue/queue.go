package queue

import (
	"iter"

	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/wire"
)

// A queue's lanes are numbered by slot. Priority p has slot 255-p. Waitlists come last.
const (
	lowestSlot   = 255
	scheduleSlot = 256
	outboxSlot   = 257

	quorumMaxPriority     = 31
	quorumDefaultPriority = 4
)

// queue is one queue or stream. An idle one is just this struct.
type queue struct {
	machine  *Machine
	id       wire.ID
	version  uint64
	config   wire.Config
	counters Counters

	main      feed
	outbox    *feed      // Dead letters and due delayed messages, until their targets have them.
	waitlists *waitlists // Those of them whose target cannot take them yet.
	parking   *parking
	schedule  *schedule // Messages that wait for their time.
	seen      *seenKeys // For deduplication.
	stream    *stream

	recallUntil       int64 // When the recall that is under way ends by itself, or 0.
	recallOnlyForSeal bool  // No purge or pause waits for that recall.

	lastUsed int64 // Of a deleted queue, when it was deleted.
	doomed   bool  // Waits for the topology to delete it.
	sealed   bool  // Deleting by a conditional delete, which promised that nothing is lost.
	deleted  bool  // Gone but for its outbox.

	wake         int64 // Nothing is due before this; perhaps nothing is then either.
	wakePosition int
}

func (q *queue) before(other *queue) bool {
	return q.wake < other.wake || q.wake == other.wake && q.id < other.id
}

func (q *queue) place(position int) { q.wakePosition = position }

func (m *Machine) newQueue(id wire.ID) *queue {
	q := &queue{machine: m, id: id, lastUsed: m.now, wake: never}
	q.main = q.newFeed()
	return q
}

func (m *Machine) configure(id wire.ID, version uint64, config *wire.Config) {
	if _, buried := m.buried[id]; buried {
		return
	}
	q := m.queues[id]
	if q == nil {
		q = m.newQueue(id)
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
	if config.DeduplicationWindow == 0 || old.DeduplicationHeader != config.DeduplicationHeader {
		q.seen = nil
	}
	q.main.reconfigure(&old)
	q.tick()
}

func (q *queue) lane(slot uint16) *lane.Lane {
	return q.machine.store.lanes.Lane(lane.ID{Queue: uint64(q.id), Level: slot})
}

func (q *queue) dropLane(slot uint16) {
	q.machine.store.lanes.Drop(lane.ID{Queue: uint64(q.id), Level: slot})
}

// feeds yields the queue's feeds in a fixed order.
func (q *queue) feeds() iter.Seq[*feed] {
	return func(yield func(*feed) bool) {
		if !yield(&q.main) || q.outbox != nil && !yield(q.outbox) || q.parking != nil && !yield(&q.parking.feed) || q.stream == nil {
			return
		}
		for _, f := range q.stream.feeds() {
			if !yield(f) {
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

// spend takes one unit of the entry's effort. With none left it asks for another entry.
func (q *queue) spend() bool {
	m := q.machine
	if m.effort <= 0 || m.err != nil {
		q.wakeBy(m.now)
		return false
	}
	m.effort--
	return true
}

// due reports whether it is time for something, and there is effort left to do it.
// If it is too early, the queue wakes then.
func (q *queue) due(at int64) bool {
	if at > q.machine.now {
		q.wakeBy(at)
		return false
	}
	return q.spend()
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
		q.parking.feed.expire()
	}
	q.releaseScheduled()
	q.forgetKeys()
	if q.recalling() && q.due(q.recallUntil) {
		q.endRecall()
	}
	for f := range q.feeds() {
		f.wakeAside()
		f.timeOutConsumers()
		f.markDirty()
	}
	q.expireIfUnused()
}

// afterDispatch deals with what the feed's consumers did not take.
func (q *queue) afterDispatch(f *feed) {
	switch {
	case f.isMain() && q.stream != nil:
		f.electReaders()
	case f.isMain():
		q.dropHead()
	case f != q.outbox:
	case q.forwarding().count > f.held.count && len(f.consumers) == 0:
		q.machine.notify(q, OutboxWaiting, 0)
	case q.deleted && q.forwarding().count == 0:
		q.vanish()
	}
}
