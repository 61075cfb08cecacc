package topology

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

const delegatedVersion = 1

// uncommitted is what has been done under a delegation. It is zero in the log's own State.
type uncommitted struct {
	// Declared counts the queues, deleted ones included.
	Declared int
	changes  uint64
	queues   set[wire.ID]
	bindings int
}

// Full reports whether the delegation can take no further queue or binding.
func (u *uncommitted) Full() bool { return u.Declared == delegatedIDs || u.size() >= maxUncommitted }

func (u *uncommitted) size() int { return u.queues.Len() + u.bindings }

// Delegated reports whether a queue's id belongs to a delegation.
func (s *State) Delegated(id wire.ID) bool {
	return slices.ContainsFunc(s.delegations, func(d *Delegation) bool { return d.covers(id) })
}

// awaitsDeclare reports whether a delegation may still give a queue this id.
func (s *State) awaitsDeclare(id wire.ID) bool {
	return slices.ContainsFunc(s.delegations, func(d *Delegation) bool { return d.covers(id) && id >= d.First+wire.ID(d.Declared) })
}

// DelegatedChange is one change under a delegation. Its node sends the others messages of them:
//
//	version | ( node | first id | number | state version | declares | [queue] | length | batch )*
type DelegatedChange struct {
	// Version is that of the State in which it was made. A node whose log is behind that must wait.
	Version uint64

	node   NodeID
	first  wire.ID
	number uint64
	// declared has its policies already, so that no other node has to match patterns.
	declared *Queue
	commands []Command // Each is a Bind, an Unbind or a DeleteQueue.
}

func (d *DelegatedChange) fields(c *codec.Coder) {
	codec.Ints(c, &d.node)
	codec.Ints(c, &d.first)
	codec.Ints(c, &d.number, &d.Version)
	if !c.Present(d.declared != nil) {
		return
	}
	if c.Reading() {
		d.declared = new(Queue)
	}
	d.declared.fields(c)
}

// AppendDelegated adds a change to a message, which is nil at first.
func AppendDelegated(message []byte, d *DelegatedChange) []byte {
	if message == nil {
		message = codec.AppendUint(make([]byte, 0, 512), delegatedVersion)
	}
	c := codec.Coder{Out: message}
	d.fields(&c)
	return codec.AppendBytes(c.Out, Encode(d.commands...))
}

// DecodeDelegated returns the changes in a message, of which there is at least one.
func DecodeDelegated(message []byte) (changes []*DelegatedChange, err error) {
	c := codec.Decoder(message)
	c.In.Version("a change to exclusive queues", delegatedVersion)
	for more := true; more; more = c.In.Len() > 0 {
		d := new(DelegatedChange)
		d.fields(c)
		if d.commands, err = Decode(c.In.Bytes()); c.Failed() || err != nil {
			return nil, cmp.Or(c.In.Err(), err)
		}
		changes = append(changes, d)
	}
	return changes, nil
}

// Delegable reports whether a batch is a declare that a delegation can take, once it has the name.
// The queues of a virtual host that has a limit on them must be counted in one place, the log.
func (s *State) Delegable(commands []Command) bool {
	if len(commands) != 1 {
		return false
	}
	d, declares := commands[0].(*DeclareQueue)
	if !declares || d.ServerNamed != Reserved(d.Name) || d.Owner == (Owner{}) || s.VHost(d.VHost) == nil {
		return false
	}
	_, limited := s.VHost(d.VHost).Limits[MaxQueues]
	return !limited && fewArguments(d.Arguments) && s.queuesFarFromLimit(1)
}

func fewArguments(arguments amqp.Table) bool {
	return len(arguments) == 0 || len(arguments.Append(nil)) <= maxUncommittedArguments
}

// Delegate returns a batch as the delegation's next change, or nil if it needs the log. The
// change must not be applied to a delegation that is Full.
func (s *State) Delegate(d *Delegation, commands []Command) *DelegatedChange {
	change := &DelegatedChange{Version: s.Version, node: d.Node, first: d.First, number: d.changes + 1}
	if s.Delegable(commands) {
		declare := commands[0].(*DeclareQueue)
		if !declare.ServerNamed && !d.hasClaimed(declare.VHost, declare.Name) {
			return nil
		}
		q, _ := declare.newQueue(&txn{State: *s})
		if q == nil || q.Owner.Node != d.Node {
			return nil
		}
		q.ID, q.ConfigVersion, q.Shard, q.Home = d.First+wire.ID(d.Declared), 1, LocalShard(d.Node), d.Node
		change.declared = q
		return change
	}
	if !s.Touches(d, commands) {
		return nil
	}
	for _, command := range commands {
		switch c := command.(type) {
		case *Bind:
			v := s.VHost(c.VHost)
			if len(commands) > 1 || !v.Exchange(c.Source).takesDelegated() || !fewArguments(c.Arguments) || !v.bindingsFarFromLimit(1) {
				return nil
			}
			change.commands = commands
		case *Unbind:
			if len(commands) > 1 || !fewArguments(c.Arguments) {
				return nil
			}
			change.commands = commands
		case *DeleteQueue:
			if !d.covers(c.ID) {
				return nil
			}
			change.commands = append(change.commands, c)
		case *ReleaseOwner:
			for _, q := range s.OwnedBy(c.Owner) {
				if !d.covers(q.ID) {
					return nil
				}
				change.commands = append(change.commands, &DeleteQueue{ID: q.ID})
			}
		default:
			return nil
		}
	}
	return change
}

// ApplyDelegated is Apply for changes that are not in the log. It refuses one whose delegation
// has ended, or that does not follow the last. The Version stays that of the log.
func (s *State) ApplyDelegated(changes ...*DelegatedChange) (*State, Result) {
	t := newTxn(*s)
	for _, change := range changes {
		if err := change.apply(t); err != nil {
			return s, Result{Err: err}
		}
	}
	return new(t.State), Result{Created: t.created}
}

func (d *DelegatedChange) apply(t *txn) *refusal.Error {
	given := t.Delegation(d.node)
	if given == nil || given.First != d.first || given.changes+1 != d.number {
		return refusal.Errorf(refusal.Unavailable, "a change to the exclusive queues of node %d is out of turn", d.node)
	}
	given = t.editDelegation(d.node)
	given.changes++
	if d.declared != nil {
		q := *d.declared
		if err := t.resolveQueue(&q); err != nil {
			return err
		}
		t.adopt(d.node, []*Queue{&q}, nil)
		given.Declared++
		given.queues, t.created = given.queues.SetIn(t.draft, q.ID, struct{}{}), true
	}
	for _, command := range d.commands {
		if err := t.applyUncommitted(given, command); err != nil {
			return err
		}
	}
	return nil
}

// applyUncommitted applies a command, and updates the delegation's set of queues and count of bindings.
func (t *txn) applyUncommitted(d *Delegation, command Command) *refusal.Error {
	var q *Queue
	switch c := command.(type) {
	case *Bind:
		q = t.boundQueue(c)
	case *Unbind:
		q = t.boundQueue((*Bind)(c))
	case *DeleteQueue:
		q, d.queues = t.QueueByID(c.ID), d.queues.Delete(c.ID)
	}
	if q == nil {
		return command.apply(t) // Without its queue a Bind is refused, and the others change nothing.
	}
	before := t.VHost(q.VHost).bindingCount
	err := command.apply(t)
	d.bindings += t.VHost(q.VHost).bindingCount - before
	return err
}

// Rebase returns onto, a later State of the log, with the uncommitted queues and bindings of s added.
// It leaves out those whose delegation has ended.
func (s *State) Rebase(onto *State) *State {
	var t *txn
	for _, old := range s.delegations {
		if d := onto.Delegation(old.Node); old.changes == 0 || d == nil || d.First != old.First {
			continue
		}
		if t == nil {
			t = newTxn(*onto)
		}
		t.editDelegation(old.Node).uncommitted = old.uncommitted
		queues, bindings := s.contents(old)
		t.adopt(old.Node, queues, bindings)
	}
	if t == nil {
		return onto
	}
	return new(t.State)
}

func (s *State) contents(d *Delegation) (queues []*Queue, bindings []*Bind) {
	for id := range d.queues.All() {
		q := s.QueueByID(id)
		queues = append(queues, q)
		for b := range s.VHost(q.VHost).BindingsTo(exchange.Destination{Name: q.Name}) {
			bindings = append(bindings, &Bind{VHost: q.VHost, Binding: *b})
		}
	}
	return queues, bindings
}

// adopt adds the queues and bindings of a node's delegation.
func (t *txn) adopt(node NodeID, queues []*Queue, bindings []*Bind) {
	layout := t.Layout.draft()
	if n, member := layout.Node(node); member {
		n.ClassicQueues += len(queues)
	}
	t.Layout = *layout
	for _, q := range queues {
		t.putQueue(q)
	}
	for _, b := range bindings {
		_ = b.apply(t) // It was accepted once, and RecallFor has let nothing change that could refuse it.
	}
}
