package relay

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/wire"
)

// ErrDeleted says that the queue of a Source is gone.
var ErrDeleted = errors.New("it was deleted")

// Source holds messages of one queue, on any node, until they are settled. It is started
// once, by Subscribe or Take.
type Source struct {
	queue    shard.Queue
	consumer *shard.Consumer
	inbox    inbox
}

// NewSource returns a Source for a queue of the link's shard.
func NewSource(link *shard.Link, q shard.Queue) *Source {
	s := &Source{queue: q, inbox: inbox{changed: wake.NewSignal()}}
	s.inbox.memory.Pool = link.Budget().Pool(budget.Relays)
	s.consumer = link.NewConsumer(&s.inbox)
	return s
}

// Subscribe takes messages as they come, within the subscription's prefetch and credit. A small
// budget lowers the credit, as many queues may be relayed at once.
func (s *Source) Subscribe(subscription wire.Subscription) {
	const sources = 64
	subscription.Credit = min(subscription.Credit, s.inbox.memory.Pool.Limit()/sources)
	s.consumer.Consume(s.queue, &subscription, func(reply wire.Reply, err error) { s.inbox.report(startError(reply, err)) })
}

// Changed yields once the subscription has started, and whenever Collect has something new.
func (s *Source) Changed() <-chan struct{} { return s.inbox.changed }

// Collect returns the messages that have arrived since the last call. After an error the
// source holds nothing more: what was not settled is back in the queue, or gone with it.
func (s *Source) Collect() (messages []*Held, err error) {
	s.inbox.mu.Lock()
	messages, s.inbox.arrived, err = s.inbox.arrived, nil, s.inbox.err
	s.inbox.mu.Unlock()
	for _, m := range messages {
		format.Render(&m.Message)
	}
	return messages, err
}

// Take returns those of the named messages that are in a state.
func (s *Source) Take(ctx context.Context, state wire.State, ids []wire.MessageID) ([]*Held, error) {
	replied := make(chan error, 1)
	s.consumer.Take(s.queue, state, ids, func(reply wire.Reply, err error) { replied <- startError(reply, err) })
	if err := await(ctx, replied); err != nil {
		return nil, err
	}
	return s.Collect()
}

// Settle gives each message that the source has delivered its Outcome, and does not wait.
func (s *Source) Settle(messages []*Held) {
	s.inbox.release(messages)
	s.consumer.Link().Request(shard.Queue{}, func(b *wire.Batch, _ wire.RequestID) { s.addSettles(b, messages) }, nil)
}

// SettleBehind sends a request and the settles in one batch, so that no crash can come between
// them, and waits for the reply.
func (s *Source) SettleBehind(ctx context.Context, request func(*wire.Batch, wire.RequestID), messages []*Held) error {
	defer s.inbox.release(messages)
	_, err := s.consumer.Link().Call(ctx, shard.Queue{}, func(b *wire.Batch, id wire.RequestID) {
		request(b, id)
		s.addSettles(b, messages)
	})
	return err
}

func (s *Source) addSettles(b *wire.Batch, messages []*Held) {
	var credit int64
	for _, m := range messages {
		if credit += m.cost; m.Delivery != 0 {
			b.Settle(s.consumer.ID(), m.Delivery, m.Delivery, m.Outcome)
		}
	}
	b.Credit(s.consumer.ID(), credit)
}

// Close puts the messages that were not settled back as they were.
func (s *Source) Close() {
	s.consumer.Close(0, wire.Untouched, nil)
	s.consumer.Link().Flush()
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	s.inbox.closed = true
	s.inbox.count()
}

// Sync returns nil once no crash can undo what has been settled.
func (s *Source) Sync(ctx context.Context) error {
	synced := make(chan error, 1)
	s.consumer.Sync(s.queue.ID, func(err error) { synced <- err })
	return await(ctx, synced)
}

func await(ctx context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func startError(reply wire.Reply, err error) error {
	if err == nil && reply.Status != wire.OK && reply.Status != wire.Empty {
		return ErrDeleted
	}
	return err
}

// inbox is the shard.Receiver of a Source. The link fills it, and Collect empties it.
type inbox struct {
	changed wake.Signal

	mu      sync.Mutex
	arrived []*Held
	err     error
	held    int64 // The cost of what has arrived and is not settled.
	closed  bool
	memory  budget.Account
}

// count is called with the lock held.
func (in *inbox) count() {
	if in.closed || in.err != nil {
		in.held = 0
	}
	in.memory.Set(max(0, in.held))
}

func (in *inbox) release(messages []*Held) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, m := range messages {
		in.held -= m.cost
	}
	in.count()
}

func (in *inbox) Deliver(e *wire.Event) {
	m := &Held{Message: e.Message.Clone(), ID: e.ID, Delivery: e.Delivery, cost: e.Cost}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.arrived, in.held = append(in.arrived, m), in.held+m.cost
}

func (in *inbox) Flush() {
	in.release(nil)
	in.changed.Raise()
}

func (in *inbox) Ended(end shard.End) {
	if end.Reason == shard.QueueDeleted {
		end.Err = ErrDeleted
	}
	in.report(cmp.Or(end.Err, errors.New("the queue has taken its messages back")))
}

// report wakes the owner, and keeps the first error for it.
func (in *inbox) report(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.err = cmp.Or(in.err, err)
	in.count()
	in.changed.Raise()
}
