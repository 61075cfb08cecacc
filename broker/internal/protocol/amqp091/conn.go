package amqp091

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/socket"
)

// client is what the handshake settled. It does not change afterwards.
type client struct {
	principal              auth.Principal
	user, vhost, mechanism string
	properties             amqp.Table
	channelMax             uint16
	frameMax               int
	heartbeat              time.Duration

	wantsBlocked, wantsCancel bool
}

// conn is one client connection. It is a clients.Handler and, once it is open, a clients.Client.
type conn struct {
	*clients.Socket
	direct  *socket.Direct
	server  *Server
	client  client
	session *core.Session

	// ctx ends every wait on the connection's behalf.
	ctx     context.Context
	cancel  context.CancelFunc
	ending  atomic.Pointer[error] // Why it was aborted.
	workers sync.WaitGroup
	live    atomic.Int32 // Channels that are open and not closing.

	// The reader's own.
	in      input
	current *channel   // The channel of the previous frame.
	dirty   []*channel // Channels that have handled frames since the last flush.
	parting bool       // Only the closing handshake is left.

	mu            sync.Mutex
	changed       sync.Cond // Signals progress of the writer or a worker, and the end of ctx.
	out           output
	beat          heartbeat
	channels      map[uint16]*channel
	backlog       int // Bytes of frames that wait for workers.
	backlogMemory budget.Account
	past          *clients.Counts // Of channels that have closed.
}

// Serve implements clients.Handler. It is the connection's reader.
func (c *conn) Serve() {
	defer c.releaseMemory()
	defer c.kill()
	defer c.surviveBug()
	c.finish(c.converse())
}

// releaseMemory follows the close of the socket.
func (c *conn) releaseMemory() {
	c.server.buffers.doneReading(c.in.buffer)
	c.in = input{}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.backlogMemory.Set(0)
	c.out.broken = true
	c.out.wake() // The writer discards what waits.
}

// converse handles frames, and returns the reason to stop.
func (c *conn) converse() (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = c.bug(fault)
		}
	}()
	if err := c.handshake(); err != nil {
		return err
	}
	for {
		frame, err := c.nextFrame()
		if err == nil {
			err = c.dispatch(frame)
		}
		if err != nil {
			return err
		}
	}
}

// surviveBug, deferred, confines a panic to the connection that met it.
func (c *conn) surviveBug() {
	if fault := recover(); fault != nil {
		c.abort(c.bug(fault))
	}
}

func (c *conn) bug(fault any) error {
	return asProtocolError(clients.Bug(c.server.log.With("connection", c.Name), fault))
}

func (c *conn) dispatch(f amqp.Frame) error {
	if f.Channel == 0 {
		return c.handleOwn(f)
	}
	if f.Type == amqp.FrameHeartbeat {
		return amqp.Errorf(amqp.UnexpectedFrame, "type 8: heartbeat on channel %d", f.Channel)
	}
	ch := c.current
	if ch == nil || ch.number != f.Channel || ch.worker.leaving {
		if ch = c.channelFor(f.Channel); ch == nil {
			return c.openChannel(f)
		}
		c.current = ch
	}
	return ch.worker.accept(f)
}

// channelFor returns an open channel, or nil.
func (c *conn) channelFor(number uint16) *channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A frame that follows a close may be for the next channel of that number.
	for ch := c.channels[number]; ch != nil && ch.worker.leaving && ch.worker.busy.Load() && c.ctx.Err() == nil; ch = c.channels[number] {
		c.changed.Wait()
	}
	return c.channels[number]
}

// handleOwn handles a frame on channel 0.
func (c *conn) handleOwn(f amqp.Frame) error {
	m, err := decodeOwn(f)
	switch m := m.(type) {
	case nil:
		return err
	case *amqp.ConnectionClose:
		return errClientClosed
	case *amqp.ConnectionUpdateSecret:
		// Passwords are checked once and do not expire, so there is nothing to renew.
		c.send(&amqp.ConnectionUpdateSecretOK{})
		return nil
	case *amqp.ConnectionBlocked, *amqp.ConnectionUnblocked:
		return nil // A federation link or shovel passes on its other side's state.
	default:
		return blame(m.ID(), amqp.Errorf(amqp.ChannelError, "unexpected method %v on channel 0", m.ID()))
	}
}

// decodeOwn decodes a frame on channel 0. A heartbeat yields no method.
func decodeOwn(f amqp.Frame) (amqp.Method, error) {
	switch f.Type {
	case amqp.FrameMethod:
		return amqp.DecodeMethod(f.Payload)
	case amqp.FrameHeartbeat:
		return nil, nil
	default:
		return nil, amqp.Errorf(amqp.UnexpectedFrame, "type %d: content on channel 0", f.Type)
	}
}

// flushChannels sends the shards what the reader has gathered, and the client what it has staged.
func (c *conn) flushChannels() {
	for _, ch := range c.dirty {
		if ch.worker.listed = false; !ch.worker.busy.Load() {
			ch.flush()
		}
	}
	clear(c.dirty)
	c.dirty = c.dirty[:0]
	c.writeNow()
}
