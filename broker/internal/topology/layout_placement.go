package topology

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/lists"
)

const (
	// DefaultMembers is the member count of a queue that asks for none.
	DefaultMembers = 3
	// MaxMembers is the most members that a queue gets, whatever it asks for.
	MaxMembers = 7
	// MaxReplicas is the most shards that a node is given. Each costs CPU even
	// when idle, and thins out the batches of the others.
	MaxReplicas = 16

	// spreadingReplicas is where a node stops taking shards that exist only to
	// spread leaders, which leaves room for one shard of every size.
	spreadingReplicas = MaxReplicas - MaxMembers
)

// Placement is what a new queue asks of its shard.
type Placement struct {
	// Replicated is set for quorum queues and streams.
	Replicated bool
	// Members is the member count, or 0 for DefaultMembers.
	Members int
	// Balanced and ClientLocal are the leader locator. With neither, a classic
	// queue stays on Origin and the leaders of replicated ones are spread.
	Balanced, ClientLocal bool
	// Origin is the node that the declaring client is connected to.
	Origin NodeID
	// Pinned keeps a classic queue on Origin whatever the locator says.
	Pinned bool
	// Level is the cluster's feature level. A log must replay to the shards that it first made.
	Level feature.Level
}

// Place picks the shard of a new queue, creating one if need be, and counts
// the queue on it.
func (l Layout) Place(p Placement) (Layout, ShardID) {
	d := l.draft()
	if !p.Replicated {
		home := p.Origin
		if p.Balanced && !p.Pinned {
			home = d.leastLoaded(p.Origin, func(n *Node) int { return n.ClassicQueues })
		}
		if n, ok := d.Node(home); ok {
			n.ClassicQueues++
		}
		return *d, LocalShard(home)
	}
	leader := p.Origin
	if origin, ok := d.Node(p.Origin); !p.ClientLocal || !ok || !origin.Serving() {
		leader = d.leastLoaded(p.Origin, func(n *Node) int { return d.queuesLed(n.ID) })
	}
	size := DefaultMembers
	if p.Members > 0 {
		size = min(p.Members, MaxMembers)
	}
	s := d.shardFor(size, leader, p.Level)
	s.Queues++
	return *d, s.ID
}

// Release undoes Place, for a queue that has been deleted.
func (l Layout) Release(id ShardID) Layout {
	d := l.draft()
	if home, local := id.Local(); local {
		if n, ok := d.Node(home); ok {
			n.ClassicQueues--
		}
	} else if s, ok := d.Shard(id); ok {
		s.Queues--
		d.dropStrandedShards()
	}
	return *d
}

// leastLoaded returns the serving node with the least load; origin wins a tie.
func (l *Layout) leastLoaded(origin NodeID, load func(*Node) int) NodeID {
	var best *Node
	for _, n := range l.nodes {
		if n.Serving() && (best == nil || load(n) < load(best) || load(n) == load(best) && n.ID == origin) {
			best = n
		}
	}
	if best != nil {
		return best.ID
	} else if others := l.candidates(origin); len(others) > 0 {
		return others[0].ID
	}
	return origin
}

func (l *Layout) queuesLed(n NodeID) int {
	count := 0
	for _, s := range l.shards {
		if s.Preferred == n {
			count += s.Queues
		}
	}
	return count
}

func (l *Layout) shardsLed(n NodeID) int {
	return lists.Count(l.shards, func(s *Shard) bool { return s.Preferred == n })
}

func (l *Layout) up(id NodeID) bool {
	n, ok := l.Node(id)
	return ok && !n.Down
}

// shardFor returns a working shard of the given size, led by leader unless
// that would take more replicas than the nodes have room for.
func (l *Layout) shardFor(size int, leader NodeID, level feature.Level) *Shard {
	working := lists.Filter(l.shards, func(s *Shard) bool { return s.MajorityOf(l.up) })
	// Too many members are better than too few.
	misfit := func(s *Shard) int {
		if s.Size < size {
			return MaxMembers + size - s.Size
		}
		return s.Size - size
	}
	slices.SortStableFunc(working, func(a, b *Shard) int {
		return cmp.Or(cmp.Compare(misfit(a), misfit(b)), cmp.Compare(a.Queues, b.Queues))
	})
	if s, ok := lists.Find(working, func(s *Shard) bool { return s.Size == size && s.Preferred == leader }); ok {
		return s
	}
	room := MaxReplicas
	if len(working) > 0 && working[0].Size == size {
		room = spreadingReplicas
	}
	load := l.Replicas
	if level >= feature.Safekeeping {
		load = l.replicasWithOwnShard
	}
	founders := l.pickFounders(size, leader, load)
	if len(working) > 0 && slices.ContainsFunc(founders, func(n NodeID) bool { return l.Replicas(n) >= room }) {
		return working[0]
	}
	l.lastShard++
	s := &Shard{ID: l.lastShard, Size: size}
	l.found(s, founders)
	l.shards = append(l.shards, s)
	return s
}

// replicasWithOwnShard also counts the shard that a node which leads none has yet to get. Without
// that, the nodes that come last to lead would end up with the most replicas.
func (l *Layout) replicasWithOwnShard(n NodeID) int {
	return l.Replicas(n) + 1 - min(1, l.shardsLed(n))
}

func (l *Layout) pickFounders(size int, leader NodeID, load func(NodeID) int) []NodeID {
	founders, others := []NodeID{leader}, l.candidates(leader)
	slices.SortStableFunc(others, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(a.unfitness(), b.unfitness()), cmp.Compare(load(a.ID), load(b.ID)))
	})
	for _, n := range others {
		if len(founders) < size && n.ID != leader {
			founders = append(founders, n.ID)
		}
	}
	return founders
}

// found starts a shard's Raft group from nothing. The first founder leads.
func (l *Layout) found(s *Shard, founders []NodeID) {
	s.Founders, s.Founded, s.Preferred, s.Members = founders, l.nextGeneration(), founders[0], nil
	for _, n := range founders {
		s.Members = append(s.Members, Member{Node: n, Role: Voter, Generation: s.Founded})
	}
}

func (l *Layout) nextGeneration() uint64 {
	l.lastGeneration++
	return l.lastGeneration
}

// candidates lists the nodes that may take a replica, best first: running ones,
// then those with few replicas, then round the ring from after.
func (l *Layout) candidates(after NodeID) []*Node {
	nodes := lists.Filter(l.nodes, (*Node).holdsReplicas)
	slices.SortStableFunc(nodes, func(a, b *Node) int {
		return cmp.Or(
			cmp.Compare(a.unfitness(), b.unfitness()),
			cmp.Compare(l.Replicas(a.ID), l.Replicas(b.ID)),
			cmp.Compare(a.ID-after, b.ID-after), // Wraps around.
		)
	})
	return nodes
}

// unfitness ranks a node for a new replica, with 0 as the best.
func (n *Node) unfitness() int {
	switch {
	case n.Down:
		return 2
	case n.Draining:
		return 1
	}
	return 0
}

// staying lists the members that are not on their way out.
func (l *Layout) staying(s *Shard) []NodeID {
	var nodes []NodeID
	for _, m := range s.Members {
		if n, ok := l.Node(m.Node); ok && m.Role != Leaving && !n.Leaving {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

// mend gives every shard the members that it lacks, and a preferred leader
// that stays.
func (l *Layout) mend() {
	for _, s := range l.shards {
		// With every copy gone the queues begin again, empty. Deleting them
		// instead would make publishes to them vanish as unroutable.
		if !slices.ContainsFunc(s.Members, func(m Member) bool { return m.Role == Voter || m.Role == Leaving }) {
			s.Members = nil
			l.found(s, l.pickFounders(s.Size, l.leastLoaded(s.Preferred, func(n *Node) int { return l.Replicas(n.ID) }), l.Replicas))
		}
	}
	l.dropStrandedShards()
	for _, s := range l.shards {
		for _, n := range l.candidates(s.Preferred) {
			if len(l.staying(s)) < s.Size && s.member(n.ID) == nil && l.Replicas(n.ID) < MaxReplicas {
				s.Members = append(s.Members, Member{Node: n.ID, Role: Joining, Generation: l.nextGeneration()})
			}
		}
		if staying := l.staying(s); !slices.Contains(staying, s.Preferred) {
			s.Preferred = l.lightestLeader(staying, s.Preferred)
		}
	}
}

// dropStrandedShards forgets empty shards that can never elect a leader again.
func (l *Layout) dropStrandedShards() {
	l.shards = slices.DeleteFunc(l.shards, func(s *Shard) bool {
		return s.Queues == 0 && !s.MajorityOf(func(NodeID) bool { return true })
	})
}

// lightestLeader picks the node that leads the least; current wins a tie, and stays if
// there is no choice.
func (l *Layout) lightestLeader(among []NodeID, current NodeID) NodeID {
	if len(among) == 0 {
		return current
	}
	cost := func(id NodeID) []int {
		cost := []int{0, l.shardsLed(id), l.queuesLed(id), 0}
		if n, ok := l.Node(id); !ok || !n.Serving() {
			cost[0] = 1
		}
		if id != current {
			cost[3] = 1
		}
		return cost
	}
	return slices.MinFunc(among, func(a, b NodeID) int { return slices.Compare(cost(a), cost(b)) })
}
