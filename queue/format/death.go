package format

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
)

const deathHeader = "x-death"

// deathHeaders returns the headers that add a death to the history in p.
func deathHeaders(d *message.Death, p *amqp.Properties) amqp.Table {
	name, why, exchange := amqp.String(d.Queue), amqp.String(d.Reason.String()), amqp.String(string(d.Exchange))
	deaths := []amqp.Value{{}}
	var latest amqp.Table
	for _, death := range history(p.Headers(), d.DeadLettered) {
		if textOf(death, "queue") != d.Queue || textOf(death, "reason") != d.Reason.String() {
			deaths = append(deaths, amqp.Nested(death))
			continue
		}
		value, _ := death.Get("count")
		count, _ := value.Int()
		latest = death.With("count", amqp.Int64(count+1))
	}
	if latest == nil {
		var keys []amqp.Value
		for _, key := range visibleKeys(d.RoutingKey, d.SoleKey, p.Headers()) {
			keys = append(keys, amqp.String(key))
		}
		latest = amqp.Table{
			{Name: "count", Value: amqp.Int64(1)},
			{Name: "reason", Value: why},
			{Name: "queue", Value: name},
			{Name: "time", Value: amqp.Timestamp(d.At / 1000)},
			{Name: "exchange", Value: exchange},
			{Name: "routing-keys", Value: amqp.Array(keys...)},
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
	if !d.DeadLettered {
		describe("x-first-death-")
	}
	describe("x-last-death-")
	return headers
}

// visibleKeys lists the keys that a message is routed with, less those of BCC.
func visibleKeys(routingKey []byte, soleKey bool, headers amqp.RawTable) []string {
	keys := []string{string(routingKey)}
	if cc, ok := headers.Get("CC"); ok && !soleKey {
		for item := range cc.Items() {
			if key, ok := item.Text(); ok {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// RoutingKeys lists all that a stored message with these headers is routed by.
func RoutingKeys(m *message.Message, headers amqp.RawTable) []string {
	keys := visibleKeys(m.RoutingKey, m.SoleKey, headers)
	if m.SoleKey {
		return keys
	}
	return append(keys, m.BCC...)
}

// history returns a message's deaths, the latest first. An x-death header that a
// client published is not history.
func history(headers amqp.RawTable, deadLettered bool) (deaths []amqp.Table) {
	if !deadLettered {
		return nil
	}
	header, _ := headers.Get(deathHeader)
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
// The message must be rendered.
func CycleQueues(m *message.Message) (names []string) {
	for _, death := range history(headersOf(m), m.DeadLettered) {
		if textOf(death, "reason") == message.Rejected.String() {
			break
		}
		names = append(names, textOf(death, "queue"))
	}
	return names
}

// DiedOf reports whether the broker last dead-lettered a rendered message for that reason.
func DiedOf(m *message.Message, reason message.Reason) bool {
	deaths := history(headersOf(m), m.DeadLettered)
	return len(deaths) > 0 && textOf(deaths[0], "reason") == reason.String()
}
