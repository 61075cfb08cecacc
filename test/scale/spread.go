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

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/lists"
)

const (
	spreadQueues   = 300 // For each round of declares. Three and five both divide it.
	spreadMessages = 300_000
	// messagesInARow go to one queue before the next has its turn.
	messagesInARow = 10
)

// spread checks that five nodes share the leaders, the replicas and so the work of many queues:
// declared through one node, declared through all, and after a node has restarted.
func spread(t *trial) {
	nodes := t.startNodes(5)
	declareThrough(nodes[:1], 0, spreadQueues)
	t.reportShares("declared through one node", spreadQueues, true)
	declareThrough(nodes, spreadQueues, 2*spreadQueues)
	t.reportShares("as many again, through all", 2*spreadQueues, true)

	// The node must have lost what it led, or there would be nothing to give back.
	nodes[1].kill()
	nodes[0].awaitCluster(func(s admin.ClusterStatus) bool {
		return !slices.ContainsFunc(s.Shards, func(g admin.GroupStatus) bool { return g.Leader == "" })
	})
	t.timed("restart, until it leads again", func() {
		start(nodes[1])
		nodes[0].awaitCluster(atRest)
	})
	t.reportShares("after the restart", 2*spreadQueues, true)
}

// growth does the same for a cluster that grows from three nodes to five. A queue stays on its
// shard, so the shares can be even only once new queues have brought new shards.
func growth(t *trial) {
	nodes := t.startNodes(3)
	declareThrough(nodes[:1], 0, spreadQueues)
	members := append(slices.Clone(nodes), t.newNode(3), t.newNode(4))
	t.mu.Lock()
	t.nodes = members
	t.mu.Unlock()
	for _, n := range members[len(nodes):] {
		nodes[0].api(http.MethodPut, "cluster/nodes/"+n.name, fmt.Appendf(nil, `{"address": %q}`, n.address(peerPort)))
		n.setPeers(nodes)
	}
	start(members[len(nodes):]...)
	nodes[0].api(http.MethodPost, "cluster/rebalance", nil)
	t.reportShares("grown, and rebalanced", spreadQueues, false)
	declareThrough(nodes[:1], spreadQueues, spreadQueues*5/3)
	nodes[0].api(http.MethodPost, "cluster/rebalance", nil)
	t.reportShares("more queues, and rebalanced", spreadQueues*5/3, true)
}

func declareThrough(nodes []*node, from, to int) {
	var declaring sync.WaitGroup
	for i, n := range nodes {
		declaring.Go(func() {
			c := n.connect()
			for queue := from + i; queue < to; queue += len(nodes) {
				c.declare(queueName(queue), nil)
			}
			n.must(c.conn.Close())
		})
	}
	declaring.Wait()
}

func atRest(s admin.ClusterStatus) bool {
	unsettled := func(m admin.ReplicaStatus) bool { return m.Role != "voter" || !m.Online }
	return !slices.ContainsFunc(s.Shards, func(g admin.GroupStatus) bool {
		return g.Leader != g.Preferred || slices.ContainsFunc(g.Members, unsettled)
	})
}

func (n *node) awaitCluster(done func(admin.ClusterStatus) bool) admin.ClusterStatus {
	for ; ; time.Sleep(100 * time.Millisecond) {
		var status admin.ClusterStatus
		if n.must(json.Unmarshal(n.api(http.MethodGet, "cluster", nil), &status)); done(status) {
			return status
		}
	}
}

// reportShares loads all queues alike, and lists for each node what it has and what that cost it.
func (t *trial) reportShares(when string, queues int, mustBeEven bool) {
	status := t.nodes[0].awaitCluster(atRest)
	var leads, led, replicas, held []int
	for _, n := range t.nodes {
		var own struct{ leads, led, replicas, held int }
		for _, g := range status.Shards {
			if g.Leader == n.name {
				own.leads, own.led = own.leads+1, own.led+g.Queues
			}
			if _, member := lists.Find(g.Members, func(m admin.ReplicaStatus) bool { return m.Node == n.name }); member {
				own.replicas, own.held = own.replicas+1, own.held+g.Queues
			}
		}
		leads, led, replicas, held = append(leads, own.leads), append(led, own.led), append(replicas, own.replicas), append(held, own.held)
	}
	cpu := t.loadAlike(queues)
	t.report(when, "leads %v shards with %v queues; has %v replicas with %v queues", leads, led, replicas, held)
	t.report("  CPU of each node", "%v, the most %.2f times the least", cpu, slices.Max(cpu).Seconds()/slices.Min(cpu).Seconds())
	if mustBeEven {
		t.want("the gap in queues led", slices.Max(led)-slices.Min(led), 0)
		t.want("the gap in queues held", slices.Max(held)-slices.Min(held), 0)
	}
}

// loadAlike has each node publish to and consume from as many queues, and returns their CPU times.
func (t *trial) loadAlike(queues int) (cpu []time.Duration) {
	share := queues / len(t.nodes)
	rounds := max(1, t.sized(spreadMessages)/queues/messagesInARow)
	var clients sync.WaitGroup
	for _, n := range t.nodes {
		cpu = append(cpu, n.cpu())
	}
	for i, n := range t.nodes {
		clients.Go(func() {
			publisher, consumer, m := n.connect(), n.connect(), message(1<<10, nil)
			var delivered atomic.Int64
			for queue := range share {
				deliveries, err := consumer.Consume(queueName(i*share+queue), "", true, false, false, false, nil)
				t.must(err)
				go func() {
					for range deliveries {
						delivered.Add(1)
					}
				}()
			}
			for sent := range rounds * share * messagesInARow {
				t.must(publisher.Publish("", queueName(i*share+sent/messagesInARow%share), false, false, m))
			}
			t.await(&delivered, rounds*share*messagesInARow)
			t.must(consumer.conn.Close())
			t.must(publisher.conn.Close())
		})
	}
	clients.Wait()
	for i, n := range t.nodes {
		cpu[i] = n.cpu() - cpu[i]
	}
	return cpu
}
