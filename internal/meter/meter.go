// Package meter holds the counters that a node's parts add to and that its
// management plane reads. Everything is atomic and usable at its zero value.
//
// The message path adds once per batch, never once per message.
package meter

import (
	"sync/atomic"
	"time"
)

// Node counts what has happened on one node since it started.
type Node struct {
	// Fsync is the time that each sync of a message file takes.
	Fsync Latency
	// Confirm is the time from handing a batch of publishes to its shard until
	// the batch is confirmed.
	Confirm Latency
	// Elections counts the times that this node became leader of a Raft group.
	Elections atomic.Uint64

	QueuesDeclared atomic.Uint64
	QueuesCreated  atomic.Uint64
	QueuesDeleted  atomic.Uint64
	FailedLogins   atomic.Uint64
	// DeadLettersDropped counts dead letters that reached no queue.
	DeadLettersDropped atomic.Uint64
}

const (
	shortestLatency = 50 * time.Microsecond
	latencyBuckets  = 19
)

// Latency is a histogram whose bounds double from 50 µs to 13 s.
type Latency struct {
	buckets [latencyBuckets + 1]atomic.Uint64
	total   atomic.Int64
}

// Observe records one duration.
func (l *Latency) Observe(d time.Duration) {
	i := 0
	for i < latencyBuckets && d > shortestLatency<<i {
		i++
	}
	l.buckets[i].Add(1)
	l.total.Add(int64(d))
}

// Histogram is a reading of a distribution.
type Histogram struct {
	Count uint64
	Sum   float64
	// Bounds are inclusive upper bounds, and Within counts the values up to each.
	Bounds []float64
	Within []uint64
}

// Read returns the distribution in seconds.
func (l *Latency) Read() Histogram {
	h := Histogram{Sum: time.Duration(l.total.Load()).Seconds()}
	for i := range latencyBuckets {
		h.Count += l.buckets[i].Load()
		h.Bounds = append(h.Bounds, (shortestLatency << i).Seconds())
		h.Within = append(h.Within, h.Count)
	}
	h.Count += l.buckets[latencyBuckets].Load()
	return h
}
