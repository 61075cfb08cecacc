package amqp091

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// closeTimeout bounds each step of a close that the broker began.
	closeTimeout = 2 * time.Second
	// drainTimeout bounds each step of a close that the client began.
	drainTimeout = 15 * time.Second
)

var (
	errClientClosed = errors.New("closed by the client")
	errAborted      = errors.New("aborted")
)

// Close implements clients.Handler and clients.Client.
func (c *conn) Close(why error) { c.abort(asProtocolError(why)) }

// abort makes the reader close the connection. The client is told the reason if
// it is an *amqp.Error. Any goroutine may call it, with or without the lock.
func (c *conn) abort(reason error) {
	if c.ending.CompareAndSwap(nil, &reason) {
		_ = c.Conn.SetReadDeadline(time.Unix(1, 0)) // If it is closed, the read has ended anyway.
	}
	c.cancel()
	go c.wakeWaiters()
}

func (c *conn) wakeWaiters() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed.Broadcast()
}

// hangUpTimeout is how long a client that has had its close-ok gets to close the socket.
const hangUpTimeout = time.Second

// kill closes the socket at once.
func (c *conn) kill() {
	c.cancel()
	socket := c.Conn
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn() // Closing the TLS layer writes, which can block.
	}
	_ = socket.Close() // All that could be written has been.
	c.wakeWaiters()
}

// finish ends the connection. It lets go of everything before it says so, so
// that a client that reconnects at once finds its exclusive queues gone.
func (c *conn) finish(reason error) {
	if aborted := c.ending.Load(); aborted != nil {
		reason = *aborted
	}
	c.parting = true
	c.release(reason)
	c.logClose(reason)
	c.stopHeartbeat()

	c.readUntil(time.Now().Add(closeTimeout))
	limit := time.AfterFunc(closeTimeout, c.kill)
	defer limit.Stop()
	if e, ok := errors.AsType[*amqp.Error](reason); ok {
		c.sendLast(&amqp.ConnectionClose{Code: e.Code, Text: e.ReplyText(), Cause: e.Cause})
		c.awaitCloseOK()
	} else if errors.Is(reason, errClientClosed) {
		limit.Reset(drainTimeout) // The answer may be behind deliveries.
		c.sendLast(&amqp.ConnectionCloseOK{})
		c.awaitWriter()
		// Hanging up first would race with the client's handling of close-ok, and
		// some then report a clean close as a lost connection.
		c.readUntil(time.Now().Add(hangUpTimeout))
		_, _ = io.Copy(io.Discard, c.Conn) // It ends with the client's close or the deadline.
	} else if !errors.Is(reason, errWrongProtocol) {
		return
	}
	c.awaitWriter()
	if secure, ok := c.Conn.(*tls.Conn); ok {
		_ = secure.CloseWrite() // A courtesy: the AMQP close has been said.
	}
}

// release gives back the connection's deliveries, consumers and exclusive queues.
func (c *conn) release(reason error) {
	c.flushChannels()
	patience, outcome := drainTimeout, wire.RequeueFailed
	e, refused := errors.AsType[*amqp.Error](reason)
	if refused {
		patience = closeTimeout
		if e.Code == amqp.ConnectionForced {
			outcome = wire.Requeue // The message is not to blame.
		}
	}
	// Frames that came before the end are still carried out.
	limit := time.AfterFunc(patience, func() { c.abort(errAborted) })
	c.workers.Wait()
	limit.Stop()
	if c.session == nil {
		return
	}

	departures, done := c.detachChannels(outcome, !refused && !errors.Is(reason, errClientClosed)), make(chan struct{})
	go func() {
		defer close(done)
		defer c.surviveBug()
		// A node that stops does not wait here: its shards drain their links.
		ctx, cancel := context.WithTimeout(c.server.life, patience)
		defer cancel()
		for _, d := range departures {
			d.Await(ctx)
		}
		c.session.Close()
	}()
	select {
	case <-done:
	case <-c.ctx.Done():
		select {
		case <-done:
		case <-time.After(closeTimeout):
		}
	}
}

func (c *conn) detachChannels(outcome wire.Outcome, clientGone bool) (departures []core.Departure) {
	c.mu.Lock()
	c.out.broken = c.out.broken || clientGone
	c.mu.Unlock()
	channels, _ := c.snapshot()
	for _, ch := range channels {
		departures = append(departures, ch.detach(outcome))
		ch.remove(false)
	}
	return departures
}

func (c *conn) sendLast(m amqp.Method) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.method(0, m)
	c.out.sealed = true
}

// awaitCloseOK discards frames until the client answers. Closing a socket with
// unread input would reset it, and the client might never see the reason.
func (c *conn) awaitCloseOK() {
	c.cancel() // The reader no longer waits for room in the output.
	for {
		f, err := c.nextFrame()
		if _, garbled := errors.AsType[*amqp.Error](err); garbled {
			c.discardInput()
		}
		if err != nil {
			return
		}
		if f.Channel != 0 || f.Type != amqp.FrameMethod {
			continue
		}
		switch amqp.PeekMethod(f.Payload) {
		case amqp.ConnectionCloseID:
			c.answerCrossingClose()
			return
		case amqp.ConnectionCloseOKID:
			return
		default:
		}
	}
}

func (c *conn) answerCrossingClose() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.sealed = false
	c.out.method(0, &amqp.ConnectionCloseOK{})
	c.out.sealed = true
}

// discardInput is for when frames can no longer be told apart.
func (c *conn) discardInput() {
	c.awaitWriter()
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // Without it the client only waits a little longer.
	}
	_, _ = io.Copy(io.Discard, c.Conn) // It ends with the client's close or the deadline.
}

// awaitWriter returns once all output is written, or the socket is closed.
func (c *conn) awaitWriter() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.out.writing {
		c.changed.Wait()
	}
}

func (c *conn) logClose(reason error) {
	level := slog.LevelWarn
	e, refused := errors.AsType[*amqp.Error](reason)
	switch {
	case c.BytesIn.Load() == 0 && errors.Is(reason, io.EOF):
		level = slog.LevelDebug // A health check that only connects.
	case errors.Is(reason, errClientClosed), refused && e.Code == amqp.ConnectionForced:
		level = slog.LevelInfo
	case errors.Is(reason, io.EOF):
		reason = errors.New("the client closed the socket without closing the connection")
	}
	c.server.log.Log(context.Background(), level, "closing AMQP connection",
		"connection", c.Name, "user", c.client.user, "vhost", c.client.vhost, "reason", reason.Error())
}
