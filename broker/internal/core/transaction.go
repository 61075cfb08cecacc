package core

import (
	"context"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// ErrPartialCommit says that a queue refused a transaction's message, or that the fate of
// a message or an ack is unknown. The rest may have taken effect.
var ErrPartialCommit error = refusal.Errorf(refusal.Invalid, "partial tx completion")

// Transaction holds back publishes and settles until a commit. It belongs to the goroutine
// that its Publisher does, but for Uncommitted.
type Transaction struct {
	publisher  *Publisher
	subscriber *Subscriber
	publishes  staging
	count      atomic.Int64 // Of publishes, for other goroutines.
}

// NewTransaction returns an empty transaction, which can be committed again and again.
func NewTransaction(p *Publisher, s *Subscriber) *Transaction {
	return &Transaction{publisher: p, subscriber: s, publishes: staging{session: p.session}}
}

// Publish keeps a copy of a message, with the route that it has now.
func (t *Transaction) Publish(ctx context.Context, m *message.Message, properties *amqp.Properties, mandatory bool) error {
	route, err := t.publisher.route(ctx, m, properties, mandatory)
	if err != nil {
		return err
	}
	t.count.Add(1)
	return t.publishes.add(route, m, mandatory)
}

// Settle is Subscriber.Settle, to take effect at the commit.
func (t *Transaction) Settle(tag uint64, multiple bool, outcome wire.Outcome) error {
	s := t.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.take(tag, multiple, func(d delivery) { s.staged = append(s.staged, stagedSettle{d, outcome}) })
}

// Uncommitted returns how many publishes and settles wait for the commit.
func (t *Transaction) Uncommitted() (publishes, settles int) {
	t.subscriber.mu.Lock()
	defer t.subscriber.mu.Unlock()
	return int(t.count.Load()), len(t.subscriber.staged)
}

// Commit settles the deliveries only once every publish is stored, so a failure in
// between repeats work rather than loses it. It returns when the settles are committed too.
func (t *Transaction) Commit(ctx context.Context) error {
	// Acks alone pass during an alarm, because they help to end it.
	if t.count.Load() > 0 {
		if err := t.publisher.Admit(ctx); err != nil {
			return err
		}
	}
	if err := t.checkStillHeld(); err != nil {
		return err
	}
	if joint, err := t.commitJointly(ctx); joint {
		return err
	}
	err := t.publisher.sendAndAwait(ctx, &t.publishes)
	if t.dropPublishes(); err != nil {
		return err
	}
	return awaitAll(ctx, t.sendSettles())
}

// Rollback forgets the publishes, and makes the deliveries unsettled again.
func (t *Transaction) Rollback() {
	t.dropPublishes()
	t.subscriber.mu.Lock()
	defer t.subscriber.mu.Unlock()
	t.subscriber.unstage()
}

func (t *Transaction) dropPublishes() {
	t.publishes.drop()
	t.count.Store(0)
}

// checkStillHeld fails a transaction before it publishes the result of work that another
// consumer may have been given since.
func (t *Transaction) checkStillHeld() error {
	t.subscriber.mu.Lock()
	defer t.subscriber.mu.Unlock()
	for _, s := range t.subscriber.staged {
		if s.consumer.takenBack {
			return refusal.Errorf(refusal.Invalid, "nothing was committed, because %s has taken back deliveries "+
				"of the consumer that got delivery tag %d", s.consumer.queue, s.tag)
		}
	}
	return nil
}

// sendAndAwait sends routed messages, and waits until every queue has stored them.
func (p *Publisher) sendAndAwait(ctx context.Context, publishes *staging) error {
	source, stored := awaitedSource(publishes.answers)
	var tag uint64
	err := publishes.each(ctx, p.sink.BeforeWaiting, func(staged *stagedPublish) error {
		tag++
		return p.send(ctx, source, &staged.route, &staged.message, staged.mandatory, tag)
	})
	if p.Flush(); err != nil {
		return err
	}
	return awaitAll(ctx, stored)
}

// awaitedSource returns a source of publishes, and their joint outcome once it has had so many answers.
func awaitedSource(answers int64) (*shard.Publisher, <-chan error) {
	var waiting atomic.Int64
	waiting.Store(answers)
	var failed atomic.Bool
	outcome := make(chan error, min(answers, 1))
	return &shard.Publisher{Confirm: func(runs []Run) {
		for _, run := range runs {
			if !run.OK {
				failed.Store(true)
			}
			if waiting.Add(-int64(run.Last-run.First+1)) != 0 {
				continue
			} else if failed.Load() {
				outcome <- ErrPartialCommit
			} else {
				outcome <- nil
			}
		}
	}}, outcome
}

// sendSettles passes on the transaction's acks and rejections, and returns the queues' answers.
func (t *Transaction) sendSettles() <-chan error {
	s := t.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := oldestConsumers{}
	staged := s.staged
	s.staged = nil
	for i, settle := range staged {
		if i > 0 && i%shard.Stride == 0 {
			s.shared.release()
			s.letOthersIn()
		}
		oldest.add(settle.consumer)
		s.finish(settle.delivery, settle.outcome)
	}
	s.settling.end()
	s.drawOnReadAhead()
	s.shared.release()
	defer s.links.flush()
	return oldest.sync()
}

// oldestConsumers has the oldest consumer of each queue, since no later one can be lost without it.
type oldestConsumers map[wire.ID]*shard.Consumer

func (oldest oldestConsumers) add(c *Consumer) {
	if c.remote != nil && (oldest[c.queue.ID] == nil || c.remote.ID() < oldest[c.queue.ID].ID()) {
		oldest[c.queue.ID] = c.remote
	}
}

// sync returns a channel that gets one answer for each queue, once that has committed all that was sent.
func (oldest oldestConsumers) sync() <-chan error {
	synced := make(chan error, len(oldest))
	for id, remote := range oldest {
		remote.Sync(id, func(err error) {
			if err != nil {
				err = ErrPartialCommit
			}
			synced <- err
		})
	}
	return synced
}

// awaitAll takes as many answers as the channel has room for, and stops at the first error.
func awaitAll(ctx context.Context, answers <-chan error) error {
	for range cap(answers) {
		select {
		case err := <-answers:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
