package amqp091

import (
	"context"
	"crypto/tls"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
)

// client is what the handshake settled. It does not change afterwards.
type client struct {
	principal              auth.Principal
	user, vhost, mechanism string
	properties             amqp.Table
	tls                    *tls.ConnectionState
	connectedAt            time.Time
	channelMax             uint16
	frameMax               int
	heartbeat              time.Duration

	wantsBlocked, wantsCancel bool
}

// conn is one client connection.
type conn struct {
	server  *Server
	socket  net.Conn
	name    string
	client  client
	session *core.Session

	// ctx ends every wait on the connection's behalf.
	ctx      context.Context
	cancel   context.CancelFunc
	ending   atomic.Pointer[error] // Why it was aborted.
	released chan struct{}         // Closed once it holds no deliveries or queues.
	workers  sync.WaitGroup

	bytesIn   atomic.Uint64
	listening atomic.Bool  // The reader is waiting for the client.
	live      atomic.Int32 // Channels that are open and not closing.
	throttled atomic.Int32 // Channels that wait for a shard to take more.
	staged    atomic.Int64 // Bytes in unfinished messages and transactions.

	admitted bool // Guarded by the server's lock.

	// The reader's own.
	in      input
	current *channel   // The channel of the previous frame.
	dirty   []*channel // Channels that have handled frames since the last flush.
	parting bool       // Only the closing handshake is left.

	mu       sync.Mutex
	changed  sync.Cond // Signals progress of the writer or a worker, and the end of ctx.
	out      output
	beat     heartbeat
	channels map[uint16]*channel
	links    linkSet // Links with settles or credit to flush.
	backlog  int     // Bytes of frames that wait for workers.
	grown    int64   // Credit that consumers have beyond their first.
	blocked  int     // Channels that wait for an alarm to clear.
	scratch  []byte
	past     *tally // Of channels that have closed.
	opened   uint64 // Channels, ever.
}

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{
		server: s, socket: socket, name: socket.RemoteAddr().String() + " -> " + socket.LocalAddr().String(),
		released: make(chan struct{}), channels: map[uint16]*channel{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.changed.L, c.out.conn = &c.mu, c
	c.in = input{buffer: make([]byte, idleReadSize), maxPayload: largestLoginFrame}
	return c
}

// serve is the reader.
func (c *conn) serve() {
	defer c.server.forget(c)
	defer c.kill()
	defer c.survivePanic()
	c.finish(c.converse())
}

// converse handles frames, and returns the reason to stop.
func (c *conn) converse() (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = c.faulted(fault)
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

// survivePanic, deferred, confines a bug to the connection that met it.
func (c *conn) survivePanic() {
	if fault := recover(); fault != nil {
		c.abort(c.faulted(fault))
	}
}

func (c *conn) faulted(fault any) error {
	c.server.log.Error("bug in an AMQP connection; please report it", "connection", c.name, "panic", fault, "stack", string(debug.Stack()))
	return amqp.Errorf(amqp.InternalError, "the broker met a bug; its log has the details")
}

func (c *conn) dispatch(f amqp.Frame) error {
	if f.Channel == 0 {
		return c.handleOwn(f)
	}
	if f.Type == amqp.FrameHeartbeat {
		return amqp.Errorf(amqp.UnexpectedFrame, "type 8: heartbeat on channel %d", f.Channel)
	}
	ch := c.current
	if ch == nil || ch.number != f.Channel || ch.leaving {
		if ch = c.channelFor(f.Channel); ch == nil {
			return c.openChannel(f)
		}
		c.current = ch
	}
	return ch.accept(f)
}

// channelFor returns an open channel, or nil.
func (c *conn) channelFor(number uint16) *channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A frame that follows a close may be for the next channel of that number.
	for ch := c.channels[number]; ch != nil && ch.leaving && ch.busy.Load() && c.ctx.Err() == nil; ch = c.channels[number] {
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
		if ch.listed = false; !ch.busy.Load() {
			ch.flush()
		}
	}
	clear(c.dirty)
	c.dirty = c.dirty[:0]
	c.writeNow()
}

// linkSet is the links that hold unflushed commands. It is rarely above one or two.
type linkSet []*shard.Link

func (s *linkSet) add(l *shard.Link) {
	if l != nil && !slices.Contains(*s, l) {
		*s = append(*s, l)
	}
}

func (s *linkSet) flush() {
	for _, l := range *s {
		l.Flush()
	}
	*s = (*s)[:0]
}
