package core

import (
	"container/list"

	"github.com/warrenmq/warren/queue/wire"
)

// heldBack is the deliveries that wait for room in a shared prefetch, in order. It finds those of
// one consumer without looking at the rest. The zero value is empty.
type heldBack struct {
	all *list.List // Of heldDelivery.
	of  map[*Consumer][]*list.Element
}

type heldDelivery struct {
	consumer *Consumer
	event    *wire.Event
}

func (h *heldBack) empty() bool { return len(h.of) == 0 }

func (h *heldBack) push(c *Consumer, e *wire.Event) {
	if h.all == nil {
		h.all, h.of = list.New(), map[*Consumer][]*list.Element{}
	}
	h.of[c] = append(h.of[c], h.all.PushBack(heldDelivery{c, e}))
}

// pop removes the oldest. There must be one.
func (h *heldBack) pop() heldDelivery {
	oldest := h.all.Remove(h.all.Front()).(heldDelivery)
	if own := h.of[oldest.consumer]; len(own) > 1 {
		own[0], h.of[oldest.consumer] = nil, own[1:]
	} else {
		delete(h.of, oldest.consumer)
	}
	return oldest
}

// take removes the deliveries of one consumer, and passes each on in order.
func (h *heldBack) take(c *Consumer, next func(*wire.Event)) {
	own := h.of[c]
	delete(h.of, c)
	for _, element := range own {
		next(h.all.Remove(element).(heldDelivery).event)
	}
}
