package amqp091

import (
	"errors"
	"os"
	"time"

	"github.com/warrenmq/warren/amqp"
)

// shrinkInterval is how often a connection with a large read buffer checks that
// it still needs it.
const shrinkInterval = time.Second

// input is what has been read from the socket and not yet handled. It belongs
// to the reader. The buffer grows only when the socket has filled it, so a frame
// cannot make it allocate by claiming a size.
type input struct {
	buffer     []byte
	start, end int
	maxPayload int
	peak       int       // The most that the buffer has held since the last check.
	deadline   time.Time // Set during the handshake and the close.
}

func (in *input) unread() []byte { return in.buffer[in.start:in.end] }

// nextFrame returns a frame that is valid until the next call.
func (c *conn) nextFrame() (amqp.Frame, error) {
	for {
		frame, size, err := amqp.CutFrame(c.in.unread(), c.in.maxPayload)
		if err != nil {
			return frame, err
		}
		if size <= c.in.end-c.in.start {
			c.in.start += size
			return frame, nil
		}
		if err := c.fill(size); err != nil {
			return frame, err
		}
	}
}

// fill reads more, towards need unread bytes. First it sends the shards what
// the previous read brought.
func (c *conn) fill(need int) error {
	in := &c.in
	c.flushChannels()
	size := len(in.buffer)
	if in.end == size {
		size = nextReadSize(size, need)
	}
	c.rebuffer(size)
	c.Listening.Store(true)
	defer c.Listening.Store(false)
	c.awaitRoom()
	for {
		// An abort sets the socket's deadline after its reason, so either is seen.
		if c.ending.Load() != nil && !c.parting {
			return errAborted
		}
		n, err := c.Conn.Read(in.buffer[in.end:])
		if n > 0 {
			in.end += n
			in.peak = max(in.peak, in.end)
			c.BytesIn.Add(uint64(n))
			return nil
		}
		if err == nil {
			continue
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) || !in.deadline.IsZero() && !time.Now().Before(in.deadline) {
			return err
		}
		c.shrink()
	}
}

func nextReadSize(size, need int) int {
	switch {
	case size < mediumReadSize:
		return mediumReadSize
	case size < largeReadSize:
		return largeReadSize
	}
	return max(size, min(need, 2*size))
}

func (c *conn) shrink() {
	in := &c.in
	switch used := max(in.peak, in.end); {
	case used < idleReadSize:
		c.rebuffer(idleReadSize)
	case used < mediumReadSize:
		c.rebuffer(mediumReadSize)
	}
	in.peak = 0
	c.renewReadDeadline()
}

// rebuffer moves the unread bytes to the start of a buffer of the given size.
func (c *conn) rebuffer(size int) {
	in := &c.in
	old, unread := in.buffer, in.unread()
	if size == len(old) {
		if in.start > 0 {
			in.start, in.end = 0, copy(old, unread)
		}
		return
	}
	in.buffer = c.server.buffers.forReading(size)
	in.start, in.end = 0, copy(in.buffer, unread)
	c.server.buffers.doneReading(old)
	c.renewReadDeadline()
}

// readUntil bounds all further reads, or lifts the bound if deadline is zero.
func (c *conn) readUntil(deadline time.Time) {
	c.in.deadline = deadline
	c.renewReadDeadline()
}

func (c *conn) renewReadDeadline() {
	deadline := c.in.deadline
	if deadline.IsZero() && len(c.in.buffer) > idleReadSize {
		deadline = time.Now().Add(shrinkInterval)
	}
	_ = c.Conn.SetReadDeadline(deadline) // It fails only on a closed socket, as the read will.
}
