package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/paged"
)

func (h *holding) code(c *codec.Coder, d *dispatcher, regroupings uint32) {
	h.ref.code(c, d, regroupings)
	codec.Uints(c, &h.delivery, &h.event)
	codec.Ints(c, &h.since)
	c.Require(h.event != 0 && !h.settled())
}

func (member *consumer) codeHeld(c *codec.Coder, d *dispatcher, regroupings uint32) {
	held := &member.held
	if c.Reading() {
		c.ReadEach(func() {
			var h holding
			h.code(c, d, regroupings)
			*held.push() = h
		})
		return
	}
	count := held.count
	if c.WriteCount(count); !c.Postpones(count) {
		for h := range held.all() {
			h.code(c, d, regroupings)
		}
		return
	}
	s := &holdingsCapture{last: member.lastDelivery}
	c.Later(func(out *codec.Capture) {
		written := 0
		write := func(h *holding) {
			h.code(out.Out(), d, regroupings)
			written++
		}
		for !s.writeSome(held, write) && out.Spend(holdingsAtOnce*holdingWork) {
		}
		out.Expect(written, count)
		out.Spend(min(count, holdingsAtOnce) * holdingWork)
	}, codec.Attach(&held.saving, s))
}

const (
	holdingsAtOnce = 256
	holdingWork    = 8
)

// holdingsCapture merges what a consumer still holds with the holdings that have changed or gone.
type holdingsCapture struct {
	next, last uint64 // The deliveries that are yet to be written.
	earlier    paged.Heap[earlierHolding]
	changes    uint64
}

// earlierHolding is a holding before a change. Only the first of a delivery counts.
type earlierHolding struct {
	holding
	change uint64
}

func (h earlierHolding) Before(other earlierHolding) bool {
	return h.delivery < other.delivery || h.delivery == other.delivery && h.change < other.change
}

// beforeChange must precede the change or the settling of a holding. s may be nil.
func (s *holdingsCapture) beforeChange(h *holding) {
	if s != nil {
		s.keep(h)
	}
}

func (s *holdingsCapture) keep(h *holding) {
	if h.delivery >= s.next && h.delivery <= s.last {
		s.changes++
		s.earlier.Push(earlierHolding{*h, s.changes})
	}
}

// writeSome finds its place afresh, since holdings move between strides.
func (s *holdingsCapture) writeSome(held *holdings, write func(*holding)) (done bool) {
	left, first := holdingsAtOnce, s.next
	offer := func(h *holding) {
		if left--; h.delivery >= s.next {
			s.next = h.delivery + 1
			write(h)
		}
	}
	offerEarlier := func(through uint64) (goOn bool) {
		for left > 0 && s.earlier.Len() > 0 && s.earlier.At(0).delivery <= through {
			offer(new(s.earlier.At(0).holding))
			s.earlier.Remove(0)
		}
		return left > 0
	}
	for h := range held.startingAt(func(h *holding) bool { return h.delivery >= first }) {
		if h.delivery > s.last {
			break
		}
		if !offerEarlier(h.delivery) {
			return false
		}
		offer(h)
	}
	return offerEarlier(s.last)
}
