package protocol_test

import (
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/test/brokertest"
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
	b, c := holdBack(t)
	c.send(&amqp.BasicAck{DeliveryTag: 1})
	c.wantDeliveries("c1")

	call[*amqp.BasicCancelOK](c, &amqp.BasicCancel{ConsumerTag: "classic"})
	for _, d := range b.WantMessages("classic", "c2", "c3") {
		equal(t, "redelivered, of a message that no client saw,", d.Redelivered, false)
	}
}

// holdBack fills a channel's global prefetch from one shard, so that the node has to hold back
// what the shard of the queue "classic" then sends: c1 and c2.
func holdBack(t *testing.T) (*brokertest.Node, *raw) {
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
	c.wantDepth("classic", 1)
	return b, c
}

func TestPurgeRemovesWhatAGlobalPrefetchHoldsBack(t *testing.T) {
	b, c := holdBack(t)
	c.send(&amqp.BasicAck{DeliveryTag: 1})
	c.wantDeliveries("c1")

	purged := call[*amqp.QueuePurgeOK](c, &amqp.QueuePurge{Queue: "classic"})

	equal(t, "the count of purged messages", purged.Messages, 2)
	b.PublishConfirmed("classic", "later")
	c.send(&amqp.BasicAck{DeliveryTag: 3, Multiple: true})
	c.wantDeliveries("later")
}

func TestPauseStopsWhatAGlobalPrefetchHoldsBack(t *testing.T) {
	b, c := holdBack(t)
	pause := func(paused bool) {
		brokertest.Must(t, b.Admin().PauseQueue(t.Context(), admin.Actor{User: "guest"}, admin.Ref{VHost: "/", Name: "classic"}, paused))
	}

	pause(true)

	c.send(&amqp.BasicAck{DeliveryTag: 2, Multiple: true})
	c.wantDepth("classic", 3)
	pause(false)
	d, _ := c.wantDeliveries("c1", "c2")
	equal(t, "redelivered, of a message that no client saw,", d.Redelivered, false)
}

func TestQueueIsNotEmptyWhileAGlobalPrefetchHoldsItsMessagesBack(t *testing.T) {
	b, c := holdBack(t)
	b.WantMessages("classic", "c3")

	_, err := b.Channel().QueueDelete("classic", false, true, false)

	brokertest.WantCode(t, err, 406)
	c.send(&amqp.BasicAck{DeliveryTag: 2, Multiple: true})
	c.wantDeliveries("c1", "c2")
}

// If the node held these back, no purge or delete would ask for them, because their
// shard sent them before it knew of a limit.
func TestDeliveriesSentBeforeAGlobalPrefetchBeganAreNotHeldBack(t *testing.T) {
	b := start(t)
	b.Declare("q")
	c := connect(t, b)
	c.consume("q", "consumer")
	resume := b.Disk.Stall()
	c.publish(message{key: "q", body: "a"}, message{key: "q", body: "b"})
	c.send(&amqp.BasicQos{PrefetchCount: 1, Global: true})
	c.sendOn(2, &amqp.ChannelOpen{})
	next[*amqp.ChannelOpenOK](c)

	resume()

	c.wantDeliveries("a", "b")
	next[*amqp.BasicQosOK](c)
	c.publish(message{key: "q", body: "c"})
	c.wantDepth("q", 1)
}
