package queue

import "github.com/warrenmq/warren/queue/message"

// Formats is how a Machine reaches into a message's properties, which it cannot parse.
// The answers must be the same on every replica. Package format implements it.
//
// Most messages never need it: their publisher's side has copied out what a queue goes by.
type Formats interface {
	// Describe sets the Group and Delay of a message that is not Described.
	Describe(*message.Message)
	// Render turns deaths and a served delay into headers. Applying an entry calls it only at
	// the first level, which stores no annotations. The methods that show messages always do.
	Render(*message.Message)

	// These two read the header that a queue's policy names. No publisher can copy it out,
	// since the policy may change, or the message be dead-lettered to another queue.
	DeduplicationKey(m *message.Message, header string) []byte
	CompactionKey(m *message.Message, header string) (key []byte, kind byte, ok bool)

	// WellFormed checks a message that is imported.
	WellFormed(*message.Message) bool
}

// described returns msg, having made sure that its Group and Delay are set.
func (m *Machine) described(msg *message.Message) *message.Message {
	if !msg.Described {
		m.formats.Describe(msg)
	}
	return msg
}

// annotate notes on msg what has happened to it. The first level can only do so in its headers.
func (m *Machine) annotate(msg *message.Message, kind message.AnnotationKind, value []byte) {
	if msg.Annotations = msg.Annotations.With(kind, value); !m.safekeeping() {
		m.formats.Render(msg)
	}
}

// encode returns msg as the machine's level stores it. The bytes are valid until the next call.
func (m *Machine) encode(msg *message.Message) []byte {
	m.scratch = msg.Append(m.scratch[:0], m.featureLevel)
	return m.scratch
}
