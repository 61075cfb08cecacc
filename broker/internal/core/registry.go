package core

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/refusal"
)

// registry holds this node's connected sessions.
type registry struct {
	// orphaned tells the reconciler that a closed session has left queues behind.
	orphaned atomic.Bool

	mu             sync.Mutex
	lastConnection uint64
	open           map[uint64]*Session
	toVHost        tally
	ofUser         tally
	channelsOfUser tally
	channels       int64
}

// tally counts by name, and forgets a name at zero.
type tally map[string]int64

func (t *tally) add(name string, n int64) {
	if *t == nil {
		*t = tally{}
	}
	if (*t)[name] += n; (*t)[name] == 0 {
		delete(*t, name)
	}
}

func (c *Core) register(s *Session) error {
	var remote usage
	if state := c.State(); s.gone(state) == "" {
		_, hostLimited := state.VHost(s.vhost).Limits[topology.MaxConnections]
		if _, userLimited := s.principal.Limit(state, topology.MaxConnections); hostLimited || userLimited {
			remote = c.usageElsewhere(s)
		}
	}
	r := &c.sessions
	r.mu.Lock()
	defer r.mu.Unlock()
	// Looked at under the lock, so that a revocation either shows here or finds s.
	state := c.State()
	if reason := s.gone(state); reason != "" {
		return refusal.Errorf(refusal.NotAllowed, "%s", reason)
	}
	if limit, limited := state.VHost(s.vhost).Limits[topology.MaxConnections]; limited && r.toVHost[s.vhost]+remote.toVHost >= limit {
		return refusal.Errorf(refusal.NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached", s.vhost, s.user, limit)
	}
	if limit, limited := s.principal.Limit(state, topology.MaxConnections); limited && r.ofUser[s.user]+remote.ofUser >= limit {
		return refusal.Errorf(refusal.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", s.user, limit)
	}
	if r.open == nil {
		r.open = map[uint64]*Session{}
	}
	r.lastConnection++
	s.owner = topology.Owner{Node: c.cluster.Self(), Boot: c.cluster.Incarnation(), Connection: r.lastConnection}
	r.open[s.owner.Connection] = s
	r.toVHost.add(s.vhost, 1)
	r.ofUser.add(s.user, 1)
	return nil
}

// remove reports whether s was connected.
func (r *registry) remove(s *Session) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[s.owner.Connection] != s {
		return false
	}
	delete(r.open, s.owner.Connection)
	r.toVHost.add(s.vhost, -1)
	r.ofUser.add(s.user, -1)
	r.channelsOfUser.add(s.user, -s.channels)
	r.channels -= s.channels
	s.channels = 0
	return true
}

func (r *registry) connected(connection uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.open[connection] != nil
}

// OpenChannel counts a channel, or refuses it if the user or the node has too many.
func (s *Session) OpenChannel() error {
	var remote usage
	limit, limited := s.principal.Limit(s.core.State(), topology.MaxChannels)
	if limited {
		remote = s.core.usageElsewhere(s)
	}
	r := &s.core.sessions
	r.mu.Lock()
	defer r.mu.Unlock()
	if limited && r.channelsOfUser[s.user]+remote.channelsOfUser >= limit {
		return refusal.Errorf(refusal.NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", s.user, limit)
	}
	if most := int64(s.core.settings.Quotas.Channels); most > 0 && r.channels >= most {
		return refusal.Errorf(refusal.NotAllowed, "number of channels opened on this node has reached the maximum allowed limit of (%d)", most)
	}
	if r.open[s.owner.Connection] == s {
		s.channels++
		r.channels++
		r.channelsOfUser.add(s.user, 1)
	}
	return nil
}

// CloseChannel undoes OpenChannel. Close does so for all that are still open.
func (s *Session) CloseChannel() {
	r := &s.core.sessions
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.channels > 0 {
		s.channels--
		r.channels--
		r.channelsOfUser.add(s.user, -1)
	}
}

// revokeSessions ends the connections whose principal is no longer valid, or whose virtual host is deleted.
func (c *Core) revokeSessions() {
	var handled uint64
	for {
		changed := c.cluster.Changed()
		if revocations := c.State().Revocations; revocations != handled {
			handled = revocations
			for _, revoke := range c.takeRevoked() {
				revoke()
			}
		}
		select {
		case <-changed:
		case <-c.life.Done():
			return
		}
	}
}

func (c *Core) takeRevoked() (calls []func()) {
	c.sessions.mu.Lock()
	defer c.sessions.mu.Unlock()
	state := c.State()
	for _, s := range c.sessions.open {
		if reason, revoked := s.gone(state), s.revoked; reason != "" && revoked != nil {
			s.revoked = nil
			calls = append(calls, func() { revoked(reason) })
		}
	}
	return calls
}

// usage is what counts against one user's and one virtual host's limits. Nodes ask
// each other for it only while such a limit is set:
//
//	question: version | user | vhost
//	answer:   version | connections to the vhost | of the user | channels of the user
type usage struct{ toVHost, ofUser, channelsOfUser int64 }

const (
	usageVersion = 1
	// usageTimeout is how long a client waits on a silent node, which then counts as idle.
	usageTimeout = time.Second
)

func (c *Core) usageElsewhere(s *Session) (total usage) {
	if c.mesh == nil {
		return total
	}
	ctx, cancel := context.WithTimeout(c.life, usageTimeout)
	defer cancel()
	question := codec.AppendBytes(codec.AppendBytes(codec.AppendUint(nil, usageVersion), s.user), s.vhost)
	peers := c.mesh.Peers()
	answers := make(chan usage, len(peers))
	for _, p := range peers {
		go func() { answers <- c.askUsage(ctx, p.Name, question) }()
	}
	for range peers {
		u := <-answers
		total = usage{total.toVHost + u.toVHost, total.ofUser + u.ofUser, total.channelsOfUser + u.channelsOfUser}
	}
	return total
}

func (c *Core) askUsage(ctx context.Context, node string, question []byte) usage {
	if node == c.mesh.Name() {
		return usage{}
	}
	answer, err := c.mesh.Call(ctx, node, peer.Calls, peer.ServiceCore, question)
	if err != nil {
		return usage{}
	}
	r := codec.NewReader(answer)
	r.Version("a count of connections", usageVersion)
	return usage{r.Int(), r.Int(), r.Int()}
}

func (c *Core) answerUsage(_ context.Context, _ string, question []byte) ([]byte, error) {
	in := codec.NewReader(question)
	in.Version("a request to count connections", usageVersion)
	user, vhost := in.Text(), in.Text()
	r := &c.sessions
	r.mu.Lock()
	defer r.mu.Unlock()
	answer := codec.AppendUint(nil, usageVersion)
	for _, n := range []int64{r.toVHost[vhost], r.ofUser[user], r.channelsOfUser[user]} {
		answer = codec.AppendInt(answer, n)
	}
	return answer, in.Err()
}
