package queue

import (
	"iter"
	"slices"
	"sort"
)

// holding is a delivery that has not been settled.
type holding struct {
	ref
	delivery uint64
	event    uint64 // 0 once settled.
	since    int64
}

// holdings is a consumer's deliveries in order. Settling leaves a hole, so that the
// usual case, the oldest first, moves nothing.
type holdings struct {
	items []holding
	first int // Items before this are settled.
	count int
}

// push adds a holding for the caller to fill in.
func (h *holdings) push() *holding {
	if len(h.items) == cap(h.items) && h.count <= len(h.items)/2 {
		h.items = slices.DeleteFunc(h.items, func(item holding) bool { return item.event == 0 })
		h.first = 0
	}
	h.items = slices.Grow(h.items, 1)[:len(h.items)+1]
	h.count++
	return &h.items[len(h.items)-1]
}

func (h *holdings) all() iter.Seq[*holding] {
	return func(yield func(*holding) bool) {
		for i := h.first; i < len(h.items); i++ {
			if h.items[i].event != 0 && !yield(&h.items[i]) {
				return
			}
		}
	}
}

// from returns the items from that delivery on, holes included.
func (h *holdings) from(delivery uint64) []holding {
	items := h.items[h.first:]
	if len(items) == 0 || items[0].delivery >= delivery {
		return items
	}
	return items[sort.Search(len(items), func(i int) bool { return items[i].delivery >= delivery }):]
}

// keptHoldings is the most room that a consumer keeps while it holds nothing.
const keptHoldings = 1 << 16

// tidy skips the holes at the front.
func (h *holdings) tidy() {
	switch {
	case h.count > 0:
		for h.items[h.first].event == 0 {
			h.first++
		}
	case cap(h.items) > keptHoldings:
		*h = holdings{}
	default:
		h.items, h.first = h.items[:0], 0
	}
}
