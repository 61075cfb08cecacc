package amqp091

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/settings"
)

// Lease says whether this node's copy of the topology is fit to route by.
type Lease interface {
	Current() bool
	// AwaitCurrent fails once the node is cut off from the cluster.
	AwaitCurrent(ctx context.Context) error
	Isolated() bool
}

// Options is what a Server needs from its node.
type Options struct {
	Core    *core.Core
	Logins  *auth.Logins
	Lease   Lease
	Streams *streams.Service
	// Mesh carries direct replies to other nodes. It is nil on a lone node.
	Mesh     *peer.Mesh
	Settings settings.Settings
}

// Server is one node's AMQP service.
type Server struct {
	core     *core.Core
	logins   *auth.Logins
	lease    Lease
	streams  *streams.Service
	settings settings.Settings
	log      *slog.Logger

	identity  atomic.Pointer[identity]
	buffers   buffers
	alarm     alarm
	replies   *replyTable
	exchanges exchangeTable
	running   sync.WaitGroup
	life      context.Context // Ends with Close.
	end       context.CancelFunc

	mu        sync.Mutex
	closed    bool
	listeners []net.Listener
	conns     map[*conn]struct{} // Those still in their handshake too.
	open      int
	history   history
}

// New returns a server that has no listener yet.
func New(o Options) *Server {
	s := &Server{core: o.Core, logins: o.Logins, lease: o.Lease, streams: o.Streams, settings: o.Settings, log: o.Settings.Logger, conns: map[*conn]struct{}{}}
	if s.settings.Protocol.FrameMax == 0 {
		s.settings.Protocol.FrameMax = settings.Default().Protocol.FrameMax
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.history.vhosts = map[string]*tally{}
	s.exchanges.init(o.Core)
	s.replies = newReplyTable(o.Mesh, s.log)
	s.core.SendRepliesBy(s.replies.send)
	return s
}

// Serve accepts connections from l in the background, until Close closes it.
func (s *Server) Serve(l net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = l.Close() // Nobody is left to tell.
		return
	}
	s.listeners = append(s.listeners, l)
	s.running.Go(func() { s.accept(l) })
}

func (s *Server) accept(l net.Listener) {
	const firstPause, longestPause = 5 * time.Millisecond, time.Second
	for pause := firstPause; ; {
		socket, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Most likely out of file descriptors, which passes as clients leave.
			s.log.Warn("cannot accept an AMQP connection", "address", l.Addr().String(), "error", err)
			time.Sleep(pause)
			pause = min(2*pause, longestPause)
		default:
			pause = firstPause
			s.adopt(newConn(s, socket))
		}
	}
}

func (s *Server) adopt(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		c.kill()
		return
	}
	s.conns[c] = struct{}{}
	s.running.Go(c.serve)
}

// admit counts a connection that has finished its handshake, which makes it visible.
func (s *Server) admit(c *conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if limit := s.settings.Protocol.MaxConnections; limit > 0 && s.open >= limit {
		return amqp.Errorf(amqp.NotAllowed, "connection refused: node connection limit (%d) is reached", limit)
	}
	c.admitted = true
	s.open++
	s.history.connectionsOpened++
	return nil
}

// retire takes a connection out of the listings, and keeps its counts.
func (s *Server) retire(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.admitted {
		c.admitted = false
		s.open--
		s.history.add(c)
	}
}

func (s *Server) forget(c *conn) {
	s.retire(c)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

// Close stops listening and closes every connection with 320. What consumers
// hold is requeued without counting as a failed delivery.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	listeners, conns := s.listeners, slices.Collect(maps.Keys(s.conns))
	s.listeners = nil
	s.mu.Unlock()
	for _, l := range listeners {
		_ = l.Close() // A listener holds nothing that could be lost.
	}
	for _, c := range conns {
		c.abort(forced("broker forced connection closure with reason 'shutdown'"))
	}
	s.end()
	s.running.Wait()
}

// CloseConnections closes the connections that match with 320, or all if match
// is nil. It returns their number once they have let go of what they held.
func (s *Server) CloseConnections(reason string, match func(ConnectionInfo) bool) int {
	var closing []*conn
	for _, c := range s.admittedConns() {
		if match == nil || match(c.describe()) {
			c.abort(forced(reason))
			closing = append(closing, c)
		}
	}
	for _, c := range closing {
		<-c.released
	}
	return len(closing)
}

func (s *Server) admittedConns() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	conns := make([]*conn, 0, s.open)
	for c := range s.conns {
		if c.admitted {
			conns = append(conns, c)
		}
	}
	return conns
}

func forced(reason string) *amqp.Error { return &amqp.Error{Code: amqp.ConnectionForced, Text: reason} }
