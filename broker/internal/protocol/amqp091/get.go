package amqp091

import (
	"math"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
)

func (ch *channel) get(m *amqp.BasicGet) error {
	for {
		cons, err := ch.getOnce(m)
		if err != nil || !cons.parked {
			return err
		}
	}
}

func (ch *channel) getOnce(m *amqp.BasicGet) (*consumer, error) {
	cons, s, err := ch.newConsumer(m.Queue, m.NoAck)
	switch {
	case err != nil:
		return nil, err
	case cons.kind == queue.Stream:
		return nil, amqp.Errorf(amqp.NotImplemented, "basic.get not supported by stream queues %s", cons.describeQueue())
	case cons.kind == queue.Quorum && cons.queue.Config().SingleActive:
		return nil, amqp.Errorf(amqp.ResourceLocked, "cannot obtain access to locked %s. "+
			"basic.get operations are not supported by quorum queues with single active consumer", cons.describeQueue())
	}
	cons.isGet = true
	return cons, cons.call(func(done shard.Done) error {
		remote := cons.link.NewConsumer(cons)
		cons.feed = remote
		remote.Get(core.Ref(cons.queue), s, done)
		return nil
	}, cons.answerGet)
}

// answerGet sends the message, now that the count of those behind it is known.
func (cons *consumer) answerGet(reply queue.Reply) {
	ch, c, e := cons.channel, cons.channel.conn, cons.got
	cons.got, cons.stopped = nil, true
	if e == nil {
		// Unless it was parked, the delivery was taken back before its report got here.
		if !cons.parked {
			ch.sendLocked(&amqp.BasicGetEmpty{})
		}
		cons.retireIfSpent()
		return
	}
	b := c.out.buffer()
	*b = amqp.AppendMethod(*b, ch.number, &amqp.BasicGetOK{
		DeliveryTag: cons.track(e), Redelivered: e.Redelivered, Exchange: string(e.Message.Exchange),
		RoutingKey: string(e.Message.RoutingKey), Messages: uint32(min(reply.Ready, math.MaxUint32)),
	})
	*b = amqp.AppendContent(*b, ch.number, cons.properties(e), e.Message.Body, c.client.frameMax)
	c.out.wake()
	if counts := &ch.tally.kinds[cons.kind]; cons.noAck {
		counts.GotNoAck++
	} else {
		counts.Got++
	}
}

func (ch *channel) answerEmpty(kind queue.Kind) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.tally.kinds[kind].GotEmpty++
	ch.sendLocked(&amqp.BasicGetEmpty{})
}
