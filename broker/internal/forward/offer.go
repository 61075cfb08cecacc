package forward

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
)

// offer is some parcels on their way to one target. A target has one at a time, which
// keeps their order.
type offer struct {
	target  *topology.Queue
	terms   queue.Terms
	parcels []*parcel
	// question says that it only asks for room, and has no parcels.
	question bool
	// receipt is set once answered is closed.
	receipt  core.Receipt
	answered chan struct{}
}

// obstacle is what a courier remembers of a target that has not taken all that it was offered.
type obstacle struct {
	// window bounds the next offer, so that a full target is not sent the same bytes again and again.
	window  int
	delay   time.Duration
	retryAt time.Time
	// askFirst says that the target took nothing last time, not even a first message of refusedSize.
	// Unless that one needsRoom, it is enough that the target answers again.
	askFirst, needsRoom bool
	refusedSize         int
	// goneSince is when the target was found deleted.
	goneSince time.Time
	// offer is unanswered, and is for the head of the target's waitlist.
	offer *offer
}

// room returns how many messages a target may be offered now. The receiver is nil for most.
func (o *obstacle) room() int {
	switch {
	case o == nil:
		return prefetch
	case o.offer != nil || time.Now().Before(o.retryAt):
		return 0
	}
	return o.window
}

func (c *courier) obstacleAt(target queue.Target) *obstacle {
	if c.obstacles[target] == nil {
		c.obstacles[target] = &obstacle{window: prefetch}
	}
	return c.obstacles[target]
}

func (c *courier) atLeastOnce(p *parcel) bool { return p.atLeastOnce || c.source.Config.AtLeastOnce }

func (c *courier) startOffer(target *topology.Queue, parcels []*parcel) *offer {
	o := &offer{target: target, terms: queue.AsPublished, parcels: parcels, answered: make(chan struct{})}
	messages := make([]*queue.Message, len(parcels))
	for i, p := range parcels {
		// A delayed message waits for room too, since its publisher can no longer be nacked.
		if c.atLeastOnce(p) || c.outbox.DelayQueue {
			o.terms = queue.InOrder
		}
		// A classic target must not forget at a restart what its source would have kept.
		p.message.Persistent = p.message.Persistent || c.atLeastOnce(p)
		messages[i] = &p.message
	}
	c.Core.Offer(target, o.terms, messages, c.answer(o))
	return o
}

// askForRoom spares a target that stays full from logging the same message at every retry.
func (c *courier) askForRoom(target *topology.Queue, size int) *offer {
	o := &offer{target: target, question: true, answered: make(chan struct{})}
	c.Core.AskForRoom(target, size, c.answer(o))
	return o
}

func (c *courier) answer(o *offer) func(core.Receipt) {
	return func(receipt core.Receipt) {
		o.receipt = receipt
		close(o.answered)
		c.Flush()
	}
}

// await reports whether the offer was answered before ctx ended.
func (o *offer) await(ctx context.Context) bool {
	select {
	case <-o.answered:
	case <-ctx.Done():
	}
	return o.isAnswered()
}

func (o *offer) isAnswered() bool {
	select {
	case <-o.answered:
		return true
	default:
		return false
	}
}

// conclude notes an offer's receipt in its parcels, and decides when to try the target again.
func (r *round) conclude(o *offer) {
	id, done := targetOf(o.target), 0
	if o.question {
		obstacle, verdicts := r.obstacleAt(id), o.receipt.Verdicts
		if obstacle.askFirst = len(verdicts) == 0 || verdicts[0] == queue.NoRoom && obstacle.needsRoom; obstacle.askFirst {
			obstacle.backOff()
		}
		return
	}
	for i, p := range o.parcels {
		judged := i < len(o.receipt.Verdicts)
		switch {
		case judged && o.receipt.Verdicts[i] == queue.Accepted:
			p.answered, p.reached = append(p.answered, id), true
		case judged && o.terms == queue.AsPublished:
			p.lose(id, fmt.Sprintf("queue '%s' is full", o.target.Name))
		default:
			p.waitFor = append(p.waitFor, id)
			continue
		}
		done++
	}
	if done == len(o.parcels) && r.obstacles[id] == nil {
		return
	}
	obstacle := r.obstacleAt(id)
	if obstacle.window = min(max(2*done, 1), prefetch); done > 0 || len(o.parcels) == 0 {
		obstacle.delay, obstacle.retryAt = 0, time.Now()
		return
	}
	obstacle.backOff()
	obstacle.askFirst, obstacle.refusedSize, obstacle.needsRoom = true, len(o.parcels[0].message.Body), o.terms == queue.InOrder
}

func (o *obstacle) backOff() {
	o.delay = min(max(2*o.delay, firstRetry), lastRetry)
	o.retryAt = time.Now().Add(o.delay)
}
