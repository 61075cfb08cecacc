//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func queueName(i int) string { return fmt.Sprintf("tenant-%d.orders", i) }

// importQueues defines quorum queues that are all bound to amq.fanout.
func (n *node) importQueues(count int) {
	type object = map[string]any
	var queues, bindings []object
	for i := range count {
		queues = append(queues, object{"vhost": "/", "name": queueName(i), "durable": true, "arguments": object{"x-queue-type": "quorum"}})
		bindings = append(bindings, object{
			"vhost": "/", "source": "amq.fanout", "destination": queueName(i), "destination_type": "queue", "routing_key": "",
		})
	}
	definitions, err := json.Marshal(object{"queues": queues, "bindings": bindings})
	n.must(err)
	n.timed(fmt.Sprintf("import %d queues", count), func() { n.api(http.MethodPost, "definitions", definitions) })
}

// countQueues asks for the first page of a query.
func (n *node) countQueues(query string) int {
	var page struct {
		Matches int `json:"filtered_count"`
	}
	n.must(json.Unmarshal(n.api(http.MethodGet, "queues?page=1&"+query, nil), &page))
	return page.Matches
}

// manyQueues puts a message in each of 100,000 queues on three nodes, and restarts them.
func manyQueues(t *trial) {
	nodes, count := t.startNodes(3), t.sized(100_000)
	nodes[0].importQueues(count)
	t.timed("a message to all of them", func() { nodes[0].connect().publish("amq.fanout", "", message(smallBody, nil)) })
	t.reportIdle()
	t.timed("a page of them by depth", func() { t.want("queues", nodes[1].countQueues("sort=messages"), count) })
	for _, victims := range [][]*node{nodes[2:], nodes} {
		for _, n := range victims {
			n.kill()
		}
		t.timed(fmt.Sprintf("start %d after kill -9, and use", len(victims)), func() {
			start(victims...)
			c := nodes[2].connect()
			for i := max(0, count-10); i < count; i++ { // Neighbours are on different shards.
				t.want("messages in "+queueName(i), c.depth(queueName(i)), 1)
			}
		})
	}
	t.reportMemory("after the restart")
}

// manyConnections opens 10,000 connections, each with a channel and a consumer.
func manyConnections(t *trial) {
	const diallers = 50
	n, count := t.startNodes(1)[0], t.sized(10_000)
	n.connect().declare("work", nil)
	var opened, delivered atomic.Int64
	t.timed(fmt.Sprintf("connect %d", count), func() {
		var all sync.WaitGroup
		for range diallers {
			all.Go(func() {
				for opened.Add(1) <= int64(count) {
					deliveries := n.connect().consume("work", 1)
					go func() {
						for range deliveries {
							delivered.Add(1)
						}
					}()
				}
			})
		}
		all.Wait()
	})
	t.reportIdle()
	t.timed("a message to each", func() {
		n.flood("", "work", message(smallBody, nil), count).wait()
		t.await(&delivered, count)
	})
	t.reportMemory("at the end")
}

// fanOut copies each message to 1,000 queues.
func fanOut(t *trial) {
	const messages = 1000
	n, count := t.startNodes(1)[0], t.sized(1000)
	n.importQueues(count)
	t.timed(fmt.Sprintf("%d of 1 KiB to each", messages), func() { n.flood("amq.fanout", "", message(1<<10, nil), messages).wait() })
	c := n.connect()
	for i := range count {
		t.want("messages in "+queueName(i), c.depth(queueName(i)), messages)
	}
	t.reportMemory("when full")
}

// largeBesideSmall times small messages while 16 MiB ones pass through the same shard.
func largeBesideSmall(t *trial) {
	n, size := t.startNodes(1)[0], t.sized(16<<20)
	c := n.connect()
	c.declare("small", nil)
	c.declare("large", nil)
	small := c.consume("small", 10)
	c.reportRoundTrips("small ones alone", small)

	delivered, began := n.connect().drain("large", 2), time.Now()
	large := n.flood("", "large", message(size, nil), untilStopped)
	c.reportRoundTrips("small ones beside large", small)
	large.stop()
	t.await(delivered, large.confirmed)
	t.report(fmt.Sprintf("those of %d KiB", size>>10), "%.0f MiB/s", float64(large.confirmed*size>>20)/time.Since(began).Seconds())
	t.reportMemory("at the end")
}

func (c *client) reportRoundTrips(what string, deliveries <-chan amqp.Delivery) {
	var times []time.Duration
	for end := time.Now().Add(4 * time.Second); time.Now().Before(end); {
		began := time.Now()
		c.publish("", "small", message(smallBody, nil))
		d := c.next(deliveries)
		times = append(times, time.Since(began))
		c.trial.must(d.Ack(false))
	}
	slices.Sort(times)
	c.trial.report(what, "median %v, longest %v, of %d", round(times[len(times)/2]), round(slices.Max(times)), len(times))
}
