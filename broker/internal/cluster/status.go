package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/lists"
	"github.com/warrenmq/warren/raftstore"
)

// reportTimeout is how long a status waits for a node that is connected but silent.
const reportTimeout = time.Second

// replicaReport is what a node says of one of its replicas. That of its classic queues
// has only a Level.
type replicaReport struct {
	Leading   bool   `json:"leading,omitempty"`
	Term      uint64 `json:"term"`
	LastIndex uint64 `json:"last_index"`
	// Voters is filled in by a leader.
	Voters []string `json:"voters,omitempty"`
	// Rebuilding is a replica that has no vote yet because it began empty.
	Rebuilding bool `json:"rebuilding,omitempty"`
	// Stale is one that has none because it runs on a copy, and Absent names the members that an
	// election therefore waits for.
	Stale  bool     `json:"stale,omitempty"`
	Absent []string `json:"absent,omitempty"`
	// Level is left out by the first release.
	Level feature.Level `json:"feature_level,omitempty"`
}

// nodeReport holds a node's replicas by shard, the topology's under 0.
type nodeReport map[topology.ShardID]replicaReport

func (c *Cluster) report() nodeReport {
	report := nodeReport{}
	for id, group := range c.groups() {
		status := group.Status()
		report[id] = replicaReport{
			Leading: status.Ready, Term: status.Term, LastIndex: status.LastIndex,
			Voters: voters(status), Rebuilding: status.Abstaining, Stale: status.Stale, Absent: status.Absent, Level: c.levelOf(id),
		}
	}
	if c.joined.Load() {
		local := topology.LocalShard(c.self)
		report[local] = replicaReport{Level: c.levelOf(local)}
	}
	return report
}

// levelOf returns the feature level of this node's replica of a shard, or for 0, of the topology.
func (c *Cluster) levelOf(id topology.ShardID) feature.Level {
	if id == 0 {
		return c.State().FeatureLevel()
	} else if replica := c.replicas.Get(shard.ID(id)); replica != nil {
		return replica.FeatureLevel()
	}
	return 0
}

func voters(status raftstore.Status) (names []string) {
	for _, m := range status.Members {
		if m.Voter && status.Ready {
			names = append(names, m.Name)
		}
	}
	return names
}

// gather asks every node for its report, and leaves out those that give none.
func (c *Cluster) gather(ctx context.Context, layout topology.Layout) map[topology.NodeID]nodeReport {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	var (
		reports = map[topology.NodeID]nodeReport{}
		mu      sync.Mutex
		calls   sync.WaitGroup
	)
	for _, n := range layout.Nodes() {
		calls.Go(func() {
			var report nodeReport
			if answer, err := c.call(ctx, n.Name, callReport, nil); err == nil && json.Unmarshal(answer, &report) == nil {
				mu.Lock()
				defer mu.Unlock()
				reports[n.ID] = report
			}
		})
	}
	calls.Wait()
	return reports
}

// ClusterStatus describes the cluster as this node sees it. It needs no majority.
func (c *Cluster) ClusterStatus(ctx context.Context) admin.ClusterStatus {
	layout := c.State().Layout
	reports := c.gather(ctx, layout)
	status := admin.ClusterStatus{ID: layout.ClusterID, Node: c.name, Shards: []admin.GroupStatus{}, FeatureStatus: c.FeatureStatus()}

	var everyone []topology.Member
	for _, n := range layout.Nodes() {
		everyone = append(everyone, topology.Member{Node: n.ID, Role: topology.Voter})
	}
	status.Topology = describeGroup(layout, reports, 0, everyone)
	status.Topology.Name = topologyGroup
	for _, s := range layout.Shards() {
		group := describeGroup(layout, reports, s.ID, s.Members)
		group.Name, group.Queues, group.Preferred = shard.ID(s.ID).String(), s.Queues, nameOf(layout, s.Preferred)
		status.Shards = append(status.Shards, group)
	}
	absent := slices.Clone(status.Topology.WaitsFor)
	for _, group := range status.Shards {
		absent = append(absent, group.WaitsFor...)
	}
	status.Waiting = c.describeWait(absent)
	for _, n := range layout.Nodes() {
		_, answered := reports[n.ID]
		status.Nodes = append(status.Nodes, admin.MemberStatus{
			Name: n.Name, Address: n.Address, State: nodeState(n, answered),
			Replicas: layout.Replicas(n.ID), ClassicQueues: n.ClassicQueues, SupportedLevel: c.Supported(n.Name),
			ClassicFeatureLevel: reports[n.ID][topology.LocalShard(n.ID)].Level,
			ClockSkewMillis:     c.clockSkewMillis(n.Name),
			Leads:               lists.Count(status.Shards, func(g admin.GroupStatus) bool { return g.Leader == n.Name }),
		})
	}
	return status
}

func nodeState(n *topology.Node, answered bool) string {
	switch {
	case n.Leaving:
		return admin.NodeLeaving
	case n.Awaited:
		return admin.NodeAwaited
	case n.Down:
		return admin.NodeDown
	case !answered:
		return admin.NodeUnreachable
	case n.Draining:
		return admin.NodeDrained
	}
	return admin.NodeRunning
}

func describeGroup(layout topology.Layout, reports map[topology.NodeID]nodeReport, id topology.ShardID, members []topology.Member) admin.GroupStatus {
	var (
		group  admin.GroupStatus
		leader replicaReport
	)
	for _, m := range members {
		if r := reports[m.Node][id]; r.Leading && r.Term > leader.Term {
			leader, group.Leader, group.Term = r, nameOf(layout, m.Node), r.Term
		}
	}
	for _, m := range members {
		r, online := reports[m.Node][id]
		replica := admin.ReplicaStatus{Node: nameOf(layout, m.Node), Role: string(m.Role), Online: online}
		if m.Role == topology.Voter && (r.Rebuilding || leader.Leading && !slices.Contains(leader.Voters, replica.Node)) {
			replica.Role = string(topology.Joining)
		}
		if r.Stale {
			replica.Role = admin.RoleStale
		}
		if !leader.Leading {
			group.WaitsFor = slices.Compact(slices.Sorted(slices.Values(append(group.WaitsFor, r.Absent...))))
		}
		if online {
			replica.FeatureLevel = max(r.Level, feature.First)
			replica.Lag = leader.LastIndex - min(r.LastIndex, leader.LastIndex)
		}
		group.Members = append(group.Members, replica)
	}
	return group
}
