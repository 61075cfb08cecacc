package definitions

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// A policy acts at once on the messages that a queue already holds. This file keeps a
// migration or a restore from removing messages with a policy that was meant for others.

// Holdings counts a queue's messages, and their bytes.
type Holdings func(*topology.Queue) (messages, bytes int64, err error)

// SpareMessages keeps the cluster's own version of a policy where the file's is stricter
// on a queue that holds messages. It refuses a new policy that would remove some.
func (p *Plan) SpareMessages(state *topology.State, holdings Holdings) error {
	after, _ := state.Apply(p.Commands...) // Prepare has checked them.
	for q := range state.Queues() {
		changed := after.QueueByID(q.ID)
		was, is := q.Config(), changed.Config()
		if !stricter(was, is) {
			continue
		}
		messages, bytes, err := holdings(q)
		if err != nil {
			return err
		} else if messages == 0 {
			continue
		}
		if p.keepOwnPolicy(state, q, changed) {
			return p.SpareMessages(state, holdings) // Other queues may follow other policies now.
		}
		overfull := is.MaxLength.Set && messages > is.MaxLength.Value || is.MaxLengthBytes.Set && bytes > is.MaxLengthBytes.Value
		if endsSooner(was, is) || overfull && is.Overflow == wire.DropHead {
			return Problems{fmt.Sprintf("the source's %s could remove some of the %d messages that %s already holds here; "+
				"consume them first, or set a policy of that name here yourself", policiesOf(changed), messages, q)}
		}
	}
	return nil
}

// keepOwnPolicy leaves out one command that replaces a policy and so changes the queue.
func (p *Plan) keepOwnPolicy(state *topology.State, q, changed *topology.Queue) bool {
	for i, c := range p.Commands {
		set, ok := c.(*topology.SetPolicy)
		if !ok || set.VHost != q.VHost || state.VHost(q.VHost).Policy(set.Name, set.Operator) == nil ||
			!slices.Contains([]string{q.Policy, q.OperatorPolicy, changed.Policy, changed.OperatorPolicy}, set.Name) {
			continue
		}
		rest := slices.Delete(slices.Clone(p.Commands), i, i+1)
		if without, _ := state.Apply(rest...); stricter(without.QueueByID(q.ID).Config(), changed.Config()) {
			p.note("the policy '%s' stays as it is, because the source's is stricter and %s holds messages", set.Name, q)
			p.Commands, p.sources = rest, slices.Delete(p.sources, i, i+1)
			return true
		}
	}
	return false
}

// CheckOwnPolicies refuses a restore if a policy that the file does not have would be
// stricter on one of its queues than what the queue had before.
func (p *Plan) CheckOwnPolicies(state *topology.State) error {
	var clearing []topology.Command
	for v := range state.VHosts() {
		for _, policy := range slices.Concat(v.Policies(false), v.Policies(true)) {
			clearing = append(clearing, &topology.ClearPolicy{VHost: policy.VHost, Name: policy.Name, Operator: policy.Operator})
		}
	}
	if len(clearing) == 0 {
		return nil
	}
	before, _ := state.Apply(append(clearing, p.Commands...)...)
	after, _ := state.Apply(p.Commands...)
	for q := range after.Queues() {
		if was := before.QueueByID(q.ID); was != nil && stricter(was.Config(), q.Config()) {
			return Problems{fmt.Sprintf("with this broker's own policies, the %s could remove messages of %s; delete those that the backup does not have", policiesOf(q), q)}
		}
	}
	return nil
}

func policiesOf(q *topology.Queue) string {
	switch {
	case q.OperatorPolicy == "":
		return fmt.Sprintf("policy '%s'", q.Policy)
	case q.Policy == "":
		return fmt.Sprintf("operator policy '%s'", q.OperatorPolicy)
	}
	return fmt.Sprintf("policy '%s' or operator policy '%s'", q.Policy, q.OperatorPolicy)
}

// stricter reports whether a queue would keep fewer messages than it did.
func stricter(was, is wire.Config) bool {
	return endsSooner(was, is) || lower(was.MaxLength, is.MaxLength) || lower(was.MaxLengthBytes, is.MaxLengthBytes) ||
		is.HasLengthLimit() && was.Overflow != wire.DropHead && is.Overflow == wire.DropHead
}

// endsSooner reports whether messages could be gone earlier, however few they are.
func endsSooner(was, is wire.Config) bool {
	ifSet := func(millis int64) message.Limit { return message.Limit{Value: millis, Set: millis > 0} }
	return lower(was.MessageTTL, is.MessageTTL) || lower(ifSet(was.Expires), ifSet(is.Expires)) ||
		lower(ifSet(was.MaxAge), ifSet(is.MaxAge)) || was.DeadLetter && !is.DeadLetter
}

func lower(was, is message.Limit) bool { return is.Set && (!was.Set || is.Value < was.Value) }
