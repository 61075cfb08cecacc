package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/lists"
	"github.com/warrenmq/warren/raftstore"
)

// handOverTimeout bounds how long a stopping node tries to spare the others an election.
const handOverTimeout = 2 * time.Second

// HandOver tells the cluster that this node is about to stop, and passes on
// whatever it leads. Its clients must be gone. Whatever cannot be done in time
// is done by the others' timeouts instead.
func (c *Cluster) HandOver() {
	if c.mesh == nil || !c.Current() {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, handOverTimeout)
	defer cancel()
	c.stopRenewals()
	// The nodes of a cluster are often all stopped at once.
	c.workers.Go(func() {
		for c.seesMajority() && clock.Sleep(ctx, retryDelay) {
		}
		cancel()
	})

	// Being down keeps the reconcilers from handing anything back.
	if c.change(ctx, topology.LayoutChange{Event: topology.NodeSilent, Node: c.self, Incarnation: c.incarnation}) != nil {
		return
	}
	_, _ = c.callLeader(ctx, callRelease, nil) // Otherwise the freshness grant runs out.
	var transfers sync.WaitGroup
	for _, group := range c.groups() {
		transfers.Go(func() { c.handOverGroup(ctx, group) })
	}
	transfers.Wait()
	for _, group := range c.groups() {
		if group.State().Leader == c.name {
			return
		}
	}
	c.log.Info("Handed over leadership")
}

// handOverGroup returns once another node leads the group, or none can.
func (c *Cluster) handOverGroup(ctx context.Context, group *raftstore.Group) {
	for {
		status, layout := group.Status(), c.State().Layout
		successors := lists.Count(status.Members, func(m raftstore.Member) bool {
			n, ok := layout.NodeNamed(m.Name)
			return ok && n.Serving() && m.Voter && c.connected(m.Name)
		})
		// Without this node the others may be too few to keep a leader.
		if status.Leader != c.name && status.Leader != "" || successors <= len(status.Members)/2 {
			return
		}
		if status.Ready {
			c.stepAside(ctx, group, "", anyone)
		}
		if !clock.Sleep(ctx, retryDelay/10) {
			return
		}
	}
}

func (c *Cluster) seesMajority() bool {
	started := lists.Filter(c.State().Layout.Nodes(), func(n *topology.Node) bool { return !n.Awaited })
	return lists.Count(started, func(n *topology.Node) bool { return c.connected(n.Name) }) > len(started)/2
}

// groups returns the Raft groups on this node by shard, the topology's under 0.
func (c *Cluster) groups() map[topology.ShardID]*raftstore.Group {
	groups := map[topology.ShardID]*raftstore.Group{0: c.group.Load()}
	if c.joined.Load() {
		for _, replica := range c.replicas.All() {
			if group := replica.Group(); group != nil {
				groups[topology.ShardID(replica.ID())] = group
			}
		}
	}
	return groups
}
