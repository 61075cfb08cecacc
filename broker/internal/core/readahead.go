package core

import (
	"time"

	"github.com/warrenmq/warren/queue/wire"
)

const (
	// paceInterval is how often a busy consumer's pace is measured. It is read ahead for by
	// what it gets through in that time, so no message waits here much longer.
	paceInterval = 50 * time.Millisecond
	// leastPace is the acks in an interval below which a commit costs a consumer little.
	leastPace = 32
	// mostReadAhead bounds the messages that are read ahead, unless twice the prefetch is more.
	mostReadAhead = 512
	// restIntervals is how long a consumer that has paused keeps its grant.
	restIntervals = 10
)

// readAhead spares a fast consumer from waiting for each ack to be committed. The shard
// sends messages beyond the prefetch, and they wait here for the acks that let them out.
// If the consumer slows down, or gives a message back, they return to the queue untouched.
// The zero value, which gets and the consumers of streams have, does nothing.
type readAhead struct {
	consumer *Consumer
	allowed  bool
	size     int
	held     *readAheadBuffer // Set from the first grant until the recall.
	// recalls counts those under way. Deliveries that arrive meanwhile have gone back
	// already, and refund sums their cost.
	recalls int
	refund  int64

	timing  bool // A measurement is due.
	acks    int  // Since the last measurement.
	rested  int
	drawing bool // In Subscriber.drawing.

	// unhurried says that the consumer's acks free nothing but its own prefetch, and
	// unreported counts those that were left to share a later command's fsync.
	unhurried  bool
	unreported int
}

type readAheadBuffer struct {
	wire.Deliveries
	popped wire.Event // It is kept here because a sink's argument cannot live on the stack.
}

// intercept reports whether it has taken a delivery, or knows it to be void.
func (r *readAhead) intercept(e *wire.Event) bool {
	switch {
	case r.recalls > 0:
		r.refund += e.Cost
	case r.held != nil && (r.held.Len() > 0 || r.consumer.full()):
		r.held.Push(e)
	default:
		return false
	}
	return true
}

// noteSettle comes before the settle is passed on.
func (r *readAhead) noteSettle(outcome wire.Outcome) {
	if !r.allowed {
		return
	}
	if outcome == wire.Requeue || outcome == wire.RequeueFailed {
		r.acks = 0
		r.recall() // The message must come again before those behind it.
		return
	}
	if r.acks++; r.acks == leastPace && !r.timing {
		r.acks = 0
		r.measureLater()
	}
	if s := r.consumer.subscriber; r.held != nil && !r.drawing {
		r.drawing, s.drawing = true, append(s.drawing, r)
	}
}

// drawOnReadAhead delivers what the acks since the last flush have made room for.
func (s *Subscriber) drawOnReadAhead() {
	for _, r := range s.drawing {
		for r.drawing = false; r.held != nil && r.held.Len() > 0 && !r.consumer.full(); {
			r.held.Pop(&r.held.popped)
			r.consumer.deliver(&r.held.popped)
		}
	}
	clear(s.drawing)
	s.drawing = s.drawing[:0]
}

func (r *readAhead) measureLater() {
	r.timing = true
	r.consumer.subscriber.session.core.clock.AfterFunc(paceInterval, r.measure)
}

func (r *readAhead) measure() {
	c, s := r.consumer, r.consumer.subscriber
	defer s.session.surviveBug()
	s.mu.Lock()
	defer s.mu.Unlock()
	pace := r.acks
	r.acks, r.timing = 0, false
	switch {
	case !r.allowed:
	case r.held != nil && r.held.Len() > 2*pace:
		r.recall()
	case pace >= leastPace && s.shared.limit == 0:
		if r.held == nil {
			r.held = new(readAheadBuffer)
		}
		r.size, r.rested = min(pace, max(mostReadAhead, 2*int(c.options.Prefetch))), 0
		c.remote.ReadAhead(uint32(r.size))
		c.link.FlushSoon()
	case r.rested == restIntervals:
		r.recall()
	default:
		r.rested++
	}
	if r.held != nil {
		r.measureLater()
	}
	s.links.flush()
}

// recall gives back what has been read ahead. The link still has to be flushed.
func (r *readAhead) recall() {
	if r.held != nil {
		r.returnUnsent()
	}
}

// returnUnsent gives back every delivery that the client has not been sent: those that were
// read ahead, and those that the shared prefetch holds back.
func (r *readAhead) returnUnsent() {
	c, s := r.consumer, r.consumer.subscriber
	s.settling.end()
	if r.held != nil {
		r.refund += r.held.Cost()
	}
	r.held, r.size = nil, 0
	s.shared.held.take(c, func(e *wire.Event) { r.refund += e.Cost })
	c.forgetHeldBack()
	r.recalls++
	c.remote.Recall(c.sent, func(wire.Reply, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if r.recalls--; r.refund > 0 && !c.stopped {
			c.remote.Credit(r.refund)
			c.link.Flush()
		}
		r.refund = 0
	})
	s.links.add(c.link)
}

// recallForShard answers a shard that waits with a purge, a pause or a conditional delete.
func (r *readAhead) recallForShard() {
	s := r.consumer.subscriber
	defer s.session.surviveBug()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !r.consumer.retired {
		r.returnUnsent()
		s.links.flush()
	}
}

// end is for a consumer that is to get no more deliveries.
func (r *readAhead) end() {
	r.recall()
	r.allowed = false
}

// acksCanWait reports whether the shard has no need to hear of this many more acks at once,
// because the consumer is far from its limit and no other waits for its turn.
func (r *readAhead) acksCanWait(acks int) bool {
	if !r.unhurried {
		return false
	}
	c := r.consumer
	r.unreported += acks
	outstanding, prefetch := r.unreported+c.unsettled, int(c.options.Prefetch)
	if r.held != nil {
		outstanding += r.held.Len()
	}
	if roomy := prefetch == 0 || 2*outstanding <= prefetch+r.size; roomy && !c.stopped && c.subscriber.shared.limit == 0 {
		return true
	}
	r.unreported = 0
	return false
}
