package queue

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// An entry that was once applied with records that are now lost takes another course without them, so
// the log's later commands may name other messages than they did. After such a verdict the machine is
// frozen until the log's end: it stores every publish, and delivers nothing.
//
// That holds for queues that have lost nothing too. They share each entry's effort with the one that
// has, and what that spent on the lost messages is unknown. So a delivery may have come in another
// entry and gone to another consumer, and an ack names only the consumer's count of deliveries.
// A queue that nobody has consumed from since has no such acks.

func (m *Machine) freeze() {
	if m.damage.frozen {
		return
	}
	m.damage.frozen, m.damage.served = true, map[wire.ID]struct{}{}
	for id, q := range m.queues {
		if len(q.presences) > 0 {
			m.noteServed(id)
		}
	}
}

// noteServed follows any command that asks a queue for messages, whether or not it has succeeded in this course.
func (m *Machine) noteServed(id wire.ID) {
	if m.damage.frozen {
		m.damage.served[id] = struct{}{}
	}
}

// runPurge lets a frozen machine purge a queue of which no message can have been with a consumer or
// on its way to another queue, since the first course would have spared those.
func (m *Machine) runPurge(id wire.ID) wire.Reply {
	if d, q := &m.damage, m.living(id); d.frozen && len(d.lost) == 0 && q != nil {
		if _, served := d.served[id]; !served && q.stream == nil && q.outbox == nil && !q.config.DeadLetter && !q.hasTasks() {
			return m.onQueue(id, (*queue).purge)
		}
	}
	return m.onMessages(id, (*queue).purge)
}

// thaw follows the last entry that was meant for another course. Whatever that course delivered is
// here again, so nodes must start afresh, and messages are flagged.
func (m *Machine) thaw() {
	if !m.damage.frozen {
		return
	}
	m.beforeChangingAll()
	m.damage.frozen, m.ledSince = false, m.now
	for _, ep := range sortedValues(m.epochs) {
		ep.end(shardRestarted)
	}
	for _, q := range sortedValues(m.queues) {
		if _, served := m.damage.served[q.id]; served {
			q.flagDelivered()
		}
		q.parkExcess()
		q.wakeBy(m.now)
	}
	m.damage.served = nil
}

// parkExcess keeps messages that are back from pushing out others, which no consumer may have had.
func (q *queue) parkExcess() {
	for q.stream == nil && q.config.Overflow == wire.DropHead && q.main.ready.count > 0 && q.exceeds(q.backlog()) {
		r, ok := q.main.takeByID(q.main.head(), false)
		if !ok {
			return
		}
		q.main.park(r, message.MaxLength)
	}
}

// trustsID reports whether a command of the log surely means the outbox's message that has this id.
// While frozen, that holds only for one that had been delivered.
func (q *queue) trustsID(id wire.MessageID) bool {
	if !q.machine.damage.frozen {
		return true
	}
	l := q.outbox.level(id.Slot())
	return l != nil && !l.waiting.Has(id.Seq())
}

func (m *Machine) codeFrozen(c *codec.Coder) {
	d := &m.damage
	served := slices.Sorted(maps.Keys(d.served))
	if codec.List(c, &served, func(id *wire.ID) { codec.Uints(c, id) }); c.Reading() {
		d.holding, d.served = true, map[wire.ID]struct{}{}
		for _, id := range served {
			m.noteServed(id)
		}
	}
}
