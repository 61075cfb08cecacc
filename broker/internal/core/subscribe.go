package core

import (
	"context"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// ErrPastTheEnd refuses a consumer group that would start beyond its stream's next offset.
var ErrPastTheEnd error = refusal.Errorf(refusal.Invalid,
	"a new group cannot start past the end of the stream, because it would skip the messages up to there")

// ConsumerOptions is what a consumer asks of its queue.
type ConsumerOptions struct {
	// NoAck settles each delivery once it is written to the client.
	NoAck bool
	// Prefetch bounds the unsettled deliveries; 0 is no bound. A stream's consumer needs one.
	Prefetch uint16
	Priority int64
	// Exclusive is for a classic queue.
	Exclusive bool
	// Timeout is how long a delivery may stay unsettled, in milliseconds. With 0 the queue's
	// or the node's holds. Classic queues, and streams outside a group, have none.
	Timeout int64

	// The rest is for a stream.
	Start wire.Start
	// Filter picks the messages of a consumer that is in no group. Nil picks all.
	Filter *format.Filter
	// Group names the consumers that share the stream's messages, as those of a queue do.
	Group        string
	SingleActive bool
	// Convert rewrites a message of the stream protocol in the client's format. The result
	// must stay valid until the next call. It never runs on a shard's goroutine.
	Convert func(m *message.Message)
}

// Subscribe starts a consumer, and returns after the sink has been told so.
func (s *Subscriber) Subscribe(ctx context.Context, q *topology.Queue, o ConsumerOptions, sink Sink) error {
	if err := s.session.CheckQueue(q.Name, Read); err != nil {
		return err
	}
	c, request := s.newConsumer(q, o, sink)
	if o.Exclusive && q.Config().SingleActive {
		return c.refusal(wire.InUse)
	}
	start := c.consumeQueue
	if c.kind == wire.Stream && o.Group != "" {
		start = c.joinGroup
	} else if c.kind == wire.Stream {
		start = c.readByOffset
	}
	return c.start(ctx, request, start, func(reply wire.Reply) { sink.Started(c, reply.Ready) })
}

// Get delivers a queue's next message to the sink, and reports whether there was one.
func (s *Subscriber) Get(ctx context.Context, name string, noAck bool, sink Sink) (got bool, err error) {
	for {
		q, err := s.session.Queue(name, Read)
		switch {
		case err != nil:
			return false, err
		case q.Type == topology.Stream:
			return false, refusal.Errorf(refusal.Unsupported, "basic.get not supported by stream queues %s", q)
		case q.Type == topology.Quorum && q.Config().SingleActive:
			return false, refusal.Errorf(refusal.Locked, "cannot obtain access to locked %s. "+
				"basic.get operations are not supported by quorum queues with single active consumer", q)
		}
		c, request := s.newConsumer(q, ConsumerOptions{NoAck: noAck}, sink)
		c.get = new(get)
		if err := c.awaitRoomForGet(ctx); err != nil {
			return false, err
		}
		if err := c.start(ctx, request, c.fetch, c.answerGet); err != nil {
			return false, err
		}
		if c.get.delivered || !c.get.parked {
			return c.get.delivered, nil
		}
	}
}

// get is the state of a consumer that fetches one message.
type get struct {
	// message waits here for the reply, which says how many are behind it.
	message   *wire.Event
	delivered bool
	// parked says that the message did not fit the client or the budget, so the get must be made again.
	parked bool
}

func (c *Consumer) fetch(request *wire.Subscription, done shard.Done) {
	c.attach(receiver{c}).Get(Ref(c.queue), request, done)
}

func (c *Consumer) answerGet(reply wire.Reply) {
	e := c.get.message
	c.get.message, c.stopped = nil, true
	// Without a message, it was parked, or was taken back before its report got here.
	if c.get.delivered = e != nil; c.get.delivered {
		c.sink.Started(c, reply.Ready)
		c.deliver(e)
		c.sink.Flush()
	}
	c.retireIfSpent()
}

func (s *Subscriber) newConsumer(q *topology.Queue, o ConsumerOptions, sink Sink) (*Consumer, *wire.Subscription) {
	core := s.session.core
	if o.NoAck {
		o.Prefetch = 0
	}
	c := &Consumer{subscriber: s, queue: q, kind: q.Config().Kind, link: core.Link(q), options: o, sink: sink}
	request := &wire.Subscription{Credit: firstWindow, NoAck: o.NoAck, Prefetch: uint32(o.Prefetch), Priority: o.Priority, Exclusive: o.Exclusive}
	if c.kind == wire.Quorum || o.Group != "" {
		request.Timeout, request.DefaultTimeout = o.Timeout, core.settings.Protocol.ConsumerTimeout.Milliseconds()
	}
	return c, request
}

// attach makes a shard the source of the consumer's deliveries.
func (c *Consumer) attach(r shard.Receiver) *shard.Consumer {
	c.remote = c.link.NewConsumer(r)
	c.source = c.remote
	return c.remote
}

func (c *Consumer) consumeQueue(request *wire.Subscription, done shard.Done) {
	if shared := &c.subscriber.shared; !c.options.NoAck {
		c.pooled, request.Pool, request.PoolPrefetch = true, shared.join(c.link), uint32(shared.limit)
	}
	config := c.queue.Config()
	c.ahead = readAhead{consumer: c, allowed: c.options.Prefetch > 0, unhurried: !config.MessageGroups && !config.SingleActive}
	c.attach(receiver{c}).OnRecall = c.ahead.recallForShard
	c.remote.Consume(Ref(c.queue), request, done)
}

// start makes the consumer a member of its subscriber, and waits for the shard's reply. Both
// functions run under the lock: begin asks the shard, and accepted runs before any delivery.
func (c *Consumer) start(ctx context.Context, request *wire.Subscription, begin func(*wire.Subscription, shard.Done), accepted func(wire.Reply)) error {
	s := c.subscriber
	var reply wire.Reply
	replied := make(chan error, 1)
	done := func(r wire.Reply, err error) {
		defer s.session.surviveBug()
		s.mu.Lock()
		defer s.mu.Unlock()
		if reply = r; err == nil && r.Status == wire.Empty {
			s.counts[c.kind].GotEmpty++
		}
		if err != nil || r.Status != wire.OK {
			c.retire()
		} else if !c.retired {
			accepted(r)
		}
		replied <- err
	}
	if !s.enrol(c, func() { begin(request, done) }) {
		return refusal.Errorf(refusal.Invalid, "the channel is closing")
	}
	select {
	case err := <-replied:
		if err != nil {
			return Unavailable(c.queue, err)
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	s.session.finishDeleting(ctx, ifDeleting(c.queue, reply))
	return c.refusal(reply.Status)
}

func (s *Subscriber) enrol(c *Consumer, begin func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		c.retire()
		return false
	}
	begin()
	s.admitMember(c)
	return true
}

func (s *Subscriber) admitMember(c *Consumer) {
	if s.members == nil {
		s.members = map[*Consumer]struct{}{}
	}
	s.members[c] = struct{}{}
}

func (c *Consumer) refusal(status wire.Status) error {
	switch q := c.queue; status {
	case wire.OK, wire.Empty:
		return nil
	case wire.NotFound, wire.Deleting:
		return topology.NoQueue(q.VHost, q.Name)
	case wire.InUse:
		return refusal.Errorf(refusal.Forbidden, "%s in exclusive use", q)
	case wire.PastTheEnd:
		return ErrPastTheEnd
	case wire.TooMany:
		return refusal.Errorf(refusal.Invalid, "%s has reached its limit on consumers or consumer groups", q)
	default:
		return refusal.Errorf(refusal.Unsupported, "%s does not support this kind of consumer", q)
	}
}
