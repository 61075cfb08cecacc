package codec

import (
	"bytes"
	"errors"
	"io"
	"math"
)

const (
	windowBytes = 64 << 10
	// marginBytes is what the window holds, if the input does, before each field that a Coder
	// reads. So a few bytes may also be taken straight from In.
	marginBytes = 1 << 10
)

// source moves a window over an input that is too large to hold.
type source struct {
	from   io.Reader
	window []byte
	ended  bool
}

// StreamDecoder returns a Coder that reads as it goes. Nothing that points into In outlasts the next field.
func StreamDecoder(from io.Reader) *Coder {
	c := &Coder{reading: true, source: &source{from: from, window: make([]byte, windowBytes)}}
	c.fill()
	return c
}

func (c *Coder) fill() {
	if c.source != nil {
		c.source.fill(&c.In)
	}
}

func (s *source) fill(in *Reader) {
	if len(in.rest) >= marginBytes || s.ended || in.err != nil {
		return
	}
	kept := copy(s.window, in.rest)
	read, err := io.ReadFull(s.from, s.window[kept:])
	in.rest, s.ended = s.window[:kept+read], err != nil
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		in.Fail(err)
	}
}

// AtEnd reports whether all of the input has been read.
func (c *Coder) AtEnd() bool {
	c.fill()
	return c.In.Len() == 0
}

// Rest returns what a StreamDecoder has yet to read, and ends its use.
func (c *Coder) Rest() io.Reader { return io.MultiReader(bytes.NewReader(c.In.Rest()), c.source.from) }

// readCount is Reader.Count. That of a stream is only a claim, and must not be allocated.
func (c *Coder) readCount() int {
	if c.source == nil {
		return c.In.Count()
	}
	c.fill()
	return int(min(c.In.Uint(), math.MaxInt))
}

// readBytes is Reader.Bytes, and valid until the next field.
func (c *Coder) readBytes() []byte {
	left := c.readCount()
	if left <= c.In.Len() {
		return c.In.Take(uint64(left))
	}
	var joined []byte
	for left > 0 && !c.Failed() {
		c.fill()
		piece := c.In.Take(uint64(max(min(left, c.In.Len()), 1)))
		joined, left = append(joined, piece...), left-len(piece)
	}
	return joined
}
