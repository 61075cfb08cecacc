package queue

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// reasonCount counts the reasons for which a message dies.
const reasonCount = message.NoTarget + 1

// bytesPerEffort makes copying a large message count for more than a small one.
const bytesPerEffort = 1024

// kill dead-letters or drops a message that is in none of the feed's places any more.
func (f *feed) kill(r ref, reason message.Reason) {
	q := f.queue
	if !q.config.DeadLetter || !f.ownsMessages() {
		q.drop(reason)
	} else if _, ok := f.load(r.id); ok {
		q.deadLetter(&q.machine.loaded, reason, r.failed)
	}
	f.finish(r)
}

func (q *queue) drop(reason message.Reason) {
	q.counters.Dropped[reason]++
	q.machine.notify(q, MessagesDropped, reason)
}

// deadLetter puts a copy with its history in the outbox, addressed to the dead-letter exchange.
func (q *queue) deadLetter(original *message.Message, reason message.Reason, failed uint32) {
	m, p := q.machine, propertiesOf(original)
	msg := message.Message{
		Exchange: []byte(q.config.DeadLetterExchange), RoutingKey: original.RoutingKey, Body: original.Body,
		Persistent: original.Persistent, HasPriority: original.HasPriority, Priority: original.Priority,
		BCC: original.BCC, DeadLettered: true, SoleKey: original.SoleKey, AtLeastOnce: q.config.AtLeastOnce && m.safekeeping(),
		Properties: p.AppendEdited(nil, amqp.Edit{Remove: amqp.Expiration, SetHeaders: q.deathHeaders(original, &p, reason)}),
	}
	if q.config.HasDeadLetterKey {
		msg.RoutingKey, msg.BCC, msg.SoleKey = []byte(q.config.DeadLetterKey), nil, true
	}
	// A count that is over the limit already would get the copy dropped at its first failure.
	if q.config.Kind == wire.Quorum && reason != message.DeliveryLimit {
		msg.Acquired, msg.Failed = failed, failed
	}
	q.counters.DeadLettered[reason]++
	m.scratch = msg.Append(m.scratch[:0])
	m.effort -= len(m.scratch) / bytesPerEffort
	q.sendOut(m.scratch, len(msg.Body))
}

const deathHeader = "x-death"

func (q *queue) deathHeaders(msg *message.Message, p *amqp.Properties, reason message.Reason) amqp.Table {
	name, why, exchange := amqp.String(q.config.Name), amqp.String(reason.String()), amqp.String(string(msg.Exchange))
	deaths := []amqp.Value{{}}
	var latest amqp.Table
	for _, death := range history(msg) {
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
func visibleKeys(msg *message.Message, p *amqp.Properties) amqp.Value {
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
func history(m *message.Message) (deaths []amqp.Table) {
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
