package topology

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/lists"
)

// NodeID names a node for good. Ids start at 1 and are never reused, but a node
// whose disk was wiped keeps its own.
type NodeID uint32

// ShardID names a shard. Ids start at 1 and are never reused.
type ShardID uint32

const localShardBit = 1 << 31

// LocalShard returns the unreplicated shard that holds a node's classic queues.
func LocalShard(n NodeID) ShardID { return ShardID(n) | localShardBit }

// Local returns the node that owns the shard, if it is a local one.
func (id ShardID) Local() (NodeID, bool) {
	if id&localShardBit == 0 {
		return 0, false
	}
	return NodeID(id &^ localShardBit), true
}

// Node is a member of the cluster.
type Node struct {
	ID   NodeID `json:"id"`
	Name string `json:"name"`
	// Address is where peers reach the node. A node on its own has none.
	Address string `json:"address,omitempty"`
	// Disk identifies the data directory that the node last ran on.
	Disk string `json:"disk,omitempty"`
	// Incarnation counts the node's starts.
	Incarnation uint64 `json:"incarnation,omitempty"`
	// Awaited is a node that was added and has not started yet.
	Awaited bool `json:"awaited,omitempty"`
	// Down is a node that has been silent long enough to have closed its clients.
	Down bool `json:"down,omitempty"`
	// Draining is a node that should have neither clients nor leaders.
	Draining bool `json:"draining,omitempty"`
	// Leaving is a node that is forgotten once it holds no replica.
	Leaving bool `json:"leaving,omitempty"`
	// ClassicQueues counts the queues on the node's local shard.
	ClassicQueues int `json:"classic_queues,omitempty"`
}

// Serving reports whether the node should take clients and lead shards.
func (n *Node) Serving() bool { return n.holdsReplicas() && !n.Down && !n.Draining }

func (n *Node) holdsReplicas() bool { return !n.Awaited && !n.Leaving }

// Role is how far a member is on its way into or out of a shard's Raft group.
// The shard's leader makes the group follow, and reports each step back.
type Role string

const (
	// Voter is a full member.
	Voter Role = "voter"
	// Joining is a member that gets its vote once it has caught up.
	Joining Role = "joining"
	// Leaving is a member that runs until its replacement votes.
	Leaving Role = "leaving"
	// Lost is a member whose files are gone or damaged. It has forgotten what
	// it promised, so it must not run until it is out of the Raft group; then
	// it joins again.
	Lost Role = "lost"
)

// Member is one node's part in a shard.
type Member struct {
	Node NodeID `json:"node"`
	Role Role   `json:"role"`
	// Generation changes whenever the node must start from empty files.
	Generation uint64 `json:"generation"`
}

// Shard is a Raft group that hosts quorum queues and streams.
type Shard struct {
	ID ShardID `json:"id"`
	// Size is the member count that its queues asked for. The shard has fewer
	// only while the cluster does.
	Size    int      `json:"size"`
	Members []Member `json:"members"`
	// Founders are the voters of the group's first configuration, and Founded
	// is the Generation that they began with.
	Founders []NodeID `json:"founders"`
	Founded  uint64   `json:"founded"`
	// Preferred is the member that should lead.
	Preferred NodeID `json:"preferred"`
	Queues    int    `json:"queues,omitempty"`
}

// Member returns a node's part in the shard.
func (s *Shard) Member(n NodeID) (Member, bool) {
	return lists.Find(s.Members, func(m Member) bool { return m.Node == n })
}

func (s *Shard) member(n NodeID) *Member {
	for i := range s.Members {
		if s.Members[i].Node == n {
			return &s.Members[i]
		}
	}
	return nil
}

// Nodes returns the nodes of all members, whatever their role.
func (s *Shard) Nodes() []NodeID {
	nodes := make([]NodeID, len(s.Members))
	for i, m := range s.Members {
		nodes[i] = m.Node
	}
	return nodes
}

// MajorityOf reports whether the members that satisfy able, and have their
// files, are enough to elect a leader.
func (s *Shard) MajorityOf(able func(NodeID) bool) bool {
	votes := lists.Count(s.Members, func(m Member) bool { return m.Role != Joining && m.Role != Lost && able(m.Node) })
	return votes > s.Voters()/2
}

// Voters counts the members that the Raft group takes its majority from.
func (s *Shard) Voters() int {
	return lists.Count(s.Members, func(m Member) bool { return m.Role != Joining })
}

// Layout says which nodes and shards exist and where each shard's replicas
// belong. It is an immutable value, and the zero one is empty.
type Layout struct {
	// ClusterID is set once, when the cluster is founded.
	ClusterID string
	// Rebalances counts operators' requests to move leaders at once.
	Rebalances uint64

	nodes   []*Node  // By id.
	shards  []*Shard // By id.
	retired []string // Names of removed nodes, which only an operator lets back in.

	lastNode       NodeID
	lastShard      ShardID
	lastGeneration uint64
}

// Nodes returns every node, by id.
func (l Layout) Nodes() []*Node { return l.nodes }

// Node returns the node with the given id.
func (l Layout) Node(id NodeID) (*Node, bool) {
	return lists.Find(l.nodes, func(n *Node) bool { return n.ID == id })
}

// NodeNamed returns the node with the given name.
func (l Layout) NodeNamed(name string) (*Node, bool) {
	return lists.Find(l.nodes, func(n *Node) bool { return n.Name == name })
}

// Retired reports whether an operator has removed the node of that name.
func (l Layout) Retired(name string) bool { return slices.Contains(l.retired, name) }

// Shards returns every replicated shard, by id.
func (l Layout) Shards() []*Shard { return l.shards }

// Shard returns the replicated shard with the given id.
func (l Layout) Shard(id ShardID) (*Shard, bool) {
	return lists.Find(l.shards, func(s *Shard) bool { return s.ID == id })
}

// Replicas counts the shards that a node is a member of.
func (l Layout) Replicas(n NodeID) int {
	return lists.Count(l.shards, func(s *Shard) bool { return s.member(n) != nil })
}

// SameMembers reports whether two layouts differ in nothing but queue counts.
func (l Layout) SameMembers(other Layout) bool {
	sameNode := func(a, b *Node) bool {
		counted := *a
		counted.ClassicQueues = b.ClassicQueues
		return counted == *b
	}
	sameShard := func(a, b *Shard) bool {
		return a.ID == b.ID && a.Preferred == b.Preferred && slices.Equal(a.Members, b.Members)
	}
	return l.Rebalances == other.Rebalances &&
		slices.EqualFunc(l.nodes, other.nodes, sameNode) && slices.EqualFunc(l.shards, other.shards, sameShard)
}

// draft returns a deep copy, which the caller may change until it hands it out.
func (l Layout) draft() *Layout {
	l.nodes, l.shards, l.retired = slices.Clone(l.nodes), slices.Clone(l.shards), slices.Clone(l.retired)
	for i, n := range l.nodes {
		l.nodes[i] = new(*n)
	}
	for i, s := range l.shards {
		l.shards[i] = new(*s)
		l.shards[i].Members = slices.Clone(s.Members)
	}
	return &l
}

// A Layout and a LayoutChange are both stored as
//
//	version (varint) | length (varint) | JSON
const layoutVersion = 1

type storedLayout struct {
	ClusterID      string   `json:"cluster_id"`
	Rebalances     uint64   `json:"rebalances"`
	Nodes          []*Node  `json:"nodes"`
	Shards         []*Shard `json:"shards"`
	Retired        []string `json:"retired"`
	LastNode       NodeID   `json:"last_node"`
	LastShard      ShardID  `json:"last_shard"`
	LastGeneration uint64   `json:"last_generation"`
}

// Append appends the layout's stored form.
func (l Layout) Append(b []byte) []byte {
	return appendLayoutJSON(b, storedLayout{
		l.ClusterID, l.Rebalances, l.nodes, l.shards, l.retired, l.lastNode, l.lastShard, l.lastGeneration,
	})
}

// ReadLayout reads what Layout.Append wrote.
func ReadLayout(r *codec.Reader) Layout {
	var s storedLayout
	readLayoutJSON(r, "the cluster layout", &s)
	if slices.Contains(s.Nodes, nil) || slices.Contains(s.Shards, nil) {
		r.Fail(codec.ErrMalformed)
		return Layout{}
	}
	return Layout{s.ClusterID, s.Rebalances, s.Nodes, s.Shards, s.Retired, s.LastNode, s.LastShard, s.LastGeneration}
}

func appendLayoutJSON(b []byte, v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // The stored types hold only numbers, strings and lists.
	}
	return codec.AppendBytes(codec.AppendUint(b, layoutVersion), text)
}

func readLayoutJSON(r *codec.Reader, what string, v any) {
	r.Version(what, layoutVersion)
	if err := json.Unmarshal(r.Bytes(), v); err != nil {
		r.Fail(fmt.Errorf("%s: %w", what, codec.ErrMalformed))
	}
}
