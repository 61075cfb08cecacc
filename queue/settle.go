package queue

import (
	"cmp"
	"math/bits"

	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// release takes the deliveries first to last from the consumer, whatever the effort, and passes each on.
func (c *consumer) release(first, last uint64, next func(*ref)) {
	c.releaseSome(&task{first: first, last: last}, 0, next)
}

// releaseSome takes a task's deliveries from the consumer, at a cost for each, and passes each on.
// If the effort runs out first, it leaves the rest in the task.
func (c *consumer) releaseSome(t *task, cost int, next func(*ref)) (done bool) {
	c.beforeChange()
	d, m, before := c.dispatcher, c.epoch.machine, c.held.count
	divisible, start := cost > 0 && d.divisible(), c.held.pageOf(t.first)
	done = true
	index := start
pages:
	for ; index <= len(c.held.older); index++ {
		p := c.held.page(index)
		items := p.from(t.first)
		for i := range items {
			h := &items[i]
			if h.delivery > t.last {
				break pages
			}
			if h.settled() {
				continue
			}
			if divisible && m.effort <= 0 {
				t.first, done = h.delivery, false
				break pages
			}
			m.charge(cost)
			c.held.saving.beforeChange(h)
			p.count--
			c.held.count--
			d.held.remove(h.size)
			h.group = d.groupOf(&h.ref)
			next(&h.ref)
			h.id, h.group = settledID, nil
		}
	}
	if c.held.count < before {
		c.held.tidy(start, index)
		c.released(before - c.held.count)
	}
	return done
}

func (c *consumer) released(count int) {
	d := c.dispatcher
	if c.borrower {
		d.lent -= count
	}
	c.recountAhead()
	if c.enterOrder(); c.pool != nil {
		c.pool.freed(c, count)
	} else {
		d.markDirty()
	}
	if c.cancelled {
		d.markDirty()
		c.retireIfDone()
	}
}

func (c *consumer) settle(first, last uint64, outcome wire.Outcome) {
	c.perform(&task{first: first, last: min(last, c.lastDelivery), outcome: outcome, chosen: !c.cancelled || c.get})
}

func (c *consumer) settleSome(t *task) (done bool) {
	d, ahead := c.dispatcher, c.ahead
	switch {
	case t.outcome == wire.Ack:
		done = c.ackSome(t)
	case c.borrower:
		done = c.releaseSome(t, costOfReturn, d.endLoan)
	default:
		done = c.releaseSome(t, costOfReturn, func(r *ref) { d.takeBack(r, t.outcome, t.chosen) })
	}
	if t.outcome != wire.Untouched && !c.get { // Its node has passed on one that was read ahead for each of these.
		d.queue.counters.Delivered += uint64(ahead - c.ahead)
	}
	return done
}

// takeBack gives a delivery any outcome but an ack.
func (d *dispatcher) takeBack(r *ref, outcome wire.Outcome, chosen bool) {
	switch outcome {
	case wire.Discard:
		reason := message.Rejected
		if d == d.queue.outbox {
			reason = message.NoTarget
		}
		r.failed++
		d.kill(*r, reason)
	case wire.Park:
		reason := message.Unframeable
		if d == d.queue.outbox {
			reason = message.DeliveryLimit
		}
		d.park(*r, reason)
	case wire.Untouched:
		d.putBack(*r)
	default:
		d.requeue(*r, outcome == wire.RequeueFailed, chosen)
	}
}

// ackSome finishes messages, releasing neighbours from their lane together.
func (c *consumer) ackSome(t *task) (done bool) {
	d, before := c.dispatcher, c.held.count
	var from, to wire.MessageID
	flush := func() {
		if from < to {
			d.level(from.Slot()).source.ReleaseRange(from.Seq(), to.Seq())
			d.queue.machine.charge(costOfRelease)
		}
	}
	done = c.releaseSome(t, costOfAck, func(r *ref) {
		if r.id != to {
			flush()
			from = r.id
		}
		to = r.id + 1
		if r.group != nil {
			d.passTurn(r.group)
		}
	})
	flush()
	if !c.noAck && d != d.queue.outbox {
		d.queue.counters.Acked += uint64(before - c.held.count)
	}
	return done
}

// putBack undoes a delivery that no client saw.
func (d *dispatcher) putBack(r ref) {
	l, seq := d.level(r.id.Slot()), r.id.Seq()
	var fresh ref
	if _, ok := d.peek(&fresh, l, seq); !ok {
		return
	}
	d.queue.machine.charge(int(r.size))
	wasBlocked := r.group == nil && seq < l.scan && len(d.queue.machine.loadedGroupName()) > 0
	if r.acquired > fresh.acquired || seq < l.scan && !wasBlocked || r.group != nil {
		if d.queue.machine.safekeeping() {
			r.acquired = max(r.acquired, fresh.acquired) // A lost tail may have flagged its level meanwhile.
		}
		d.putAside(&asideMessage{ref: r}) // First among the returned, as it was.
		return
	}
	l.scan = min(l.scan, seq)
	d.wait(l, &r)
	d.noteReturn()
	d.markDirty()
}

// requeue takes back a delivery. chosen says that its consumer is still there, and so
// gave it back itself.
func (d *dispatcher) requeue(r ref, failed, chosen bool) {
	q := d.queue
	if d == q.outbox {
		d.setAside(r, 0)
		return
	}
	q.counters.Requeued++
	if r.acquired++; failed {
		r.failed++
	}
	delay := min(q.retryDelay(&r, failed), longestWait)
	switch {
	case failed && d.counted() && q.config.DeliveryLimit.ExceededBy(int64(r.failed)):
		if q.config.DefaultLimit && !q.config.DeadLetter {
			d.park(r, message.DeliveryLimit)
		} else {
			d.kill(r, message.DeliveryLimit)
		}
	case d.deadline(&r) <= q.machine.now:
		d.kill(r, message.Expired)
	case delay > 0:
		d.setAside(r, q.machine.now+delay)
	case chosen && q.config.Kind == wire.Quorum && !q.config.DeliveryLimit.Set && r.group == nil && !d.hasTooManyRuns():
		d.sendToBack(r)
	default:
		d.setAside(r, 0)
	}
}

// sendToBack keeps a poison message that no delivery limit will stop from blocking
// the queue. It takes its counts and its deadline along.
func (d *dispatcher) sendToBack(r ref) {
	m := d.queue.machine
	if _, ok := d.load(r.id); !ok {
		return
	}
	defer d.beginCopy(r.id).EndCopies()
	msg := m.loaded
	msg.Acquired, msg.Failed = r.acquired, r.failed
	if deadline := d.deadline(&r); deadline != never {
		msg.TTL = message.Limit{Value: deadline - m.now, Set: true}
	}
	var again ref
	d.wait(d.store(&again, m.encode(&msg), &msg), &again)
	d.finish(r)
	d.markDirty()
}

// longestWait stands in for any longer timeout or delay, which could overflow a time:
// a hundred years.
const longestWait = 10 * message.MaxDelay

// defaultBackoffLimit caps an exponential delay that was given no maximum: one hour.
const defaultBackoffLimit = 3_600_000

// retryDelay returns how long a message waits after a return that r already counts.
func (q *queue) retryDelay(r *ref, failed bool) int64 {
	config := &q.config
	if config.RetryMin <= 0 || config.Retry == wire.RetryDisabled ||
		config.Retry == wire.RetryFailed && !failed || config.Retry == wire.RetryReturned && failed {
		return 0
	}
	if !config.RetryExponential {
		return cappedProduct(config.RetryMin, uint64(max(1, r.failed)), cmp.Or(config.RetryMax, config.RetryMin))
	}
	limit := cmp.Or(config.RetryMax, max(config.RetryMin, defaultBackoffLimit))
	// Every return doubles it, since a client that only nacks needs to back off too.
	delay := cappedProduct(config.RetryMin, 1<<min(r.acquired-1, 62), limit)
	// The jitter is a hash, so replicas agree. It adds up to a quarter, or at the limit
	// takes it off, and so never leaves the range that was asked for.
	jitter := int64(mix(uint64(r.id)^uint64(r.acquired)<<32^uint64(q.machine.now)) % uint64(delay/4+1))
	if jitter <= limit-delay {
		return delay + jitter
	}
	return max(limit-jitter, min(config.RetryMin, limit))
}

func cappedProduct(base int64, factor uint64, limit int64) int64 {
	if high, low := bits.Mul64(uint64(base), factor); high == 0 && low < uint64(limit) {
		return int64(low)
	}
	return limit
}

// mix spreads every bit of v over the result.
func mix(v uint64) uint64 {
	const golden = 0x9e3779b97f4a7c15
	high, low := bits.Mul64(v^golden, golden)
	return high ^ low
}
