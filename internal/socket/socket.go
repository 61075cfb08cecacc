// Package socket reads and writes a TCP connection without waking other threads.
//
// Package net tells the runtime of each system call, in case it blocks, and in a process that
// was idle that wakes the runtime's monitor thread. A client that waits for each answer would
// pay for that at every message, although a call on a non-blocking socket never blocks.
package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// largestCall keeps a call short, because the garbage collector has to wait for it.
const largestCall = 256 << 10

// Direct is a connection's short cut. One goroutine at a time may read, and one may write.
// For any connection but a plain TCP one, it leaves all to package net.
type Direct struct {
	conn             net.Conn
	raw              syscall.RawConn // Nil if there is no short cut.
	reading, writing call
}

// call is one system call. Its function is bound once, so that making it allocates nothing.
type call struct {
	run   func(fd uintptr) (done bool)
	bytes []byte
	count int
	err   error
}

// New returns the short cut of a connection.
func New(conn net.Conn) *Direct {
	d := &Direct{conn: conn}
	if tcp, plain := conn.(*net.TCPConn); plain && supported {
		d.raw, _ = tcp.SyscallConn() // It fails only for a connection that was never open.
		d.reading.run, d.writing.run = d.reading.read, d.writing.write
	}
	return d
}

func (c *call) read(fd uintptr) (done bool) {
	for c.err = syscall.EINTR; errors.Is(c.err, syscall.EINTR); {
		c.count, c.err = read(fd, c.bytes)
	}
	return !errors.Is(c.err, syscall.EAGAIN)
}

func (c *call) write(fd uintptr) (done bool) {
	c.count, c.err = write(fd, c.bytes)
	return true
}

// Read is that of net.Conn.
func (d *Direct) Read(into []byte) (int, error) {
	if d.raw == nil || len(into) == 0 {
		return d.conn.Read(into)
	}
	c := &d.reading
	c.bytes = into[:min(len(into), largestCall)]
	err := d.raw.Read(c.run)
	switch c.bytes = nil; {
	case err != nil:
		return 0, err
	case c.err != nil:
		return 0, &net.OpError{Op: "read", Net: "tcp", Source: d.conn.LocalAddr(), Addr: d.conn.RemoteAddr(), Err: os.NewSyscallError("read", c.err)}
	case c.count == 0:
		return 0, io.EOF
	}
	return c.count, nil
}

// TryWrite writes what the socket takes at once, which may be nothing. An error is left for the
// Write of the rest to find.
func (d *Direct) TryWrite(b []byte) (written int) {
	if d.raw == nil || len(b) == 0 || len(b) > largestCall {
		return 0
	}
	c := &d.writing
	c.bytes = b
	err := d.raw.Write(c.run)
	if c.bytes = nil; err != nil || c.err != nil {
		return 0
	}
	return c.count
}

// Write is that of net.Conn.
func (d *Direct) Write(b []byte) (int, error) {
	done := d.TryWrite(b)
	if done == len(b) {
		return done, nil
	}
	n, err := d.conn.Write(b[done:])
	return done + n, err
}
