package core

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/clients"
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

	granted    map[wire.ID][]*readAhead // Those that have a grant, by queue.
	anyGranted atomic.Bool              // For those who do not hold the lock.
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

	// closing is held throughout Close, which lets go of the other lock now and then.
	closing sync.Mutex

	closed bool
	// members also holds the gets and cancelled consumers whose messages are unsettled.
	members  map[*Consumer]struct{}
	replies  *replyConsumer
	lastTag  uint64
	getCost  int64 // Of the message that the last get had no room for, or 0.
	unacked  unackedList
	staged   []stagedSettle // Taken from unacked by a Transaction.
	settling settleRun
	runs     int // How many have ended since the last Flush.
	nacks    nackRule
	drawing  []*readAhead // Those whose consumers have settled since the last Flush.
	polls    []*poll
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
	s.runs, s.nacks = 0, nackRule{}
	s.links.flush()
}

// letOthersIn breaks up long work under the lock, which a shard needs in order to deliver.
func (s *Subscriber) letOthersIn() {
	s.mu.Unlock()
	defer s.mu.Lock()
	runtime.Gosched()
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
