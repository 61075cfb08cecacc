package queue

import (
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// backlog is what dropping the head keeps within the length limits.
func (q *queue) backlog() tally { return q.main.ready.plus(q.main.delayed) }

// length is the backlog and the scheduled messages.
func (q *queue) length() tally {
	if q.schedule == nil {
		return q.backlog()
	}
	return q.backlog().plus(q.schedule.waiting)
}

func (q *queue) exceeds(total tally) bool {
	return (q.config.MaxLength.ExceededBy(total.count) || q.config.MaxLengthBytes.ExceededBy(total.bytes)) && !q.machine.damage.frozen
}

// occupied is the length, and the dead letters that the queue must hold until they have arrived.
func (q *queue) occupied() tally {
	if q.config.AtLeastOnce {
		return q.length().plus(q.forwarding())
	}
	return q.length()
}

// occupiedOnReturn also counts held messages, which push others out if they are given back.
func (q *queue) occupiedOnReturn() tally { return q.occupied().plus(q.main.held) }

func (q *queue) exceedsWith(total tally, size int) bool {
	total.add(uint32(size))
	return q.exceeds(total)
}

// wouldOverflow also counts what dropping the head could not make room for.
func (q *queue) wouldOverflow(size int) bool {
	return q.exceedsWith(q.occupied().plus(q.main.readAhead()), size)
}

// dropHead drops what would be delivered next until the backlog is within the limits.
func (q *queue) dropHead() {
	if q.config.Overflow != wire.DropHead || !q.config.HasLengthLimit() || q.main.heldUp() {
		return
	}
	for q.main.ready.count > 0 && q.exceeds(q.backlog()) && q.spend() {
		q.dropFirstReady()
	}
}

func (q *queue) dropFirstReady() {
	if r, ok := q.main.takeByID(q.main.head(), false); ok {
		q.main.kill(r, message.MaxLength)
	}
}

// makeRoomBesideSchedule is dropHead after a publish to a queue that has scheduled messages.
// It undoes only that publish's growth, so a queue that was over its limit already, as one
// from an earlier feature level can be, is not emptied by one message.
func (q *queue) makeRoomBesideSchedule(before tally, newIsReady bool) {
	config := &q.config
	for {
		now := q.length()
		tooMany := config.MaxLength.ExceededBy(now.count) && now.count > before.count
		tooLarge := config.MaxLengthBytes.ExceededBy(now.bytes) && now.bytes > before.bytes
		if !tooMany && !tooLarge || q.machine.damage.holding || !q.spend() {
			return
		}
		switch ready := q.main.ready.count; {
		case q.schedule.waiting.count > 0 && (ready == 0 || ready == 1 && newIsReady):
			q.dropFirstScheduled()
		case ready > 0:
			q.dropFirstReady()
		default:
			return
		}
	}
}
