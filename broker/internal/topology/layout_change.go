package topology

import (
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/feature"
)

// MaxNodes bounds a cluster. Every node votes on the topology and keeps a
// connection to every other.
const MaxNodes = 32

// Event is what a LayoutChange reports or asks for.
type Event string

// The fields of LayoutChange that an event uses are in brackets.
const (
	// ClusterFounded names the cluster and its first nodes. Only the first
	// one counts. [ClusterID, Founders]
	ClusterFounded Event = "cluster-founded"
	// NodeAdded admits a node that will start later. [Name, Address]
	NodeAdded Event = "node-added"
	// NodeStarted is committed by each node before it serves.
	// [Node, Name, Address, Disk, Incarnation]
	NodeStarted Event = "node-started"
	// NodeWiped says that a node has a new, empty data directory. [Node, Disk, Address]
	NodeWiped Event = "node-wiped"
	// NodeSilent and NodeBack set and clear Down. [Node, Incarnation]
	NodeSilent Event = "node-silent"
	NodeBack   Event = "node-back"
	// NodeDrained and NodeRevived set and clear Draining. [Node]
	NodeDrained Event = "node-drained"
	NodeRevived Event = "node-revived"
	// NodeLeaving begins to move a node's replicas to the others. With Force,
	// a node that is down takes the shards that only it has with it. [Node, Force]
	NodeLeaving Event = "node-leaving"
	// NodeLeft forgets a leaving node that holds no replica. [Node]
	NodeLeft Event = "node-left"
	// ReplicaDamaged asks for one replica to be rebuilt. [Shard, Node, Generation]
	ReplicaDamaged Event = "replica-damaged"
	// ReplicaPromoted says that a member now votes. [Shard, Node, Generation]
	ReplicaPromoted Event = "replica-promoted"
	// ReplicaEvicted says that a member is out of the Raft group. [Shard, Node, Generation]
	ReplicaEvicted Event = "replica-evicted"
	// Rebalanced spreads replicas and leaders evenly.
	Rebalanced Event = "rebalanced"
)

// LayoutChange is a command on the Layout.
type LayoutChange struct {
	Event       Event   `json:"event"`
	Node        NodeID  `json:"node,omitempty"`
	Name        string  `json:"name,omitempty"`
	Address     string  `json:"address,omitempty"`
	Disk        string  `json:"disk,omitempty"`
	Incarnation uint64  `json:"incarnation,omitempty"`
	Shard       ShardID `json:"shard,omitempty"`
	Generation  uint64  `json:"generation,omitempty"`
	Force       bool    `json:"force,omitempty"`
	ClusterID   string  `json:"cluster_id,omitempty"`
	Founders    []Node  `json:"founders,omitempty"`
}

// Scope says which of a node's queues go with it. Each includes the one before,
// and 0 is none.
type Scope uint8

const (
	// ScopeExclusive is the exclusive queues of a node whose clients are gone.
	ScopeExclusive Scope = iota + 1
	// ScopeTransient adds the non-durable classic queues of a node that restarted.
	ScopeTransient
	// ScopeAll is every classic queue of a node that was removed.
	ScopeAll
)

// Change applies c, and says which queues of c.Node it ends. A report that has been
// overtaken by events changes nothing.
func (l Layout) Change(c LayoutChange, level feature.Level) (next Layout, gone Scope, err error) {
	d := l.draft()
	switch c.Event {
	case ClusterFounded:
		d.foundCluster(c)
	case NodeAdded:
		err = d.addNode(c)
	case ReplicaDamaged, ReplicaPromoted, ReplicaEvicted:
		err = d.changeReplica(c)
	case Rebalanced:
		d.rebalance(level)
	default:
		gone, err = d.changeNode(c)
	}
	if err != nil {
		return l, 0, err
	}
	d.mend()
	return *d, gone, nil
}

func (l *Layout) foundCluster(c LayoutChange) {
	if l.ClusterID != "" {
		return
	}
	l.ClusterID = c.ClusterID
	for _, n := range c.Founders {
		l.nodes = append(l.nodes, &n)
		l.lastNode = max(l.lastNode, n.ID)
	}
}

func (l *Layout) addNode(c LayoutChange) error {
	if n, ok := l.NodeNamed(c.Name); ok {
		switch {
		case n.Leaving:
			return fmt.Errorf("node %q is still being removed", c.Name)
		case !n.Awaited && !n.Down && n.Address != c.Address:
			return fmt.Errorf("node %q is already a member, at %s", c.Name, n.Address)
		}
		n.Address = c.Address
		return nil
	}
	if len(l.nodes) >= MaxNodes {
		return fmt.Errorf("a cluster has at most %d nodes", MaxNodes)
	}
	l.lastNode++
	l.nodes = append(l.nodes, &Node{ID: l.lastNode, Name: c.Name, Address: c.Address, Awaited: true, Down: true})
	l.retired = slices.DeleteFunc(l.retired, func(name string) bool { return name == c.Name })
	return nil
}

func (l *Layout) changeNode(c LayoutChange) (Scope, error) {
	n, ok := l.Node(c.Node)
	if !ok {
		return 0, fmt.Errorf("node %d is not a member of this cluster", c.Node)
	}
	switch c.Event {
	case NodeStarted:
		return ScopeTransient, l.startNode(n, c)
	case NodeWiped:
		if n.Disk != c.Disk {
			n.Disk, n.Address = c.Disk, c.Address
			l.loseReplicas(n.ID)
		}
	case NodeSilent:
		if n.Incarnation == c.Incarnation {
			n.Down = true
			if n.Leaving {
				l.release(n, false)
			}
			return ScopeExclusive, nil
		}
	case NodeBack:
		n.Down = n.Down && n.Incarnation != c.Incarnation
	case NodeDrained, NodeRevived:
		n.Draining = c.Event == NodeDrained
	case NodeLeaving:
		return 0, l.dismiss(n, c.Force)
	case NodeLeft:
		if n.Leaving && l.Replicas(n.ID) == 0 {
			l.nodes = slices.DeleteFunc(l.nodes, func(other *Node) bool { return other == n })
			l.retired = append(l.retired, n.Name)
			return ScopeAll, nil
		}
	default:
		return 0, fmt.Errorf("unknown change of the cluster layout %q", c.Event)
	}
	return 0, nil
}

func (l *Layout) startNode(n *Node, c LayoutChange) error {
	if n.Disk != "" && n.Disk != c.Disk {
		return fmt.Errorf("node %q has since been rebuilt on another data directory", n.Name)
	}
	if n.Name != c.Name && len(l.nodes) > 1 {
		return fmt.Errorf("node %q cannot be renamed to %q while it has peers", n.Name, c.Name)
	}
	n.Name, n.Address, n.Disk, n.Incarnation = c.Name, c.Address, c.Disk, c.Incarnation
	n.Awaited, n.Down, n.Draining = false, false, false
	return nil
}

func (l *Layout) loseReplicas(n NodeID) {
	for _, s := range l.shards {
		if m := s.member(n); m != nil {
			l.lose(m)
		}
	}
}

func (l *Layout) lose(m *Member) { m.Role, m.Generation = Lost, l.nextGeneration() }

func (l *Layout) dismiss(n *Node, force bool) error {
	if !slices.ContainsFunc(l.nodes, func(other *Node) bool { return other != n && other.holdsReplicas() }) {
		return errors.New("the last node of a cluster cannot be removed")
	}
	n.Leaving = true
	l.release(n, force)
	return nil
}

// release starts a leaving node's members on their way out. One that is down is
// not waited for, unless the shard cannot do without it.
func (l *Layout) release(n *Node, force bool) {
	for _, s := range l.shards {
		spare := s.MajorityOf(func(other NodeID) bool { return other != n.ID }) || force && s.Voters() == 1
		switch m := s.member(n.ID); {
		case m == nil || m.Role == Lost:
		case m.Role == Joining || n.Down && spare:
			l.lose(m)
		default:
			m.Role = Leaving
		}
	}
}

func (l *Layout) changeReplica(c LayoutChange) error {
	s, ok := l.Shard(c.Shard)
	if !ok {
		return nil
	}
	m := s.member(c.Node)
	if m == nil || m.Generation != c.Generation {
		return nil
	}
	n, _ := l.Node(c.Node)
	switch {
	case c.Event == ReplicaDamaged:
		if !s.MajorityOf(func(other NodeID) bool { return other != c.Node }) {
			return errors.New("the other members are too few to rebuild it")
		}
		l.lose(m)
	case c.Event == ReplicaPromoted && m.Role == Joining:
		m.Role = Voter
	case c.Event == ReplicaEvicted && m.Role == Lost && !n.Leaving && len(l.staying(s)) <= s.Size:
		m.Role = Joining
	case c.Event == ReplicaEvicted && (m.Role == Lost || m.Role == Leaving):
		s.Members = slices.DeleteFunc(s.Members, func(other Member) bool { return other.Node == c.Node })
	}
	return nil
}
