package paged

import "slices"

// Ranked is an item of a Heap.
type Ranked[T any] interface{ Before(T) bool }

// Heap is a binary min-heap in a List, so the least item has index 0. Snapshots hold its layout,
// which is therefore part of their format.
type Heap[T Ranked[T]] struct {
	List[T]
	// Followed is the indexes of a few items. Each moves with its item, and leaves with it.
	Followed []int
}

// Push adds an item.
func (h *Heap[T]) Push(item T) {
	h.Append(item)
	h.Fix(h.Len() - 1)
}

// PushFollowed adds an item, and its index to Followed.
func (h *Heap[T]) PushFollowed(item T) {
	h.Followed = append(h.Followed, h.Len())
	h.Push(item)
}

// Remove takes out the item with that index.
func (h *Heap[T]) Remove(i int) {
	last := h.Len() - 1
	h.Followed = slices.DeleteFunc(h.Followed, func(index int) bool { return index == i })
	h.Set(i, h.At(last))
	h.exchangeFollowed(i, last)
	if h.DropLast(); i < last {
		h.Fix(i)
	}
}

// Fix restores the order after the item with that index has changed.
func (h *Heap[T]) Fix(i int) {
	item := h.At(i)
	for i > 0 && item.Before(h.At((i-1)/2)) {
		i = h.pull(i, (i-1)/2)
	}
	for child := 2*i + 1; child < h.Len(); child = 2*i + 1 {
		if child+1 < h.Len() && h.At(child+1).Before(h.At(child)) {
			child++
		}
		if !h.At(child).Before(item) {
			break
		}
		i = h.pull(i, child)
	}
	h.Set(i, item)
}

// pull moves an item into the hole, and returns the hole that it leaves.
func (h *Heap[T]) pull(hole, from int) int {
	h.Set(hole, h.At(from))
	h.exchangeFollowed(hole, from)
	return from
}

func (h *Heap[T]) exchangeFollowed(a, b int) {
	for i, index := range h.Followed {
		if index == a || index == b {
			h.Followed[i] = a + b - index
		}
	}
}

// Filter removes items by building the heap again, in time that grows with its length.
func (h *Heap[T]) Filter(keep func(T) bool) {
	const gone = -1
	old := *h
	*h = Heap[T]{Followed: slices.Repeat([]int{gone}, len(old.Followed))}
	for i := range old.Len() {
		if item := old.At(i); keep(item) {
			if at := slices.Index(old.Followed, i); at >= 0 {
				h.Followed[at] = h.Len()
			}
			h.Push(item)
		}
	}
	h.Followed = slices.DeleteFunc(h.Followed, func(index int) bool { return index == gone })
}
