//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// oneBody sends large messages to 1,000 quorum queues on three nodes, by each way that copies one.
func oneBody(t *trial) {
	const size = 2 << 20
	nodes, count := t.startNodes(3), t.sized(1000)
	n, c := nodes[0], nodes[0].connect()
	n.importQueues(count)
	t.must(c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	t.must(c.ExchangeBind("amq.fanout", "", "later", false, nil))
	sent := 0
	send := func(what, exchange string, m amqp.Publishing) {
		sent++
		n.besideNeighbour(what, func() {
			c.publish(exchange, "", m)
			for i := max(0, count-10); i < count; i++ { // Neighbours are on different shards.
				c.awaitDepth(queueName(i), sent)
			}
		})
		t.report("  all three nodes hold", "%d MiB of messages, %d MiB of logs", t.diskBytes("queues")>>20, t.diskBytes("raft")>>20)
	}
	send(fmt.Sprintf("2 MiB to %d queues", count), "amq.fanout", message(size, nil))
	send("6 MB to them", "amq.fanout", message(6e6, nil))
	send("2 MiB, scheduled", "amq.fanout", message(size, amqp.Table{"x-deliver-at": time.Now().Add(time.Second).UnixMilli()}))
	send("2 MiB through a delayed exchange", "later", message(size, amqp.Table{"x-delay": int64(100)}))
	for i := 0; i < count; i += 37 {
		c.awaitDepth(queueName(i), sent)
	}
	t.reportMemory("at the end")
}

func (c *client) awaitDepth(queue string, want int) {
	for c.depth(queue) < want {
		time.Sleep(5 * time.Millisecond)
	}
	c.trial.want("messages in "+queue, c.depth(queue), want)
}

// diskBytes sums one part of all the nodes' data directories.
func (t *trial) diskBytes(part string) (total int64) {
	for _, n := range t.nodes {
		_ = filepath.WalkDir(filepath.Join(n.dataDir(), part), func(_ string, entry fs.DirEntry, err error) error {
			if err == nil { // Files come and go meanwhile.
				if info, err := entry.Info(); err == nil {
					total += info.Size()
				}
			}
			return nil
		})
	}
	return total
}

// scheduledAtRandom lets 150 MB fall due in an order that has nothing to do with their arrival.
func scheduledAtRandom(t *trial) {
	const size = 1000
	n, count := t.startNodes(1)[0], t.sized(150e6/size)
	c, random := n.connect(), rand.New(rand.NewPCG(1, 1))
	c.declare("due", nil)
	span := int64(t.sized(10_000)) + 1000
	start, m := time.Now().UnixMilli()+span, message(size, nil)
	for range count - 1 {
		m.Headers = amqp.Table{"x-deliver-at": start + random.Int64N(span)}
		t.must(c.Publish("", "due", false, false, m))
	}
	c.publish("", "due", m)
	t.report("due before the last was confirmed", "%d", c.depth("due"))
	before := n.procValue("io", "rchar")
	t.timed(fmt.Sprintf("%d MB fall due", count*size/1e6), func() { c.awaitDepth("due", count) })
	t.report("read meanwhile", "%d MB", (n.procValue("io", "rchar")-before)/1e6)
	t.reportMemory("at the end")
}
