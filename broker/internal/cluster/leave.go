package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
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

	// Being down keeps the stewards from handing anything back.
	if c.change(ctx, topology.LayoutChange{Event: topology.NodeSilent, Node: c.self, Incarnation: c.incarnation}) != nil {
		return
	}
	_, _ = c.callLeader(ctx, callRelease, nil) // Otherwise the freshness grant runs out.
	var transfers sync.WaitGroup
	for _, group := range c.groups() {
		transfers.Go(func() { c.passOn(ctx, group) })
	}
	transfers.Wait()
	for _, group := range c.groups() {
		if group.State().Leader == c.name {
			return
		}
	}
	c.log.Info("Handed over leadership")
}

// passOn returns once another node leads the group, or none can.
func (c *Cluster) passOn(ctx context.Context, group *raftstore.Group) {
	for {
		status, layout := group.Status(), c.State().Layout
		heirs := 0
		for _, m := range status.Members {
			if n, ok := layout.NodeNamed(m.Name); ok && n.Serving() && m.Voter && c.connected(m.Name) {
				heirs++
			}
		}
		// Without this node the others may be too few to keep a leader.
		if status.Leader != c.name && status.Leader != "" || heirs <= len(status.Members)/2 {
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
	nodes, seen := 0, 0
	for _, n := range c.State().Layout.Nodes() {
		if !n.Awaited {
			nodes++
			if c.connected(n.Name) {
				seen++
			}
		}
	}
	return seen > nodes/2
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
