package queue

import (
	"github.com/warrenmq/warren/amqp"
)

// Reason is why a message left its queue without an ack, or was parked.
type Reason uint8

// The reasons.
const (
	Rejected Reason = iota
	Expired
	MaxLength
	DeliveryLimit
	// NoTarget is for a message of an outbox that reached no queue.
	NoTarget
	// TooLarge parks a forwarded message that exceeds its target's whole limit on bytes.
	TooLarge
	// Unframeable parks a message whose properties do not fit its consumer's frames.
	Unframeable

	reasonCount = NoTarget + 1 // Of those for which a message dies.
)

// String returns the reason as x-death spells it.
func (r Reason) String() string {
	return [...]string{"rejected", "expired", "maxlen", "delivery_limit", "no_target", "too_large", "headers_too_large"}[r]
}

// bytesPerEffort makes copying a large message count for more than a small one.
const bytesPerEffort = 1024

// kill dead-letters or drops a message that is in none of the feed's places any more.
func (f *feed) kill(r ref, reason Reason) {
	q := f.queue
	if !q.config.DeadLetter || !f.ownsMessages() {
		q.drop(reason)
	} else if _, ok := f.load(r.id); ok {
		q.deadLetter(&q.machine.loaded, reason, r.failed)
	}
	f.finish(r)
}

func (q *queue) drop(reason Reason) {
	q.counters.Dropped[reason]++
	q.machine.notify(q, MessagesDropped, reason)
}

// deadLetter puts a copy with its history in the outbox, addressed to the dead-letter exchange.
func (q *queue) deadLetter(original *Message, reason Reason, failed uint32) {
	m, p := q.machine, propertiesOf(original)
	msg := Message{
		Exchange: []byte(q.config.DeadLetterExchange), RoutingKey: original.RoutingKey, Body: original.Body,
		Persistent: original.Persistent, HasPriority: original.HasPriority, Priority: original.Priority,
		BCC: original.BCC, DeadLettered: true, SoleKey: original.SoleKey, AtLeastOnce: q.config.AtLeastOnce && m.safekeeping(),
		Properties: p.AppendEdited(nil, amqp.Edit{Remove: amqp.Expiration, SetHeaders: q.deathHeaders(original, &p, reason)}),
	}
	if q.config.HasDeadLetterKey {
		msg.RoutingKey, msg.BCC, msg.SoleKey = []byte(q.config.DeadLetterKey), nil, true
	}
	// A count that is over the limit already would get the copy dropped at its first failure.
	if q.config.Kind == Quorum && reason != DeliveryLimit {
		msg.acquired, msg.failed = failed, failed
	}
	q.counters.DeadLettered[reason]++
	m.scratch = msg.Append(m.scratch[:0])
	m.effort -= len(m.scratch) / bytesPerEffort
	q.sendOut(m.scratch, len(msg.Body))
}

const deathHeader = "x-death"

func (q *queue) deathHeaders(msg *Message, p *amqp.Properties, reason Reason) amqp.Table {
	name, why, exchange := amqp.String(q.config.Name), amqp.String(reason.String()), amqp.String(string(msg.Exchange))
	deaths := []amqp.Value{{}}
	var latest amqp.Table
	for _, death := range msg.history() {
		if textOf(death, "queue") != q.config.Name || textOf(death, "reason") != reason.String() {
			deaths = append(deaths, amqp.Nested(death))
			continue
		}
		value, _ := death.Get("count")
		count, _ := value.Int()
		latest = death.With("count", amqp.Int64(count+1))
	}
	if latest == nil {
		latest = amqp.Table{
			{Name: "count", Value: amqp.Int64(1)},
			{Name: "reason", Value: why},
			{Name: "queue", Value: name},
			{Name: "time", Value: amqp.Timestamp(q.machine.now / 1000)},
			{Name: "exchange", Value: exchange},
			{Name: "routing-keys", Value: visibleKeys(msg, p)},
		}
		if p.Has(amqp.Expiration) {
			latest = append(latest, amqp.Field{Name: "original-expiration", Value: amqp.String(string(p.Text(amqp.Expiration)))})
		}
	}
	deaths[0] = amqp.Nested(latest)
	headers := amqp.Table{{Name: deathHeader, Value: amqp.Array(deaths...)}}
	describe := func(prefix string) {
		headers = append(headers, amqp.Field{Name: prefix + "exchange", Value: exchange},
			amqp.Field{Name: prefix + "queue", Value: name}, amqp.Field{Name: prefix + "reason", Value: why})
	}
	if !msg.DeadLettered {
		describe("x-first-death-")
	}
	describe("x-last-death-")
	return headers
}

// visibleKeys lists the keys that the message was routed with, less those of BCC.
func visibleKeys(msg *Message, p *amqp.Properties) amqp.Value {
	keys := []amqp.Value{amqp.String(string(msg.RoutingKey))}
	if cc, ok := p.Headers().Get("CC"); ok && !msg.SoleKey {
		for key := range cc.Items() {
			if key.Kind() == amqp.KindString {
				keys = append(keys, key)
			}
		}
	}
	return amqp.Array(keys...)
}

// history returns the message's deaths, the latest first. An x-death header that a
// client published is not history.
func (m *Message) history() (deaths []amqp.Table) {
	if !m.DeadLettered {
		return nil
	}
	header, _ := headersOf(m).Get(deathHeader)
	for item := range header.Items() {
		if death, ok := item.Table(); ok {
			deaths = append(deaths, death)
		}
	}
	return deaths
}

func textOf(table amqp.Table, name string) string {
	value, _ := table.Get(name)
	text, _ := value.Text()
	return text
}

// CycleQueues names the queues that a dead letter must not go to: those that it has
// died in with no client having rejected it since, so that it would circle for ever.
func (m *Message) CycleQueues() (names []string) {
	for _, death := range m.history() {
		if textOf(death, "reason") == Rejected.String() {
			break
		}
		names = append(names, textOf(death, "queue"))
	}
	return names
}

// DiedOf reports whether the broker last dead-lettered the message for that reason.
func (m *Message) DiedOf(reason Reason) bool {
	deaths := m.history()
	return len(deaths) > 0 && textOf(deaths[0], "reason") == reason.String()
}
