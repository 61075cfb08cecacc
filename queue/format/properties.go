package format

import (
	"strconv"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
)

const (
	groupHeader     = "x-group-id"
	delayHeader     = "x-delay"
	deliverAtHeader = "x-deliver-at"
)

// propertiesOf returns no properties for a message in another format than 0-9-1.
func propertiesOf(m *message.Message) (p amqp.Properties) {
	if m.Format == message.AMQP091 {
		_ = p.Index(m.Properties) // The publisher's node checked them; bad ones read as none.
	}
	return p
}

func headersOf(msg *message.Message) amqp.RawTable {
	p := propertiesOf(msg)
	return p.Headers()
}

// Describe copies a message's group and delay out of its headers, which m then borrows. It
// also returns any x-deliver-at, for the caller to judge, so that they are walked only once.
// Of two headers with one name, the first counts.
func Describe(m *message.Message, headers amqp.RawTable) (deliverAt amqp.Value, scheduled bool) {
	m.Described, m.Group, m.Delay = true, nil, 0
	var grouped, delayed bool
	for name, value := range headers.All() {
		switch {
		case string(name) == groupHeader && !grouped:
			m.Group, grouped = keyBytes(value), true
		case string(name) == delayHeader && !delayed:
			m.Delay, delayed = delayIn(value), true
		case string(name) == deliverAtHeader && !scheduled:
			deliverAt, scheduled = value, true
		}
	}
	return deliverAt, scheduled
}

// keyBytes makes a header's value a key that is the same for integers of any width.
func keyBytes(value amqp.Value) []byte {
	if n, ok := value.Int(); ok {
		return amqp.Int64(n).Append(nil)
	}
	return value.Data()
}

// delayIn reads x-delay, which clients send as an integer, a float or a string.
func delayIn(value amqp.Value) int64 {
	if delay, ok := value.Int(); ok {
		return max(delay, 0)
	}
	if delay, ok := value.Float(); ok && delay > 0 {
		return int64(min(delay, message.MaxDelay))
	}
	text, _ := value.Text()
	delay, _ := strconv.ParseInt(text, 10, 64) // Anything else is no delay, as in RabbitMQ.
	return max(delay, 0)
}
