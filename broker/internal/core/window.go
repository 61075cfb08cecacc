package core

import (
	"time"

	"github.com/warrenmq/warren/queue/wire"
)

const (
	firstWindow   = 256 << 10
	largestWindow = 16 << 20
	// maxGrowth bounds the growth of all the windows of one session.
	maxGrowth = 16 << 20
	// promptWrite is the longest write after which a window still grows.
	promptWrite = 100 * time.Millisecond
)

// window is how many bytes may be on their way to a consumer's socket, and so what the
// consumer can cost in memory by not reading. It grows while the socket keeps up, and shrinks
// when the budget runs short.
type window struct {
	growth int64 // Beyond firstWindow. It can be negative.
	owed   int64 // The cost of what has been written and not yet credited.
}

func (w *window) size() int64 { return firstWindow + w.growth }

// Progress is a consumer's part of one write.
type Progress struct {
	Consumer *Consumer
	// Through is the Event.Delivery of the last message, and Cost the sum of each Event.Cost.
	Through uint64
	Cost    int64
	// Spooled says that Session.Spooled has been told of the cost.
	Spooled bool
}

// Written says that deliveries have left for the client, in a write that took so long.
// That settles those of no-ack consumers, and asks the queues for as many bytes again.
func (s *Session) Written(progress []Progress, took time.Duration) {
	s.consuming.mu.Lock()
	defer s.consuming.mu.Unlock()
	o := &s.consuming.outflow
	for _, p := range progress {
		o.bytes -= p.Cost
		if o.unwritten -= p.Cost; p.Spooled {
			o.spooled -= p.Cost
		}
	}
	o.balance()
	limit := o.windowLimit()
	for _, p := range progress {
		c := p.Consumer
		if c.retired {
			continue
		}
		if c.options.NoAck {
			c.report(c.written+1, p.Through, wire.Ack)
		}
		c.written = p.Through
		if w := &c.window; !c.stopped && c.poll == nil {
			if c.pause.active {
				w.owed += p.Cost
			} else if credit := w.refill(p.Cost, took, limit, &s.consuming.grown); credit > 0 {
				c.source.Credit(credit)
				s.consuming.links.add(c.link)
			}
		}
		c.retireIfSpent()
	}
	s.consuming.links.flush()
}

// refill returns the credit to give, which is none until a quarter of the window is owed.
func (w *window) refill(cost int64, took time.Duration, limit int64, grownInSession *int64) (credit int64) {
	size := w.size()
	if w.owed += cost; w.owed < size/4 {
		return 0
	}
	var more int64
	if size > limit {
		more = max(limit-size, -w.owed)
	} else if took < promptWrite {
		more = min(w.owed, min(largestWindow, limit)-size, max(-w.growth, min(maxGrowth, limit)-*grownInSession, 0))
	}
	credit, w.owed = w.owed+w.resize(size+more, grownInSession), 0
	return credit
}

// resize returns the credit that gives the window that size, which is negative for a smaller one.
func (w *window) resize(size int64, grownInSession *int64) (credit int64) {
	growth := size - firstWindow
	*grownInSession += max(0, growth) - max(0, w.growth)
	credit, w.growth = growth-w.growth, growth
	return credit
}
