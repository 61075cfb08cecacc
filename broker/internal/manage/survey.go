package manage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
)

// openingWait bounds the wait for a shard that is new, or is choosing a leader.
const openingWait = 2 * time.Second

// presence is what a node says of one of its replicas.
type presence struct {
	Leading bool   `json:"leading"`
	Term    uint64 `json:"term"`
	Applied uint64 `json:"applied"`
	Halted  bool   `json:"halted,omitempty"`
}

// outranks reports whether p is the better source of counts.
func (p presence) outranks(other presence) bool {
	if p.Leading != other.Leading {
		return p.Leading
	}
	return cmp.Or(cmp.Compare(p.Term, other.Term), cmp.Compare(p.Applied, other.Applied)) > 0
}

func askPresence() question[struct{}, map[shard.ID]presence] {
	return question[struct{}, map[shard.ID]presence]{"presence", func(m *Manager, _ context.Context, _ struct{}) map[shard.ID]presence {
		replicas := map[shard.ID]presence{}
		for _, r := range m.cluster.Shards().Replicas() {
			p := presence{Leading: r.Leading(), Applied: r.Applied(), Halted: r.Err() != nil}
			if group := r.Group(); group != nil {
				p.Term = group.State().Term
			}
			replicas[r.ID()] = p
		}
		return replicas
	}}
}

// survey says who answers, and who speaks for each shard, during one request.
// A silent node thus costs a request one short wait, however much it asks.
type survey struct {
	layout topology.Layout
	nodes  map[string]map[shard.ID]presence
	places map[shard.ID]*place
}

// place is where a shard's queues are, and how they fare.
type place struct {
	// source has the best counts: the leader, or else the replica that is furthest on.
	source          string
	state           string
	node, leader    string
	members, online []string
}

func (m *Manager) survey(ctx context.Context) *survey {
	s := &survey{layout: m.core.State().Layout, places: map[shard.ID]*place{}}
	requests := map[string]struct{}{m.NodeName(): {}}
	for _, n := range s.layout.Nodes() {
		if !n.Down && m.cluster.Reachable(n.ID) {
			requests[n.Name] = struct{}{}
		}
	}
	for deadline := time.Now().Add(openingWait); ; time.Sleep(openingWait / 100) {
		s.nodes = askPresence().ask(ctx, m, surveyTimeout, requests)
		if !s.opening() || time.Now().After(deadline) {
			return s
		}
	}
}

// opening reports whether a shard is about to serve. The first queue of a new one must
// not show as down, nor the queues of a restarted one as empty while it replays its log.
func (s *survey) opening() bool {
	for _, replicated := range s.layout.Shards() {
		online, led := 0, false
		for _, member := range replicated.Members {
			if n, exists := s.layout.Node(member.Node); exists && member.Role == topology.Voter {
				replicas, answered := s.nodes[n.Name]
				replica, open := replicas[shard.ID(replicated.ID)]
				if answered && !open {
					return true
				}
				if led = led || replica.Leading; open && !replica.Halted {
					online++
				}
			}
		}
		if !led && online > len(replicated.Members)/2 {
			return true
		}
	}
	return false
}

// replica returns what a node said of its replica, and whether that is at work.
func (s *survey) replica(node string, id shard.ID) (presence, bool) {
	p, open := s.nodes[node][id]
	return p, open && !p.Halted
}

func (s *survey) place(of topology.ShardID) *place {
	id := shard.ID(of)
	if p := s.places[id]; p != nil {
		return p
	}
	p := &place{state: "down"}
	s.places[id] = p
	owner, local := of.Local()
	members := []topology.NodeID{owner}
	if replicated, exists := s.layout.Shard(of); exists {
		members, owner = replicated.Nodes(), replicated.Preferred
	}
	var best presence
	for _, member := range members {
		n, exists := s.layout.Node(member)
		if !exists {
			continue
		}
		if p.members = append(p.members, n.Name); member == owner {
			p.node = n.Name
		}
		if replica, online := s.replica(n.Name, id); online {
			if p.online = append(p.online, n.Name); p.source == "" || replica.outranks(best) {
				p.source, best = n.Name, replica
			}
		}
	}
	slices.Sort(p.members)
	slices.Sort(p.online)
	switch {
	case best.Leading:
		p.state, p.node, p.leader = "running", p.source, p.source
	case len(p.online) > len(p.members)/2:
		p.state = "running" // An election is under way.
	case p.source != "":
		p.state = "minority"
	}
	if local {
		p.leader, p.members, p.online = "", nil, nil
	}
	return p
}

// shards lists every shard of the cluster.
func (s *survey) shards() (all []topology.ShardID) {
	for _, n := range s.layout.Nodes() {
		all = append(all, topology.LocalShard(n.ID))
	}
	for _, replicated := range s.layout.Shards() {
		all = append(all, replicated.ID)
	}
	return all
}

// sources returns the shards that each node speaks for.
func (s *survey) sources() map[string][]shard.ID {
	sources := map[string][]shard.ID{}
	for _, id := range s.shards() {
		if node := s.place(id).source; node != "" {
			sources[node] = append(sources[node], shard.ID(id))
		}
	}
	return sources
}
