package queue

import (
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// publish reports whether the queue accepts the message, whose encoding is data.
func (q *queue) publish(data []byte, msg *message.Message) bool {
	switch {
	case q.deleting:
		return !q.sealed
	case q.stream != nil:
		return q.stream.publish(data, msg)
	case msg.Format == message.StreamEntries:
		return false
	case msg.Persistent:
		q.needSync()
	}
	var key seenKey
	if q.config.DeduplicationWindow > 0 {
		if key = q.keyOf(msg); q.hasSeen(key) {
			q.counters.Duplicates++
			return true
		}
	}
	if q.config.Overflow != wire.DropHead && q.wouldOverflow(len(msg.Body)) {
		q.counters.Refused++
		if q.config.Overflow == wire.RejectPublishDLX && q.config.DeadLetter {
			q.deadLetter(msg, message.MaxLength, 0)
		}
		return false
	}
	if q.machine.stateLimit != 0 && q.refusesState(msg) || key != noKey && !q.remember(key) {
		return false
	}
	q.counters.Published++
	before, at := q.length(), q.deliveryTime(msg)
	later := at+q.scheduleLag() > q.machine.now
	if later {
		q.scheduleAt(at, data, len(msg.Body))
	} else {
		q.enqueue(data, msg)
	}
	if q.schedule != nil && q.config.Overflow == wire.DropHead && q.machine.safekeeping() {
		q.makeRoomBesideSchedule(before, !later)
	}
	if q.wake <= q.machine.now {
		q.tick() // A TTL of 0 ends as soon as no consumer has taken the message.
		// A pool that this has given room must reopen before the publish's next queue looks.
		q.machine.dispatchDirty()
	}
	return true
}

// enqueue puts a message at the back of its priority, and delivers what it can.
func (q *queue) enqueue(data []byte, msg *message.Message) {
	if q.config.DelayQueue {
		q.sendOut(data, len(msg.Body))
		return
	}
	d := &q.main
	var r ref
	l := d.store(&r, data, msg)
	d.noteArrival(&r)
	if d.ready.count == 0 && !q.config.MessageGroups && !q.config.Paused && d.lent == 0 && !d.heldUp() && !q.machine.exhausted() && !d.throttled() {
		// The usual case of a queue that keeps up, which need not read the message back.
		if c := d.nextConsumer(); c != nil && c.mayHave(&r) {
			c.deliver(&r, data, 0)
			c.endTurn()
			q.machine.charge(len(data))
			return
		}
	}
	d.wait(l, &r)
	if len(d.open) > 0 {
		d.dispatch()
	}
	q.dropHead()
}

func (q *queue) slotFor(msg *message.Message) uint16 {
	return lowestSlot - uint16(q.config.Priority(msg))
}
