package forward

import (
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	soonestRetry = 5 * time.Millisecond
	firstRetry   = 50 * time.Millisecond
	lastRetry    = time.Second
)

// offer is some messages on their way to one target. A target has one at a time, which
// keeps their order.
type offer struct {
	*relay.Offer
	messages []*outgoing
	// question says that it only asks for room, and has no messages.
	question bool
}

// retryState is what a worker remembers of a target that has not taken all that it was offered.
type retryState struct {
	// limit bounds the next offer, so that a full target is not sent the same bytes again and again.
	limit   int
	delay   time.Duration
	retryAt time.Time
	// askFirst says that the target took nothing last time, not even a first message of refusedSize.
	// It is then asked for room before it is sent more, which spares it from logging the same
	// message at every retry. Unless that message needsRoom, it is enough that the target answers.
	askFirst, needsRoom bool
	refusedSize         int
	// goneSince is when the target was found deleted.
	goneSince time.Time
	// offer is unanswered, and is for the head of the target's waitlist.
	offer *offer
}

// room returns how many messages a target may be offered now. The receiver is nil for most.
func (r *retryState) room() int {
	switch {
	case r == nil:
		return prefetch
	case r.offer != nil || time.Now().Before(r.retryAt):
		return 0
	}
	return r.limit
}

func (r *retryState) backOff() {
	r.delay = min(max(2*r.delay, firstRetry), lastRetry)
	r.retryAt = time.Now().Add(r.delay)
}

func (w *worker) retryOf(target wire.Target) *retryState {
	if w.retries[target] == nil {
		w.retries[target] = &retryState{limit: prefetch}
	}
	return w.retries[target]
}

func targetOf(q *topology.Queue) wire.Target {
	return wire.Target{Name: q.Name, DelayQueue: q.DelayQueue}
}

func (w *worker) atLeastOnce(m *outgoing) bool { return m.atLeastOnce || w.state.Config.AtLeastOnce }

func (w *worker) startOffers(targets []*topology.Queue, messages []*outgoing) (offers []*offer) {
	terms, held := wire.AsPublished, make([]*relay.Held, len(messages))
	for i, m := range messages {
		// A delayed message waits for room too, since its publisher can no longer be nacked.
		if w.atLeastOnce(m) || w.outbox.DelayQueue {
			terms = wire.InOrder
		}
		// A classic target must not forget at a restart what its source would have kept.
		m.Persistent, held[i] = m.Persistent || w.atLeastOnce(m), m.Held
	}
	for _, o := range w.window.OfferToMany(targets, terms, held) {
		offers = append(offers, &offer{Offer: o, messages: messages})
	}
	return offers
}

// conclude notes an offer's receipt in its messages, and decides when to try the target again.
// It returns the messages that the target is done with.
func (w *worker) conclude(o *offer, receipt relay.Receipt) (done []*outgoing) {
	target := targetOf(o.Target)
	if o.question {
		retry := w.retryOf(target)
		if retry.askFirst = receipt.Err != nil || receipt.Verdict(0) == wire.NoRoom && retry.needsRoom; retry.askFirst {
			retry.backOff()
		}
		return nil
	}
	for i, m := range o.messages {
		switch {
		case receipt.Verdict(i) == wire.Accepted:
			m.answered, m.reached = append(m.answered, target), true
		case receipt.Err == nil && o.Terms == wire.AsPublished:
			m.lose(target, fmt.Sprintf("queue '%s' is full", target.Name))
		default:
			m.waitFor = append(m.waitFor, target)
			continue
		}
		done = append(done, m)
	}
	if receipt.Late || len(done) == len(o.messages) && w.retries[target] == nil {
		return done
	}
	retry := w.retryOf(target)
	if retry.limit = min(max(2*len(done), 1), prefetch); len(done) > 0 || len(o.messages) == 0 {
		retry.delay, retry.retryAt = 0, time.Now()
		return done
	}
	retry.backOff()
	retry.askFirst, retry.refusedSize, retry.needsRoom = true, len(o.messages[0].Body), o.Terms == wire.InOrder
	return nil
}
