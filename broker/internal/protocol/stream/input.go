package stream

import (
	"encoding/binary"
	"fmt"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/internal/streamwire"
)

const (
	idleReadSize  = 2 << 10
	largeReadSize = 256 << 10
	// smallBuffer is the size up to which a buffer is a part of its connection, and no pool counts it.
	smallBuffer = 16 << 10
)

// input belongs to the connection's reading goroutine.
type input struct {
	buffer     []byte
	start, end int
	filled     bool // The last read took all the room it had, so more is probably waiting.
	idle       [idleReadSize]byte
	borrowed   *[largeReadSize]byte
	request    request
	gathered   core.Assembly // A frame that the buffer cannot hold.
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
				return in.parse(have[4:need])
			}
			if len(have) == len(in.buffer) && len(have) >= smallBuffer && c.session != nil {
				frame, err := c.gatherFrame(need)
				if err != nil {
					return nil, err
				}
				return in.parse(frame)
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

func (in *input) parse(frame []byte) (*request, error) {
	r := &in.request
	*r = request{Fields: streamwire.Fields{Rest: frame}}
	r.key, r.version = streamwire.Key(r.U16()), r.U16()
	return r, r.err()
}

func (c *conn) read(need int) error {
	in := &c.in
	c.makeRoom(need)
	n, err := c.readInto(in.buffer[in.end:])
	in.end += n
	in.filled = in.end == len(in.buffer)
	return err
}

func (c *conn) readInto(room []byte) (int, error) {
	c.Listening.Store(true)
	n, err := c.direct.Read(room)
	c.Listening.Store(false)
	if c.BytesIn.Add(uint64(n)); n > 0 {
		return n, nil // A lasting error comes again.
	}
	return 0, err
}

// makeRoom moves the start of a frame of need bytes to the smallest buffer that
// keeps up. Memory follows the bytes that have come, not those that are claimed.
func (c *conn) makeRoom(need int) {
	in := &c.in
	have, borrowed := in.buffer[in.start:in.end], in.borrowed
	switch {
	case len(have) == 0 && !in.filled:
		in.buffer, in.borrowed = in.idle[:], nil
	case in.filled && borrowed == nil && c.server.connections.TryTake(largeReadSize):
		in.borrowed = c.server.readBuffers.get()
		in.buffer = in.borrowed[:]
	case len(have) == len(in.buffer):
		in.buffer = make([]byte, min(need, 2*len(have)))
	case in.start == 0:
		return
	}
	in.start, in.end = 0, copy(in.buffer, have)
	if borrowed != nil && in.borrowed == nil {
		c.server.giveBack(borrowed)
	}
}

func (s *Server) giveBack(buffer *[largeReadSize]byte) {
	s.readBuffers.put(buffer)
	s.connections.Release(largeReadSize)
}

// releaseInput is for a connection that reads no more frames.
func (c *conn) releaseInput() {
	if c.in.gathered.End(); c.in.borrowed != nil {
		c.server.giveBack(c.in.borrowed)
	}
	c.in = input{}
}
