package stream

import (
	"encoding/binary"
	"fmt"

	"github.com/warrenmq/warren/internal/streamwire"
)

const (
	idleReadSize  = 2 << 10
	largeReadSize = 256 << 10
)

// input belongs to the connection's reading goroutine.
type input struct {
	buffer     []byte
	start, end int
	filled     bool // The last read took all the room it had, so more is probably waiting.
	idle       [idleReadSize]byte
	borrowed   *[largeReadSize]byte
	request    request
}

// nextRequest returns the next frame, which is valid until the next call.
func (c *conn) nextRequest(limit int) (*request, error) {
	in := &c.in
	for {
		have, need := in.buffer[in.start:in.end], 4
		if len(have) >= 4 {
			size := binary.BigEndian.Uint32(have)
			if uint64(size) > uint64(limit) {
				return nil, &closeError{streamwire.CodeFrameTooLarge, fmt.Sprintf("a frame of %d bytes is above the limit of %d", size, limit)}
			}
			if need += int(size); len(have) >= need {
				in.start += need
				r := &in.request
				*r = request{Fields: streamwire.Fields{Rest: have[4:need]}}
				r.key, r.version = streamwire.Key(r.U16()), r.U16()
				return r, r.err()
			}
		}
		if len(have) == 0 || !in.filled {
			if err := c.flushChunk(); err != nil {
				return nil, err
			}
		}
		if err := c.read(need); err != nil {
			return nil, err
		}
	}
}

func (c *conn) read(need int) error {
	in := &c.in
	c.makeRoom(need)
	c.Listening.Store(true)
	n, err := c.Conn.Read(in.buffer[in.end:])
	c.Listening.Store(false)
	c.BytesIn.Add(uint64(n))
	in.end += n
	if in.filled = in.end == len(in.buffer); n > 0 {
		return nil // A lasting error comes again.
	}
	return err
}

// makeRoom moves the start of a frame of need bytes to the smallest buffer that
// keeps up. Memory follows the bytes that have come, not those that are claimed.
func (c *conn) makeRoom(need int) {
	in := &c.in
	have, borrowed := in.buffer[in.start:in.end], in.borrowed
	switch {
	case len(have) == 0 && !in.filled:
		in.buffer, in.borrowed = in.idle[:], nil
	case len(have) >= largeReadSize && len(have) == len(in.buffer):
		in.buffer, in.borrowed = make([]byte, min(need, 2*len(have))), nil
	case len(have) < largeReadSize && in.filled && borrowed == nil:
		in.borrowed = c.server.readBuffers.get()
		in.buffer = in.borrowed[:]
	case in.start == 0:
		return
	}
	in.start, in.end = 0, copy(in.buffer, have)
	if borrowed != nil && in.borrowed == nil {
		c.server.readBuffers.put(borrowed)
	}
}
