package queue

import (
	"iter"
	"slices"
	"sort"

	"github.com/warrenmq/warren/queue/wire"
)

// holding is a delivery that has not been settled, or else the hole that it has left.
type holding struct {
	ref
	// These ascend along a consumer's holdings, holes included.
	delivery, event uint64
	since           int64
}

// settledID marks a hole.
const settledID = ^wire.MessageID(0)

func (h *holding) settled() bool { return h.id == settledID }

// holdings is a consumer's deliveries in order. Settling leaves a hole, so that the
// usual case, the oldest first, moves nothing. Very many take several pages, so that
// growing or closing the holes never moves more than one page.
type holdings struct {
	older  []page // None is empty.
	newest page
	spare  []holding
	count  int
	saving *holdingsCapture
}

type page struct {
	items []holding
	first int // Items before this are settled.
	count int
}

// pageSize is also the most room that a consumer keeps while it holds nothing.
const pageSize = 1 << 16

// push adds a holding for the caller to fill in.
func (h *holdings) push() *holding {
	p := &h.newest
	if len(p.items) == cap(p.items) {
		h.makeRoom()
	}
	p.items = p.items[:len(p.items)+1]
	p.count++
	h.count++
	return &p.items[len(p.items)-1]
}

func (h *holdings) makeRoom() {
	p := &h.newest
	switch {
	case p.count <= len(p.items)/2:
		p.closeHoles()
	case len(p.items) >= pageSize:
		h.older = append(h.older, *p)
		*p, h.spare = page{items: slices.Grow(h.spare, pageSize)}, nil
	}
	p.items = slices.Grow(p.items, 1)
}

func (p *page) closeHoles() {
	p.items, p.first = slices.DeleteFunc(p.items, func(item holding) bool { return item.settled() }), 0
}

// page returns the page with that index. The newest follows the older ones.
func (h *holdings) page(index int) *page {
	if index < len(h.older) {
		return &h.older[index]
	}
	return &h.newest
}

// pageOf returns the index of the first page that may hold that delivery or a later one.
func (h *holdings) pageOf(delivery uint64) int {
	if len(h.older) == 0 {
		return 0
	}
	return sort.Search(len(h.older), func(i int) bool { return h.older[i].items[len(h.older[i].items)-1].delivery >= delivery })
}

// from returns the items from that delivery on, holes included.
func (p *page) from(delivery uint64) []holding {
	items := p.items[p.first:]
	if len(items) == 0 || items[0].delivery >= delivery {
		return items
	}
	return items[sort.Search(len(items), func(i int) bool { return items[i].delivery >= delivery }):]
}

func (h *holdings) all() iter.Seq[*holding] {
	return h.startingAt(func(*holding) bool { return true })
}

// startingAt yields the holdings from the first that has reached some delivery, event or time.
func (h *holdings) startingAt(reached func(*holding) bool) iter.Seq[*holding] {
	return func(yield func(*holding) bool) {
		for index := range len(h.older) + 1 {
			p := h.page(index)
			items := p.items[p.first:]
			for i := sort.Search(len(items), func(i int) bool { return reached(&items[i]) }); i < len(items); i++ {
				if !items[i].settled() && !yield(&items[i]) {
					return
				}
			}
		}
	}
}

// tidy follows settling in the pages from one index through another.
func (h *holdings) tidy(from, through int) {
	for i := min(through, len(h.older)-1); i >= from; i-- {
		switch p := &h.older[i]; {
		case p.count == 0:
			h.keepSpare(p.items)
			h.older = slices.Delete(h.older, i, i+1)
		case p.count < cap(p.items)/16:
			p.closeHoles()
			h.keepSpare(p.items)
			p.items = slices.Clone(p.items)
		default:
			p.skipHoles()
		}
	}
	switch p := &h.newest; {
	case p.count > 0:
		p.skipHoles()
	case cap(p.items) > pageSize:
		*p = page{}
	default:
		p.items, p.first = p.items[:0], 0
	}
	if h.count == 0 {
		h.spare = nil
	}
}

func (h *holdings) keepSpare(items []holding) {
	if cap(items) >= pageSize {
		h.spare = items[:0]
	}
}

func (p *page) skipHoles() {
	for p.items[p.first].settled() {
		p.first++
	}
}
