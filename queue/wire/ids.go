package wire

// ID names a queue for as long as it exists. It is never used again.
type ID uint64

// ConsumerID names a consumer, or one get, within an epoch. Its node picks it,
// and never uses it again.
type ConsumerID uint64

// RequestID pairs a command with its Replied event. With 0 there is no reply.
type RequestID uint64

// MessageID names a message within its queue. Ids ascend in delivery order: from
// the highest priority to the lowest, and by arrival. In a stream it is the offset.
type MessageID uint64

// SeqBits is how many of a MessageID's low bits hold its Seq.
const SeqBits = 48

// NewMessageID names the message at a place in a lane.
func NewMessageID(slot uint16, seq uint64) MessageID { return MessageID(uint64(slot)<<SeqBits | seq) }

// Slot returns the number of the message's lane within its queue.
func (id MessageID) Slot() uint16 { return uint16(id >> SeqBits) }

// Seq returns the message's place in its lane.
func (id MessageID) Seq() uint64 { return uint64(id) & (1<<SeqBits - 1) }

// FirstWaitlistSlot is the slot of a queue's first waitlist. The others follow it.
const FirstWaitlistSlot = 512

// Span is the message ids from From up to, but not including, To.
type Span struct{ From, To MessageID }

// State is where a message stands. States combine into a set with |.
type State uint8

// The states.
const (
	Ready State = 1 << iota
	Unacked
	Delayed
	// Forwarding is a message of the outbox, or of a waitlist.
	Forwarding
	// Parked is a message that waits for an operator. In a stream it is Ready as well.
	Parked

	AnyState = Ready | Unacked | Delayed | Forwarding | Parked
)
