package codec

import (
	"errors"
	"iter"
	"slices"
)

var errCaptureClosed = errors.New("the capture of the state was given up")

// Capture encodes a large state as it was at one moment, in strides between which the state changes.
//
// It starts with a Draft: the encoding, with a gap for each collection that is too large to encode
// at once. A gap is filled when the output reaches it. Until then the collection's owner keeps, for
// the gap, whatever it is about to change. The items of a collection are drafts in their turn.
//
// Its calls must not overlap each other, or any change of the state.
type Capture struct {
	pace Pace

	out   Coder
	spare []byte // The buffer that Next last returned.
	work  int    // Done in this stride.
	err   error

	// The output is written by a coroutine, so that it can rest in the middle of any loop.
	resume func() (struct{}, bool)
	stop   func()
	rest   func(struct{}) bool
	ended  bool
	open   map[*gap]struct{} // Those not yet filled.

	// The draft that is being made.
	scratch   Coder
	gaps      []*gap
	allowance int
}

// Pace says how much a Capture does at once.
type Pace struct {
	// DraftItems is how many items of its collections a draft encodes before it leaves gaps.
	DraftItems int
	// StrideWork is the work of a stride. A unit is about what a small item of a list takes.
	StrideWork int
}

// draftWork is what finding and encoding an item takes, beside a unit for every two bytes.
const draftWork = 16

// Draft is an encoding that may have gaps.
type Draft struct {
	data []byte
	gaps []*gap
}

type gap struct {
	at      int
	fill    func(*Capture)
	release func()
}

// NewCapture drafts what code writes. It must be closed, unless Next has reached the end.
func NewCapture(pace Pace, code func(*Coder)) *Capture {
	c := &Capture{pace: pace, open: map[*gap]struct{}{}}
	c.scratch.capture = c
	whole := c.Draft(code)
	c.resume, c.stop = iter.Pull(func(rest func(struct{}) bool) {
		c.rest = rest
		c.Write(whole)
	})
	return c
}

// Stride encodes some more for Next to return, and reports whether any is left.
func (c *Capture) Stride() (more bool) {
	if _, more = c.resume(); !more {
		c.ended = true
		c.Close()
	}
	return more
}

// Next returns the next piece of the encoding, which is valid until the next call.
func (c *Capture) Next() (piece []byte, more bool, err error) {
	more = c.Stride()
	piece, c.out.Out, c.spare = c.out.Out, c.spare[:0], c.out.Out
	return piece, more, c.err
}

// Finish encodes all the rest into memory, after which the state may change freely.
func (c *Capture) Finish() {
	for c.Stride() {
	}
}

// Ended reports whether the capture needs no more of the state.
func (c *Capture) Ended() bool { return c.ended }

// Close lets go of the state. Next fails from then on, unless all was encoded.
func (c *Capture) Close() {
	if !c.ended {
		c.ended, c.err = true, errCaptureClosed
	}
	c.stop()
	for g := range c.open {
		c.closeGap(g)
	}
}

// Postpones reports whether a collection of so many items should be left to Later.
func (c *Coder) Postpones(items int) bool {
	if c.capture == nil {
		return false
	}
	if items > c.capture.allowance {
		return true
	}
	c.capture.allowance -= items
	return false
}

// Later leaves a gap, which fill writes in a later stride. Release, unless nil, is called once that
// is done or given up.
func (c *Coder) Later(fill func(*Capture), release func()) {
	g := &gap{len(c.Out), fill, release}
	c.capture.gaps, c.capture.open[g] = append(c.capture.gaps, g), struct{}{}
}

// Attach sets a collection's slot to what keeps its changed items, and returns the release for Later.
func Attach[T any](slot **T, keeper *T) (release func()) {
	*slot = keeper
	return func() {
		if *slot == keeper {
			*slot = nil
		}
	}
}

// Capture returns the capture that the Coder drafts for, if any.
func (c *Coder) Capture() *Capture { return c.capture }

func (c *Capture) closeGap(g *gap) {
	if delete(c.open, g); g.release != nil {
		g.release()
	}
	*g = gap{}
}

// Draft encodes an item that is about to change.
func (c *Capture) Draft(code func(*Coder)) *Draft {
	c.draft(code)
	return c.keepDraft()
}

func (c *Capture) draft(code func(*Coder)) {
	c.scratch.Out, c.gaps, c.allowance = c.scratch.Out[:0], nil, c.pace.DraftItems
	code(&c.scratch)
}

func (c *Capture) keepDraft() *Draft { return &Draft{slices.Clone(c.scratch.Out), c.gaps} }

// The rest is for filling a gap. Each method but Out may end the stride, so the state may have
// changed when it returns. One that returns false asks the caller to give up.

// Out returns the Coder for items that have no collections.
func (c *Capture) Out() *Coder { return &c.out }

// Spend counts work that has been done.
func (c *Capture) Spend(work int) bool {
	if c.work += work; c.work >= c.pace.StrideWork && c.err == nil {
		c.work = 0
		c.rest(struct{}{})
	}
	return c.err == nil
}

// Encode writes an item that has not changed.
func (c *Capture) Encode(code func(*Coder)) bool {
	if c.draft(code); len(c.gaps) > 0 {
		return c.Write(c.keepDraft())
	}
	return c.Write(&Draft{data: c.scratch.Out})
}

// Write writes a draft, and fills its gaps.
func (c *Capture) Write(d *Draft) bool {
	written := 0
	for _, g := range d.gaps {
		c.out.Out, written = append(c.out.Out, d.data[written:g.at]...), g.at
		if g.fill(c); c.err != nil {
			return false
		}
		c.closeGap(g)
	}
	c.out.Out = append(c.out.Out, d.data[written:]...)
	return c.Spend(draftWork + len(d.data)/2)
}

// Expect fails the capture if a gap got another number of items than its collection had. That
// is a bug, which must not reach the disk as a snapshot that cannot be read.
func (c *Capture) Expect(written, had int) {
	if written != had && c.err == nil {
		c.err = errors.New("a collection changed unseen while the state was captured")
	}
}
