package amqp091

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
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
	restOfBody []byte    // The header for what is left of a body frame that was split.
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
		if c.mustSplit(size) {
			return c.in.split(), nil
		}
		if err := c.fill(size); err != nil {
			return frame, err
		}
	}
}

// mustSplit reports whether the buffer is full of the start of a body frame of that size, and the
// budget has no room for a larger one. The rest must have a payload, or it would be an empty frame.
func (c *conn) mustSplit(size int) bool {
	in := &c.in
	return in.end-in.start == len(in.buffer) && len(in.buffer) >= mediumReadSize && size > len(in.buffer)+1 &&
		amqp.FrameType(in.buffer[0]) == amqp.FrameBody && c.server.buffers.pool.Over()
}

// split returns what has come of a body frame as a frame of its own, as if the client had sent two.
func (in *input) split() amqp.Frame {
	const headerSize = amqp.FrameOverhead - 1
	header, payload := in.buffer[:headerSize], in.buffer[headerSize:]
	in.restOfBody = binary.BigEndian.AppendUint32(slices.Clone(header[:3]), binary.BigEndian.Uint32(header[3:])-uint32(len(payload)))
	in.start = in.end
	return amqp.Frame{Type: amqp.FrameBody, Channel: binary.BigEndian.Uint16(header[1:]), Payload: payload}
}

// fill reads more, towards need unread bytes. First it sends the shards what
// the previous read brought.
func (c *conn) fill(need int) error {
	in := &c.in
	c.flushChannels()
	size := len(in.buffer)
	if in.restOfBody != nil {
		in.start, in.end, in.restOfBody = 0, copy(in.buffer, in.restOfBody), nil
	}
	// A buffer that the frame does not fit must grow. One that only the socket has filled need not.
	if in.end == size && (in.start == 0 || size < mediumReadSize || !c.server.buffers.pool.Over()) {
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
		n, err := c.direct.Read(in.buffer[in.end:])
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
