package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue/wire"
)

// partingTime is how long a client has to take the last frames and hang up.
const partingTime = time.Second

var errClientClosed = errors.New("closed by the client")

// conn is one client connection. It is a clients.Handler and, once it is open, a clients.Client.
type conn struct {
	*clients.Socket
	direct *socket.Direct
	server *Server
	log    *slog.Logger
	// ctx ends with the connection, and its cause says why.
	ctx   context.Context
	end   context.CancelCauseFunc
	pumps sync.WaitGroup

	// The handshake writes these, before anyone else can see the connection.
	client  client
	session *core.Session

	// These belong to the reading goroutine.
	in      input
	chunk   openChunk
	storing chan struct{} // One token for each offset on its way to a shard.

	warnedAt atomic.Int64 // In Unix milliseconds.

	mu            sync.Mutex
	out           output
	heartbeat     *time.Timer
	publishers    map[uint8]*publisher
	subscriptions map[uint8]*subscription
	correlation   uint32
	counts        counts
}

func (s *Server) open(accepted *clients.Socket) clients.Handler {
	c := &conn{
		Socket: accepted, direct: socket.New(accepted.Conn), server: s, log: s.Settings.Logger.With("connection", accepted.Name),
		storing:    make(chan struct{}, maxOffsetsInFlight),
		publishers: map[uint8]*publisher{}, subscriptions: map[uint8]*subscription{},
	}
	c.out.memory.Pool = s.connections
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

// Serve implements clients.Handler.
func (c *conn) Serve() {
	c.guard(func() error {
		if err := c.handshake(); err != nil {
			return err
		}
		return c.handleRequests()
	})
	c.release()
	c.part(context.Cause(c.ctx))
	c.pumps.Wait()
}

// guard ends the connection if work fails. A bug costs the connection, not the node.
func (c *conn) guard(work func() error) {
	defer func() {
		if bug := recover(); bug != nil {
			c.Close(clients.Bug(c.log, bug))
		}
	}()
	if err := work(); err != nil {
		c.abort(err)
	}
}

// Close implements clients.Handler and clients.Client.
func (c *conn) Close(why error) {
	last := &closeError{streamwire.CodeInternalError, why.Error()}
	if e, _ := errors.AsType[*refusal.Error](why); e != nil && e.Kind == refusal.Disconnected {
		last = &closeError{streamwire.CodeOK, e.Text}
	}
	c.abort(last)
}

// abort makes the connection end, from any goroutine. The first cause stands.
func (c *conn) abort(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.abortLocked(cause)
}

func (c *conn) abortLocked(cause error) {
	if c.ctx.Err() == nil {
		c.end(cause)
		// These fail only on a socket that is closed already.
		_ = c.Conn.SetReadDeadline(time.Now())
		_ = c.Conn.SetWriteDeadline(time.Now().Add(partingTime))
	}
}

// setDeadline never undoes an abort.
func (c *conn) setDeadline(deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.ctx.Err(); err != nil {
		return err
	}
	return c.Conn.SetDeadline(deadline)
}

func (c *conn) await(event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

func (c *conn) release() {
	_ = c.flushChunk() // Whole frames count, though nobody is left to confirm them to.
	c.releaseInput()
	c.mu.Lock()
	for _, s := range c.subscriptions {
		s.closeLocked()
	}
	clear(c.publishers)
	if c.heartbeat != nil {
		c.heartbeat.Stop()
	}
	c.mu.Unlock()
	if c.session != nil {
		c.session.Close()
	}
}

// part sends the last frames. It then reads until the client hangs up, because
// closing a socket with unread input would discard them.
func (c *conn) part(cause error) {
	goodbye, _ := errors.AsType[*closeError](cause)
	switch {
	case errors.Is(cause, errClientClosed), c.BytesIn.Load() == 0 && errors.Is(cause, io.EOF):
		c.log.Debug("Stream connection closed")
	case goodbye != nil && goodbye.code == streamwire.CodeOK:
		c.log.Info("Closing a stream connection", "reason", cause)
	default:
		c.log.Warn("Closing a stream connection", "user", c.client.user, "vhost", c.client.vhost, "error", cause)
	}
	c.mu.Lock()
	if goodbye != nil {
		c.correlation++
		c.sendLocked(streamwire.NewFrame(streamwire.KeyClose).U32(c.correlation).Code(goodbye.code).Text(goodbye.reason))
	}
	c.out.closed = true
	c.mu.Unlock()
	c.out.turn.Lock()
	defer c.out.turn.Unlock()
	c.write(c.ctx)
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.Conn.SetReadDeadline(time.Now().Add(partingTime))
		_, _ = io.Copy(io.Discard, c.Conn)
	}
	_ = c.Conn.Close() // All has been said.
}

func (c *conn) handleRequests() error {
	for c.ctx.Err() == nil {
		r, err := c.nextRequest(c.client.frameMax)
		if err == nil {
			err = c.handle(r)
		}
		if err == nil {
			err = c.endGathered()
		}
		if err == nil {
			err = c.awaitRoom()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func unexpected(r *request) error {
	return &closeError{streamwire.CodeUnknownFrame, fmt.Sprintf("command %#04x, version %d, is unknown or out of place", uint16(r.key), r.version)}
}

func (c *conn) handle(r *request) error {
	if r.version == 0 || r.version > newestVersion(r.key) {
		return unexpected(r)
	}
	switch r.key {
	case streamwire.KeyPublish:
		return c.publish(r)
	case streamwire.KeyCredit:
		return c.credit(r)
	case streamwire.KeyHeartbeat:
		return nil
	}
	if len(r.Rest) > offeredFrameMax {
		return &closeError{streamwire.CodeFrameTooLarge, fmt.Sprintf("only a Publish frame may be above %d bytes", offeredFrameMax)}
	}
	// The rest may depend on what was published before it.
	if err := c.flushChunk(); err != nil {
		return err
	}
	if r.key == streamwire.KeyStoreOffset {
		return c.storeOffset(r)
	}
	handler := handlerOf(r.key)
	if handler == nil {
		return unexpected(r)
	}
	r.correlation = r.U32()
	return handler(c, r)
}

// handlerOf returns what handles a frame that has a correlation id. A handler
// answers refusals itself: its error ends the connection.
func handlerOf(k streamwire.Key) func(*conn, *request) error {
	switch k {
	case streamwire.KeyDeclarePublisher:
		return (*conn).declarePublisher
	case streamwire.KeyDeletePublisher:
		return (*conn).deletePublisher
	case streamwire.KeyQuerySequence:
		return (*conn).querySequence
	case streamwire.KeySubscribe:
		return (*conn).subscribe
	case streamwire.KeyUnsubscribe:
		return (*conn).unsubscribe
	case streamwire.KeyConsumerUpdate | streamwire.ResponseBit:
		return (*conn).consumerUpdated
	case streamwire.KeyQueryOffset:
		return (*conn).queryOffset
	case streamwire.KeyStreamStats:
		return (*conn).streamStats
	case streamwire.KeyCreate:
		return (*conn).create
	case streamwire.KeyDelete:
		return (*conn).delete
	case streamwire.KeyMetadata:
		return (*conn).metadata
	case streamwire.KeyCreateSuperStream:
		return (*conn).createSuperStream
	case streamwire.KeyDeleteSuperStream:
		return (*conn).deleteSuperStream
	case streamwire.KeyRoute:
		return (*conn).route
	case streamwire.KeyPartitions:
		return (*conn).partitions
	case streamwire.KeyCommandVersions:
		return (*conn).exchangeVersions
	case streamwire.KeySaslHandshake:
		return (*conn).offerMechanisms
	case streamwire.KeySaslAuthenticate:
		return (*conn).logInAgain
	case streamwire.KeyClose:
		return (*conn).closeByClient
	default:
		return nil
	}
}

func (c *conn) closeByClient(r *request) error {
	c.abort(errClientClosed) // First, so that no chunk follows the answer.
	c.send(r.response(streamwire.CodeOK))
	return errClientClosed
}

// dropStreamLocked ends the connection's publishers and subscriptions of a stream.
// Clients then look the stream up again, and send again what is unconfirmed.
func (c *conn) dropStreamLocked(id wire.ID) {
	var name string
	for _, p := range c.publishers {
		if p.stream.ID == id {
			name = p.stream.Name
			delete(c.publishers, p.id)
		}
	}
	for _, s := range c.subscriptions {
		if s.stream.ID == id {
			name = s.stream.Name
			s.closeLocked()
		}
	}
	if name != "" {
		c.sendLocked(streamwire.NewFrame(streamwire.KeyMetadataUpdate).Code(streamwire.CodeStreamUnavailable).Text(name))
	}
}

func (c *conn) dropDeletedStreams() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropDeletedStreamsLocked()
}

func (c *conn) dropDeletedStreamsLocked() {
	state := c.server.Core.State()
	for _, p := range c.publishers {
		if state.QueueByID(p.stream.ID) == nil {
			c.dropStreamLocked(p.stream.ID)
		}
	}
	for _, s := range c.subscriptions {
		if state.QueueByID(s.stream.ID) == nil {
			c.dropStreamLocked(s.stream.ID)
		}
	}
}
