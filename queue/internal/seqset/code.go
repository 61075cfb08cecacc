package seqset

import (
	"slices"
	"unsafe"

	"github.com/warrenmq/warren/internal/codec"
)

// rangesPerWord is a guess, for how long a set takes to encode.
const rangesPerWord = 8

// Code writes or reads the set as pairs of gap and length, ended by a length of 0. Equal
// sets encode alike.
func (s *Set) Code(c *codec.Coder) {
	switch {
	case c.Reading():
		s.read(c)
	case c.Postpones(s.words.room*rangesPerWord + len(s.long)):
		frozen := s.Freeze()
		c.Later(func(out *codec.Capture) { frozen.write(out.Out(), out.Spend) }, nil)
	default:
		s.write(c, func(int) bool { return true })
	}
}

func (s *Set) write(c *codec.Coder, spend func(work int) bool) {
	var end uint64
	for from, to := range s.Ranges() {
		if c.Out, end = codec.AppendUints(c.Out, from-end, to-from), to; !spend(1) {
			return
		}
	}
	c.Out = append(c.Out, 0, 0)
}

func (s *Set) read(c *codec.Coder) {
	*s = Set{}
	for {
		var gap, length uint64
		if codec.Uints(c, &gap, &length); length == 0 {
			return
		}
		from := s.to + gap
		if c.Require(from >= s.to && from+length > from); c.Failed() {
			return
		}
		s.AddRange(from, from+length)
	}
}

// Freeze returns a copy that stays as it is. The two share their memory until this one changes it.
func (s *Set) Freeze() *Set {
	s.shared = true
	return new(*s)
}

// own must precede every change to the items of words and long.
func (s *Set) own() {
	if s.shared {
		s.words.unshare()
		s.long, s.shared = slices.Clone(s.long), false
	}
}

// Footprint returns the bytes of memory that the set points to. Equal sets may differ in that.
func (s *Set) Footprint() int64 {
	return int64(s.words.room)*int64(unsafe.Sizeof(word{})) + int64(cap(s.long))*int64(unsafe.Sizeof(span{}))
}
