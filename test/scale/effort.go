//go:build linux

package main

import (
	"fmt"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// manyConsumers starts 100,000 consumers on one channel, and cuts its connection.
func manyConsumers(t *trial) {
	const messages, prefetch = 2000, 10
	n, count := t.startNodes(1)[0], t.sized(100_000)
	watcher := n.connect()
	for _, queues := range []int{1, max(count/10, 2)} {
		n.importQueues(queues)
		c, acked := n.connect(), new(atomic.Int64)
		t.must(c.Qos(prefetch, 0, true))
		n.besideNeighbour(fmt.Sprintf("subscribe %d to %d queues", count, queues), func() {
			for i := range count {
				deliveries, err := c.Consume(queueName(i%queues), "", false, false, false, false, nil)
				t.must(err)
				go func() {
					for d := range deliveries {
						t.must(d.Ack(false))
						acked.Add(1)
					}
				}()
			}
		})
		n.besideNeighbour(fmt.Sprintf("%d under a global prefetch", messages), func() {
			n.flood("", queueName(0), message(smallBody, nil), messages).wait()
			t.await(acked, messages)
		})
		n.besideNeighbour("disconnect", func() {
			t.must(c.socket.Close())
			for i := range min(queues, 100) {
				watcher.awaitQueue(queueName(i), func(q amqp.Queue) bool { return q.Consumers == 0 })
			}
		})
	}
}

func (c *client) awaitQueue(name string, holds func(amqp.Queue) bool) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		q, err := c.QueueDeclarePassive(name, true, false, false, false, nil)
		if c.trial.must(err); holds(q) {
			return
		}
	}
}

// massNack gives back a million deliveries at once, in each of the ways that a client has.
func massNack(t *trial) {
	n, count := t.startNodes(1)[0], t.sized(1_000_000)
	watcher := n.connect()
	watcher.declare("dead", ledHere())
	watcher.declare("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	n.flood("", "work", message(smallBody, nil), count).wait()
	for _, way := range []struct {
		what, endsIn string
		giveBack     func(*client) error
	}{
		{"nack", "work", func(c *client) error { return c.Nack(0, true, true) }},
		{"disconnect with", "work", func(c *client) error { return c.socket.Close() }},
		{"dead-letter", "dead", func(c *client) error { return c.Nack(0, true, false) }},
	} {
		c := n.connect()
		n.besideNeighbour(fmt.Sprintf("deliver %d", count), func() {
			deliveries, err := c.Consume("work", "holder", false, false, false, false, nil)
			t.must(err)
			for range count {
				c.next(deliveries)
			}
		})
		t.must(c.Cancel("holder", false))
		n.besideNeighbour(way.what+" all", func() {
			t.must(way.giveBack(c))
			watcher.awaitQueue(way.endsIn, func(q amqp.Queue) bool { return q.Messages == count })
		})
	}
	t.reportMemory("at the end")
}
