package protocol_test

import (
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/crashdisk"
)

func transactional(t *testing.T, b *brokertest.Node) *raw {
	t.Helper()
	c := connect(t, b)
	call[*amqp.TxSelectOK](c, &amqp.TxSelect{})
	return c
}

func TestPublishesAndReturnsWaitForTheCommit(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		c := transactional(t, b)
		c.publish(message{key: "q", body: "rolled back"})
		call[*amqp.TxRollbackOK](c, &amqp.TxRollback{})
		c.bind("q", "amq.direct", "k")
		persistent := new(amqp.Properties).AppendEdited(nil, amqp.Edit{Set: []amqp.Setting{{Property: amqp.DeliveryMode, Number: 2}}})
		c.publish(message{exchange: "amq.direct", key: "k", properties: persistent, body: "routed when published"}, message{key: "none", mandatory: true, body: "returned"})
		call[*amqp.QueueUnbindOK](c, &amqp.QueueUnbind{Queue: "q", Exchange: "amq.direct", RoutingKey: "k"})
		c.wantDepth("q", 0)

		call[*amqp.BasicReturn](c, &amqp.TxCommit{})
		equal(t, "the returned body", c.content().body, "returned")
		next[*amqp.TxCommitOK](c)
		brokertest.Must(t, c.socket.Close())
		b.LosePower()
		b.Restart()
		b.WantMessages("q", "routed when published")
	})
}

func TestAcksAndPrefetchWaitForTheCommit(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		b.PublishConfirmed("q", "a", "b", "c")
		c := transactional(t, b)
		c.qos(2, false)
		c.consume("q", "c")
		c.wantDeliveries("a", "b")
		c.send(&amqp.BasicReject{DeliveryTag: 2, Requeue: true}, &amqp.BasicAck{DeliveryTag: 1})
		call[*amqp.TxRollbackOK](c, &amqp.TxRollback{})
		c.send(&amqp.BasicAck{DeliveryTag: 1})
		c.wantDepth("q", 1)

		c.send(&amqp.TxCommit{})
		c.wantDeliveries("c")
		next[*amqp.TxCommitOK](c)
		c.send(&amqp.BasicAck{DeliveryTag: 3, Multiple: true})
		call[*amqp.ChannelCloseOK](c, &amqp.ChannelClose{})
		b.WantMessages("q", "b", "c")
	})
}

func TestRefusedPublishFailsTheCommitAndKeepsItsInput(t *testing.T) {
	b := start(t)
	b.Declare("input")
	b.Declare("full", brokertest.Classic(), brokertest.MaxLength(0), rejectWhenFull())
	b.PublishConfirmed("input", "order")
	c := transactional(t, b)
	call[*amqp.BasicGetOK](c, &amqp.BasicGet{Queue: "input"})
	c.send(&amqp.BasicAck{DeliveryTag: 1})
	c.publish(message{key: "full"})
	c.send(&amqp.TxCommit{})
	c.wantClose(amqp.PreconditionFailed, amqp.TxCommitID, "partial tx completion")
	b.WantMessages("input", "order")
}

func TestEndlessTransactionIsRefused(t *testing.T) {
	b := start(t)
	b.Declare("q", brokertest.Classic())
	c := transactional(t, b)
	wire := message{key: "q", body: strings.Repeat("m", 1<<20)}.frames(1, c.frameMax)
	for range 256 {
		c.write(wire)
	}
	c.wantClose(amqp.ResourceError, amqp.BasicPublishID, "unfinished messages and uncommitted transactions exceed the connection's limit of 268435456 bytes")
	b.WantEmpty("q")
}

func TestCommittedAcksSurviveALossOfPower(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		bodies := brokertest.Numbered("m", 8)
		b.PublishConfirmed("q", bodies...)
		for i, body := range bodies {
			c := transactional(t, b)
			c.consume("q", "c")
			c.wantDeliveries(body)
			c.wantDeliveries(bodies[i+1:]...)
			c.send(&amqp.BasicAck{DeliveryTag: 1})
			call[*amqp.TxCommitOK](c, &amqp.TxCommit{})
			b.LosePower()
			b.Restart()
		}
		b.WantEmpty("q")
	})
}

func TestTransactionWithinOneShardTakesOneSyncAndKeepsItsInputIfRefused(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		kind := brokertest.Argument("x-queue-type", path.Base(t.Name()))
		b.Declare("results", kind, brokertest.MaxLength(1), rejectWhenFull())
		b.PublishConfirmed("q", "first", "second")
		c := transactional(t, b)
		c.qos(2, false)
		c.consume("q", "c")
		c.wantDeliveries("first", "second")
		work := func(tag uint64) {
			c.send(&amqp.BasicAck{DeliveryTag: tag})
			persistent := new(amqp.Properties).AppendEdited(nil, amqp.Edit{Set: []amqp.Setting{{Property: amqp.DeliveryMode, Number: 2}}})
			c.publish(message{key: "results", properties: persistent, body: "result"})
			c.send(&amqp.TxCommit{})
		}
		b.WantEmpty("results")
		var syncs atomic.Int64
		b.Disk.Inject(func(op crashdisk.Op, file string) error {
			if op == crashdisk.OpSync && strings.HasSuffix(file, ".log") && strings.Contains(file, "shard-") {
				syncs.Add(1)
			}
			return nil
		})
		work(1)
		next[*amqp.TxCommitOK](c)
		if n := syncs.Load(); n > 1 {
			t.Errorf("the commit took %d syncs", n)
		}

		work(2)
		c.wantClose(amqp.PreconditionFailed, amqp.TxCommitID, "partial tx completion")
		b.LosePower()
		b.Restart()
		b.WantMessages("q", "second")
		b.WantMessages("results", "result")
	})
}
