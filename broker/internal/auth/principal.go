package auth

import (
	"errors"

	"github.com/warrenmq/warren/broker/internal/topology"
)

// Principal is who has logged in, and what they may do. It need not be a stored user.
//
// Each question is asked about one state of the topology, so that the answers for
// one request agree with each other. Callers may remember an answer until the
// topology changes. A Principal is safe for concurrent use, and never blocks.
type Principal interface {
	Name() string
	// Valid returns nil, or why the login no longer holds, in words fit for the client.
	Valid(state *topology.State) error
	HasTag(state *topology.State, tag string) bool
	// Limit returns the value of topology.MaxConnections or topology.MaxChannels, if it is set.
	Limit(state *topology.State, name string) (limit int64, limited bool)
	// Permission returns which queues and exchanges of a virtual host may be used.
	// Nil means no access to the virtual host.
	Permission(state *topology.State, vhost string) Permission
	// TopicPermission returns which routing keys may be used on a topic exchange.
	// Nil means all of them.
	TopicPermission(state *topology.State, vhost, exchange string) Permission
}

// Permission is a rule about names or routing keys. Its values must be comparable,
// and equal values must give equal answers, because publishers remember the answers
// until they are handed a different one.
type Permission interface {
	Allows(access topology.Access, name string) (bool, error)
}

// StoredUser returns the principal of the user who has that name in state, for a
// caller that already knows who is asking. Without such a user, it is never valid.
func StoredUser(state *topology.State, name string) Principal {
	if u := state.User(name); u != nil {
		return &storedUser{name: name, born: u.Born, existed: true}
	}
	return &storedUser{name: name}
}

// storedUser looks its user up at each question, so that a change applies at once.
type storedUser struct {
	name    string
	born    uint64 // Tells the user from a later one of the same name.
	existed bool
}

func (p *storedUser) in(state *topology.State) *topology.User {
	if u := state.User(p.name); p.existed && u != nil && u.Born == p.born {
		return u
	}
	return nil
}

func (p *storedUser) Name() string { return p.name }

func (p *storedUser) Valid(state *topology.State) error {
	if p.in(state) == nil {
		return errors.New("user '" + p.name + "' is deleted")
	}
	return nil
}

func (p *storedUser) HasTag(state *topology.State, tag string) bool {
	u := p.in(state)
	return u != nil && u.HasTag(tag)
}

func (p *storedUser) Limit(state *topology.State, name string) (limit int64, limited bool) {
	if u := p.in(state); u != nil {
		limit, limited = u.Limits[name]
	}
	return limit, limited
}

func (p *storedUser) Permission(state *topology.State, vhost string) Permission {
	if v := state.VHost(vhost); v != nil && p.in(state) != nil {
		if permission := v.Permission(p.name); permission != nil {
			return permission
		}
	}
	return nil
}

func (p *storedUser) TopicPermission(state *topology.State, vhost, exchange string) Permission {
	if v := state.VHost(vhost); v != nil {
		if permission := v.TopicPermission(p.name, exchange); permission != nil {
			return permission
		}
	}
	return nil
}

// System is the broker itself, or the operator of its machine. It has no name, and
// may do everything.
type System struct{}

func (System) Name() string                                               { return "" }
func (System) Valid(*topology.State) error                                { return nil }
func (System) HasTag(*topology.State, string) bool                        { return true }
func (System) Limit(*topology.State, string) (int64, bool)                { return 0, false }
func (System) Permission(*topology.State, string) Permission              { return everything{} }
func (System) TopicPermission(*topology.State, string, string) Permission { return nil }

type everything struct{}

func (everything) Allows(topology.Access, string) (bool, error) { return true, nil }
