package topology

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/lists"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// delegatedIDs is how many queues one delegation may declare.
	delegatedIDs = 4096
	// maxUncommitted is how many queues and bindings it may have at a time. Every node
	// adds them to its State again after each commit.
	maxUncommitted = 512
	// maxUncommittedArguments bounds the bytes of the arguments of each.
	maxUncommittedArguments = 1 << 10
)

// Delegation lets a node declare, bind and delete exclusive queues without the log. Such a queue
// needs no disk, since only its connection uses it and it ends with its node. It needs agreement
// only on its name, and not even that if the broker has chosen the name.
//
// Invariant: while a delegation lasts, the log applies nothing whose outcome depends on its
// queues, and nothing that they depend on. So it does not matter in which order a node learns
// of the log's entries and of the delegation's changes. RecallFor enforces this.
type Delegation struct {
	Node NodeID
	// First is the first of its queue ids, and tells it from every other delegation.
	First wire.ID
	// Recalled asks the node to return it.
	Recalled bool
	// Absent lists the nodes that may lack its changes: they were down at its start, or have started since.
	Absent []NodeID
	// claims holds the names, chosen by clients, that only its queues may have.
	claims set[queueName]

	uncommitted
}

func (d *Delegation) fields(c *codec.Coder) {
	codec.Ints(c, &d.Node)
	codec.Ints(c, &d.First)
	c.Bools(&d.Recalled)
	codec.List(c, &d.Absent, func(n *NodeID) { codec.Ints(c, n) })
	d.codeClaims(c)
}

func (d *Delegation) covers(id wire.ID) bool { return id >= d.First && id < d.First+delegatedIDs }

// Delegation returns the delegation that a node holds, or nil.
func (s *State) Delegation(node NodeID) *Delegation {
	d, _ := lists.Find(s.delegations, func(d *Delegation) bool { return d.Node == node })
	return d
}

// SameDelegations reports whether no delegation differs between two States.
func (s *State) SameDelegations(other *State) bool {
	return slices.Equal(s.delegations, other.delegations)
}

// MissesDelegated reports whether a node may lack queues that exist, and so must not route.
func (s *State) MissesDelegated(node NodeID) bool {
	return slices.ContainsFunc(s.delegations, func(d *Delegation) bool { return slices.Contains(d.Absent, node) })
}

// editDelegation returns a writable copy of a delegation that exists.
func (t *txn) editDelegation(node NodeID) *Delegation {
	i := slices.Index(t.delegations, t.Delegation(node))
	t.delegations, t.changed = slices.Clone(t.delegations), true
	t.delegations[i] = new(*t.delegations[i])
	return t.delegations[i]
}

func (t *txn) dropDelegation(node NodeID) {
	t.delegations, t.changed = lists.Filter(t.delegations, func(d *Delegation) bool { return d.Node != node }), true
}

// adjustDelegations follows a change of the layout. A node that loses its exclusive queues loses its
// delegation too. One that starts or comes back recalls the delegations whose changes it has missed.
func (t *txn) adjustDelegations(c LayoutChange, gone Scope) {
	if gone != 0 {
		t.dropDelegation(c.Node)
	}
	for _, d := range t.delegations {
		absent := slices.Contains(d.Absent, c.Node)
		if c.Event == NodeStarted || c.Event == NodeBack && absent {
			if d = t.editDelegation(d.Node); !absent {
				d.Absent = append(slices.Clone(d.Absent), c.Node)
			}
			d.Recalled = true
		}
	}
}

// Delegate gives a node a delegation, unless it has one, is down or has started again.
type Delegate struct{ Start }

func (d *Delegate) fields(c *codec.Coder) {
	codec.Ints(c, &d.Node)
	codec.Ints(c, &d.Incarnation)
}

func (d *Delegate) apply(t *txn) *refusal.Error {
	if err := t.Require(feature.Safekeeping, "a delegation"); err != nil {
		return err
	}
	if n, member := t.Layout.Node(d.Node); !member || n.Down || n.Incarnation != d.Incarnation || t.Delegation(d.Node) != nil {
		return nil
	}
	given := &Delegation{Node: d.Node, First: t.lastQueueID + 1}
	for _, n := range t.Layout.Nodes() {
		if !n.Running() {
			given.Absent = append(given.Absent, n.ID)
		}
	}
	t.lastQueueID += delegatedIDs
	t.delegations, t.changed, t.created = append(slices.Clone(t.delegations), given), true, true
	return nil
}

// Running reports whether the node has started, and has not been declared down since.
func (n *Node) Running() bool { return n.Incarnation > 0 && !n.Down }

// ReturnDelegation ends a delegation, and commits the queues that it still has. It is never refused.
type ReturnDelegation struct {
	node     NodeID
	first    wire.ID
	queues   []*Queue
	bindings []*Bind
}

// Return returns the command that ends a node's delegation, if it has one. The node must
// make no further change under it.
func (s *State) Return(node NodeID) *ReturnDelegation {
	r := &ReturnDelegation{node: node}
	if d := s.Delegation(node); d != nil {
		r.first = d.First
		r.queues, r.bindings = s.contents(d)
	}
	return r
}

func (r *ReturnDelegation) fields(c *codec.Coder) {
	codec.Ints(c, &r.node)
	codec.Ints(c, &r.first)
	codec.Pointers(c, &r.queues, func(q *Queue) { q.fields(c) })
	codec.Pointers(c, &r.bindings, func(b *Bind) { b.fields(c) })
}

func (r *ReturnDelegation) apply(t *txn) *refusal.Error {
	if d := t.Delegation(r.node); d == nil || d.First != r.first {
		return nil
	}
	t.dropDelegation(r.node)
	var queues []*Queue
	for _, decoded := range r.queues {
		if q := *decoded; t.resolveQueue(&q) == nil {
			queues = append(queues, &q)
		}
	}
	t.adopt(r.node, queues, r.bindings)
	return nil
}
