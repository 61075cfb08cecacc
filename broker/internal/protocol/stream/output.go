package stream

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/streamwire"
)

// maxPending is how many bytes of answers may wait before requests stop being read. While the
// budget is short, it is a small buffer.
const maxPending = 1 << 20

// output holds the frames, other than chunks, that wait for the socket.
type output struct {
	// turn is held for each write, and taken before conn.mu.
	turn lock.Mutex

	// The rest is guarded by conn.mu.
	pending  []byte
	memory   budget.Account // For pending, once that is no longer small.
	draining bool
	closed   bool
	room     chan struct{} // Closed when pending is taken.
}

func (c *conn) send(f streamwire.Frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendLocked(f)
}

// sendLocked never blocks, so that the core's callbacks can use it.
func (c *conn) sendLocked(f streamwire.Frame) {
	o := &c.out
	if o.closed {
		return
	}
	if o.pending == nil {
		o.pending = f.Sealed()
	} else {
		o.pending = append(o.pending, f.Sealed()...)
	}
	if len(o.pending) > smallBuffer {
		o.memory.Set(int64(len(o.pending)))
	}
	if !o.draining {
		o.draining = true
		go c.drain()
	}
}

func (c *conn) drain() {
	for more := true; more; {
		c.out.turn.Lock()
		c.write(context.Background())
		c.out.turn.Unlock()
		c.mu.Lock()
		more = len(c.out.pending) > 0
		c.out.draining = more
		c.mu.Unlock()
	}
}

// write sends what is pending, and then chunks unless their term is over. Whoever
// ends a term does so before telling the client. The caller holds the turn.
func (c *conn) write(term context.Context, chunks ...[]byte) (delivered bool) {
	c.mu.Lock()
	parts := net.Buffers{c.out.pending}
	if delivered = term.Err() == nil; delivered {
		parts = append(parts, chunks...)
	}
	if c.out.room != nil {
		close(c.out.room)
	}
	memory := c.out.memory
	defer memory.Set(0)
	c.out.pending, c.out.room, c.out.memory = nil, nil, budget.Account{Pool: memory.Pool}
	c.mu.Unlock()
	if parts = slices.DeleteFunc(parts, func(part []byte) bool { return len(part) == 0 }); len(parts) == 0 {
		return delivered
	}
	return c.wrote(c.direct.WriteParts(parts)) && delivered
}

// wrote reports whether a write succeeded, and ends the connection if not.
func (c *conn) wrote(n int64, err error) bool {
	if c.BytesOut.Add(uint64(n)); err != nil {
		c.abort(err)
		_ = c.Conn.Close() // Nothing may follow half a frame.
	}
	return err == nil
}

// awaitRoom holds back a client that asks and does not read the answers.
func (c *conn) awaitRoom() error {
	c.mu.Lock()
	if n := len(c.out.pending); n <= smallBuffer || n < maxPending && !c.server.connections.Over() {
		c.mu.Unlock()
		return nil
	}
	room := make(chan struct{})
	c.out.room = room
	c.mu.Unlock()
	if err := c.flushChunk(); err != nil {
		return err
	}
	c.Listening.Store(true) // The silence is the client's own doing.
	defer c.Listening.Store(false)
	return c.await(room)
}

func (c *conn) startHeartbeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client.heartbeat > 0 {
		c.heartbeat = time.AfterFunc(c.client.heartbeat/2, c.beat)
	}
}

func (c *conn) beat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.CheckPulse(c.client.heartbeat); err != nil {
		c.abortLocked(err)
	}
	if c.ctx.Err() != nil {
		return
	}
	if len(c.out.pending) == 0 {
		c.sendLocked(streamwire.NewFrame(streamwire.KeyHeartbeat))
	}
	c.heartbeat.Reset(c.client.heartbeat / 2)
}
