package admin

import (
	"context"
	"time"
)

// Damage reports what damaged message files have cost.
type Damage interface {
	// DamageStatus asks every node.
	DamageStatus(ctx context.Context) DamageStatus
	// AcknowledgeLosses clears the losses of every shard.
	AcknowledgeLosses(ctx context.Context, by Actor) error
}

// DamageStatus is empty while all is well.
type DamageStatus struct {
	// Losses stay until they are acknowledged.
	Losses []Loss `json:"losses"`
	// Waiting lists the replicas that have damage which is neither repaired nor given up.
	Waiting []DamagedReplica `json:"waiting"`
}

// Loss is what damage has cost one queue. One without a name stands for a shard's further queues.
type Loss struct {
	Ref
	Messages uint64 `json:"messages"`
	// Keys says that the queue may have forgotten deduplication keys.
	Keys bool `json:"deduplication_keys"`
	// At is the time of the latest loss, in Unix milliseconds.
	At int64 `json:"at"`
}

// DamagedReplica is a node's copy of a shard that waits for a repair.
type DamagedReplica struct {
	Node   string `json:"node"`
	Shard  string `json:"shard"`
	Blocks int    `json:"blocks"`
	// Stalled says why it cannot apply its log, if it cannot.
	Stalled string `json:"stalled,omitempty"`
}

// DamageMetrics is one node's share.
type DamageMetrics struct {
	// Losses are those of the shards that the node leads.
	Losses              []Loss
	Unrepaired, Stalled int
	// ScrubAge is that of the replica whose last full pass is the oldest.
	ScrubAge time.Duration
}
