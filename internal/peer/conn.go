package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/wake"
)

const (
	// Liveness counts ticks, not time, so that a node which was itself frozen
	// does not blame its peers.
	tickInterval     = 500 * time.Millisecond
	controlPingTicks = 2
	controlDeadTicks = 7
	otherPingTicks   = 8
	otherDeadTicks   = 30
)

var errSilent = errors.New("it has gone silent")

// conn is one authenticated connection, in either role.
type conn struct {
	mesh   *Mesh
	socket *bufferedSocket
	tls    *tls.Conn
	remote hello
	class  Class
	heard  *atomic.Int64 // Unix nanoseconds; shared by the peer's connections.

	ctx      context.Context // Its cause is why the connection ended.
	cancel   context.CancelCauseFunc
	finished chan struct{} // Closed once no handler will be called again.
	wake     wake.Signal
	running  atomic.Int32

	mu        sync.Mutex
	cluster   string
	out       outbox
	turn      writeTurn
	taken     outbox // It belongs to whoever has the turn.
	writing   int    // Its copied bytes.
	memory    budget.Account
	idleTicks int
	lastCall  uint64
	calls     map[uint64]func([]byte, error)
}

func (c *conn) close(cause error) {
	c.cancel(cause)
	_ = c.socket.Close() // Not TLS's Close, which may wait to say goodbye.
}

// manner is how a frame is sent.
type manner uint8

const (
	// ordinary frames are copied, and those that gather while the writer wakes share a write.
	ordinary manner = 0
	// shared refers to large parts, which must never change afterwards.
	shared manner = 1
	// urgent is explained at writeSoon.
	urgent manner = 2
)

// send queues a frame. With answered, the frame is a call, and its id is returned.
func (c *conn) send(f frame, how manner, answered func([]byte, error), parts ...[]byte) (uint64, error) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > MaxMessage {
		return 0, ErrTooLarge
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.ctx.Err() != nil:
		return 0, ErrUnreachable
	case c.full() && !f.kind.answers(), c.out.size >= maxQueuedAnswers, answered != nil && len(c.calls) >= maxPendingCalls:
		return 0, ErrBusy
	case answered != nil:
		c.lastCall++
		f.call = c.lastCall
		c.calls[f.call] = answered
	}
	c.out.add(f, size, how&shared != 0, parts)
	c.count()
	c.idleTicks = 0
	c.writeSoon(how&urgent != 0)
	return f.call, nil
}

// full and count are called with the lock held. Shared parts are counted by their senders.
func (c *conn) full() bool {
	copied := int64(len(c.out.copied))
	return c.out.size >= maxQueuedBytes || copied >= leastCopiedBytes && copied >= c.memory.Pool.Limit()
}

func (c *conn) count() {
	const step = 256 << 10 // Small frames cost the pool nothing.
	if c.ctx.Err() == nil {
		c.memory.Set(int64(len(c.out.copied)+c.writing) / step * step)
	}
}

// call sends a request and waits for its answer.
func (c *conn) call(ctx context.Context, s Service, parts ...[]byte) ([]byte, error) {
	type outcome struct {
		answer []byte
		err    error
	}
	done := make(chan outcome, 1)
	id, err := c.send(frame{kind: kindCall, service: s}, ordinary, func(answer []byte, err error) { done <- outcome{answer, err} }, parts...)
	if err != nil {
		return nil, err
	}
	select {
	case o := <-done:
		return o.answer, o.err
	case <-ctx.Done():
		c.takeCall(id)
		return nil, ctx.Err()
	}
}

func (c *conn) takeCall(id uint64) func([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answered := c.calls[id]
	delete(c.calls, id)
	return answered
}

// answer ends a peer's call. If it cannot, it ends the connection, so that the
// caller is never left waiting.
func (c *conn) answer(call uint64, how manner, answer []byte, err error) {
	f := frame{kind: kindAnswer, call: call}
	if err == nil && len(answer) > MaxMessage {
		err = ErrTooLarge
	}
	if errors.Is(err, ErrNoService) {
		f.kind, answer = kindNoService, nil
	} else if err != nil {
		f.kind, answer = kindFailure, []byte(err.Error())
	}
	if _, err := c.send(f, how, nil, answer); err != nil {
		c.close(err)
	}
}

// run serves the connection until it ends, and then fails its pending calls.
func (c *conn) run() {
	c.mesh.workers.Go(func() { c.close(c.writeLoop()) })
	c.close(c.readLoop())
	c.mu.Lock()
	calls := c.calls
	c.calls, c.out = nil, outbox{}
	c.memory.Set(0)
	c.mu.Unlock()
	for _, answered := range calls {
		answered(nil, ErrLost)
	}
	close(c.finished)
}

func (c *conn) readLoop() error {
	frames := frameReader{from: c.tls}
	for c.ctx.Err() == nil {
		f, err := frames.next(MaxMessage)
		if err != nil {
			return err
		}
		c.heard.Store(time.Now().UnixNano())
		if err := c.receive(f); err != nil {
			return err
		}
	}
	return c.ctx.Err()
}

func (c *conn) receive(f frame) error {
	switch f.kind {
	case kindPing:
	case kindCluster:
		c.mu.Lock()
		c.cluster = string(f.payload)
		c.mu.Unlock()
		return c.mesh.checkCluster(string(f.payload))
	case kindMessage:
		if handle := c.mesh.handlersOf(f.service).message; handle != nil {
			handle(c.remote.name, f.payload)
		}
	case kindCall:
		c.serveCall(f)
	case kindAnswer, kindFailure, kindNoService:
		answered := c.takeCall(f.call)
		switch {
		case answered == nil: // The caller has given up.
		case f.kind == kindAnswer:
			answered(f.payload, nil)
		case f.kind == kindNoService:
			answered(nil, ErrNoService)
		default:
			answered(nil, &RemoteError{Text: string(f.payload)})
		}
	default:
		return fmt.Errorf("unexpected peer frame kind %d", f.kind)
	}
	return nil
}

func (c *conn) serveCall(f frame) {
	switch h := c.mesh.handlersOf(f.service); {
	case h.ordered != nil:
		how := urgent
		if c.class == Control { // Heartbeats come together, and their answers can share a write.
			how = ordinary
		}
		h.ordered(c.remote.name, f.payload, func(answer []byte, err error) { c.answer(f.call, how, answer, err) })
	case h.call == nil:
		c.answer(f.call, ordinary, nil, ErrNoService)
	case c.running.Load() >= maxRunningCalls:
		c.answer(f.call, ordinary, nil, fmt.Errorf("node %s already runs %d calls of this peer", c.mesh.Name(), maxRunningCalls))
	default:
		c.running.Add(1)
		go func() {
			defer c.running.Add(-1)
			answer, err := h.call(c.ctx, c.remote.name, f.payload)
			c.answer(f.call, ordinary, answer, err)
		}()
	}
}

// tick pings on an idle connection and ends a silent one.
func (c *conn) tick() {
	pingTicks, deadTicks := otherPingTicks, int32(otherDeadTicks)
	if c.class == Control {
		pingTicks, deadTicks = controlPingTicks, controlDeadTicks
	}
	if c.socket.silentTicks.Add(1) >= deadTicks {
		c.close(errSilent)
		return
	}
	c.mu.Lock()
	c.idleTicks++
	idle := c.idleTicks >= pingTicks
	c.mu.Unlock()
	if idle {
		_, _ = c.send(frame{kind: kindPing}, ordinary, nil) // A full queue needs no ping.
	}
}

func (c *conn) remoteCluster() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cluster
}
