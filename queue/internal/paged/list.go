// Package paged has a list and a heap for tens of millions of small values. They grow and shrink a
// page at a time, so no change moves much, and they may change while a codec.Capture encodes them.
package paged

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

const (
	pageItems = 4096
	// idleItems is the most room that an empty list keeps.
	idleItems = 64
)

// List is a sequence of values, which must not point to anything that changes. The zero value is empty.
type List[T any] struct {
	pages  [][]T // All but the last two are full, and the last may be empty.
	length int
	saving *listCapture[T]
}

// Len returns the number of items.
func (l *List[T]) Len() int { return l.length }

// At returns the item with an index below Len.
func (l *List[T]) At(i int) T { return l.pages[uint(i)/pageItems][uint(i)%pageItems] }

// Set replaces the item with an index below Len.
func (l *List[T]) Set(i int, item T) {
	if l.saving != nil {
		l.saving.keep(i)
	}
	l.pages[uint(i)/pageItems][uint(i)%pageItems] = item
}

// Append adds an item at the end.
func (l *List[T]) Append(item T) {
	if l.saving != nil {
		l.saving.keep(l.length)
	}
	page := l.length / pageItems
	if page == len(l.pages) {
		l.pages = append(l.pages, make([]T, 0, min(l.length, pageItems)))
	}
	l.pages[page] = append(l.pages[page], item)
	l.length++
}

// DropLast removes the last item. There must be one.
func (l *List[T]) DropLast() {
	l.length--
	page, rest := l.length/pageItems, l.length%pageItems
	l.pages[page] = l.pages[page][:rest]
	if rest < pageItems/2 { // Not sooner, or a list that hovers at the end of a page would allocate for ever.
		l.pages = slices.Delete(l.pages, page+1, len(l.pages))
	}
	if l.length == 0 && cap(l.pages[0]) > idleItems {
		l.pages = nil
	}
}

// Code codes a count and then each item. When reading, each is given a zero item, and returns the one that it read.
func (l *List[T]) Code(c *codec.Coder, each func(*codec.Coder, T) T) {
	if c.Reading() {
		c.ReadEach(func() { l.Append(each(c, *new(T))) })
		return
	}
	if c.WriteCount(l.length); c.Postpones(l.length) {
		s := &listCapture[T]{pages: slices.Clone(l.pages), length: l.length, earlier: map[int]map[int]T{}}
		c.Later(func(out *codec.Capture) { s.write(out, each) }, codec.Attach(&l.saving, s))
		return
	}
	for i := range l.length {
		each(c, l.At(i))
	}
}

// listCapture shares a list's pages, and keeps each item that is overwritten. Copying pages instead
// would soon copy all of a heap, whose changes are scattered.
type listCapture[T any] struct {
	pages           [][]T
	written, length int
	earlier         map[int]map[int]T // By page, and by index within it.
}

func (s *listCapture[T]) keep(i int) {
	if i < s.written || i >= s.length {
		return
	}
	page, within := i/pageItems, i%pageItems
	kept := s.earlier[page]
	if kept == nil {
		kept = map[int]T{}
		s.earlier[page] = kept
	}
	if _, known := kept[within]; !known {
		kept[within] = s.pages[page][within]
	}
}

func (s *listCapture[T]) write(out *codec.Capture, each func(*codec.Coder, T) T) {
	const bytesPerWork = 8
	var items []T
	for page, bytes := 0, 0; page < len(s.pages) && out.Spend(max(len(items), bytes/bytesPerWork)); page++ {
		before := len(out.Out().Out)
		items = append(items[:0], s.pages[page]...)
		for within, item := range s.earlier[page] {
			items[within] = item
		}
		for _, item := range items {
			each(out.Out(), item)
		}
		delete(s.earlier, page)
		s.pages[page], s.written = nil, s.written+len(items)
		bytes = len(out.Out().Out) - before
	}
}
