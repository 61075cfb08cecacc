// Package forward carries dead letters and due delayed messages from the outbox of
// their queue to the queues that they route to.
//
// Invariant: a message leaves its queue only after its targets have confirmed it,
// or it was dropped for a reason that is counted and logged. So a crash or a failover
// can repeat one, and cannot lose one. Each target gets its messages in order, and
// one that is full or away holds up no other.
//
// The node that leads a shard runs one courier for each of its outboxes in use.
package forward

import (
	"context"
	"log/slog"
	"sync"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/queue"
)

// Options are the parts of a node that forwarding needs.
type Options struct {
	Core     *core.Core
	Shards   *shard.Manager
	Replicas *replica.Set
	// AwaitCurrent returns once the node's topology is known to be current, so that
	// nothing is dropped for want of a binding that exists.
	AwaitCurrent func(context.Context) error
	Clock        clock.Clock
	Log          *slog.Logger
	Meter        *meter.Node
}

// Forwarder runs a node's couriers.
type Forwarder struct {
	Options
	losses      *lossLog
	unsubscribe func()
	workers     sync.WaitGroup

	mu     sync.Mutex
	shards map[shard.ID]*term
}

// term is this node's time as the leader of one shard.
type term struct {
	ctx      context.Context
	end      context.CancelFunc
	link     *shard.Link
	couriers map[queue.ID]struct{}
}

// Start begins forwarding for the shards that the node leads, now or later.
func Start(o Options) *Forwarder {
	f := &Forwarder{Options: o, losses: &lossLog{log: o.Log}, shards: map[shard.ID]*term{}}
	f.unsubscribe = o.Replicas.Subscribe(replica.Observer{Leading: f.setLeading, Notice: f.notice})
	return f
}

// Close stops the couriers, which give back what they carry.
func (f *Forwarder) Close() {
	f.unsubscribe()
	f.mu.Lock()
	for _, t := range f.shards {
		t.end()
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
	if !leading {
		return
	}
	t := &term{link: f.Shards.Link(id), couriers: map[queue.ID]struct{}{}}
	t.ctx, t.end = context.WithCancel(context.Background())
	f.shards[id] = t
	f.workers.Go(func() { f.takeOver(id, t) })
}

// takeOver starts the work that the last leader left.
func (f *Forwarder) takeOver(id shard.ID, t *term) {
	replica := f.Replicas.Get(id)
	if replica == nil {
		return
	}
	var outboxes []queue.Outbox
	// A replica that cannot be read has halted, and so will not lead for long.
	_ = replica.View(func(m *queue.Machine) error {
		outboxes = m.Outboxes()
		return nil
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, outbox := range outboxes {
		f.employ(t, outbox)
	}
}

func (f *Forwarder) notice(id shard.ID, n queue.Notice) {
	switch {
	case n.Kind == queue.OutboxWaiting:
		f.mu.Lock()
		defer f.mu.Unlock()
		if t := f.shards[id]; t != nil {
			f.employ(t, queue.Outbox{Queue: n.Queue, VHost: n.VHost, Name: n.Name, DelayQueue: n.DelayQueue})
		}
	case n.Kind == queue.DeduplicationFull:
		f.losses.add(loss{"Deduplication keys forgotten early", n.VHost, n.Name, "the queue holds as many as it may"}, n.Count)
	case n.Kind == queue.MessagesParked:
		f.losses.add(loss{"Messages parked", n.VHost, n.Name, n.Reason.String()}, n.Count)
	case n.Kind == queue.MessagesDropped && n.Reason != queue.NoTarget: // Couriers know more, and say it.
		f.losses.add(loss{droppedTitle, n.VHost, n.Name, n.Reason.String() + ", with no dead-letter exchange"}, n.Count)
	}
}

// employ starts a courier for the outbox unless it has one. The caller holds mu.
func (f *Forwarder) employ(t *term, outbox queue.Outbox) {
	if _, busy := t.couriers[outbox.Queue]; busy || t.ctx.Err() != nil {
		return
	}
	t.couriers[outbox.Queue] = struct{}{}
	f.workers.Go(func() {
		c := newCourier(f, outbox, t.link)
		for c.carry(t.ctx) == interrupted && clock.Sleep(t.ctx, firstRetry) {
			c.close()
			c = newCourier(f, outbox, t.link)
		}
		// In this order, or the notice that closing can cause would find the post taken.
		f.mu.Lock()
		delete(t.couriers, outbox.Queue)
		f.mu.Unlock()
		c.close()
	})
}
