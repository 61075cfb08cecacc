package queue

import (
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// sendOut puts a dead letter or a due delayed message in the outbox. From there the
// leader's node forwards it, however often it has to try.
func (q *queue) sendOut(data []byte, size int) {
	l := q.openOutbox().openLevel(outboxSlot)
	l.waiting.Add(l.lane.Append(q.machine.now, data))
	q.outbox.ready.add(uint32(size))
	q.outbox.markDirty()
}

func (q *queue) openOutbox() *dispatcher {
	if q.outbox == nil {
		q.outbox = new(q.newDispatcher())
	}
	return q.outbox
}

// forwarding counts the messages that their targets lack.
func (q *queue) forwarding() (total tally) {
	if q.outbox != nil {
		total = q.outbox.ready.plus(q.outbox.held)
	}
	if q.waitlists != nil {
		total = total.plus(q.waitlists.total)
	}
	return total
}

// Outbox describes a queue whose outbox needs a consumer. The queue may be deleted.
type Outbox struct {
	Queue       wire.ID
	VHost, Name string
	DelayQueue  bool
}

// Outboxes lists the outboxes that have messages or a consumer.
func (m *Machine) Outboxes() []Outbox {
	var list []Outbox
	for _, q := range m.queues {
		if d := q.outbox; d != nil && (q.forwarding().count > 0 || len(d.members) > 0) {
			list = append(list, Outbox{q.id, q.config.VHost, q.config.Name, q.config.DelayQueue})
		}
	}
	return list
}

// ForwardingState is what the consumer of an outbox needs to know of its queue, which the
// topology may have forgotten.
type ForwardingState struct {
	Config wire.Config
	// DeletedAt is in the shard's time, and 0 while the queue exists.
	DeletedAt int64
	// Waitlists names the targets that have one.
	Waitlists []wire.Target
}

// ForwardingState returns the zero value for a queue that is gone for good.
func (m *Machine) ForwardingState(id wire.ID) (state ForwardingState) {
	q := m.queues[id]
	if q == nil {
		return state
	}
	if state.Config = q.config; q.deleted {
		state.DeletedAt = q.lastUsed
	}
	for _, w := range q.waitlists.each() {
		if w.members.Len() > 0 {
			state.Waitlists = append(state.Waitlists, w.target)
		}
	}
	return state
}

// ReadWaitlist shows visit the messages that wait for a target, in order from an id on, until
// it returns false. A shared message is one that another target has too, or waits for.
func (m *Machine) ReadWaitlist(id wire.ID, target wire.Target, from wire.MessageID, visit func(id wire.MessageID, msg *message.Message, shared bool) bool) error {
	q := m.queues[id]
	if q == nil || q.waitlists == nil || q.waitlists.byTarget[target] == nil {
		return nil
	}
	w := q.waitlists.byTarget[target]
	var msg message.Message
	for seq, ok := w.members.Next(from.Seq()); ok; seq, ok = w.members.Next(seq + 1) {
		if _, err := readMessage(w.lane, seq, &msg); err != nil {
			return err
		}
		if m.formats.Render(&msg); !visit(wire.NewMessageID(w.slot, seq), &msg, w.shared.Has(seq)) {
			break
		}
	}
	return nil
}
