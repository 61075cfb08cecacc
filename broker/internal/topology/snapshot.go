package topology

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/pmap"
	"github.com/warrenmq/warren/internal/refusal"
)

// Snapshot encodes the state. Equal states give equal bytes.
//
//	version | layout | state version | revocations | last queue id | seeded | users | globals | vhosts | queues | [delegations]
//	vhost: its fields | policies | permissions | topic permissions | parameters | exchanges | bindings
//
// Each plural is a list of records, each after a 1 byte, that ends with a 0 byte.
// Records name the policies that they follow, so restoring matches no pattern.
// The version is the feature level, so every member can read what any writes.
func (s *State) Snapshot() []byte {
	c := &codec.Coder{Out: s.Layout.Append(codec.AppendUint(nil, uint64(s.FeatureLevel())))}
	s.fields(c)
	writeAll(c, s.Users(), (*User).fields)
	writeAll(c, s.globalRecords, (*SetGlobal).fields)
	for _, v := range slices.SortedFunc(s.VHosts(), func(a, b *VHost) int { return cmp.Compare(a.Name, b.Name) }) {
		c.Out = codec.AppendBool(c.Out, true)
		v.fields(c)
		writeAll(c, slices.Values(slices.Concat(v.policies, v.operatorPolicies)), (*Policy).fields)
		writeAll(c, v.Permissions(), (*Permission).fields)
		writeAll(c, v.TopicPermissions(), (*TopicPermission).fields)
		writeAll(c, v.Parameters(), (*Parameter).fields)
		writeAll(c, v.Exchanges(), (*Exchange).fields)
		writeAll(c, v.Bindings(), bindingFields)
	}
	c.Out = codec.AppendBool(c.Out, false)
	writeAll(c, s.Queues(), (*Queue).fields)
	s.codeDelegations(c)
	return c.Out
}

func (s *State) fields(c *codec.Coder) {
	codec.Ints(c, &s.Version, &s.Revocations)
	codec.Ints(c, &s.lastQueueID)
	c.Bools(&s.Seeded)
}

func (s *State) codeDelegations(c *codec.Coder) {
	if s.FeatureLevel() >= feature.Safekeeping {
		codec.Pointers(c, &s.delegations, func(d *Delegation) { d.fields(c) })
	}
}

func (s *State) globalRecords(yield func(*SetGlobal) bool) {
	for name, value := range s.Globals() {
		if !yield(&SetGlobal{name, value}) {
			return
		}
	}
}

func writeAll[T any](c *codec.Coder, items iter.Seq[*T], fields func(*T, *codec.Coder)) {
	var records []string
	var one codec.Coder
	for item := range items {
		one.Out = codec.AppendBool(one.Out[:0], true)
		fields(item, &one)
		records = append(records, string(one.Out))
	}
	slices.Sort(records)
	for _, record := range records {
		c.Out = append(c.Out, record...)
	}
	c.Out = codec.AppendBool(c.Out, false)
}

func readAll[T any](c *codec.Coder, fields func(*T, *codec.Coder), add func(*T) *refusal.Error) {
	for c.In.Bool() {
		item := new(T)
		if fields(item, c); c.In.Err() != nil {
			return
		}
		if err := add(item); err != nil {
			c.In.Fail(fmt.Errorf("%w: %s", codec.ErrMalformed, err.Text))
		}
	}
}

// Restore decodes a snapshot, and keeps no reference to it.
func Restore(snapshot []byte) (*State, error) {
	c := codec.Decoder(snapshot)
	t := newTxn(State{})
	t.level = readLevel(&c.In, "the topology snapshot")
	t.Layout = ReadLayout(&c.In)
	t.fields(c)
	readAll(c, (*User).fields, func(u *User) *refusal.Error {
		t.users = t.users.Set(u.Name, u)
		return nil
	})
	readAll(c, (*SetGlobal).fields, func(g *SetGlobal) *refusal.Error { return g.apply(t) })
	readAll(c, (*VHost).fields, func(v *VHost) *refusal.Error {
		v.restoreContents(t.draft, c)
		t.vhosts = t.vhosts.Set(v.Name, v)
		return nil
	})
	readAll(c, (*Queue).fields, func(q *Queue) *refusal.Error {
		err := t.resolveQueue(q)
		if err == nil {
			t.putQueue(q)
		}
		return err
	})
	t.codeDelegations(c)
	c.Require(c.In.Len() == 0)
	if c.Failed() {
		return nil, fmt.Errorf("restoring the topology: %w", c.In.Err())
	}
	return new(t.State), nil
}

// resolveQueue gives a decoded queue what its fields only name.
func (t *txn) resolveQueue(q *Queue) *refusal.Error {
	v, err := t.needVHost(q.VHost)
	if err == nil {
		q.VHost, q.level, q.vhostBorn = v.Name, t.FeatureLevel(), v.Born
		q.follow(v.Policy(q.Policy, false), v.Policy(q.OperatorPolicy, true))
	}
	return err
}

func (v *VHost) restoreContents(d *pmap.Draft, c *codec.Coder) {
	readAll(c, (*Policy).fields, func(p *Policy) *refusal.Error {
		v.replacePolicy(p.Name, p.Operator, p)
		return p.compile()
	})
	readAll(c, (*Permission).fields, func(p *Permission) *refusal.Error {
		v.permissions = v.permissions.Set(p.User, p)
		return p.compile()
	})
	readAll(c, (*TopicPermission).fields, func(p *TopicPermission) *refusal.Error {
		v.topicPermissions = v.topicPermissions.Set(topicKey{p.User, p.Exchange}, p)
		return p.compile()
	})
	readAll(c, (*Parameter).fields, func(p *Parameter) *refusal.Error {
		v.parameters = v.parameters.Set(parameterKey{p.Component, p.Name}, p)
		return nil
	})
	readAll(c, (*Exchange).fields, func(x *Exchange) (err *refusal.Error) {
		x.VHost = v.Name
		x.Routes, err = exchange.New(x.Type, x.Arguments)
		v.exchanges = v.exchanges.Set(x.Name, x)
		return err
	})
	readAll(c, bindingFields, func(b *Binding) *refusal.Error {
		source := v.Exchange(b.Source)
		if source == nil {
			return NoExchange(v.Name, b.Source)
		}
		return v.bind(d, source, *b)
	})
}
