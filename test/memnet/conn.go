package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// window is how many unread bytes make the accepting side's writes wait. The caller's never do:
// client libraries write under a sync.Mutex, whose waiters would stop simulated time.
const window = 4 << 20

// conn is one end of a connection. It holds what is on its way to that end.
type conn struct {
	host    *Host
	address net.Addr
	peer    *conn
	dialled bool

	changed         sync.Cond
	incoming        []segment
	unread          int
	closed, reset   bool
	reading, writes deadline
}

// segment is one write. One without bytes is the end of the connection.
type segment struct {
	bytes []byte
	due   time.Time
}

// deadline sets its timer only for a call that waits, as most deadlines are moved before then.
type deadline struct {
	at, rings time.Time
	timer     *time.Timer
}

func newConn(host *Host, address net.Addr) *conn {
	c := &conn{host: host, address: address}
	c.changed.L = &host.network.mu
	host.network.conns[c] = struct{}{}
	return c
}

func (c *conn) failure(d *deadline) error {
	switch {
	case c.closed:
		return net.ErrClosed
	case c.reset:
		return syscall.ECONNRESET
	case !d.at.IsZero() && !time.Now().Before(d.at):
		return os.ErrDeadlineExceeded
	}
	return nil
}

// await returns after a change, and at the deadline at the latest.
func (c *conn) await(d *deadline) {
	if now := time.Now(); !d.at.IsZero() && (!d.rings.After(now) || d.rings.After(d.at)) {
		if d.rings = d.at; d.timer != nil {
			d.timer.Reset(d.at.Sub(now))
		} else {
			d.timer = time.AfterFunc(d.at.Sub(now), func() { _ = c.update(func() {}) })
		}
	}
	c.changed.Wait()
}

func (c *conn) update(edit func()) error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	edit()
	c.changed.Broadcast()
	return nil
}

func (c *conn) hears() bool {
	return !c.host.paused && !c.peer.host.paused && c.host.network.conditions[link{c.peer.host.name, c.host.name}] != Silent
}

func (c *conn) Read(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		if err := c.failure(&c.reading); err != nil {
			return 0, &net.OpError{Op: "read", Net: "tcp", Err: err}
		}
		if len(c.incoming) == 0 || !c.hears() {
			c.await(&c.reading)
		} else if early := time.Until(c.incoming[0].due); early > 0 {
			c.changed.L.Unlock()
			time.Sleep(early)
			c.changed.L.Lock()
		} else if c.incoming[0].bytes == nil {
			return 0, io.EOF
		} else {
			return c.take(p), nil
		}
	}
}

func (c *conn) take(p []byte) (n int) {
	for now := time.Now(); n < len(p) && len(c.incoming) > 0; {
		s := &c.incoming[0]
		if s.bytes == nil || s.due.After(now) {
			break
		}
		copied := copy(p[n:], s.bytes)
		if n, s.bytes = n+copied, s.bytes[copied:]; len(s.bytes) == 0 {
			*s, c.incoming = segment{}, c.incoming[1:]
		}
	}
	if c.unread >= window {
		c.peer.changed.Broadcast()
	}
	c.unread -= n
	return n
}

func (c *conn) Write(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		if err := c.failure(&c.writes); err != nil {
			return 0, &net.OpError{Op: "write", Net: "tcp", Err: err}
		}
		if c.dialled || c.peer.unread < window {
			break
		} else if c.peer.closed && c.hears() {
			return 0, &net.OpError{Op: "write", Net: "tcp", Err: syscall.EPIPE}
		}
		c.await(&c.writes)
	}
	if len(p) > 0 {
		c.send(bytes.Clone(p))
	}
	return len(p), nil
}

func (c *conn) send(bytes []byte) {
	n, to := c.host.network, c.peer
	if to.unread += len(bytes); !to.closed {
		delay := n.latency()
		if n.conditions[link{c.host.name, to.host.name}] == Slow {
			delay += SlowDelay
		}
		to.incoming = append(to.incoming, segment{bytes, time.Now().Add(delay)})
		to.changed.Broadcast()
	}
}

func (c *conn) Close() error { return c.update(c.close) }

func (c *conn) close() {
	if c.closed {
		return
	}
	c.closed, c.incoming = true, nil
	c.send(nil)
	delete(c.host.network.conns, c)
	c.changed.Broadcast()
}

func (c *conn) LocalAddr() net.Addr  { return c.address }
func (c *conn) RemoteAddr() net.Addr { return c.peer.address }

func (c *conn) SetDeadline(t time.Time) error {
	return c.update(func() { c.reading.at, c.writes.at = t, t })
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.update(func() { c.reading.at = t }) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.update(func() { c.writes.at = t }) }
