// Package meter holds the counters that a node's parts add to and that its
// management plane reads. Everything is safe for concurrent use.
//
// The message path adds once per batch, never once per message.
package meter

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Node counts what has happened on one node since it started.
type Node struct {
	// Fsync is the seconds that each sync of a message file takes.
	Fsync prometheus.Histogram
	// Confirm is the seconds from handing a batch of publishes to its shard until
	// the batch is confirmed.
	Confirm prometheus.Histogram
	// Elections counts the times that this node became leader of a Raft group.
	Elections atomic.Uint64

	QueuesDeclared atomic.Uint64
	QueuesCreated  atomic.Uint64
	QueuesDeleted  atomic.Uint64
	// SlowedConnections is the number that wait for the memory budget now.
	SlowedConnections atomic.Int64
	// RefusedSockets counts the sockets that were closed at once, for lack of descriptors or memory.
	RefusedSockets atomic.Uint64
	FailedLogins   atomic.Uint64
	// DeadLettersDropped counts dead letters that reached no queue.
	DeadLettersDropped atomic.Uint64
	// BlocksRepaired counts damaged blocks of messages, and BytesScrubbed what was read to find them.
	BlocksRepaired, BytesScrubbed atomic.Uint64
}

// New returns a node's counters, all at zero.
func New() *Node {
	return &Node{
		Fsync:   newLatency("warren_fsync_duration_seconds", "Time of one sync of a message file"),
		Confirm: newLatency("warren_confirm_duration_seconds", "Time from handing a batch of publishes to a shard until it is confirmed"),
	}
}

// newLatency returns a histogram of seconds whose bounds double from 50 µs to 13 s.
func newLatency(name, help string) prometheus.Histogram {
	// prometheus.ExponentialBuckets would round one bound, and so change its label.
	var bounds []float64
	for i := range 19 {
		bounds = append(bounds, (50 * time.Microsecond << i).Seconds())
	}
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: bounds})
}

// Histogram is a reading of a distribution.
type Histogram struct {
	Count uint64
	Sum   float64
	// Bounds are inclusive upper bounds, and Within counts the values up to each.
	Bounds []float64
	Within []uint64
}
