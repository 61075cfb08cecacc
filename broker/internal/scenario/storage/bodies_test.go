package storage_test

import (
	"path/filepath"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

func TestAMessageForManyQueuesIsStoredOnceAlsoAsADeadLetter(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind) {
		const size = 300_000
		b, bodies, queues := brokertest.Start(t, smallStorage), orders(2, size), brokertest.Numbered("copy", 20)
		ch, ofKind := b.Channel(), brokertest.Argument("x-queue-type", k.name)
		b.Declare("source", ofKind, brokertest.TTL(time.Minute), brokertest.Argument("x-dead-letter-exchange", "amq.fanout"))
		b.Declare("full", ofKind, brokertest.MaxLength(1), brokertest.Argument("x-overflow", "reject-publish"))
		brokertest.Must(t, ch.QueueBind("full", "", "amq.fanout", false, nil))
		for _, queue := range queues {
			b.Declare(queue, ofKind)
			brokertest.Must(t, ch.QueueBind(queue, "", "amq.fanout", false, nil))
		}
		if !b.Publish("amq.fanout", "", amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(bodies[0])}) {
			t.Fatal("the publish was nacked")
		}
		b.PublishConfirmed("source", bodies[1])
		b.Clock.Advance(time.Minute)
		for _, queue := range queues {
			b.WantDepth(queue, 2)
		}
		var stored int64
		for _, bytes := range files(t, filepath.Join(b.DataDir, k.lanes)) {
			stored += bytes
		}
		if stored < size || stored > 6*size {
			t.Errorf("the files hold %d bytes", stored)
		}

		b.Stop()
		b.Restart()
		b.WantMessages("full", bodies[0])
		for _, queue := range queues {
			b.WantMessages(queue, bodies...)
		}
	})
}
