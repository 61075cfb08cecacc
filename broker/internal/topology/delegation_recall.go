package topology

import (
	"slices"

	"github.com/warrenmq/warren/internal/refusal"
)

// delegatedAtMost is all that delegations can add to the count of queues or bindings.
const delegatedAtMost = MaxNodes * maxUncommitted

const awaitsRecall = "the change waits for a node to commit its exclusive queues"

// RecallFor comes before Apply for each batch of the log. If delegations are in the batch's way,
// it recalls them and refuses. The batch is to be proposed again once they have ended.
func (s *State) RecallFor(commands []Command) (*State, Result) {
	if len(s.delegations) == 0 {
		return s, Result{}
	}
	all := slices.ContainsFunc(commands, func(c Command) bool { return !s.independent(c, len(commands)) })
	t, result := txn{State: *s}, Result{}
	for _, d := range s.delegations {
		if !all && !s.Touches(d, commands) {
			continue
		}
		if result.Err = refusal.Errorf(refusal.Unavailable, awaitsRecall); !d.Recalled {
			t.editDelegation(d.Node).Recalled = true
		}
	}
	if !t.changed {
		return s, result
	}
	t.Version++
	return new(t.State), result
}

// AwaitsRecall reports whether the refusal came from RecallFor.
func (r Result) AwaitsRecall() bool { return r.Err != nil && r.Err.Text == awaitsRecall }

// Recalling reports whether a delegation has been recalled, and has not ended yet.
func (s *State) Recalling() bool {
	return slices.ContainsFunc(s.delegations, func(d *Delegation) bool { return d.Recalled })
}

// independent reports whether a command, in a batch of the given length, can be applied without
// knowing the uncommitted queues. For one that names a queue, Touches decides as well. A command
// that is not listed here recalls every delegation.
func (s *State) independent(command Command, length int) bool {
	switch c := command.(type) {
	case *DeclareQueue:
		return (c.ServerNamed || !Reserved(c.Name)) && s.queuesFarFromLimit(length)
	case *Bind:
		v := s.VHost(c.VHost)
		return v == nil || v.knows(&c.Binding) && v.bindingsFarFromLimit(length)
	case *Unbind:
		v := s.VHost(c.VHost)
		return v == nil || v.knows(&c.Binding)
	case *DeleteExchange:
		v := s.VHost(c.VHost)
		return v == nil || !v.Exchange(c.Name).takesDelegated()
	case *DeleteQueue, *PauseQueue, *ReleaseOwner: // Touches decides.
		return true
	case *ChangeLayout, *Delegate, *ReturnDelegation, *ClaimName: // They see to delegations themselves.
		return true
	case *Recover: // It ends them all.
		return true
	case *Seed, *PutVHost, *ProtectVHost, *DeclareExchange, *SetGlobal, *ClearGlobal, *PutUser, *DeleteUser, *SetUserLimit,
		*SetPermission, *ClearPermission, *SetTopicPermission, *ClearTopicPermission:
		return true
	}
	return false
}

// knows reports false if the binding may lead to a server-named queue that is yet to be committed.
func (v *VHost) knows(b *Binding) bool {
	return b.Destination.Exchange || !Reserved(b.Destination.Name) || v.Queue(b.Destination.Name) != nil
}

// takesDelegated reports whether the exchange exists and may have uncommitted bindings. An
// auto-delete one may not, since they would decide when it goes.
func (x *Exchange) takesDelegated() bool { return x != nil && !x.AutoDelete }

func (s *State) queuesFarFromLimit(more int) bool {
	return s.queues.Len()+more+delegatedAtMost <= maxQueues
}

func (v *VHost) bindingsFarFromLimit(more int) bool {
	return v.bindingCount+more+delegatedAtMost <= maxBindings
}

// Touches reports whether a batch uses an id or a claimed name of the delegation, or one of its
// queues that this State has.
func (s *State) Touches(d *Delegation, commands []Command) bool {
	covers := func(q *Queue) bool { return q != nil && d.covers(q.ID) }
	binds := func(b *Bind) bool {
		return covers(s.boundQueue(b)) || !b.Destination.Exchange && d.hasClaimed(b.VHost, b.Destination.Name)
	}
	return slices.ContainsFunc(commands, func(command Command) bool {
		switch c := command.(type) {
		case *DeclareQueue:
			return d.hasClaimed(c.VHost, c.Name)
		case *DeleteQueue:
			return d.covers(c.ID)
		case *PauseQueue:
			return d.covers(c.ID)
		case *Bind:
			return binds(c)
		case *Unbind:
			return binds((*Bind)(c))
		case *ReleaseOwner:
			return c.Owner.Node == d.Node && slices.ContainsFunc(s.OwnedBy(c.Owner), covers)
		}
		return false
	})
}

// boundQueue returns the queue that a binding leads to, or nil.
func (s *State) boundQueue(b *Bind) *Queue {
	if v := s.VHost(b.VHost); v != nil && !b.Destination.Exchange {
		return v.Queue(b.Destination.Name)
	}
	return nil
}
