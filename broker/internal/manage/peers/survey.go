package peers

import (
	"cmp"
	"context"
	"maps"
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

func (p *Peers) localPresence(context.Context, struct{}) map[shard.ID]presence {
	replicas := map[shard.ID]presence{}
	for _, r := range p.cluster.Replicas().All() {
		replica := presence{Leading: r.Leading(), Applied: r.Applied(), Halted: r.Err() != nil}
		if group := r.Group(); group != nil {
			replica.Term = group.State().Term
		}
		replicas[r.ID()] = replica
	}
	return replicas
}

// Survey says who answers, and who speaks for each shard, during one request.
// A silent node thus costs a request one short wait, however much it asks.
type Survey struct {
	Layout topology.Layout
	nodes  map[string]map[shard.ID]presence
	places map[shard.ID]*Place
}

// Place is where a shard's queues are, and how they fare.
type Place struct {
	// Source has the best counts: the leader, or else the replica that is furthest on.
	Source          string
	State           string
	Node, Leader    string
	Members, Online []string
}

// Survey asks the nodes that seem to be up which replicas they have.
func (p *Peers) Survey(ctx context.Context) *Survey {
	s := &Survey{Layout: p.cluster.State().Layout, places: map[shard.ID]*Place{}}
	requests := map[string]struct{}{p.cluster.Name(): {}}
	for _, n := range s.Layout.Nodes() {
		if !n.Down && p.cluster.Reachable(n.ID) {
			requests[n.Name] = struct{}{}
		}
	}
	for deadline := time.Now().Add(openingWait); ; time.Sleep(openingWait / 100) {
		bounded, cancel := context.WithTimeout(ctx, SurveyTimeout)
		s.nodes = p.presence.Ask(bounded, requests)
		cancel()
		if !s.opening() || time.Now().After(deadline) {
			return s
		}
	}
}

// opening reports whether a shard is about to serve. The first queue of a new one must
// not show as down, nor the queues of a restarted one as empty while it replays its log.
func (s *Survey) opening() bool {
	for _, replicated := range s.Layout.Shards() {
		online, led := 0, false
		for _, member := range replicated.Members {
			if n, exists := s.Layout.Node(member.Node); exists && member.Role == topology.Voter {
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

// Nodes lists the nodes that answer.
func (s *Survey) Nodes() []string { return slices.Collect(maps.Keys(s.nodes)) }

// Answers reports whether a node is among them.
func (s *Survey) Answers(node string) bool {
	_, answers := s.nodes[node]
	return answers
}

// GiveUpOn leaves out a node that has fallen silent, so that the request waits for it only once.
func (s *Survey) GiveUpOn(node string) { delete(s.nodes, node) }

// Online reports whether a node has a working replica of a shard.
func (s *Survey) Online(node string, id topology.ShardID) bool {
	replica, open := s.nodes[node][shard.ID(id)]
	return open && !replica.Halted
}

// Place says where a shard is.
func (s *Survey) Place(of topology.ShardID) *Place {
	id := shard.ID(of)
	if p := s.places[id]; p != nil {
		return p
	}
	p := &Place{State: "down"}
	s.places[id] = p
	owner, local := of.Local()
	members := []topology.NodeID{owner}
	if replicated, exists := s.Layout.Shard(of); exists {
		members, owner = replicated.Nodes(), replicated.Preferred
	}
	var best presence
	for _, member := range members {
		n, exists := s.Layout.Node(member)
		if !exists {
			continue
		}
		if p.Members = append(p.Members, n.Name); member == owner {
			p.Node = n.Name
		}
		if replica := s.nodes[n.Name][id]; s.Online(n.Name, of) {
			if p.Online = append(p.Online, n.Name); p.Source == "" || replica.outranks(best) {
				p.Source, best = n.Name, replica
			}
		}
	}
	slices.Sort(p.Members)
	slices.Sort(p.Online)
	switch {
	case best.Leading:
		p.State, p.Node, p.Leader = "running", p.Source, p.Source
	case len(p.Online) > len(p.Members)/2:
		p.State = "running" // An election is under way.
	case p.Source != "":
		p.State = "minority"
	}
	if local {
		p.Leader, p.Members, p.Online = "", nil, nil
	}
	return p
}

// Shards lists every shard of the cluster.
func (s *Survey) Shards() (all []topology.ShardID) {
	for _, n := range s.Layout.Nodes() {
		all = append(all, topology.LocalShard(n.ID))
	}
	for _, replicated := range s.Layout.Shards() {
		all = append(all, replicated.ID)
	}
	return all
}

// Sources returns the shards that each node speaks for.
func (s *Survey) Sources() map[string][]shard.ID {
	sources := map[string][]shard.ID{}
	for _, id := range s.Shards() {
		if node := s.Place(id).Source; node != "" {
			sources[node] = append(sources[node], shard.ID(id))
		}
	}
	return sources
}
