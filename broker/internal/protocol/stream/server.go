// Package stream speaks RabbitMQ's stream protocol.
//
// Invariants: a publishing id is confirmed only once its chunk is committed; no
// chunk follows the frame that ended its subscription; and what a connection holds
// in memory is bounded, whether or not its client reads.
//
// One goroutine per connection reads and handles frames in order, and one per
// subscription writes chunks. They share what conn.mu guards with the callbacks of
// the shard links, which only ever append to the connection's output.
package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue"
)

// Options is what a Server needs from its node.
type Options struct {
	Core     *core.Core
	Logins   *auth.Logins
	Cluster  *cluster.Cluster
	Settings *settings.Settings
}

// Server is one node's stream service.
type Server struct {
	Options
	log       *slog.Logger
	listeners []settings.Listener
	end       context.CancelFunc
	running   sync.WaitGroup
	// alarm is nil, or closed when publishers may go on.
	alarm atomic.Pointer[chan struct{}]

	// Connections borrow these while they are busy, so idle ones hold little.
	readBuffers pool[[largeReadSize]byte]
	builders    pool[queue.ChunkBuilder]
	framers     pool[framer]

	mu      sync.Mutex
	closed  bool
	conns   map[*conn]bool // True once it has finished its handshake.
	open    int
	history totals
}

type pool[T any] struct{ free sync.Pool }

func (p *pool[T]) get() *T {
	if item, ok := p.free.Get().(*T); ok {
		return item
	}
	return new(T)
}

func (p *pool[T]) put(item *T) { p.free.Put(item) }

// New returns a server that has no listener yet.
func New(o Options) *Server {
	return &Server{Options: o, log: o.Settings.Logger, conns: map[*conn]bool{}, end: func() {}}
}

// Serve accepts connections in the background, until Close closes the listeners.
// Call it once, even with none, since other nodes ask what this one offers.
func (s *Server) Serve(listeners []settings.Listener) {
	ctx, end := context.WithCancel(context.Background())
	s.listeners, s.end = listeners, end
	s.Core.AdvertiseStreams(s.advertisedToPeers)
	if len(listeners) > 0 {
		known := s.Cluster.State()
		s.running.Go(func() { s.watchDeletions(ctx, known) })
	}
	for _, l := range listeners {
		limitSegments(l.Listener)
		s.running.Go(func() { s.accept(l) })
	}
}

func (s *Server) accept(l settings.Listener) {
	const firstPause, longestPause = 5 * time.Millisecond, time.Second
	for pause := firstPause; ; {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			s.log.Warn("Cannot accept a stream connection", "address", l.Addr().String(), "error", err)
			time.Sleep(pause)
			pause = min(2*pause, longestPause)
			continue
		}
		pause = firstPause
		s.mu.Lock()
		if s.closed {
			_ = socket.Close() // Nothing has been said on it.
		} else {
			c := newConn(s, socket, l.Secure)
			s.conns[c] = false
			s.running.Go(c.serve)
		}
		s.mu.Unlock()
	}
}

// admit counts a connection that has finished its handshake, which makes it visible.
func (s *Server) admit(c *conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if outage := s.Cluster.Outage(); outage != "" {
		return errors.New(outage)
	}
	if limit := s.Settings.Protocol.MaxConnections; limit > 0 && s.open >= limit {
		return fmt.Errorf("the node's connection limit (%d) is reached", limit)
	}
	s.conns[c] = true
	s.open++
	s.history.opened++
	return nil
}

// retire takes a connection out of the listings, and keeps its counts.
func (s *Server) retire(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns[c] {
		s.open--
		s.history.closed++
		c.addTo(&s.history)
	}
	delete(s.conns, c)
}

func (s *Server) admitted() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.conns)), func(c *conn) bool { return !s.conns[c] })
}

// watchDeletions tells clients of each stream that is deleted, through any node.
func (s *Server) watchDeletions(ctx context.Context, known *topology.State) {
	for ctx.Err() == nil {
		changed, state := s.Cluster.Changed(), s.Cluster.State()
		deleted := false
		state.QueueChanges(known, func(old, now *topology.Queue) {
			deleted = deleted || now == nil && old.Type == topology.Stream
		})
		if known = state; deleted {
			for _, c := range s.admitted() {
				c.dropDeletedStreams()
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// SetBlocked stops reading from each connection at its next publish. An empty
// reason lets them go on. The protocol has no way to tell them either.
func (s *Server) SetBlocked(reason string) {
	var next *chan struct{}
	if reason != "" {
		next = new(make(chan struct{}))
	}
	if previous := s.alarm.Swap(next); previous != nil {
		close(*previous)
	}
}

// CloseConnections closes the connections that match, or all if match is nil. It
// returns their number once they have let go of what they held.
func (s *Server) CloseConnections(reason string, match func(admin.Connection) bool) int {
	conns := slices.DeleteFunc(s.admitted(), func(c *conn) bool { return match != nil && !match(c.describe()) })
	for _, c := range conns {
		c.abort(&closeError{streamwire.CodeOK, reason})
	}
	for _, c := range conns {
		<-c.released
	}
	return len(conns)
}

// Close stops listening and closes every connection.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	conns := slices.Collect(maps.Keys(s.conns))
	s.mu.Unlock()
	for _, l := range s.listeners {
		_ = l.Close() // A listener holds nothing that could be lost.
	}
	for _, c := range conns {
		c.abort(&closeError{streamwire.CodeOK, "the broker is shutting down"})
	}
	s.end()
	s.running.Wait()
}
