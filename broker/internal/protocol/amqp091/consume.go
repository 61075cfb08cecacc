package amqp091

import (
	"cmp"
	"errors"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
)

// defaultChannelConsumers bounds the consumers of a channel unless the settings do.
const defaultChannelConsumers = 250_000

// consuming carries out a channel's methods that start and stop deliveries. Only the
// channel's owner calls it.
type consuming struct {
	channel    *channel
	subscriber *core.Subscriber

	// The connection's lock guards these. Only the owner changes the last two, so it may
	// read them without.
	byTag    map[string]*consumer
	replyTo  *replyConsumer
	prefetch uint16 // For consumers that start from now on.
}

func (k *consuming) qos(m *amqp.BasicQos) error {
	ch, shared := k.channel, m.PrefetchCount
	if m.PrefetchSize != 0 {
		return amqp.Errorf(amqp.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	if !m.Global {
		ch.conn.mu.Lock()
		k.prefetch, shared = m.PrefetchCount, 0
		ch.conn.mu.Unlock()
	}
	return k.subscriber.SetSharedPrefetch(ch.conn.ctx, shared, func() { ch.send(&amqp.BasicQosOK{}) })
}

func (k *consuming) consume(m *amqp.BasicConsume) error {
	c := k.channel.conn
	if m.ConsumerTag == "" {
		m.ConsumerTag = "amq.ctag-" + core.RandomName()
	}
	existing, count := k.tagged(m.ConsumerTag)
	if existing != nil || k.replyTo.has(m.ConsumerTag) {
		return amqp.Errorf(amqp.NotAllowed, "attempt to reuse consumer tag '%s'", m.ConsumerTag)
	}
	if m.Queue == replyQueue {
		return k.consumeReplies(m)
	}
	if limit := cmp.Or(c.server.settings.Quotas.ChannelConsumers, defaultChannelConsumers); count >= limit {
		return amqp.Errorf(amqp.NotAllowed, "reached maximum (%d) of consumers per channel", limit)
	}
	name, err := k.channel.declaring.queueName(m.Queue)
	if err != nil {
		return err
	}
	q, err := c.session.Queue(name, core.Read)
	if err != nil {
		return err
	}
	given := arguments{m.Arguments, q}
	options, err := given.options(m, k.prefetch, k.subscriber.State().SharedPrefetch > 0)
	if err != nil {
		return err
	}
	err = k.subscriber.Subscribe(c.ctx, q, options, &consumer{channel: k.channel, request: m, queue: q, exclusive: options.Exclusive})
	if errors.Is(err, core.ErrPastTheEnd) {
		return given.invalid(core.OffsetHeader, asProtocolError(err).Text)
	}
	return err
}

// tagged returns the consumer with that tag, if there is one, and how many there are in all.
func (k *consuming) tagged(tag string) (_ *consumer, count int) {
	k.channel.conn.mu.Lock()
	defer k.channel.conn.mu.Unlock()
	return k.byTag[tag], len(k.byTag)
}

func (k *consuming) cancel(tag string) error {
	if k.replyTo.has(tag) {
		k.subscriber.CancelReplies()
		k.setReplyTo(nil)
	} else if consumer, _ := k.tagged(tag); consumer != nil {
		defer consumer.freeTag(false)
		return consumer.waiting.Consumer.Cancel(k.channel.conn.ctx)
	}
	return nil
}

func (k *consuming) get(m *amqp.BasicGet) error {
	ch := k.channel
	name, err := ch.declaring.queueName(m.Queue)
	if err != nil {
		return err
	}
	got, err := k.subscriber.Poll(ch.conn.ctx, name, m.NoAck, &consumer{channel: ch})
	return ch.answer(got, &amqp.BasicGetEmpty{}, err)
}

// getNow answers a get whose message has been read ahead, and reports whether it was one.
func (k *consuming) getNow(payload []byte) bool {
	ch := k.channel
	if ch.closed.Load() || ch.publishing.stage != wantMethod || !k.subscriber.ReadsAhead() {
		return false
	}
	m, _ := amqp.DecodeMethod(payload) // The worker meets an error again, and answers it.
	get, valid := m.(*amqp.BasicGet)
	if !valid {
		return false
	}
	name, err := ch.declaring.queueName(get.Queue)
	return err == nil && k.subscriber.PollNow(name, get.NoAck)
}

func (k *consuming) recover(requeue bool, answer func()) error {
	if !requeue {
		return amqp.Errorf(amqp.NotImplemented, "requeue=false")
	}
	k.subscriber.RequeueAll(answer)
	return nil
}
