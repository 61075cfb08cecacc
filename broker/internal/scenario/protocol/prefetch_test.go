package protocol_test

import (
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/brokertest"
)

func TestPrefetchIsPerConsumerAndFixedAtItsStart(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		b.PublishConfirmed("q", "a", "b", "c", "d", "e", "f", "g")
		c := connect(t, b)
		c.qos(1, false)
		c.consume("q", "first")
		c.wantDeliveries("a")
		c.qos(2, false)
		c.consume("q", "second")
		c.wantDeliveries("b", "c")
		c.send(&amqp.BasicReject{DeliveryTag: 1})
		d, _ := c.wantDeliveries("d")
		equal(t, "the consumer", d.ConsumerTag, "first")
		c.wantDepth("q", 3)

		call[*amqp.BasicConsumeOK](c, &amqp.BasicConsume{Queue: "q", NoAck: true})
		c.wantDeliveries("e", "f", "g")
	})
}

func TestGlobalPrefetchCanBeRaisedWhileConsuming(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		b.PublishConfirmed("q", "a", "b", "c", "d", "e")
		c := connect(t, b)
		c.qos(1, true)
		c.consume("q", "first")
		c.wantDeliveries("a")
		c.consume("q", "second")
		c.wantDepth("q", 4)
		c.qos(3, true)
		c.wantDeliveries("b", "c")

		c.qos(2, true)
		c.send(&amqp.BasicAck{DeliveryTag: 1})
		c.wantDepth("q", 2)
		c.qos(0, false)
		c.wantDeliveries("d", "e")
	})
}

func TestGlobalPrefetchHoldsAcrossShards(t *testing.T) {
	b := start(t)
	b.Declare("quorum")
	b.Declare("classic", brokertest.Classic())
	b.PublishConfirmed("quorum", "q1", "q2")
	b.PublishConfirmed("classic", "c1", "c2", "c3")
	c := connect(t, b)
	c.qos(2, true)
	c.consume("quorum", "quorum")
	c.wantDeliveries("q1", "q2")
	c.consume("classic", "classic")
	c.depth("classic")
	c.send(&amqp.BasicAck{DeliveryTag: 1})
	c.wantDeliveries("c1")

	call[*amqp.BasicCancelOK](c, &amqp.BasicCancel{ConsumerTag: "classic"})
	for _, d := range b.WantMessages("classic", "c2", "c3") {
		equal(t, "redelivered, of a message that no client saw,", d.Redelivered, false)
	}
}
