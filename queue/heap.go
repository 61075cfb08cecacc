package queue

// ranked is an item of a heap. The order must be total, so that what comes out
// first never depends on the order of going in.
type ranked[T any] interface {
	before(T) bool
	// place tells the item its index plus one, or 0 once it has left.
	place(position int)
}

// heap is a binary min-heap. Unlike container/heap it boxes nothing.
type heap[T ranked[T]] []T

func (h *heap[T]) push(item T) {
	*h = append(*h, item)
	h.fix(len(*h))
}

func (h *heap[T]) remove(position int) {
	items := *h
	last := len(items) - 1
	items[position-1].place(0)
	items[position-1] = items[last]
	clear(items[last:])
	*h = items[:last]
	if position <= last {
		h.fix(position)
	} else if last == 0 && cap(items) > 64 {
		*h = nil
	}
}

// fix restores the order after the item at position has changed.
func (h *heap[T]) fix(position int) {
	items, i := *h, position-1
	item := items[i]
	move := func(from int) {
		items[i] = items[from]
		items[i].place(i + 1)
		i = from
	}
	for i > 0 && item.before(items[(i-1)/2]) {
		move((i - 1) / 2)
	}
	for child := 2*i + 1; child < len(items); child = 2*i + 1 {
		if child+1 < len(items) && items[child+1].before(items[child]) {
			child++
		}
		if !items[child].before(item) {
			break
		}
		move(child)
	}
	items[i] = item
	item.place(i + 1)
}
