package format

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
)

// Render writes a message's deaths and its served delay into its headers, where clients and
// exchanges look for them, and removes those annotations. It keeps all others.
//
// Whoever is delivered a message from an outbox or the parking must render it before
// reading its properties or passing it on. The bytes that m borrows are left as they are.
func Render(m *message.Message) {
	var kept message.Annotations
	for kind, value := range m.Annotations.All() {
		p := propertiesOf(m)
		switch kind {
		case message.Died:
			if death, err := message.ParseDeath(value); err == nil {
				m.Properties = p.AppendEdited(nil, amqp.Edit{Remove: amqp.Expiration, SetHeaders: deathHeaders(&death, &p)})
			}
		case message.DelayServed:
			// A negative x-delay is how clients learn that it was served.
			delay, _ := p.Headers().Get(delayHeader)
			m.Properties = p.AppendEdited(nil, amqp.Edit{SetHeaders: amqp.Table{{Name: delayHeader, Value: amqp.Int64(-delayIn(delay))}}})
		default:
			kept = kept.With(kind, value)
		}
	}
	m.Annotations = kept
}

// rendered reports whether Render has nothing to write.
func rendered(m *message.Message) bool {
	for kind := range m.Annotations.All() {
		if kind == message.Died || kind == message.DelayServed {
			return false
		}
	}
	return true
}
