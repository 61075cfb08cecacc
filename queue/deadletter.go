package queue

import (
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// reasonCount counts the reasons for which a message dies.
const reasonCount = message.NoTarget + 1

// kill dead-letters or drops a message that is in none of the dispatcher's places any more.
func (d *dispatcher) kill(r ref, reason message.Reason) {
	q := d.queue
	if !q.config.DeadLetter || !d.ownsMessages() {
		q.drop(reason)
	} else if _, ok := d.load(r.id); ok {
		defer d.beginCopy(r.id).EndCopies()
		q.deadLetter(&q.machine.loaded, reason, r.failed)
	}
	d.finish(r)
}

func (q *queue) drop(reason message.Reason) {
	q.counters.Dropped[reason]++
	q.machine.notify(q, MessagesDropped, reason)
}

// deadLetter puts a copy that records its death in the outbox, addressed to the dead-letter exchange.
func (q *queue) deadLetter(original *message.Message, reason message.Reason, failed uint32) {
	m, msg := q.machine, *original
	msg.Exchange, msg.DeadLettered, msg.AtLeastOnce = []byte(q.config.DeadLetterExchange), true, q.config.AtLeastOnce && m.safekeeping()
	msg.TTL, msg.DeliverAt, msg.Moved, msg.Acquired, msg.Failed = message.Limit{}, 0, false, 0, 0
	if q.config.HasDeadLetterKey {
		msg.RoutingKey, msg.BCC, msg.SoleKey = []byte(q.config.DeadLetterKey), nil, true
	}
	// A count that is over the limit already would get the copy dropped at its first failure.
	if q.config.Kind == wire.Quorum && reason != message.DeliveryLimit {
		msg.Acquired, msg.Failed = failed, failed
	}
	death := message.Death{
		Queue: q.config.Name, Reason: reason, At: m.timeOfDay(),
		Exchange: original.Exchange, RoutingKey: original.RoutingKey, DeadLettered: original.DeadLettered, SoleKey: original.SoleKey,
	}
	m.annotate(&msg, message.Died, death.Append(nil))
	q.counters.DeadLettered[reason]++
	data := m.encode(&msg)
	m.effort -= len(data) / bytesPerEffort
	q.sendOut(data, len(msg.Body))
}
