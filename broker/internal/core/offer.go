package core

import (
	"bytes"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
)

// Receipt answers an offer. If Gone or Err is set there is no verdict, and with Err the
// queue may yet have some of the messages.
type Receipt struct {
	// Verdicts are for the first messages. The queue has not taken any after those.
	Verdicts []queue.Verdict
	// Gone says that the queue is deleted, or about to be.
	Gone bool
	Err  error
}

// Offer gives a queue messages that the broker holds elsewhere until it has the receipt.
// done must not block.
func (c *Core) Offer(q *topology.Queue, terms queue.Terms, messages []*queue.Message, done func(Receipt)) {
	if c.State().FeatureLevel() < feature.Safekeeping {
		c.offerByPublishing(q, messages, done)
		return
	}
	c.askForReceipt(q, func(b *queue.Batch, r queue.RequestID) { b.Offer(r, q.ID, terms, messages) }, done)
}

// AskForRoom gets the verdict that a message of that size would, without sending one.
// It needs feature.Safekeeping.
func (c *Core) AskForRoom(q *topology.Queue, size int, done func(Receipt)) {
	c.askForReceipt(q, func(b *queue.Batch, r queue.RequestID) { b.AskForRoom(r, q.ID, size) }, done)
}

func (c *Core) askForReceipt(q *topology.Queue, build func(*queue.Batch, queue.RequestID), done func(Receipt)) {
	c.Link(q).Request(Ref(q), build, func(reply queue.Reply, err error) {
		done(Receipt{Verdicts: reply.Data, Gone: reply.Status != queue.OK, Err: err})
	})
}

// offerByPublishing is the nearest that a cluster with a node of the first level comes to an
// offer. A shard confirms a publish to a deleted queue, so the queue must be seen to outlive them.
func (c *Core) offerByPublishing(q *topology.Queue, messages []*queue.Message, done func(Receipt)) {
	receipt := Receipt{Verdicts: bytes.Repeat([]byte{queue.NoRoom}, len(messages))}
	// The link runs its callbacks one at a time.
	unanswered := len(messages) + 1
	answered := func(count int) {
		if unanswered -= count; unanswered > 0 {
			return
		}
		if receipt.Gone || receipt.Err != nil {
			receipt.Verdicts = nil
		}
		done(receipt)
	}
	publisher := &shard.Publisher{Confirm: func(runs []shard.Run) {
		for _, run := range runs {
			for tag := run.First; tag <= run.Last && run.OK; tag++ {
				receipt.Verdicts[tag-1] = queue.Accepted
			}
			if !run.OK && !run.Refused {
				receipt.Err = shard.ErrLinkReset
			}
			answered(int(run.Last - run.First + 1))
		}
	}}
	link := c.Link(q)
	for i, m := range messages {
		link.Publish(publisher, uint64(i+1), []shard.Queue{Ref(q)}, m)
	}
	link.Request(Ref(q), func(b *queue.Batch, r queue.RequestID) { b.Inspect(r, q.ID, false) }, func(reply queue.Reply, err error) {
		if receipt.Gone = reply.Status != queue.OK; err != nil {
			receipt.Err = err
		}
		answered(1)
	})
}
