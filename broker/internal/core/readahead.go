package core

import (
	"time"

	"github.com/warrenmq/warren/queue/wire"
)

// readAhead spares a quick client from waiting for each ack, or each get, to be committed. The
// shard sends messages beyond the prefetch, and they wait here until the client is ready for them.
// If it slows down, or gives a message back, they return to the queue untouched.
// The zero value, which single gets and the consumers of streams have, does nothing.
type readAhead struct {
	consumer *Consumer
	allowed  bool
	// backlog says that a message has found the prefetch full, since the last trial or measurement.
	// honoured says that the last such message was sent all the same.
	backlog, honoured bool
	trial             trial
	grant             *grant // Set from the end of a trial until the recall.
	// recalls counts those under way. Deliveries that arrive meanwhile have gone back
	// already, and refund sums their cost.
	recalls int
	refund  int64
	drawing bool // In Subscriber.drawing.

	// unhurried says that the consumer's acks free nothing but its own prefetch, and
	// unreported counts those that were left to share a later command's fsync.
	unhurried  bool
	unreported int
}

func (r *readAhead) now() time.Duration { return r.consumer.subscriber.session.core.clock.Elapsed() }

// waiting returns how many messages wait here.
func (r *readAhead) waiting() int {
	if r.grant == nil {
		return 0
	}
	return r.grant.held.Len()
}

// intercept reports whether it has taken a delivery, or knows it to be void.
func (r *readAhead) intercept(e *wire.Event) bool {
	if e.Demand != 0 {
		r.backlog, r.honoured = true, e.Demand&wire.Ahead != 0
	}
	switch {
	case r.recalls > 0:
		r.refund += e.Cost
	case r.grant != nil && (r.waiting() > 0 || r.consumer.full()):
		r.grant.keep(e)
	default:
		return false
	}
	return true
}

// noteDelivered follows each delivery to the client.
func (r *readAhead) noteDelivered() {
	if r.trial.waiting && r.consumer.full() {
		r.trial.served(r.now())
	}
}

// noteSettle comes before the settle is passed on.
func (r *readAhead) noteSettle(outcome wire.Outcome) {
	c := r.consumer
	switch {
	case !r.allowed:
	case outcome.Requeues():
		r.recall() // The message must come again before those behind it.
	case c.poll != nil:
	case r.grant != nil:
		if r.grant.steps++; !r.drawing {
			r.drawing, c.subscriber.drawing = true, append(c.subscriber.drawing, r)
		}
	case r.backlog && c.subscriber.shared.limit == 0:
		size, over := r.trial.step(r.now())
		if r.backlog = !over; size > 0 {
			r.begin(size)
			c.remote.ReadAhead(uint32(size))
		}
	}
}

// noteJointAck follows an ack that was committed with its transaction's publishes. That commit also
// brings the next message, so read-ahead would save nothing. A trial would even find the slowest
// client quick, since it is told of that message before the ack.
func (r *readAhead) noteJointAck() {
	if r.trial = (trial{}); r.grant != nil {
		r.noteSettle(wire.Ack)
	}
}

// drawOnReadAhead delivers what the acks since the last flush have made room for.
func (s *Subscriber) drawOnReadAhead() {
	for _, r := range s.drawing {
		r.drawing = false
		c := r.consumer
		for r.recallIfStale(); r.waiting() > 0 && !c.full(); {
			c.deliver(r.grant.next())
		}
		if r.grant != nil && !c.full() {
			r.grant.ranDry = true
		}
	}
	clear(s.drawing)
	s.drawing = s.drawing[:0]
}

// recall gives back what has been read ahead. The link still has to be flushed.
func (r *readAhead) recall() {
	if r.trial = (trial{}); r.grant != nil {
		r.returnUnsent()
	}
}

// returnUnsent gives back every delivery that the client has not been sent: those that were
// read ahead, and those that the shared prefetch holds back.
func (r *readAhead) returnUnsent() {
	c, s := r.consumer, r.consumer.subscriber
	s.settling.end()
	if r.grant != nil {
		r.refund += r.grant.held.Cost()
		r.endGrant()
	}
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
		if r.refund = 0; c.poll != nil {
			c.retireIfSpent()
		}
	})
	if s.links.add(c.link); c.poll != nil {
		c.poll.end(c)
	}
}

// recallForShard answers a shard that needs the messages back, as for a purge or a pause.
func (r *readAhead) recallForShard() {
	c, s := r.consumer, r.consumer.subscriber
	defer s.session.surviveBug()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.retired {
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
// because the consumer has room or messages to spare, and no other waits for its turn.
func (r *readAhead) acksCanWait(acks int) bool {
	if !r.unhurried {
		return false
	}
	c := r.consumer
	r.unreported += acks
	prefetch := int(c.options.Prefetch)
	room := prefetch
	if r.grant != nil && r.honoured && r.waiting() == 0 {
		room += r.grant.size
	}
	roomy := prefetch == 0 || 2*(r.unreported+c.unsettled) <= room || r.unreported <= r.waiting()
	if roomy && !c.stopped && (!c.pooled || c.subscriber.shared.limit == 0) {
		return true
	}
	r.unreported = 0
	return false
}
