// Package stream speaks RabbitMQ's stream protocol.
//
// Invariants: a publishing id is confirmed only once its chunk is committed; no
// chunk follows the frame that ended its subscription; and what a connection holds
// in memory is bounded, whether or not its client reads.
//
// One goroutine per connection reads and handles frames in order, and one per
// subscription writes chunks. They share what conn.mu guards with the callbacks of
// the core, which only ever append to the connection's output.
package stream

import (
	"context"
	"sync"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/queue/message"
)

// Options is what a Server needs from its node.
type Options struct {
	Core     *core.Core
	Logins   *auth.Logins
	Clients  *clients.Registry
	Acceptor *clients.Acceptor
	Settings *settings.Settings
}

// Server is what one node's stream connections share.
type Server struct {
	Options
	listeners []settings.Listener

	connections, reads *budget.Pool

	// Connections borrow these while they are busy, so idle ones hold little.
	readBuffers pool[[largeReadSize]byte]
	builders    pool[message.ChunkBuilder]
	framers     pool[framer]
}

type pool[T any] struct{ free sync.Pool }

func (p *pool[T]) get() *T {
	if item, ok := p.free.Get().(*T); ok {
		return item
	}
	return new(T)
}

func (p *pool[T]) put(item *T) { p.free.Put(item) }

// Serve accepts connections in the background, until the acceptor closes. Call it even
// without listeners, since other nodes ask what this one offers.
func Serve(o Options, listeners []settings.Listener) {
	s := &Server{Options: o, listeners: listeners}
	s.connections, s.reads = o.Settings.Budget.Pool(budget.Connections), o.Settings.Budget.Pool(budget.StreamReads)
	s.Core.AdvertiseStreams(s.advertisedToPeers)
	if len(listeners) > 0 {
		known := s.Core.State()
		s.Acceptor.Go(func() { s.watchDeletions(s.Acceptor.Life(), known) })
	}
	for _, l := range listeners {
		limitSegments(l.Listener)
		s.Acceptor.Accept(l, s.open)
	}
}

// watchDeletions tells clients of each stream that is deleted, through any node.
func (s *Server) watchDeletions(ctx context.Context, known *topology.State) {
	for ctx.Err() == nil {
		changed, state := s.Core.Changed(), s.Core.State()
		deleted := false
		state.QueueChanges(known, func(old, now *topology.Queue) {
			deleted = deleted || now == nil && old.Type == topology.Stream
		})
		if known = state; deleted {
			for _, connection := range s.Clients.Connections() {
				if c, ok := connection.Client().(*conn); ok {
					c.dropDeletedStreams()
				}
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
