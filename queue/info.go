package queue

import (
	"iter"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// Counters are a queue's totals since it was created. They are replicated.
type Counters struct {
	Published, Refused, Duplicates            uint64
	Delivered, DeliveredNoAck                 uint64
	Got, GotNoAck, GotEmpty                   uint64
	Redelivered, Acked, Requeued              uint64
	DeadLettered, Dropped                     [reasonCount]uint64 // By Reason.
	DeduplicationForgotten, ConsumersTimedOut uint64
}

func (n *Counters) code(c *codec.Coder) {
	codec.Uints(c, &n.Published, &n.Refused, &n.Duplicates, &n.Delivered, &n.DeliveredNoAck, &n.Got, &n.GotNoAck,
		&n.GotEmpty, &n.Redelivered, &n.Acked, &n.Requeued, &n.DeduplicationForgotten, &n.ConsumersTimedOut)
	for reason := range reasonCount {
		codec.Uints(c, &n.DeadLettered[reason], &n.Dropped[reason])
	}
}

// Info is a queue's state at a glance. Bytes are those of bodies.
type Info struct {
	ID       wire.ID
	Version  uint64
	Deleting bool

	Ready, ReadyBytes     int64
	Unacked, UnackedBytes int64
	// Delayed messages wait for a retry or for their x-deliver-at.
	Delayed, DelayedBytes int64
	// Outbox counts dead letters and due delayed messages that their targets lack.
	Outbox int64
	// Parked messages wait for an operator. Those of a stream are its groups'.
	Parked    int64
	Consumers int
	// DeduplicationKeys may count a key for up to an eighth of its window too long.
	DeduplicationKeys int64
	Counters
}

// Queues yields every queue, in no order, and reads no message.
func (m *Machine) Queues() iter.Seq[Info] {
	return func(yield func(Info) bool) {
		for _, q := range m.queues {
			if !q.deleted && !yield(q.info()) {
				return
			}
		}
	}
}

// Info describes one queue.
func (m *Machine) Info(id wire.ID) (Info, bool) {
	q := m.living(id)
	if q == nil {
		return Info{}, false
	}
	return q.info(), true
}

func (q *queue) info() Info {
	d, ahead := &q.main, q.main.readAhead()
	info := Info{
		ID: q.id, Version: q.version, Deleting: q.deleting, Counters: q.counters,
		Ready: d.ready.count + ahead.count, ReadyBytes: d.ready.bytes + ahead.bytes,
		Unacked: d.held.count - ahead.count, UnackedBytes: d.held.bytes - ahead.bytes,
		Delayed: d.delayed.count, DelayedBytes: d.delayed.bytes,
		Outbox: q.forwarding().count, Parked: q.parking.total().count, Consumers: len(d.consumers),
		DeduplicationKeys: q.keyCount(),
	}
	if q.schedule != nil {
		info.Delayed += q.schedule.waiting.count
		info.DelayedBytes += q.schedule.waiting.bytes
	}
	if q.stream != nil {
		q.stream.describe(&info)
	}
	return info
}

// OldestArrival returns when the queue's oldest ready or unacknowledged message
// arrived, in Unix milliseconds, or 0 if it has none. It reads the head of each lane.
func (m *Machine) OldestArrival(id wire.ID) (int64, error) {
	q := m.living(id)
	if q == nil {
		return 0, nil
	}
	if q.stream != nil {
		return q.stream.oldestArrival()
	}
	oldest := never
	for _, l := range q.main.levels {
		if seq, ok := l.waiting.Next(0); ok {
			record, err := l.source.Read(seq)
			if err != nil {
				return 0, err
			}
			oldest = min(oldest, record.At)
		}
		if a := l.oldestAside(); a != nil {
			oldest = min(oldest, a.arrived)
		}
	}
	for r := range q.main.heldMessages() {
		oldest = min(oldest, r.arrived)
	}
	if oldest == never {
		return 0, nil
	}
	return oldest - m.ahead, nil
}

// ConsumerKey names a consumer within its shard.
type ConsumerKey struct {
	Node uint64
	ID   wire.ConsumerID
}

// ActiveConsumer returns the queue's single active consumer, if it has one.
func (m *Machine) ActiveConsumer(id wire.ID) (ConsumerKey, bool) {
	q := m.living(id)
	if q == nil || q.main.active == nil {
		return ConsumerKey{}, false
	}
	return ConsumerKey{q.main.active.epoch.Node, q.main.active.id}, true
}

// Epochs lists the epochs that have not ended, by node.
func (m *Machine) Epochs() []wire.Epoch {
	var list []wire.Epoch
	for _, ep := range sortedValues(m.epochs) {
		if !ep.ended {
			list = append(list, ep.Epoch)
		}
	}
	return list
}
