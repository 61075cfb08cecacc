package topology

import (
	"slices"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/lists"
)

// rebalance evens out first the replicas, then the leaders, of serving nodes.
func (l *Layout) rebalance(level feature.Level) {
	for _, s := range l.shards {
		l.moveOneReplica(s)
	}
	previous := map[ShardID]NodeID{}
	for _, s := range l.shards {
		previous[s.ID], s.Preferred = s.Preferred, 0
	}
	busiestFirst := slices.SortedStableFunc(slices.Values(l.shards), func(a, b *Shard) int { return b.Queues - a.Queues })
	for _, s := range busiestFirst {
		s.Preferred = l.lightestLeader(l.staying(s), previous[s.ID])
	}
	// Choosing shard by shard can leave one with only members that lead another already.
	for shed := level >= feature.Safekeeping; shed; {
		shed = slices.ContainsFunc(l.nodes, func(n *Node) bool { return l.shedLead(n.ID, l.shardsLed(n.ID)-1, map[NodeID]bool{}) })
	}
	l.Rebalances++
}

// moveOneReplica replaces the shard's busiest member if another node has at
// least two replicas fewer. A shard that is already changing is left alone.
func (l *Layout) moveOneReplica(s *Shard) {
	if slices.ContainsFunc(s.Members, func(m Member) bool { return m.Role != Voter || !l.up(m.Node) }) {
		return
	}
	load := func(id NodeID) int {
		return lists.Count(l.shards, func(s *Shard) bool {
			m := s.member(id)
			return m != nil && m.Role != Leaving
		})
	}
	from := slices.MaxFunc(s.Nodes(), func(a, b NodeID) int { return load(a) - load(b) })
	for _, to := range l.candidates(from) {
		if to.Serving() && s.member(to.ID) == nil && load(to.ID)+2 <= load(from) {
			s.member(from).Role = Leaving
			s.Members = append(s.Members, Member{Node: to.ID, Role: Joining, Generation: l.nextGeneration()})
			return
		}
	}
}

// shedLead takes one shard's lead from a node, if a chain of handovers between members ends at a
// serving node that leads fewer than limit. The nodes in between lead as many as before.
func (l *Layout) shedLead(from NodeID, limit int, tried map[NodeID]bool) bool {
	tried[from] = true
	for _, s := range l.shards {
		if s.Preferred != from {
			continue
		}
		for _, id := range l.staying(s) {
			if to, _ := l.Node(id); to.Serving() && !tried[id] && (l.shardsLed(id) < limit || l.shedLead(id, limit, tried)) {
				s.Preferred = id
				return true
			}
		}
	}
	return false
}
