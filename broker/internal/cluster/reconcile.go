package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/lists"
	"github.com/warrenmq/warren/raftstore"
)

const (
	// stepTimeout bounds one step of a reconciler. A new member that needs longer
	// to catch up goes on doing so, and the step is tried again.
	stepTimeout = 2 * time.Second
	// reconcileInterval is how often a reconciler looks at work that has to wait.
	reconcileInterval = 250 * time.Millisecond
	// settleTime is how long a shard's preferred leader must have been healthy
	// to get it back, so that a node that comes and goes disturbs nobody.
	settleTime = 10 * time.Second
	// healthySilence and healthyLag, in entries, describe a member that can take over at once.
	healthySilence = time.Second
	healthyLag     = 256
)

// reconcile runs step whenever this node leads group and the layout may have
// changed, and again shortly for as long as step reports unfinished work.
func (c *Cluster) reconcile(ctx context.Context, group *raftstore.Group, step func(context.Context, raftstore.Status) (done bool)) {
	for {
		changed := c.layoutChanged.Next()
		delay := time.Minute
		if status := group.Status(); status.Leader == c.name {
			limited, cancel := context.WithTimeout(ctx, stepTimeout)
			if !status.Ready || !step(limited, status) {
				delay = reconcileInterval
			}
			cancel()
		}
		if !clock.SleepOrWake(ctx, delay, changed) {
			return
		}
	}
}

// raftMember returns the zero Member for a node that is not in the group.
func raftMember(status raftstore.Status, name string) raftstore.Member {
	m, _ := lists.Find(status.Members, func(m raftstore.Member) bool { return m.Name == name })
	return m
}

// fitToLead reports whether a member of a group that this node leads could take over.
func (c *Cluster) fitToLead(layout topology.Layout, m raftstore.Member) bool {
	n, ok := layout.NodeNamed(m.Name)
	return ok && n.Serving() && n.ID != c.self && c.connected(m.Name) &&
		m.Voter && !m.Abstaining && m.Lag <= healthyLag && time.Since(m.LastContact) < healthySilence
}

// stepAside hands a group to any fit member that accept allows, the first
// choice before the others, and reports whether it did.
func (c *Cluster) stepAside(ctx context.Context, group *raftstore.Group, firstChoice string, accept func(name string) bool) bool {
	layout, successor := c.State().Layout, ""
	for _, m := range group.Status().Members {
		if c.fitToLead(layout, m) && accept(m.Name) && (successor == "" || m.Name == firstChoice) {
			successor = m.Name
		}
	}
	return successor != "" && group.TransferLeadership(ctx, successor) == nil
}

func anyone(string) bool { return true }

func (c *Cluster) serving(layout topology.Layout) bool {
	self, ok := layout.Node(c.self)
	return ok && self.Serving()
}

// reconcileTopology makes every node a voter of the topology, and nobody else. It also
// raises the feature level.
func (c *Cluster) reconcileTopology(ctx context.Context) {
	group := c.group.Load()
	c.reconcile(ctx, group, func(ctx context.Context, status raftstore.Status) bool {
		layout := c.State().Layout
		done := c.serving(layout)
		if !done && c.stepAside(ctx, group, "", anyone) {
			return true
		}
		for _, m := range status.Members {
			if _, member := layout.NodeNamed(m.Name); !member {
				done = group.RemoveMember(ctx, m.Name) == nil && done
			}
		}
		for _, n := range layout.Nodes() {
			switch m := raftMember(status, n.Name); {
			case n.Leaving && n.ID != c.self && layout.Replicas(n.ID) == 0:
				done = c.change(ctx, topology.LayoutChange{Event: topology.NodeLeft, Node: n.ID}) == nil && done
			case !m.Voter && !n.Leaving:
				done = c.connected(n.Name) && group.AddVoter(ctx, n.Name) == nil && done
			}
		}
		return c.raiseLevel(ctx) == nil && c.State().FeatureLevel() == feature.Newest && done
	})
}

// shardReconciler makes a shard's Raft group follow the layout.
type shardReconciler struct {
	*Cluster
	id    topology.ShardID
	group *raftstore.Group

	term uint64
	// rebalances is the count of operators' requests that has been acted on.
	rebalances uint64
	// fitSince is since when the preferred leader has been fit to take over.
	fitSince time.Time
}

func (c *Cluster) reconcileShard(ctx context.Context, id topology.ShardID, group *raftstore.Group) {
	s := &shardReconciler{Cluster: c, id: id, group: group}
	c.reconcile(ctx, group, func(ctx context.Context, status raftstore.Status) bool {
		layout := c.State().Layout
		shard, ok := layout.Shard(id)
		// A stale layout could undo what a later leader has done.
		if !ok || !c.Current() {
			return false
		}
		if status.Term != s.term {
			s.term, s.rebalances, s.fitSince = status.Term, layout.Rebalances, time.Time{}
		}
		leaderDone := s.reconcileLeader(ctx, layout, shard, status)
		return s.reconcileMembers(ctx, layout, shard, status) && leaderDone
	})
}

func (s *shardReconciler) reconcileLeader(ctx context.Context, layout topology.Layout, shard *topology.Shard, status raftstore.Status) (done bool) {
	preferred, _ := layout.Node(shard.Preferred)
	if own, _ := shard.Member(s.self); !s.serving(layout) || own.Role == topology.Leaving {
		return s.stepAside(ctx, s.group, preferred.Name, func(name string) bool {
			n, _ := layout.NodeNamed(name)
			return n != nil && slices.ContainsFunc(shard.Members, func(m topology.Member) bool {
				return m.Node == n.ID && m.Role == topology.Voter
			})
		})
	}
	if preferred.ID == s.self || !preferred.Serving() {
		s.rebalances, s.fitSince = layout.Rebalances, time.Time{}
		return true
	}
	if !s.fitToLead(layout, raftMember(status, preferred.Name)) {
		s.fitSince = time.Time{}
		return false
	} else if s.fitSince.IsZero() {
		s.fitSince = time.Now()
	}
	if s.rebalances == layout.Rebalances && time.Since(s.fitSince) < settleTime {
		return false
	}
	s.rebalances, s.fitSince = layout.Rebalances, time.Time{}
	return s.group.TransferLeadership(ctx, preferred.Name) == nil
}

// reconcileMembers takes lost members out first, then brings new ones in, and lets
// a leaving one go only when the others are as many as they will be.
func (s *shardReconciler) reconcileMembers(ctx context.Context, layout topology.Layout, shard *topology.Shard, status raftstore.Status) (done bool) {
	report := func(event topology.Event, m topology.Member) bool {
		return s.change(ctx, topology.LayoutChange{Event: event, Shard: s.id, Node: m.Node, Generation: m.Generation}) == nil
	}
	evict := func(role topology.Role) (done bool) {
		for _, m := range shard.Members {
			if m.Role != role {
				continue
			}
			if m.Node == s.self || s.group.RemoveMember(ctx, nameOf(layout, m.Node)) != nil || !report(topology.ReplicaEvicted, m) {
				return false
			}
		}
		return true
	}
	if !evict(topology.Lost) {
		return false
	}
	done = true
	for _, m := range shard.Members {
		name := nameOf(layout, m.Node)
		if m.Role == topology.Joining || m.Role == topology.Voter && !raftMember(status, name).Voter {
			done = s.connected(name) && s.group.AddVoter(ctx, name) == nil && report(topology.ReplicaPromoted, m) && done
		}
	}
	// A group that was restored from older copies than the topology may have a member that has left since.
	for _, m := range status.Members {
		if m.Name != s.name && !slices.Contains(names(layout, shard.Nodes()...), m.Name) {
			done = done && s.group.RemoveMember(ctx, m.Name) == nil
		}
	}
	return done && evict(topology.Leaving)
}
