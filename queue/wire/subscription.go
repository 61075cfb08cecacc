package wire

import "github.com/warrenmq/warren/internal/codec"

// Outcome is what becomes of a delivery.
type Outcome uint8

// The outcomes. Each requeue marks the message as redelivered.
const (
	Ack Outcome = iota
	// Requeue is basic.nack with requeue, basic.recover, or the broker's own shutdown.
	Requeue
	// RequeueFailed is basic.reject with requeue, or a closed channel or
	// connection. It counts toward the delivery limit.
	RequeueFailed
	// Discard is basic.reject or basic.nack without requeue.
	Discard
	// Untouched gives back a message that no client saw: no flag or count changes.
	Untouched
	// Park keeps a message for an operator: one that does not fit its consumer's frames, or
	// from an outbox, one that failed too often and found no target. It needs feature.Safekeeping.
	Park
)

// Requeues reports whether a message that its client has seen goes back to its queue.
func (o Outcome) Requeues() bool { return o == Requeue || o == RequeueFailed }

// Subscription describes a consumer, or a get.
type Subscription struct {
	Queue ID
	// Prefetch bounds the unsettled deliveries; 0 is no bound.
	Prefetch uint32
	// Credit is the first byte credit. The consumer gets messages while its credit
	// is above zero, each taking Event.Cost from it.
	Credit int64
	// Pool, unless 0, names a group of the epoch's consumers whose unsettled
	// deliveries PoolPrefetch bounds together.
	Pool         uint64
	PoolPrefetch uint32
	Priority     int64
	Exclusive    bool
	// NoAck says that the node settles deliveries itself, so they never time out.
	NoAck bool
	// Timeout is the consumer's x-consumer-timeout, and DefaultTimeout the node's,
	// in milliseconds. The queue's own comes between the two.
	Timeout, DefaultTimeout int64
	// Outbox consumes the queue's dead letters or due delayed messages, in place of
	// any earlier consumer of them.
	Outbox bool

	// Group names a consumer group of a stream. GroupStart says where a new group
	// starts, in the stream's own encoding.
	Group        string
	GroupStart   []byte
	SingleActive bool
	// Candidacy is for a stream's reader that is in no group.
	Candidacy Candidacy
}

// Code writes or reads the subscription.
func (s *Subscription) Code(c *codec.Coder) {
	codec.Uints(c, &s.Queue)
	codec.Uints(c, &s.Prefetch, &s.PoolPrefetch)
	codec.Uints(c, &s.Pool)
	codec.Ints(c, &s.Credit, &s.Priority, &s.Timeout, &s.DefaultTimeout)
	c.Bools(&s.Exclusive, &s.NoAck, &s.Outbox, &s.SingleActive)
	c.Texts(&s.Group)
	c.Bytes(&s.GroupStart)
	s.Candidacy.Code(c)
}

// Candidacy enters a plain reader of a stream in an election: of the readers with
// one Name, only one is active at a time.
type Candidacy struct {
	Name string
	// Partition is the stream's place in its super stream. The reader at that place
	// by seniority, wrapping around, is elected, so partitions spread over readers.
	Partition uint32
}

// Code writes or reads the candidacy.
func (c *Candidacy) Code(to *codec.Coder) {
	to.Texts(&c.Name)
	codec.Uints(to, &c.Partition)
}
