package wire

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/message"
)

// Kind is a queue's type.
type Kind uint8

// The queue types.
const (
	Classic Kind = iota
	Quorum
	Stream
)

// Overflow is what a full queue does with one more message.
type Overflow uint8

// The values of x-overflow.
const (
	DropHead Overflow = iota
	RejectPublish
	RejectPublishDLX
)

// Retry says which returned messages wait before their next delivery.
type Retry uint8

// The values of x-delayed-retry-type.
const (
	RetryDisabled Retry = iota
	RetryAll
	RetryFailed
	RetryReturned
)

// Config is what a queue's arguments and policies come to. It is comparable.
// Times are in milliseconds, and a zero value turns a feature off.
type Config struct {
	VHost, Name string
	Kind        Kind
	Durable     bool
	AutoDelete  bool
	// DelayQueue marks the hidden queue of a delayed exchange. It has no consumers: a
	// message waits for its x-delay header and then goes to the outbox. Name is
	// the exchange's.
	DelayQueue   bool
	SingleActive bool
	Paused       bool

	MaxPriority   uint8 // Classic only: quorum queues always have 32 levels.
	PriorityAging int64

	MessageTTL     message.Limit
	Expires        int64
	MaxLength      message.Limit
	MaxLengthBytes message.Limit // For a stream, its retention.
	Overflow       Overflow

	DeadLetter         bool // Whether DeadLetterExchange, which may be "", is set.
	DeadLetterExchange string
	HasDeadLetterKey   bool
	DeadLetterKey      string
	AtLeastOnce        bool
	// DeliveryLimit has no default here: the caller sets 20 for quorum queues, and
	// for streams, where it applies to consumer groups.
	DeliveryLimit message.Limit
	// DefaultLimit says that the queue's owner did not ask for DeliveryLimit, which therefore
	// parks what it would drop. It needs feature.Safekeeping.
	DefaultLimit bool
	// VHostBorn, unless 0, keeps dead letters that outlive their virtual host out of a later one
	// of its name. It needs feature.Safekeeping.
	VHostBorn uint64

	Retry              Retry
	RetryMin, RetryMax int64 // A RetryMax of 0 was not given.
	RetryExponential   bool

	ConsumerTimeout     int64
	DisconnectedTimeout int64

	DeduplicationWindow int64
	DeduplicationHeader string
	MessageGroups       bool

	MaxAge        int64
	SegmentBytes  int64
	CompactionKey string
}

// HasLengthLimit reports whether messages or their bytes are limited.
func (cfg *Config) HasLengthLimit() bool { return cfg.MaxLength.Set || cfg.MaxLengthBytes.Set }

// Code writes or reads the fields of the first feature level.
func (cfg *Config) Code(c *codec.Coder) {
	c.Texts(&cfg.VHost, &cfg.Name, &cfg.DeadLetterExchange, &cfg.DeadLetterKey, &cfg.DeduplicationHeader, &cfg.CompactionKey)
	codec.Uints(c, &cfg.Kind)
	codec.Uints(c, &cfg.MaxPriority)
	codec.Uints(c, &cfg.Overflow)
	codec.Uints(c, &cfg.Retry)
	c.Bools(&cfg.Durable, &cfg.AutoDelete, &cfg.DelayQueue, &cfg.SingleActive, &cfg.Paused, &cfg.DeadLetter,
		&cfg.HasDeadLetterKey, &cfg.AtLeastOnce, &cfg.RetryExponential, &cfg.MessageGroups)
	for _, limit := range [...]*message.Limit{&cfg.MessageTTL, &cfg.MaxLength, &cfg.MaxLengthBytes, &cfg.DeliveryLimit} {
		c.Bools(&limit.Set)
		codec.Ints(c, &limit.Value)
	}
	codec.Ints(c, &cfg.PriorityAging, &cfg.Expires, &cfg.RetryMin, &cfg.RetryMax, &cfg.ConsumerTimeout,
		&cfg.DisconnectedTimeout, &cfg.DeduplicationWindow, &cfg.MaxAge, &cfg.SegmentBytes)
}

// CodeSafekeeping codes the fields that feature.Safekeeping adds.
func (cfg *Config) CodeSafekeeping(c *codec.Coder) {
	c.Bools(&cfg.DefaultLimit)
	codec.Uints(c, &cfg.VHostBorn)
}

// A quorum queue has these priorities, whatever it was declared with.
const (
	QuorumMaxPriority     = 31
	QuorumDefaultPriority = 4
)

// Priority returns the priority that the queue gives a message.
func (c *Config) Priority(m *message.Message) uint8 {
	switch {
	case c.Kind == Classic:
		return min(m.Priority, c.MaxPriority)
	case m.HasPriority:
		return min(m.Priority, QuorumMaxPriority)
	}
	return QuorumDefaultPriority
}
