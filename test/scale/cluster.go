//go:build linux

package main

import (
	"fmt"
	"sync/atomic"
	"time"
)

// catchUp starts a node that holds 1 GiB of a queue and has missed 2 GiB more,
// while traffic flows through the same shard as fast as it can.
func catchUp(t *trial) {
	const size = 16 << 10
	nodes, held, missed := t.startNodes(3), t.sized(1<<30/size), t.sized(2<<30/size)
	leader, absent := nodes[0], nodes[2]
	c := leader.connect()
	for _, queue := range []string{"kept", "live"} {
		c.declare(queue, ledHere())
	}
	leader.flood("", "kept", message(size, nil), held).wait()
	absent.awaitLevelWith(leader)
	absent.kill()
	t.timed("publish what it misses", func() { leader.flood("", "kept", message(size, nil), missed).wait() })

	delivered := leader.connect().drain("live", 400)
	live := leader.flood("", "live", message(size, nil), untilStopped)
	t.timed("start, and catch up under load", func() {
		start(absent)
		absent.awaitLevelWith(leader)
	})
	live.stop()
	t.await(delivered, live.confirmed)
	t.report("it held, and had missed", "%d MiB, %d MiB", held*size>>20, missed*size>>20)
	t.report("traffic meanwhile", "%d MiB, longest pause %v", live.confirmed*size>>20, round(live.longestPause))
	t.report("it read from peers and disk", "%d MiB", absent.procValue("io", "rchar")>>20)
	t.reportMemory("at the end")

	// Only if the node has really caught up do the two that are left make a majority.
	nodes[1].kill()
	c.publish("", "kept", message(size, nil))
	t.want("messages", absent.connect().depth("kept"), held+missed+1)
}

// awaitLevelWith returns once the node has applied what the leader had a moment before.
func (n *node) awaitLevelWith(leader *node) {
	const applied = "warren_shard_applied_index"
	for {
		goal := leader.metric(applied)
		time.Sleep(250 * time.Millisecond)
		if n.metric(applied) >= goal {
			return
		}
	}
}

// saturation floods six queues through all three nodes for 30 s, and counts elections.
func saturation(t *trial) {
	nodes, sizes := t.startNodes(3), []int{16, 1 << 10, 1 << 10, 1 << 10, 64 << 10, 1 << 20}
	elections := func() (sum int) {
		for _, n := range nodes {
			sum += n.metric("warren_elections_total")
		}
		return sum
	}
	c := nodes[0].connect()
	for i := range sizes {
		c.declare(queueName(i), nil)
		c.depth(queueName(i)) // Its shard has a leader after this.
	}
	before, duration := elections(), time.Duration(t.sized(30_000))*time.Millisecond
	var floods []*flood
	var delivered []*atomic.Int64
	for i, size := range sizes {
		delivered = append(delivered, nodes[(i+1)%len(nodes)].connect().drain(queueName(i), min(2000, 16<<20/size)))
		floods = append(floods, nodes[i/2].flood("", queueName(i), message(size, nil), untilStopped))
	}
	time.Sleep(duration)
	for _, f := range floods {
		f.stopping.Store(true)
	}
	var messages, bytes int
	var pause time.Duration
	for i, f := range floods {
		f.wait()
		messages, bytes, pause = messages+f.confirmed, bytes+f.confirmed*sizes[i], max(pause, f.longestPause)
	}
	t.report(fmt.Sprint("confirmed in ", duration), "%d messages, %d MiB, longest pause %v", messages, bytes>>20, round(pause))
	t.report("elections", "%d", elections()-before)
	for i, f := range floods {
		t.await(delivered[i], f.confirmed)
	}
	t.reportMemory("at the end")
}
