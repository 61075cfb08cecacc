package admin

import (
	"context"
	"iter"

	"github.com/warrenmq/warren/amqp"
)

// Queues manages queues and streams.
type Queues interface {
	Queues(ctx context.Context, query QueueQuery) (QueuePage, error)
	// Queue also fills in QueueDetail.
	Queue(ctx context.Context, ref Ref, history History) (Queue, error)
	DeclareQueue(ctx context.Context, by Actor, spec QueueSpec) (created bool, err error)
	DeleteQueue(ctx context.Context, by Actor, ref Ref, ifUnused, ifEmpty bool) error
	Purge(ctx context.Context, by Actor, queue Ref) error
	PauseQueue(ctx context.Context, by Actor, queue Ref, paused bool) error
}

// QueueQuery selects a page of queues. Unlike other lists, this one is paged
// by the broker, so that a page costs little however many queues there are.
type QueueQuery struct {
	Scope Scope
	// Match filters by name, unless it is nil.
	Match func(name string) (bool, error)
	// Sort is a dotted JSON field. Ties, and unknown fields, go by vhost and name.
	Sort    string
	Reverse bool
	// Limit 0 means all.
	Offset, Limit int
	// NoStats leaves QueueStats out.
	NoStats bool
	History History
}

// QueuePage answers a QueueQuery.
type QueuePage struct {
	Total, Filtered int
	// Items builds each queue as it is read.
	Items iter.Seq[Queue]
}

// QueueSpec declares a queue.
type QueueSpec struct {
	Ref
	Durable, AutoDelete bool
	Arguments           amqp.Table
}

// Queue is a queue or a stream.
type Queue struct {
	Ref
	Type       string `json:"type"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Exclusive  bool   `json:"exclusive"`
	Paused     bool   `json:"paused"`
	Arguments  Object `json:"arguments"`

	Policy          string `json:"policy,omitempty"`
	OperatorPolicy  string `json:"operator_policy,omitempty"`
	EffectivePolicy Object `json:"effective_policy_definition"`
	// DeliveryLimit is a number or "unlimited", on quorum queues.
	DeliveryLimit any `json:"delivery_limit,omitempty"`

	// State is "running", "minority" (no leader) or "down" (no replica answers).
	State   string   `json:"state"`
	Node    string   `json:"node"`
	Leader  string   `json:"leader,omitempty"`
	Members []string `json:"members,omitempty"`
	Online  []string `json:"online,omitempty"`

	// QueueStats is nil when the queue is down: unknown is not the same as empty.
	*QueueStats
	*QueueDetail
}

// QueueStats are a queue's counts.
type QueueStats struct {
	Depth
	// Delayed messages wait for their time, and DeadLetters for their target.
	Delayed     int64 `json:"messages_delayed"`
	DeadLetters int64 `json:"messages_dlx"`
	// Parked messages wait for an operator, and are in no other count.
	Parked       int64 `json:"messages_parked"`
	Bytes        int64 `json:"message_bytes"`
	ReadyBytes   int64 `json:"message_bytes_ready"`
	UnackedBytes int64 `json:"message_bytes_unacknowledged"`
	Consumers    int64 `json:"consumers"`
	// DeduplicationKeys counts the keys that the queue remembers.
	DeduplicationKeys int64 `json:"deduplication_keys"`
	// OldestAge is 0 for an empty queue.
	OldestAge int64 `json:"oldest_message_age_ms"`
	// DrainTime is how long the queue needs to empty at its present pace,
	// or null if it is not shrinking.
	DrainTime *int64 `json:"drain_time_ms"`
	Flow      Flow   `json:"message_stats,omitempty"`
}

// QueueDetail is given only for a single queue.
type QueueDetail struct {
	ConsumerDetails []Consumer `json:"consumer_details"`
	ExclusiveTag    *string    `json:"exclusive_consumer_tag"`
	SingleActiveTag *string    `json:"single_active_consumer_tag"`
	Settings        []Setting  `json:"effective_settings"`
}

// Setting is one rule in force on a queue.
type Setting struct {
	Key   string `json:"key"`
	Value any    `json:"value"`
	// Source is "argument", "policy", "operator_policy" or "default".
	Source string `json:"source"`
}
