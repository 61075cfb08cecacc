package protocol_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/test/amqptest"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestGetAndDeliverShareTheChannelsTags(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		c := connect(t, b)
		call[*amqp.BasicGetEmpty](c, &amqp.BasicGet{Queue: "q"})
		b.PublishConfirmed("q", "a", "b", "c")
		got := call[*amqp.BasicGetOK](c, &amqp.BasicGet{Queue: "q", NoAck: true})
		equal(t, "get-ok", *got, amqp.BasicGetOK{DeliveryTag: 1, RoutingKey: "q", Messages: 2})
		equal(t, "the body", c.content().body, "a")
		equal(t, "the second tag", call[*amqp.BasicGetOK](c, &amqp.BasicGet{Queue: "q"}).DeliveryTag, 2)
		c.content()
		tag := call[*amqp.BasicConsumeOK](c, &amqp.BasicConsume{Queue: "q"}).ConsumerTag
		if d, _ := c.wantDeliveries("c"); d.DeliveryTag != 3 || d.ConsumerTag != tag || !strings.HasPrefix(tag, "amq.ctag-") || len(tag) != 31 {
			t.Errorf("got %+v for %q", d, tag)
		}
		c.send(&amqp.BasicAck{DeliveryTag: 1})
		c.wantClose(amqp.PreconditionFailed, amqp.BasicAckID, "unknown delivery tag 1")
		for _, again := range b.WantMessages("q", "b", "c") {
			equal(t, "redelivered", again.Redelivered, true)
		}
	})
}

func TestWhatSeveralConsumersHeldComesBackInDeliveryOrder(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		bodies := brokertest.Numbered("m", 30)
		b.PublishConfirmed("q", bodies[:10]...)
		c := transactional(t, b)
		for range 10 {
			call[*amqp.BasicGetOK](c, &amqp.BasicGet{Queue: "q"})
			c.content()
		}
		for _, tag := range []string{"first", "second", "third"} {
			c.consume("q", tag)
		}
		b.PublishConfirmed("q", bodies[10:]...)
		c.wantDeliveries(bodies[10:]...)
		c.send(&amqp.BasicAck{DeliveryTag: 3}, &amqp.BasicAck{DeliveryTag: 15}) // Never committed.
		call[*amqp.ChannelCloseOK](c, &amqp.ChannelClose{})
		for _, again := range b.WantMessages("q", bodies...) {
			if count := again.Headers["x-delivery-count"]; !again.Redelivered || count != nil && count != int64(1) {
				t.Errorf("%s has redelivered=%v and x-delivery-count %v", again.Body, again.Redelivered, count)
			}
		}
	})
}

func TestSettlingInAnyOrderLeavesExactlyTheRest(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		bodies := brokertest.Numbered("m", 1000)
		b.PublishConfirmed("q", bodies...)
		c := connect(t, b)
		c.consume("q", "c")
		c.wantDeliveries(bodies...)
		order := rand.New(rand.NewPCG(5, 6)).Perm(len(bodies))
		settled := map[int]bool{}
		for _, i := range order[:700] {
			if settled[i] {
				continue
			}
			multiple := i < 200 && i%7 == 0
			for j := i; j == i || multiple && j >= 0; j-- {
				settled[j] = true
			}
			if i%2 == 0 {
				c.send(&amqp.BasicAck{DeliveryTag: uint64(i + 1), Multiple: multiple})
			} else {
				c.send(&amqp.BasicNack{DeliveryTag: uint64(i + 1), Multiple: multiple})
			}
		}
		call[*amqp.ChannelCloseOK](c, &amqp.ChannelClose{})
		var rest []string
		for i, body := range bodies {
			if !settled[i] {
				rest = append(rest, body)
			}
		}
		b.WantMessages("q", rest...)
	})
}

func TestOnlyRejectsAndLostChannelsCountAsFailures(t *testing.T) {
	b := start(t)
	b.Declare("q")
	c := connect(t, b)
	c.consume("q", "c")
	c.publish(message{key: "q", body: "m", properties: withHeader("x-delivery-count", amqp.Int64(99))})
	want := func(acquired, failed any) uint64 {
		t.Helper()
		d, m := c.wantDeliveries("m")
		equal(t, "redelivered", d.Redelivered, acquired != nil)
		equal(t, "x-acquired-count", m.header("x-acquired-count"), acquired)
		equal(t, "x-delivery-count", m.header("x-delivery-count"), failed)
		return d.DeliveryTag
	}
	c.send(&amqp.BasicNack{DeliveryTag: want(nil, nil), Requeue: true})
	c.send(&amqp.BasicReject{DeliveryTag: want(int64(1), nil), Requeue: true})
	old := want(int64(2), int64(1))
	call[*amqp.BasicRecoverOK](c, &amqp.BasicRecover{Requeue: true})
	want(int64(3), int64(1))
	c.send(&amqp.BasicAck{DeliveryTag: old})
	c.wantClose(amqp.PreconditionFailed, amqp.BasicAckID, "unknown delivery tag 3")
	c.consume("q", "c")
	want(int64(4), int64(2))

	brokertest.Must(t, c.socket.Close())
	b.WantDepth("q", 1)
	b.Restart()
	c = connect(t, b)
	c.consume("q", "c")
	want(int64(5), int64(3))
}

func TestCancelledConsumerKeepsItsDeliveriesAndFreesItsTag(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		b.PublishConfirmed("q", "a", "b", "c")
		c := connect(t, b)
		c.qos(2, false)
		c.send(&amqp.BasicConsume{Queue: "q", ConsumerTag: "t"}, &amqp.BasicCancel{ConsumerTag: "t"}, &amqp.BasicConsume{Queue: "q", ConsumerTag: "t"})
		next[*amqp.BasicConsumeOK](c)
		c.wantDeliveries("a", "b")
		next[*amqp.BasicCancelOK](c)
		next[*amqp.BasicConsumeOK](c)
		c.wantDeliveries("c")
		c.send(&amqp.BasicAck{DeliveryTag: 1}, &amqp.BasicAck{DeliveryTag: 3})
		call[*amqp.ChannelCloseOK](c, &amqp.ChannelClose{})
		b.WantMessages("q", "b")
	})
}

func TestClosingUnderAFloodOfDeliveriesRequeuesEachOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		bodies := brokertest.Numbered(strings.Repeat("m", 1000), 3000)
		b.PublishConfirmed("q", bodies...)
		c := connect(t, b)
		c.consume("q", "c")
		c.wantDeliveries(bodies[:500]...)
		c.send(&amqp.ChannelClose{})
		seen := 500
		for c.method().ID() != amqp.ChannelCloseOKID {
			c.content()
			seen++
		}
		for i, d := range b.WantMessages("q", bodies...) {
			if d.Redelivered != (i < seen) {
				t.Fatalf("message %d has redelivered=%v, and the first %d were sent", i, d.Redelivered, seen)
			}
		}
	})
}

func TestDeletingAQueueCancelsItsConsumers(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		b.PublishConfirmed("q", "held")
		told, untold := connect(t, b), connect(t, b, withoutCapabilities)
		told.consume("q", "c")
		told.wantDeliveries("held")
		untold.consume("q", "c")
		call[*amqp.QueueDeleteOK](untold, &amqp.QueueDelete{Queue: "q"})
		equal(t, "the notice", *next[*amqp.BasicCancel](told), amqp.BasicCancel{ConsumerTag: "c", NoWait: true})
		told.send(&amqp.BasicAck{DeliveryTag: 1})
		b.Declare("q")
		told.consume("q", "c")
		untold.consume("q", "c")
	})
}

func TestAutoDeleteQueueIsGoneByTheAnswer(t *testing.T) {
	b := start(t)
	for _, end := range []amqp.Method{&amqp.BasicCancel{ConsumerTag: "c"}, &amqp.ChannelClose{}} {
		c, other := connect(t, b), connect(t, b)
		name := call[*amqp.QueueDeclareOK](c, &amqp.QueueDeclare{AutoDelete: true}).Queue
		call[*amqp.BasicGetEmpty](c, &amqp.BasicGet{})
		c.consume("", "c")
		c.send(end)
		equal(t, "the answer", c.method().ID(), end.ID()+1)
		other.publish(message{key: name, mandatory: true})
		next[*amqp.BasicReturn](other)
	}
}

func TestHigherPriorityConsumerIsFilledFirst(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		low, high := connect(t, b), connect(t, b)
		low.consume("q", "low")
		high.qos(2, false)
		call[*amqp.BasicConsumeOK](high, &amqp.BasicConsume{Queue: "q", Arguments: one("x-priority", amqptest.Integer(amqp.KindInt8, 5))})
		b.PublishConfirmed("q", "a", "b", "c")
		high.wantDeliveries("a", "b")
		low.wantDeliveries("c")
	})
}

func TestNextSingleActiveConsumerTakesOver(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		first, second := connect(t, b), connect(t, b)
		first.qos(1, false)
		first.consume("q", "c")
		second.consume("q", "c")
		b.PublishConfirmed("q", "a", "b")
		first.wantDeliveries("a")
		second.wantDepth("q", 1)
		brokertest.Must(t, first.socket.Close())
		second.wantDeliveries("a", "b")
	}, brokertest.Argument("x-single-active-consumer", true))
}

func TestConsumerTimeout(t *testing.T) {
	b := start(t)
	b.Declare("q")
	b.PublishConfirmed("q", "slow")
	told := connect(t, b)
	call[*amqp.BasicConsumeOK](told, &amqp.BasicConsume{Queue: "q", ConsumerTag: "c", Arguments: one("x-consumer-timeout", amqptest.Int32(5000))})
	told.wantDeliveries("slow")
	b.Clock.Advance(6 * time.Second)
	equal(t, "the cancelled tag", next[*amqp.BasicCancel](told).ConsumerTag, "c")
	told.send(&amqp.BasicAck{DeliveryTag: 1})
	told.wantDepth("q", 1)

	untold := connect(t, b, withoutCapabilities)
	untold.consume("q", "c")
	_, m := untold.wantDeliveries("slow")
	equal(t, "x-delivery-count", m.header("x-delivery-count"), nil)
	b.Clock.Advance(31 * time.Minute)
	untold.wantClose(amqp.PreconditionFailed, 0, "delivery acknowledgement on channel 1 timed out. Timeout value used: 1800000 ms. "+
		"This timeout value can be configured, see consumers doc guide to learn more")
	b.WantMessages("q", "slow")
}
