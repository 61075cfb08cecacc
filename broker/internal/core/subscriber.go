package core

import (
	"context"
	"sync"

	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

// consuming is what all the subscribers of a session share, so that the acks and credit of
// many consumers leave for a shard in one batch.
type consuming struct {
	// mu guards the subscribers and their consumers too. Nothing waits while holding it.
	mu    sync.Mutex
	links linkSet // Those with settles or credit to flush.
	grown int64   // The credit that consumers have beyond their first.

	outflow outflow
	pauses  pauses
	gets    int // Those that are to be settled.
}

// Subscriber is a set of consumers and gets, such as a channel's, whose deliveries are
// tagged in one sequence and can share a prefetch limit.
//
// Invariant: every delivery is settled once, or is given back when the Subscriber closes.
//
// Close and the methods that only count are for any goroutine, the rest for one at a time.
type Subscriber struct {
	session *Session
	*consuming

	closed bool
	// members also holds the gets and cancelled consumers whose messages are unsettled.
	members  map[*Consumer]struct{}
	replies  *replyConsumer
	lastTag  uint64
	getCost  int64 // Of the message that the last get had no room for, or 0.
	unacked  unackedList
	staged   []stagedSettle // Taken from unacked by a Transaction.
	settling settleRun
	drawing  []*readAhead // Those whose consumers have settled since the last Flush.
	shared   sharedPrefetch
	counts   clients.DeliveriesByKind
}

// NewSubscriber returns a subscriber that acts as the session's principal.
func (s *Session) NewSubscriber() *Subscriber {
	return &Subscriber{session: s, consuming: &s.consuming}
}

// Flush sends the shards what has been settled, and delivers what that has made room for.
// The sinks are not told to Flush: the caller is about to write to its client anyway.
func (s *Subscriber) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drawOnReadAhead()
	s.settling.end()
	s.links.flush()
}

// SubscriberState is a Subscriber as operators see it.
type SubscriberState struct {
	Unacked, SharedPrefetch int
	Counts                  clients.DeliveriesByKind
}

// State returns the subscriber's figures, which no longer change once it is closed.
func (s *Subscriber) State() SubscriberState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return SubscriberState{s.unacked.live, int(s.shared.limit), s.counts}
}

// Close ends the consumers, and gives the unsettled deliveries an outcome, in one batch for
// each shard so that they keep their order. No sink is delivered to after it has returned.
func (s *Subscriber) Close(outcome wire.Outcome) Departure {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.cancelReplies()
	if len(s.members) > 1 || outcome == wire.Ack {
		s.settleInOrder(outcome)
	}
	s.settling.end()
	d := Departure{s.session, make(chan *topology.Queue, len(s.members))}
	closings := map[*shard.Link][]shard.Closing{}
	for c := range s.members {
		closing := c.closing(outcome)
		closing.Done = func(reply wire.Reply, _ error) { d.answers <- ifDeleting(c.queue, reply) }
		if c.remote != nil {
			closings[c.link] = append(closings[c.link], closing)
		} else {
			c.source.Close(closing.Seen, closing.Outcome, closing.Done)
		}
		s.links.add(c.link)
		c.retire()
	}
	for link, list := range closings {
		link.Close(list)
	}
	s.links.flush()
	s.unacked, s.shared.held = unackedList{}, nil
	return d
}

// Departure is the end of a Subscriber's consumers, on its way to their queues.
type Departure struct {
	session *Session
	answers chan *topology.Queue // One for each consumer: its queue if that is now to be deleted.
}

// Await returns once the queues have taken back their messages, and auto-delete ones are
// gone. Both also happen, a moment later, if nobody waits.
func (d Departure) Await(ctx context.Context) {
	for range cap(d.answers) {
		select {
		case q := <-d.answers:
			d.session.finishDeleting(ctx, q)
		case <-ctx.Done():
			return
		}
	}
}

func ifDeleting(q *topology.Queue, reply wire.Reply) *topology.Queue {
	if reply.Status == wire.Deleting {
		return q
	}
	return nil
}

// finishDeleting deletes q, unless it is nil, so that the client finds it gone at once.
func (s *Session) finishDeleting(ctx context.Context, q *topology.Queue) {
	if q != nil {
		_ = s.reap(ctx, q) // If this fails, the shard's leader tries again.
	}
}
