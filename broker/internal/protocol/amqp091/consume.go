package amqp091

import (
	"crypto/rand"
	"encoding/base64"
	"math"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
)

func randomName() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return base64.RawURLEncoding.EncodeToString(b[:])
}

// newConsumer looks up the queue, and prepares what a consume and a get share.
func (ch *channel) newConsumer(name string, noAck bool) (*consumer, *queue.Subscription, error) {
	name, err := ch.queueName(name)
	if err != nil {
		return nil, nil, err
	}
	q, err := ch.conn.session.Queue(name, core.Read)
	if err != nil {
		return nil, nil, err
	}
	cons := &consumer{channel: ch, queue: q, kind: q.Config().Kind, link: ch.conn.server.core.Link(q), noAck: noAck}
	s := &queue.Subscription{Credit: firstWindow, NoAck: noAck}
	if cons.kind == queue.Quorum {
		s.DefaultTimeout = ch.conn.server.settings.Protocol.ConsumerTimeout.Milliseconds()
	}
	return cons, s, nil
}

func (ch *channel) consume(m *amqp.BasicConsume) error {
	if m.ConsumerTag == "" {
		m.ConsumerTag = "amq.ctag-" + randomName()
	}
	if ch.tagInUse(m.ConsumerTag) {
		return amqp.Errorf(amqp.NotAllowed, "attempt to reuse consumer tag '%s'", m.ConsumerTag)
	}
	if m.Queue == replyQueue {
		return ch.consumeReplies(m)
	}
	if limit := ch.conn.server.settings.Quotas.ChannelConsumers; limit > 0 && ch.subscriptions() >= limit {
		return amqp.Errorf(amqp.NotAllowed, "reached maximum (%d) of consumers per channel", limit)
	}
	cons, s, err := ch.newConsumer(m.Queue, m.NoAck)
	if err != nil {
		return err
	}
	cons.tag, cons.arguments = m.ConsumerTag, m.Arguments
	if !m.NoAck {
		cons.prefetch, s.Prefetch = ch.prefetch, uint32(ch.prefetch)
	}
	subscribe := cons.subscribeToStream
	if cons.kind != queue.Stream {
		subscribe = cons.subscribe
		if err := cons.readOptions(m, s); err != nil {
			return err
		}
	}
	return cons.call(func(done shard.Done) error { return subscribe(s, done) }, func(queue.Reply) {
		if ch.consumers == nil {
			ch.consumers = map[string]*consumer{}
		}
		ch.consumers[cons.tag] = cons
		if !m.NoWait {
			ch.sendLocked(&amqp.BasicConsumeOK{ConsumerTag: cons.tag})
		}
	})
}

func (ch *channel) tagInUse(tag string) bool {
	return ch.consumerTagged(tag) != nil || ch.replyTo != nil && ch.replyTo.tag == tag
}

func (ch *channel) subscriptions() int {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	return len(ch.consumers)
}

func (ch *channel) consumerTagged(tag string) *consumer {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	return ch.consumers[tag]
}

// readOptions checks what a consume asks of a classic or quorum queue.
func (cons *consumer) readOptions(m *amqp.BasicConsume, s *queue.Subscription) (err error) {
	for _, name := range [...]string{offsetHeader, "x-stream-filter", "x-stream-match-unfiltered", "x-stream-group"} {
		if _, ok := m.Arguments.Get(name); ok {
			return amqp.Errorf(amqp.PreconditionFailed, "invalid arg '%s' for %s of queue type rabbit_%s_queue", name, cons.describeQueue(), cons.queue.Type)
		}
	}
	if s.Priority, err = cons.integerArgument("x-priority", math.MinInt64); err != nil {
		return err
	}
	timeout, err := cons.integerArgument("x-consumer-timeout", 0)
	if err != nil {
		return err
	}
	if cons.kind == queue.Quorum {
		s.Timeout = timeout
		return nil // Quorum queues ignore the exclusive flag.
	}
	if m.Exclusive && cons.queue.Config().SingleActive {
		return cons.refusal(queue.InUse)
	}
	cons.exclusive, s.Exclusive = m.Exclusive, m.Exclusive
	return nil
}

// integerArgument returns 0 if the consumer has no such argument.
func (cons *consumer) integerArgument(name string, least int64) (int64, error) {
	v, present := cons.arguments.Get(name)
	n, ok := v.Int()
	switch {
	case present && !ok:
		return 0, amqp.Errorf(amqp.PreconditionFailed, "invalid arg '%s' for %s: {unacceptable_type,%s}", name, cons.describeQueue(), v.Kind())
	case n < least:
		return 0, amqp.Errorf(amqp.PreconditionFailed, "invalid arg '%s' for %s: {value_negative,%d}", name, cons.describeQueue(), n)
	}
	return n, nil
}

func (cons *consumer) describeQueue() string { return cons.channel.describeQueue(cons.queue.Name) }

// subscribe starts a consumer on the queue's shard. It needs the lock.
func (cons *consumer) subscribe(s *queue.Subscription, done shard.Done) error {
	if !cons.noAck {
		global := &cons.channel.global
		cons.pooled, s.Pool, s.PoolPrefetch = true, global.join(cons.link), uint32(global.limit)
	}
	remote := cons.link.NewConsumer(cons)
	config := cons.queue.Config()
	cons.feed, cons.unhurried = remote, !config.MessageGroups && !config.SingleActive
	remote.OnRecall = func() { cons.recallForShard(remote) }
	if cons.prefetch > 0 {
		cons.reserve.remote = remote
	}
	remote.Consume(core.Ref(cons.queue), s, done)
	return nil
}

// call makes the consumer a member of its channel, and waits for its feed's
// reply. Both functions run with the lock: start sets the feed going, and
// accepted runs in order with the deliveries.
func (cons *consumer) call(start func(shard.Done) error, accepted func(queue.Reply)) error {
	c := cons.channel.conn
	var status queue.Status
	replied := make(chan error, 1)
	err := cons.enrol(start, func(reply queue.Reply, err error) {
		defer c.survivePanic()
		c.mu.Lock()
		defer c.mu.Unlock()
		if status = reply.Status; err != nil || status != queue.OK {
			cons.retire()
		} else if !cons.retired {
			accepted(reply)
		}
		replied <- err
	})
	if err != nil {
		return err
	}
	select {
	case err = <-replied:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	if err != nil {
		return core.Unavailable(cons.queue, err)
	}
	if status == queue.Deleting {
		_ = c.session.Reap(c.ctx, cons.queue) // The shard's leader tries again.
	}
	return cons.refusal(status)
}

func (cons *consumer) enrol(start func(shard.Done) error, done shard.Done) error {
	ch := cons.channel
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if ch.closed.Load() {
		return amqp.Errorf(amqp.PreconditionFailed, "the channel is closing")
	}
	if err := start(done); err != nil {
		return err
	}
	if ch.members == nil {
		ch.members = map[*consumer]struct{}{}
	}
	ch.members[cons] = struct{}{}
	return nil
}

func (cons *consumer) refusal(status queue.Status) error {
	switch status {
	case queue.OK:
		return nil
	case queue.Empty:
		cons.channel.answerEmpty(cons.kind)
		return nil
	case queue.NotFound, queue.Deleting:
		return amqp.Errorf(amqp.NotFound, "no %s", cons.describeQueue())
	case queue.InUse:
		return amqp.Errorf(amqp.AccessRefused, "%s in exclusive use", cons.describeQueue())
	case queue.PastTheEnd:
		return cons.invalidArgument(offsetHeader, "a new group cannot start past the end of the stream, because it would skip the messages up to there")
	case queue.TooMany:
		return amqp.Errorf(amqp.PreconditionFailed, "%s has reached its limit on consumers or consumer groups", cons.describeQueue())
	default:
		return amqp.Errorf(amqp.NotImplemented, "%s does not support this kind of consumer", cons.describeQueue())
	}
}

func (ch *channel) cancel(m *amqp.BasicCancel) error {
	c := ch.conn
	if ch.replyTo != nil && ch.replyTo.tag == m.ConsumerTag {
		ch.cancelReplies()
	} else if cons := ch.consumerTagged(m.ConsumerTag); cons != nil {
		select {
		case status := <-cons.cancel():
			if status == queue.Deleting {
				_ = c.session.Reap(c.ctx, cons.queue) // The shard's leader tries again.
			}
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
	}
	return ch.answer(m.NoWait, &amqp.BasicCancelOK{ConsumerTag: m.ConsumerTag}, nil)
}

// cancel yields a status after the consumer's last delivery.
func (cons *consumer) cancel() <-chan queue.Status {
	c := cons.channel.conn
	replied := make(chan queue.Status, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if cons.stopped {
		replied <- queue.OK
		return replied
	}
	cons.endReserve()
	// It fails only with the shard's session, which takes the consumer with it.
	cons.feed.Cancel(func(reply queue.Reply, _ error) {
		defer c.survivePanic()
		c.mu.Lock()
		defer c.mu.Unlock()
		cons.stop()
		cons.channel.returnHeld(cons)
		cons.retireIfSpent()
		c.links.flush()
		replied <- reply.Status
	})
	return replied
}
