package amqp091

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
)

const (
	// replyQueue is the name that a client consumes from, and puts in reply_to, for direct replies.
	replyQueue = "amq.rabbitmq.reply-to"
	// maxWaitingDirect bounds the replies that a requester has not read. Later ones are dropped.
	maxWaitingDirect = 32 << 20
)

// replyConsumer is a channel's subscription to its direct replies. Nil stands for none.
type replyConsumer struct {
	channel  *channel
	tag, own string // own is the address that replies are sent to.
	dropping bool   // Guarded by the connection's lock.
}

func (k *consuming) consumeReplies(m *amqp.BasicConsume) error {
	if k.replyTo != nil {
		return amqp.Errorf(amqp.PreconditionFailed, "reply consumer already set")
	}
	if !m.NoAck {
		return amqp.Errorf(amqp.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	r := &replyConsumer{channel: k.channel, tag: m.ConsumerTag}
	r.own = k.subscriber.ConsumeReplies(r)
	k.setReplyTo(r)
	return k.channel.answer(m.NoWait, &amqp.BasicConsumeOK{ConsumerTag: m.ConsumerTag}, nil)
}

func (k *consuming) setReplyTo(r *replyConsumer) {
	k.channel.conn.mu.Lock()
	defer k.channel.conn.mu.Unlock()
	k.replyTo = r
}

func (r *replyConsumer) has(tag string) bool { return r != nil && r.tag == tag }

// address points a request's reply_to at this consumer.
func (r *replyConsumer) address(p *amqp.Properties) error {
	if r == nil {
		return amqp.Errorf(amqp.PreconditionFailed, "fast reply consumer does not exist")
	}
	return p.Index(p.AppendEdited(nil, amqp.Edit{Set: []amqp.Setting{{Property: amqp.ReplyTo, Text: r.own}}}))
}

// Flush implements core.ReplySink.
func (r *replyConsumer) Flush() { r.channel.conn.writeNow() }

// Deliver implements core.ReplySink.
func (r *replyConsumer) Deliver(tag uint64, m *message.Message) bool {
	ch, c := r.channel, r.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	wasDropping := r.dropping
	if r.dropping = c.out.direct+c.out.queued.direct > maxWaitingDirect; r.dropping {
		if !wasDropping {
			go c.server.log.Warn("dropping direct replies for a client that does not read them", "connection", c.Name, "channel", ch.number)
		}
		return false
	}
	b := c.out.bufferFor(m.Body)
	before := len(*b)
	*b = amqp.AppendDeliver(*b, ch.number, r.tag, tag, false, m.Exchange, m.RoutingKey)
	*b = amqp.AppendContent(*b, ch.number, m.Properties, m.Body, c.client.frameMax)
	c.out.direct += len(*b) - before
	c.out.spoolIfCrowded()
	return true
}
