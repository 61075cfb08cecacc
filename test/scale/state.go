//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/budget"
)

// largeState gives one shard of three nodes 1 GiB of schedules, retries, groups and compaction
// keys. It keeps changing those through two checkpoints, and then replaces a node.
func largeState(t *trial) {
	const schedules, streams = 1000, 6
	nodes := t.startNodes(3)
	leader, wiped := nodes[0], nodes[2]
	c := leader.connect()
	inOne, inEach, retries, keys := t.sized(5_000_000), t.sized(6000), t.sized(1_200_000), t.sized(1_000_000)
	later := message(1, amqp.Table{"x-deliver-at": time.Now().Add(24 * time.Hour).UnixMilli()})
	keyed := message(1, amqp.Table{"x-group-id": "00000000-0000-0000-0" + numbered})
	leader.defineFanOut("schedules", schedules, amqp.Table{"x-queue-type": "quorum"})
	leader.defineFanOut("streams", streams, amqp.Table{"x-queue-type": "stream", "x-stream-compaction-key": "x-group-id"})
	leader.defineFanOut("schedule", 1, amqp.Table{"x-queue-type": "quorum"})
	leader.defineFanOut("filler", 1, amqp.Table{"x-queue-type": "quorum", "x-max-length": 0})
	leader.defineFanOut("retries", 1, amqp.Table{
		"x-queue-type": "quorum", "x-message-groups": true, "x-delayed-retry-type": "all", "x-delayed-retry-min": 24 * time.Hour.Milliseconds(),
	})

	t.timed(fmt.Sprintf("schedule %d in one queue", inOne), func() { leader.flood("schedule", "", later, inOne).wait() })
	t.timed(fmt.Sprintf("and %d in each of %d", inEach, schedules), func() { leader.flood("schedules", "", later, inEach).wait() })
	t.timed(fmt.Sprintf("%d keys in %d streams", keys, streams), func() { leader.flood("streams", "", keyed, keys).wait() })
	t.timed(fmt.Sprintf("%d groups in backoff", retries), func() {
		const prefetch = 8000
		publishing := leader.flood("retries", "", keyed, retries)
		deliveries := c.consume("retries-0", prefetch)
		for i := 1; i <= retries; i++ {
			if d := c.next(deliveries); i%(prefetch/4) == 0 || i == retries {
				t.must(d.Nack(true, true))
			}
		}
		publishing.wait()
		t.must(c.conn.Close())
	})
	state := leader.stateBytes()
	t.report("state, as the budget counts it", "%d MiB", state>>20)

	c, filler, rounds := leader.connect(), message(256<<10, nil), 0
	leader.besideNeighbour("two checkpoints", func() {
		for range 2 {
			for before, _ := leader.largestSnapshot(); ; rounds++ {
				if now, _ := leader.largestSnapshot(); now != before {
					break
				}
				for range 8 {
					c.publish("filler", "", filler)
				}
				c.publish("schedule", "", later)
				c.publish("schedules", "", later)
				c.publish("streams", "", keyed)
			}
		}
	})
	_, snapshotBytes := leader.largestSnapshot()
	t.report("the snapshot", "%d MiB", snapshotBytes>>20)
	t.reportMemory("after them")

	wiped.kill()
	t.must(os.RemoveAll(wiped.dataDir()))
	leader.besideNeighbour("a wiped node joins", func() {
		start(wiped)
		leader.awaitShards(func(g admin.GroupStatus) bool {
			return !slices.ContainsFunc(g.Members, lagging) && wiped.stateBytes() > state/10*9
		})
	})
	t.reportMemory("when it has joined")

	wiped.takeTheLead(nodes[:2])
	for queue, want := range map[string]int{"schedule-0": inOne + rounds, "schedules-7": inEach + rounds, "retries-0": retries} {
		var counts struct {
			Delayed int `json:"messages_delayed"`
		}
		t.must(json.Unmarshal(wiped.api(http.MethodGet, "queues/%2F/"+queue, nil), &counts))
		t.want("delayed messages in "+queue, counts.Delayed, want)
	}
}

// defineFanOut makes an exchange, and queues behind it on the shard that the node leads.
func (n *node) defineFanOut(name string, count int, arguments amqp.Table) {
	type object = map[string]any
	maps.Copy(arguments, ledHere())
	var queues, bindings []object
	for i := range count {
		queue := fmt.Sprint(name, "-", i)
		queues = append(queues, object{"vhost": "/", "name": queue, "durable": true, "arguments": arguments})
		bindings = append(bindings, object{"vhost": "/", "source": name, "destination": queue, "destination_type": "queue"})
	}
	exchanges := []object{{"vhost": "/", "name": name, "type": "fanout", "durable": true}}
	definitions, err := json.Marshal(object{"exchanges": exchanges, "queues": queues, "bindings": bindings})
	n.must(err)
	n.api(http.MethodPost, "definitions", definitions)
}

func (n *node) stateBytes() int64 {
	var node struct {
		Uses []budget.Use `json:"mem_budget_uses"`
	}
	n.must(json.Unmarshal(n.api(http.MethodGet, "nodes/"+n.name, nil), &node))
	return node.Uses[budget.State].Used
}

// largestSnapshot goes by each shard's oldest file, since a newer one is still being written.
func (n *node) largestSnapshot() (path string, size int64) {
	dirs, err := filepath.Glob(filepath.Join(n.dataDir(), "raft", "shard-*", "snapshots"))
	n.must(err)
	for _, dir := range dirs {
		files, err := filepath.Glob(filepath.Join(dir, "*.snap"))
		if n.must(err); len(files) == 0 {
			continue
		}
		info, err := os.Stat(files[0])
		if err != nil { // Its successor has just replaced it.
			return n.largestSnapshot()
		}
		if info.Size() > size {
			path, size = files[0], info.Size()
		}
	}
	return path, size
}
