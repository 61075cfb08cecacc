package core

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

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

// releaseTimeout is how long a closing connection waits for its exclusive queues
// to go. After that the reconciler deletes them.
const releaseTimeout = 5 * time.Second

// Session is one user at work in one virtual host. Permissions are looked up at
// each use, so a change applies at once.
type Session struct {
	core *Core
	principal
	system bool // No permission or ownership is checked.

	// The rest is for a connection.
	owner    topology.Owner
	revoked  func(reason string)
	owning   atomic.Bool // It has tried to declare an exclusive queue.
	channels int64       // Guarded by the registry.
}

// principal tells a user and a virtual host from later ones of the same names.
type principal struct {
	user, vhost         string
	userBorn, vhostBorn uint64
}

// gone says what has been deleted, or "".
func (p principal) gone(state *topology.State) string {
	if v := state.VHost(p.vhost); v == nil || v.Born != p.vhostBorn {
		return "vhost '" + p.vhost + "' is deleted"
	}
	if u := state.User(p.user); u == nil || u.Born != p.userBorn {
		return "user '" + p.user + "' is deleted"
	}
	return ""
}

// Act returns a session for a single request. It is not counted against limits,
// cannot own a queue, and needs no Close.
func (c *Core) Act(user, vhost string) (*Session, error) {
	state := c.State()
	u, v := state.User(user), state.VHost(vhost)
	if v == nil {
		return nil, refusal.Errorf(refusal.NotAllowed, "vhost %s not found", vhost)
	}
	if u == nil || v.Permission(user) == nil {
		return nil, refusal.Errorf(refusal.NotAllowed, "access to vhost '%s' refused for user '%s'", vhost, user)
	}
	return &Session{core: c, principal: principal{user, vhost, u.Born, v.Born}}, nil
}

// System returns a session for the broker itself, or for the machine's operator.
func (c *Core) System(vhost string) *Session {
	return &Session{core: c, principal: principal{vhost: vhost}, system: true}
}

// Connect returns the session of a connection, within the connection limits. If
// its user or virtual host is deleted, revoked is called once; it must not block.
func (c *Core) Connect(user, vhost string, revoked func(reason string)) (*Session, error) {
	s, err := c.Act(user, vhost)
	if err != nil {
		return nil, err
	}
	s.revoked = revoked
	if err := c.register(s); err != nil {
		return nil, err
	}
	return s, nil
}

// Close ends a connection's session and deletes its exclusive queues.
func (s *Session) Close() {
	if !s.core.sessions.remove(s) || !s.owning.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(s.core.life, releaseTimeout)
	defer cancel()
	if len(s.core.State().OwnedBy(s.owner)) == 0 {
		return
	}
	if _, err := s.core.propose(ctx, &topology.ReleaseOwner{Owner: s.owner}); err != nil {
		s.core.log.Warn("Exclusive queues will be deleted later", "user", s.user, "vhost", s.vhost, "error", err)
		s.core.sessions.orphaned.Store(true)
	}
}

// User returns the user's name, which is empty for System.
func (s *Session) User() string { return s.user }

// VHost returns the virtual host's name.
func (s *Session) VHost() string { return s.vhost }

// MayImpersonate reports whether the user may publish under any user_id.
func (s *Session) MayImpersonate() bool {
	u := s.core.State().User(s.user)
	return s.system || u != nil && u.HasTag("impersonator")
}

// view is a session's virtual host at one moment.
type view struct {
	session    *Session
	state      *topology.State
	host       *topology.VHost
	permission *topology.Permission // Nil allows nothing.
}

func (s *Session) view() (view, error) { return s.viewOf(s.core.State()) }

func (s *Session) viewOf(state *topology.State) (view, error) {
	v := view{session: s, state: state, host: state.VHost(s.vhost)}
	if v.host == nil {
		return v, topology.NoVHost(s.vhost)
	}
	if !s.system && s.gone(state) == "" {
		v.permission = v.host.Permission(s.user)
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
	if s.system {
		return nil
	}
	for i := 0; i < len(anyOf) && v.permission != nil; i++ {
		if allowed, err := v.permission.Allows(anyOf[i], name); allowed {
			return nil
		} else if err != nil {
			s.logPattern(name, err)
		}
	}
	return refusal.Errorf(refusal.Forbidden, "%s access to %s refused for user '%s'", anyOf[0], describe(s.vhost, name), s.user)
}

func (v view) checkTopic(p *topology.TopicPermission, need Access, key string) error {
	allowed, err := p.Allows(need, key)
	if allowed {
		return nil
	}
	if err != nil {
		v.session.logPattern(key, err)
	}
	return refusal.Errorf(refusal.Forbidden, "%s access to topic '%s' in %s refused for user '%s'",
		need, key, topology.DescribeExchange(p.VHost, p.Exchange), p.User)
}

func (s *Session) logPattern(text string, err error) {
	s.core.log.Warn("Access refused because a permission's pattern failed", "user", s.user, "vhost", s.vhost, "text", strings.Clone(text), "error", err)
}

// cleanName strips CR and LF, as RabbitMQ does.
func cleanName(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, "\r", ""), "\n", "")
}
