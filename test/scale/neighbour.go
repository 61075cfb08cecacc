//go:build linux

package main

import (
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ledHere puts a quorum queue on the shard that the client's node leads.
func ledHere() amqp.Table { return amqp.Table{"x-queue-leader-locator": "client-local"} }

// besideNeighbour does some work while another client publishes to a quiet queue on the shard
// that this node leads. It reports the longest that the client waited for a confirm.
func (n *node) besideNeighbour(what string, work func()) {
	const queue = "neighbour"
	c, m := n.connect(), message(smallBody, nil)
	c.declare(queue, ledHere())
	c.publish("", queue, m)
	var stopping atomic.Bool
	longest := make(chan time.Duration)
	go func() {
		var wait time.Duration
		for last := false; !last; time.Sleep(2 * time.Millisecond) {
			last = stopping.Load() // The work may have left the shard something to do.
			began := time.Now()
			c.publish("", queue, m)
			wait = max(wait, time.Since(began))
		}
		longest <- wait
	}()
	n.timed(what, work)
	stopping.Store(true)
	n.report("  a neighbour waited at most", "%v", round(<-longest))
	n.must(c.conn.Close())
}
