package core

import (
	"cmp"
	"context"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

// source is where a consumer's messages come from: a *shard.Consumer, a converter or an offsetReader.
// Its methods are called under the subscriber's lock, so they neither block nor call back.
type source interface {
	Settle(first, last uint64, outcome wire.Outcome)
	Credit(bytes int64)
	Cancel(done shard.Done)
	Close(seen uint64, outcome wire.Outcome, done shard.Done)
	Forget()
}

// Consumer is a subscription, or serves gets. It is first running, then stopped, when it takes
// no more deliveries, and at last retired, when its source has nothing more to hear from it.
type Consumer struct {
	subscriber *Subscriber
	queue      *topology.Queue
	kind       wire.Kind
	link       *shard.Link
	options    ConsumerOptions
	sink       Sink
	source     source
	remote     *shard.Consumer // The shard's end of it, unless the consumer reads a stream by offset.
	get        *get            // Nil unless it is one get.
	poll       *poll           // Nil unless it fetches ahead of many.

	// The subscriber's lock guards the rest.
	stopped, retired bool
	pooled           bool // Its deliveries count against the shared prefetch.
	takenBack        bool // Its queue has requeued some or all of what the client holds.
	unsettled        int
	// sent and written are delivery numbers: the last given to the sink, and the last
	// that the client's socket has accepted.
	sent, written uint64
	window        window
	ahead         readAhead
	share         share
	room          unackedRoom
	pause         pause
}

// deliver tags a delivery and hands it to the sink.
func (c *Consumer) deliver(e *wire.Event) {
	s, counts := c.subscriber, &c.subscriber.counts[c.kind]
	s.lastTag++
	if !c.options.NoAck {
		s.unacked.add(delivery{s.lastTag, e.Delivery, c})
		if c.unsettled++; c.pooled {
			s.shared.used++
		}
	}
	switch {
	case !c.servesGets() && c.options.NoAck:
		counts.DeliveredNoAck++
	case !c.servesGets():
		counts.Delivered++
	case c.options.NoAck:
		counts.GotNoAck++
	default:
		counts.Got++
	}
	if e.Redelivered {
		counts.Redelivered++
	}
	c.sent = e.Delivery
	c.noteSent(e.Cost)
	c.ahead.noteDelivered()
	c.sink.Deliver(s.lastTag, e)
}

func (c *Consumer) servesGets() bool { return c.get != nil || c.poll != nil }

// letGo follows the settling of one delivery.
func (c *Consumer) letGo() {
	if c.unsettled--; c.pooled {
		c.subscriber.shared.used--
	}
	c.retireIfSpent()
}

// full reports whether the client holds as many deliveries as its prefetch allows.
func (c *Consumer) full() bool { return c.unsettled >= int(c.options.Prefetch) }

// Cancel stops the deliveries, and returns after the last. Those that the client holds
// can still be settled.
func (c *Consumer) Cancel(ctx context.Context) error {
	select {
	case deleting := <-c.cancel():
		c.subscriber.session.finishDeleting(ctx, deleting)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Consumer) cancel() <-chan *topology.Queue {
	s := c.subscriber
	replied := make(chan *topology.Queue, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.stopped {
		replied <- nil
		return replied
	}
	c.ahead.end()
	if c.remote == nil || !c.options.SingleActive && !c.queue.Config().SingleActive {
		c.sendCancel(replied)
		return replied
	}
	// The budget may turn back what is on its way. That has to reach the queue before the next
	// consumer is elected, which would get later messages first.
	c.remote.Credit(-shutCredit)
	c.afterShard(func() { c.sendCancel(replied) })
	return replied
}

func (c *Consumer) sendCancel(replied chan<- *topology.Queue) {
	s := c.subscriber
	// The request fails only if the link is reset, which ends the consumer too.
	c.source.Cancel(func(reply wire.Reply, _ error) {
		defer s.session.surviveBug()
		s.mu.Lock()
		defer s.mu.Unlock()
		c.stop()
		s.returnHeld(c)
		c.retireIfSpent()
		s.links.flush()
		replied <- ifDeleting(c.queue, reply)
	})
}

// closing says what becomes of the consumer's deliveries when its subscriber closes.
func (c *Consumer) closing(outcome wire.Outcome) shard.Closing {
	closing := shard.Closing{Consumer: c.remote, Seen: min(c.sent, c.sink.Reachable()), Outcome: outcome}
	if c.options.NoAck {
		closing.Outcome = wire.Ack
	}
	return closing
}

func (c *Consumer) stop() {
	c.ahead.end()
	c.stopped = true
	c.forgetHeldBack()
}

func (c *Consumer) retireIfSpent() {
	if c.stopped && !c.retired && c.unsettled == 0 && (!c.options.NoAck || c.written == c.sent) {
		c.subscriber.settling.end()
		c.source.Forget()
		c.retire()
	}
}

func (c *Consumer) retire() {
	if c.retired {
		return
	}
	c.stop()
	c.leavePool()
	c.releaseRoom()
	c.retired = true
	if member, ok := c.source.(*converter); ok {
		member.end()
	}
	c.window.resize(0, &c.subscriber.grown)
	delete(c.subscriber.members, c)
}

func (c *Consumer) leavePool() {
	if c.pooled {
		c.pooled = false
		c.subscriber.shared.used -= c.unsettled
	}
}

// ConsumerState is a Consumer as operators see it.
type ConsumerState struct {
	// ID is the shard's name for the consumer, or 0 for one that reads a stream by offset.
	ID                wire.ConsumerID
	Prefetch, Unacked int
	// Timeout is how long a delivery may stay unsettled, in milliseconds; 0 is for ever.
	Timeout int64
}

// State returns the consumer's figures.
func (c *Consumer) State() ConsumerState {
	c.subscriber.mu.Lock()
	defer c.subscriber.mu.Unlock()
	state := ConsumerState{Prefetch: int(c.options.Prefetch), Unacked: c.unsettled}
	if c.remote != nil {
		state.ID = c.remote.ID()
	}
	if c.kind == wire.Quorum && !c.options.NoAck {
		ofNode := c.subscriber.session.core.settings.Protocol.ConsumerTimeout.Milliseconds()
		state.Timeout = cmp.Or(c.options.Timeout, c.queue.Config().ConsumerTimeout, ofNode)
	}
	return state
}
