package amqp091

import (
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
)

// These stand for the bookkeeping of a staged publish, and of each of its queues.
const (
	stagedOverhead      = 384
	stagedQueueOverhead = 32
)

// transaction is what a channel has done since its last commit or rollback. The
// connection's lock guards it. Only the owner changes publishes and bytes.
type transaction struct {
	publishes []stagedPublish
	bytes     int
	settles   []stagedSettle

	// During a commit.
	lastTag uint64
	waiting uint64 // Answers that shards still owe.
	refused bool
	done    chan struct{}
}

type stagedPublish struct {
	route     core.Route
	message   queue.Message
	mandatory bool
}

type stagedSettle struct {
	delivery
	outcome queue.Outcome
}

func errNotTransactional() error {
	return amqp.Errorf(amqp.PreconditionFailed, "channel is not transactional")
}

func (ch *channel) selectTransactions() error {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if ch.confirms != nil {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.tx = &transaction{}
	}
	return nil
}

// stage keeps a publish, with the route that it has now, for the commit.
func (tx *transaction) stage(c *conn, route *core.Route, m *queue.Message, mandatory bool) error {
	staged := stagedPublish{core.Route{Replies: slices.Clone(route.Replies)}, m.Clone(), mandatory}
	for _, target := range route.Targets {
		staged.route.Targets = append(staged.route.Targets, core.Target{Link: target.Link, Refs: slices.Clone(target.Refs)})
	}
	size := stagedOverhead + route.Queues*stagedQueueOverhead + len(m.Exchange) + len(m.RoutingKey) + len(m.Properties) + len(m.Body)
	c.mu.Lock()
	defer c.mu.Unlock()
	tx.publishes = append(tx.publishes, staged)
	tx.bytes += size
	return c.stage(size)
}

// commit settles deliveries only once every publish is confirmed, so a failure
// in between repeats work rather than loses it.
func (ch *channel) commit() error {
	if ch.tx == nil {
		return errNotTransactional()
	}
	// Acks alone pass during an alarm, which they help to end.
	if len(ch.tx.publishes) > 0 {
		if err := ch.publisher.admit(); err != nil {
			return err
		}
	}
	if err := ch.checkStillHeld(); err != nil {
		return err
	}
	if err := ch.commitPublishes(); err != nil {
		return err
	}
	return ch.conn.awaitShards(ch.sendSettles())
}

// checkStillHeld fails a transaction before it publishes the result of work that another
// consumer may have been given since.
func (ch *channel) checkStillHeld() error {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	for _, s := range ch.tx.settles {
		if s.consumer.takenBack {
			return amqp.Errorf(amqp.PreconditionFailed, "nothing was committed, because %s has taken back deliveries "+
				"of the consumer that got delivery tag %d", s.consumer.describeQueue(), s.tag)
		}
	}
	return nil
}

func errPartialCommit() error { return amqp.Errorf(amqp.PreconditionFailed, "partial tx completion") }

func (ch *channel) commitPublishes() error {
	c, tx := ch.conn, ch.tx
	done := ch.expectAnswers()
	for i := range tx.publishes {
		p := &tx.publishes[i]
		tx.lastTag++
		if err := ch.publisher.dispatch(&p.route, &p.message, p.mandatory, tx.lastTag); err != nil {
			return err
		}
	}
	ch.flush()
	select {
	case <-done:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if tx.dropPublishes(c); tx.refused {
		return errPartialCommit()
	}
	return nil
}

// sendSettles passes on the transaction's acks and rejections. The result receives one answer
// for each queue, once that has committed them.
func (ch *channel) sendSettles() <-chan error {
	c, tx := ch.conn, ch.tx
	c.mu.Lock()
	defer c.mu.Unlock()
	// One consumer speaks for each queue: the oldest, since no later one was lost without it.
	oldest := map[queue.ID]*shard.Consumer{}
	for _, s := range tx.settles {
		// The acks of a stream's reader by offset never reach its shard.
		if remote, ok := s.consumer.feed.(*shard.Consumer); ok {
			if id := s.consumer.queue.ID; oldest[id] == nil || remote.ID() < oldest[id].ID() {
				oldest[id] = remote
			}
		}
		ch.finishDelivery(s.delivery, s.outcome)
	}
	tx.settles = nil
	ch.endSettleRun()
	ch.drawOnReserves()
	ch.releaseHeld()
	synced := make(chan error, len(oldest))
	for id, remote := range oldest {
		remote.Sync(id, func(err error) {
			if err != nil {
				err = errPartialCommit()
			}
			synced <- err
		})
	}
	c.links.flush()
	return synced
}

func (ch *channel) expectAnswers() <-chan struct{} {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	tx := ch.tx
	tx.done = make(chan struct{})
	for i := range tx.publishes {
		tx.waiting += uint64(len(tx.publishes[i].route.Targets))
	}
	if tx.waiting == 0 {
		close(tx.done)
	}
	return tx.done
}

func (tx *transaction) answered(run shard.Run) {
	tx.refused = tx.refused || !run.OK
	if tx.waiting -= run.Last - run.First + 1; tx.waiting == 0 {
		close(tx.done)
	}
}

func (ch *channel) rollback() error {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	tx := ch.tx
	if tx == nil {
		return errNotTransactional()
	}
	tx.dropPublishes(ch.conn)
	ch.unstageSettles()
	return nil
}

func (ch *channel) unstageSettles() {
	tx := ch.tx
	restored := make([]delivery, len(tx.settles))
	for i, s := range tx.settles {
		restored[i] = s.delivery
	}
	ch.unacked.restore(restored)
	tx.settles = nil
}

func (tx *transaction) dropPublishes(c *conn) {
	if tx != nil {
		c.staged.Add(-int64(tx.bytes))
		tx.publishes, tx.bytes = nil, 0
	}
}
