package format

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
)

// Reader implements queue.Formats.
type Reader struct{}

// Describe sets the fields that the first level's encoding leaves out.
func (Reader) Describe(m *message.Message) { Describe(m, headersOf(m)) }

// Render is the function Render.
func (Reader) Render(m *message.Message) { Render(m) }

// DeduplicationKey returns the header's value if the message has it, and else its message-id.
func (Reader) DeduplicationKey(m *message.Message, header string) []byte {
	p := propertiesOf(m)
	if header != "" {
		if value, ok := p.Headers().Get(header); ok {
			return keyBytes(value)
		}
	}
	return p.Text(amqp.MessageID)
}

// CompactionKey returns the header's value and its type, if the message has it.
func (Reader) CompactionKey(m *message.Message, header string) (key []byte, kind byte, ok bool) {
	value, ok := headersOf(m).Get(header)
	if n, isInt := value.Int(); isInt { // Clients pick the width of an integer by themselves.
		value = amqp.Int64(n)
	}
	return value.Data(), byte(value.Kind()), ok
}

// WellFormed reports whether clients could be sent a message that comes from outside the cluster.
func (Reader) WellFormed(m *message.Message) bool {
	switch m.Format {
	case message.AMQP091:
		return rendered(m) && new(amqp.Properties).Parse(m.Properties) == nil
	case message.StreamEntries:
		chunk, err := m.NativeChunk()
		return err == nil && chunk.Whole()
	}
	return false
}
