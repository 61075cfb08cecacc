package amqp091

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/socket"
)

// Server is what one node's AMQP connections share.
type Server struct {
	core     *core.Core
	logins   *auth.Logins
	settings settings.Settings
	log      *slog.Logger
	life     context.Context // It ends when the node begins to stop.

	identity            atomic.Pointer[identity]
	buffers             buffers
	deliveries, replies *budget.Pool
}

// New returns a server for a node that stops when life ends.
func New(life context.Context, c *core.Core, logins *auth.Logins, given *settings.Settings) *Server {
	s := &Server{core: c, logins: logins, settings: *given, log: given.Logger, life: life}
	s.buffers.pool, s.deliveries, s.replies = given.Budget.Pool(budget.Connections), given.Budget.Pool(budget.Deliveries), given.Budget.Pool(budget.Replies)
	if s.settings.Protocol.FrameMax == 0 {
		s.settings.Protocol.FrameMax = settings.Default().Protocol.FrameMax
	}
	return s
}

// Open returns the handler of a socket that has just been accepted.
func (s *Server) Open(accepted *clients.Socket) clients.Handler {
	c := &conn{Socket: accepted, direct: socket.New(accepted.Conn), server: s, channels: map[uint16]*channel{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.changed.L, c.out.conn = &c.mu, c
	c.out.replies.Pool, c.backlogMemory.Pool = s.replies, s.buffers.pool
	c.in = input{buffer: make([]byte, idleReadSize), maxPayload: largestLoginFrame}
	return c
}
