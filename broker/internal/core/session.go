package core

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
)

// Access is a kind of permission.
type Access = topology.Access

// The kinds of permission.
const (
	Configure = topology.Configure
	Write     = topology.Write
	Read      = topology.Read
)

// Session is a principal at work in one virtual host. The principal is asked at each
// use, so a changed permission applies at once.
type Session struct {
	core      *Core
	principal auth.Principal
	user      string // The principal's name.
	vhost     string
	vhostBorn uint64 // Tells the virtual host from a later one of the same name.
	// system says that the session may use the exclusive queues of others, and follows
	// its virtual host's name rather than one incarnation of it.
	system bool

	staged    atomic.Int64 // Bytes in unfinished messages and transactions.
	consuming consuming

	// The rest is for a session that Connect returned.
	connection *clients.Connection
	life       context.Context
	end        context.CancelFunc
	owner      topology.Owner
	owning     atomic.Bool // It has tried to declare an exclusive queue.
}

// gone says why the session can no longer be used, or "".
func (s *Session) gone(state *topology.State) string {
	if v := state.VHost(s.vhost); v == nil || v.Born != s.vhostBorn {
		return "vhost '" + s.vhost + "' is deleted"
	}
	if err := s.principal.Valid(state); err != nil {
		return err.Error()
	}
	return ""
}

// RequestSession returns a session for a single request, such as one over HTTP. It is
// not counted against limits, cannot own a queue, and needs no Close.
func (c *Core) RequestSession(p auth.Principal, vhost string) (*Session, error) {
	state := c.State()
	v := state.VHost(vhost)
	if v == nil {
		return nil, refusal.Errorf(refusal.NotAllowed, "vhost %s not found", vhost)
	}
	if p.Permission(state, vhost) == nil {
		return nil, refusal.Errorf(refusal.NotAllowed, "access to vhost '%s' refused for user '%s'", vhost, p.Name())
	}
	return &Session{core: c, principal: p, user: p.Name(), vhost: vhost, vhostBorn: v.Born}, nil
}

// System returns a session for the broker itself, or for the machine's operator.
func (c *Core) System(vhost string) *Session {
	return &Session{core: c, principal: auth.System{}, vhost: vhost, system: true}
}

// view is a session's virtual host at one moment.
type view struct {
	session    *Session
	state      *topology.State
	host       *topology.VHost
	permission auth.Permission // Nil allows nothing.
}

func (s *Session) view() (view, error) { return s.viewOf(s.core.State()) }

func (s *Session) viewOf(state *topology.State) (view, error) {
	v := view{session: s, state: state, host: state.VHost(s.vhost)}
	if v.host == nil {
		return v, topology.NoVHost(s.vhost)
	}
	if s.system || s.gone(state) == "" {
		v.permission = s.principal.Permission(state, s.vhost)
	}
	return v, nil
}

// CheckQueue refuses unless the user has an access to the queue of that name.
func (s *Session) CheckQueue(name string, need Access) error {
	v, err := s.view()
	if err != nil {
		return err
	}
	return v.checkQueue(name, need)
}

// CheckExchange refuses unless the user has an access to the exchange of that name.
func (s *Session) CheckExchange(name string, need Access) error {
	v, err := s.view()
	if err != nil {
		return err
	}
	return v.checkExchange(name, need)
}

func (v view) checkQueue(name string, anyOf ...Access) error {
	return v.check(topology.DescribeQueue, name, anyOf)
}

func (v view) checkExchange(name string, anyOf ...Access) error {
	if name == "" {
		name = "amq.default"
	}
	return v.check(topology.DescribeExchange, name, anyOf)
}

func (v view) check(describe func(vhost, name string) string, name string, anyOf []Access) error {
	s := v.session
	for i := 0; i < len(anyOf) && v.permission != nil; i++ {
		if allowed, err := v.permission.Allows(anyOf[i], name); allowed {
			return nil
		} else if err != nil {
			s.logPattern(name, err)
		}
	}
	return refusal.Errorf(refusal.Forbidden, "%s access to %s refused for user '%s'", anyOf[0], describe(s.vhost, name), s.user)
}

func (v view) checkTopic(p auth.Permission, exchange string, need Access, key string) error {
	allowed, err := p.Allows(need, key)
	if allowed {
		return nil
	}
	if err != nil {
		v.session.logPattern(key, err)
	}
	return refusal.Errorf(refusal.Forbidden, "%s access to topic '%s' in %s refused for user '%s'",
		need, key, topology.DescribeExchange(v.host.Name, exchange), v.session.user)
}

func (s *Session) logPattern(text string, err error) {
	s.core.log.Warn("Access refused because a permission's pattern failed", "user", s.user, "vhost", s.vhost, "text", strings.Clone(text), "error", err)
}

// cleanName strips CR and LF, as RabbitMQ does.
func cleanName(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, "\r", ""), "\n", "")
}
