package core

import (
	"context"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/wake"
)

// releaseTimeout is how long a closing connection waits for its exclusive queues
// to go. After that the reconciler deletes them.
const releaseTimeout = 5 * time.Second

// Connect returns the session of a connection, and enters its client in the registry. The
// client is closed if its principal stops being valid or its virtual host is deleted.
func (c *Core) Connect(p auth.Principal, vhost string, client clients.Client) (*Session, error) {
	if outage := c.cluster.Outage(); outage != "" {
		return nil, clients.Disconnect(outage)
	}
	s, err := c.RequestSession(p, vhost)
	if err != nil {
		return nil, err
	}
	s.consuming.outflow = outflow{account: budget.Account{Pool: c.pool(budget.Deliveries)}, turn: make(chan struct{}, 1), changed: wake.NewSignal()}
	s.consuming.pauses.changed = wake.NewSignal()
	s.life, s.end = context.WithCancel(context.Background())
	if s.connection, err = c.clients.Admit(c.life, client, clients.Login{Principal: p, VHost: vhost, Revoked: s.gone}); err != nil {
		return nil, err
	}
	// If the node closed its clients during the admission, it may have missed this one.
	if outage := c.cluster.Outage(); outage != "" {
		s.Close()
		return nil, clients.Disconnect(outage)
	}
	s.owner = topology.Owner{Node: c.cluster.Self(), Boot: c.cluster.Incarnation(), Connection: s.connection.ID}
	return s, nil
}

// OpenChannel counts a connection's channel, or refuses it if the user or the node has too many.
func (s *Session) OpenChannel() error { return s.connection.OpenChannel(s.core.life) }

// CloseChannel undoes OpenChannel.
func (s *Session) CloseChannel() { s.connection.CloseChannel() }

// Close ends a connection's session and deletes its exclusive queues.
func (s *Session) Close() {
	s.end()
	s.consuming.mu.Lock()
	s.consuming.outflow.close()
	s.consuming.mu.Unlock()
	s.connection.Leave(s.releaseQueues)
}

// CountSlowed counts the waits for the node's budget, for operators to see.
func (s *Session) CountSlowed(change int32) {
	if s.connection != nil {
		s.connection.CountSlowed(change)
	}
}

// acquire is Pool.Acquire on a client's behalf.
func (s *Session) acquire(ctx context.Context, pool *budget.Pool, bytes int64, beforeWaiting func()) error {
	if pool.TryAcquire(bytes) {
		return nil
	}
	beforeWaiting()
	s.CountSlowed(+1)
	defer s.CountSlowed(-1)
	return pool.Acquire(ctx, bytes)
}

func (s *Session) releaseQueues() {
	if !s.owning.Load() || len(s.core.State().OwnedBy(s.owner)) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(s.core.life, releaseTimeout)
	defer cancel()
	if _, err := s.core.propose(ctx, &topology.ReleaseOwner{Owner: s.owner}); err != nil {
		s.core.log.Warn("Exclusive queues will be deleted later", "user", s.user, "vhost", s.vhost, "error", err)
		s.core.orphaned.Store(true)
	}
}

// fail closes the session's client, if it has one.
func (s *Session) fail(why error) {
	if s.connection != nil {
		s.connection.Client().Close(why)
	}
}

// surviveBug is deferred wherever a shard or a timer calls in, so that a panic costs one client.
func (s *Session) surviveBug() {
	if panicked := recover(); panicked != nil {
		s.fail(clients.Bug(s.core.log.With("user", s.user, "vhost", s.vhost), panicked))
	}
}

// revokeSessions closes the clients whose principal is no longer valid, or whose virtual host is deleted.
func (c *Core) revokeSessions() {
	var handled uint64
	for {
		changed := c.cluster.Changed()
		if revocations := c.State().Revocations; revocations != handled {
			handled = revocations
			c.clients.CloseRevoked()
		}
		select {
		case <-changed:
		case <-c.life.Done():
			return
		}
	}
}
