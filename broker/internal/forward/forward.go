// Package forward carries dead letters and due delayed messages from the outbox of
// their queue to the queues that they route to.
//
// Invariant: a message leaves its queue only after its targets have confirmed it,
// or it was dropped for a reason that is counted and logged. So a crash or a failover
// can repeat one, and cannot lose one. Each target gets its messages in order, and
// one that is full or away holds up no other.
//
// The node that leads a shard runs one worker for each of its outboxes in use.
package forward

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// Options are the parts of a node that forwarding needs.
type Options struct {
	Core     *core.Core
	Shards   *shard.Manager
	Replicas *replica.Set
	// AwaitCurrent returns once the node's topology is known to be current, so that
	// nothing is dropped for want of a binding that exists.
	AwaitCurrent func(context.Context) error
	// LowOnDisk reports whether a disk alarm holds publishers.
	LowOnDisk func() bool
	Log       *slog.Logger
	Meter     *meter.Node
}

// Forwarder runs a node's workers.
type Forwarder struct {
	Options
	losses      *lossLog
	unsubscribe func()
	workers     sync.WaitGroup

	mu     sync.Mutex
	shards map[shard.ID]*leadership
}

// leadership is this node's time as the leader of one shard.
type leadership struct {
	shard shard.ID
	// ctx ends with it, and lingering a little later, so that receipts can still be taken.
	ctx, lingering context.Context
	end            context.CancelFunc
	busy           map[wire.ID]bool // The outboxes that have a worker.
	// shardTime measures how long dead letters have waited, which no wrong clock may cut short.
	shardTime func() time.Time
}

// Start begins forwarding for the shards that the node leads, now or later.
func Start(o Options) *Forwarder {
	f := &Forwarder{Options: o, losses: &lossLog{log: o.Log, counts: map[loss]int{}}, shards: map[shard.ID]*leadership{}}
	f.unsubscribe = o.Replicas.Subscribe(replica.Observer{Leading: f.setLeading, Notice: f.notice})
	return f
}

// Close stops the workers, which give back what they hold.
func (f *Forwarder) Close() {
	f.unsubscribe()
	f.mu.Lock()
	for _, l := range f.shards {
		l.end()
	}
	f.mu.Unlock()
	f.workers.Wait()
	f.losses.flush()
}

func (f *Forwarder) setLeading(id shard.ID, leading bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if old := f.shards[id]; old != nil {
		old.end()
		delete(f.shards, id)
	}
	r := f.Replicas.Get(id)
	if !leading || r == nil {
		return
	}
	l := &leadership{shard: id, busy: map[wire.ID]bool{}, shardTime: r.Now}
	l.ctx, l.end = context.WithCancel(context.Background())
	l.lingering, f.shards[id] = relay.Linger(l.ctx), l
	f.workers.Go(func() { f.takeOver(l) })
}

// takeOver starts the work that the last leader left.
func (f *Forwarder) takeOver(l *leadership) {
	var outboxes []queue.Outbox
	// A replica that cannot be read has halted, and so will not lead for long.
	_ = f.view(l.shard, func(m *queue.Machine) error {
		outboxes = m.Outboxes()
		return nil
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, outbox := range outboxes {
		f.startWorker(l, outbox)
	}
}

// view reads this node's replica of a shard.
func (f *Forwarder) view(id shard.ID, read func(*queue.Machine) error) error {
	if r := f.Replicas.Get(id); r != nil {
		return r.ViewMessages(read)
	}
	return shard.ErrClosed
}

func (f *Forwarder) notice(id shard.ID, n queue.Notice) {
	switch {
	case n.Kind == queue.OutboxWaiting:
		f.mu.Lock()
		defer f.mu.Unlock()
		if l := f.shards[id]; l != nil {
			f.startWorker(l, queue.Outbox{Queue: n.Queue, VHost: n.VHost, Name: n.Name, DelayQueue: n.DelayQueue})
		}
	case n.Kind == queue.DeduplicationFull:
		f.losses.add(loss{"Deduplication keys forgotten early", n.VHost, n.Name, "the queue holds as many as it may"}, n.Count)
	case n.Kind == queue.DeduplicationRefused:
		f.losses.add(loss{"Messages with new deduplication keys refused", n.VHost, n.Name, "the queue or its shard holds as many keys as it may"}, n.Count)
	case n.Kind == queue.StateRefused:
		f.losses.add(loss{"Messages refused", n.VHost, n.Name, "a node has no memory for more of the queue's schedule, TTLs or compaction keys"}, n.Count)
	case n.Kind == queue.StateThrottled:
		f.losses.add(loss{"Deliveries put off", n.VHost, n.Name, "a node has no memory for more of the queue's retries, blocked or parked messages"}, n.Count)
	case n.Kind == queue.MessagesParked:
		f.losses.add(loss{"Messages parked", n.VHost, n.Name, n.Reason.String()}, n.Count)
	case n.Kind == queue.MessagesDropped && n.Reason != message.NoTarget: // A worker logs those, with the cause.
		f.losses.add(loss{droppedTitle, n.VHost, n.Name, n.Reason.String() + ", with no dead-letter exchange"}, n.Count)
	}
}

// startWorker starts a worker for the outbox unless it has one. The caller holds mu.
func (f *Forwarder) startWorker(l *leadership, outbox queue.Outbox) {
	if l.busy[outbox.Queue] || l.ctx.Err() != nil {
		return
	}
	l.busy[outbox.Queue] = true
	f.workers.Go(func() {
		w := newWorker(f, l, outbox)
		for w.run() != nil && clock.Sleep(l.ctx, firstRetry) {
			w.source.Close()
			w = newWorker(f, l, outbox)
		}
		// Closing can cause a notice that the outbox needs a worker, which must find it free.
		f.mu.Lock()
		delete(l.busy, outbox.Queue)
		f.mu.Unlock()
		w.source.Close()
	})
}
