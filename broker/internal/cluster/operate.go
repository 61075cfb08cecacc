package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/lists"
	"github.com/warrenmq/warren/internal/refusal"
)

// The operations here return once the cluster has agreed to them. The work
// then goes on by itself, across restarts too, and ClusterStatus shows how far it is.

var _ admin.Members = (*Cluster)(nil)

func refuse(format string, args ...any) error {
	return refusal.Errorf(refusal.Invalid, format, args...)
}

// changeForOperator is change, with the error that the management API knows.
func (c *Cluster) changeForOperator(ctx context.Context, change topology.LayoutChange) error {
	err := c.change(ctx, change)
	if errors.Is(err, ErrUnavailable) {
		return fmt.Errorf("%w: %w", admin.ErrUnavailable, err)
	}
	return err
}

// AddNode admits a node. It gets its vote and its replicas once it has started and
// caught up, so adding one that never comes costs nothing.
func (c *Cluster) AddNode(ctx context.Context, name, address string) error {
	if err := errors.Join(checkName(name), checkAddress(address)); err != nil {
		return refuse("%v", err)
	}
	if c.mesh == nil {
		return refuse("this node does not listen for peers: restart it with --cluster and --cluster-secret")
	}
	return c.changeForOperator(ctx, topology.LayoutChange{Event: topology.NodeAdded, Name: name, Address: address})
}

// RemoveNode moves a node's replicas to the others and then forgets it. Unless
// force is set, it refuses if messages would be lost.
func (c *Cluster) RemoveNode(ctx context.Context, name string, force bool) error {
	layout := c.State().Layout
	node, ok := layout.NodeNamed(name)
	if !ok {
		return admin.ErrNotFound
	}
	if err := c.checkRemoval(layout, node, force); err != nil {
		return err
	}
	return c.changeForOperator(ctx, topology.LayoutChange{Event: topology.NodeLeaving, Node: node.ID, Force: force})
}

func (c *Cluster) checkRemoval(layout topology.Layout, node *topology.Node, force bool) error {
	remains := func(id topology.NodeID) bool {
		n, ok := layout.Node(id)
		return ok && id != node.ID && !n.Down && c.connected(n.Name)
	}
	voters := lists.Filter(layout.Nodes(), func(n *topology.Node) bool { return n.ID != node.ID && !n.Awaited && !n.Leaving })
	votes := lists.Count(voters, func(n *topology.Node) bool { return remains(n.ID) })
	if len(voters) > 0 && votes <= len(voters)/2 {
		return refuse("without %s, only %d of %d nodes would be running: remove those that are down first", node.Name, votes, len(voters))
	}
	for _, s := range layout.Shards() {
		if _, member := s.Member(node.ID); !member || !node.Down || s.Queues == 0 || s.MajorityOf(remains) {
			continue
		}
		if s.Voters() > 1 {
			return refuse("%s has no majority without %s: bring a member back, or delete its %d queues", shard.ID(s.ID), node.Name, s.Queues)
		} else if !force {
			return refuse("%s is down and has the only copy of %d queues; --force removes it and leaves them empty", node.Name, s.Queues)
		}
	}
	if lost := c.durableClassicQueues(node.ID); lost > 0 && !force {
		return refuse("%s holds %d durable classic queues, which are not replicated; --force deletes them with it", node.Name, lost)
	}
	return nil
}

func (c *Cluster) durableClassicQueues(node topology.NodeID) int {
	count := 0
	for q := range c.State().Queues() {
		if q.Shard == topology.LocalShard(node) && q.Durable && !q.Exclusive() {
			count++
		}
	}
	return count
}

// DrainNode makes a node close its clients, refuse new ones and hand over what it
// leads, until it restarts or is drained with on false.
func (c *Cluster) DrainNode(ctx context.Context, name string, on bool) error {
	node, ok := c.State().Layout.NodeNamed(name)
	if !ok {
		return admin.ErrNotFound
	}
	event := topology.NodeRevived
	if on {
		event = topology.NodeDrained
	}
	return c.changeForOperator(ctx, topology.LayoutChange{Event: event, Node: node.ID})
}

// Rebalance spreads replicas and leaders evenly over the serving nodes.
func (c *Cluster) Rebalance(ctx context.Context) error {
	return c.changeForOperator(ctx, topology.LayoutChange{Event: topology.Rebalanced})
}
