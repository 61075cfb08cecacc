//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
)

// keyedQueues is queues that deduplicate by message id, all on the shard that one node leads.
// Key k goes to queue k modulo their number.
type keyedQueues struct {
	node  *node
	count int
}

func keyedName(i int) string { return fmt.Sprintf("keyed-%06d", i) }

// defineKeyedQueues makes queues that keep no message, so that keys are all their state.
func (n *node) defineKeyedQueues(count int) keyedQueues {
	type object = map[string]any
	arguments := object{"x-queue-type": "quorum", "x-deduplication-window": 24 * time.Hour.Milliseconds(), "x-max-length": 0}
	for key, value := range ledHere() {
		arguments[key] = value
	}
	var queues []object
	for i := range count {
		queues = append(queues, object{"vhost": "/", "name": keyedName(i), "durable": true, "arguments": arguments})
	}
	definitions, err := json.Marshal(object{"queues": queues})
	n.must(err)
	n.api(http.MethodPost, "definitions", definitions)
	return keyedQueues{n, count}
}

// publish sends every step-th key below end, and waits for the confirms. Like flood it writes
// frames directly, with the queue and the id patched in.
func (k keyedQueues) publish(first, end, step int) {
	const blankID = "????????"
	n, c, frames := k.node, k.node.connect(), new(bytes.Buffer)
	c.socket.tape.Store(frames)
	n.must(c.Publish("", keyedName(0), false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: blankID}))
	c.socket.tape.Store(nil)
	size, queueAt, idAt := frames.Len(), bytes.Index(frames.Bytes(), []byte(keyedName(0))), bytes.Index(frames.Bytes(), []byte(blankID))
	perWrite, names := floodWriteBytes/size, make([]string, k.count)
	for i := range names {
		names[i] = keyedName(i)
	}
	block, confirms := bytes.Repeat(frames.Bytes(), perWrite), c.NotifyPublish(make(chan amqp.Confirmation, perWrite*floodWindow))
	for key, unconfirmed := first, 0; key < end || unconfirmed > 0; {
		filled := 0
		for ; key < end && filled < len(block); key, filled, unconfirmed = key+step, filled+size, unconfirmed+1 {
			copy(block[filled+queueAt:], names[key%k.count])
			binary.BigEndian.PutUint64(block[filled+idAt:], uint64(key))
		}
		_, err := c.socket.Write(block[:filled])
		n.must(err)
		for ; unconfirmed > perWrite*(floodWindow-1) || key >= end && unconfirmed > 0; unconfirmed-- {
			if !(<-confirms).Ack {
				n.must(errors.New("a publish was not confirmed"))
			}
		}
	}
	n.must(c.conn.Close())
}

// causeCheckpoints fills the log three times over, a message at a time, so that a neighbour
// waits for the checkpoints and not behind a flood.
func (k keyedQueues) causeCheckpoints() {
	const size, logBytes = 256 << 10, 64 << 20
	c, m := k.node.connect(), message(size, nil)
	k.node.besideNeighbour("three checkpoints", func() {
		for range 3 * logBytes / size {
			c.publish("", keyedName(0), m)
		}
	})
	k.node.must(c.conn.Close())
}

// wantHeld checks that the queues have so many keys, which they would not if they had taken one twice.
func (k keyedQueues) wantHeld(want int) {
	time.Sleep(600 * time.Millisecond) // The counts of a shard with many queues may be half a second old.
	var queues []struct {
		Keys int `json:"deduplication_keys"`
	}
	k.node.must(json.Unmarshal(k.node.api(http.MethodGet, "queues?columns=deduplication_keys", nil), &queues))
	held := 0
	for _, q := range queues {
		held += q.Keys
	}
	k.node.want("keys held", held, want)
}

func (n *node) dataBytes() (total int64) {
	n.must(filepath.WalkDir(n.dataDir(), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil { // The node may just have removed it.
			total += info.Size()
		}
		return nil
	}))
	return total
}

const (
	// sampleStep is a prime, so that a sample of the keys reaches every queue.
	sampleStep = 499
	// keyBytes is the least that a key takes on disk.
	keyBytes = 16
)

// manyKeys returns a trial that gives a node with little memory 50 million keys, and kills it.
func manyKeys(queues, memory int) func(*trial) {
	return func(t *trial) {
		n, count := t.startNodes(1, capped(memory))[0], t.sized(50_000_000)
		keyed, last := n.defineKeyedQueues(queues), count-count/10
		t.timed(fmt.Sprintf("publish %d keys", last), func() { keyed.publish(0, last, 1) })
		t.timed(fmt.Sprintf("publish %d more", count-last), func() { keyed.publish(last, count, 1) })
		keyed.causeCheckpoints()
		t.reportMemory("when full")
		t.report("on disk", "%d MiB", n.dataBytes()>>20)
		n.kill()
		t.timed("start, and publish a key", func() {
			start(n)
			keyed.publish(count, count+1, 1)
		})
		t.timed(fmt.Sprintf("publish %d again", count/sampleStep), func() { keyed.publish(0, count, sampleStep) })
		keyed.wantHeld(count + 1)
		t.reportMemory("at the end")
	}
}

// keysInACluster replaces a node of three that hold over 1 GiB of keys.
func keysInACluster(t *trial) {
	nodes, count := t.startNodes(3, capped(512<<20)), t.sized(60_000_000)
	leader, wiped := nodes[0], nodes[2]
	keyed := leader.defineKeyedQueues(60)
	t.timed(fmt.Sprintf("publish %d keys", count), func() { keyed.publish(0, count, 1) })
	keyed.causeCheckpoints()
	t.report("on disk", "%d MiB", leader.dataBytes()>>20)
	wiped.kill()
	t.must(os.RemoveAll(wiped.dataDir()))
	leader.besideNeighbour("a wiped node joins", func() {
		start(wiped)
		leader.awaitShards(func(g admin.GroupStatus) bool {
			return !slices.ContainsFunc(g.Members, lagging) && wiped.dataBytes() > int64(count)*keyBytes
		})
	})
	t.reportMemory("when it has joined")

	wiped.takeTheLead(nodes[:2])
	keyed.node = wiped
	t.timed(fmt.Sprintf("publish %d again", count/sampleStep), func() { keyed.publish(0, count, sampleStep) })
	keyed.wantHeld(count)
}

func lagging(m admin.ReplicaStatus) bool { return m.Role != "voter" || !m.Online || m.Lag > 1000 }

// takeTheLead makes a node answer from its own copy of every shard.
func (n *node) takeTheLead(others []*node) {
	for _, other := range others {
		n.api(http.MethodPut, "cluster/nodes/"+other.name+"/drained", nil)
	}
	n.awaitShards(func(g admin.GroupStatus) bool { return g.Leader == n.name })
}

func (n *node) awaitShards(holds func(admin.GroupStatus) bool) {
	for ; ; time.Sleep(100 * time.Millisecond) {
		var status admin.ClusterStatus
		n.must(json.Unmarshal(n.api(http.MethodGet, "cluster", nil), &status))
		if !slices.ContainsFunc(status.Shards, func(g admin.GroupStatus) bool { return !holds(g) }) {
			return
		}
	}
}
