package queue

import "github.com/warrenmq/warren/queue/wire"

// recallFor is how long, in milliseconds, a recall lasts if its request does not come again.
const recallFor = 1000

// recallReadAhead asks for all messages that wait on a consumer's node, and reports whether
// none is left there. Only that node knows which of them the client has been sent, so it has
// to give back the rest.
func (q *queue) recallReadAhead() (done bool) {
	done, q.recallOnlyForSeal = true, false
	for _, c := range q.main.members {
		if c.readAhead != 0 {
			c.beforeChange()
			c.readAhead = 0
		}
		if c.mayHoldUnsent() {
			if done = false; !q.machine.exhausted() { // Or else the repeated request asks.
				c.epoch.emit(&wire.Event{Kind: wire.RecallWanted, Consumer: c.id})
			}
		}
	}
	q.machine.charge(len(q.main.members) * costOfVisit)
	if done {
		q.endRecall()
	} else {
		q.recallUntil = q.machine.now + recallFor
		q.wakeBy(q.recallUntil)
	}
	return done
}

// recallForSeal is recallReadAhead for a conditional delete, which may yet be refused.
func (q *queue) recallForSeal() (done bool) {
	alone := !q.recalling() || q.recallOnlyForSeal
	done = q.recallReadAhead()
	q.recallOnlyForSeal = alone
	return done
}

// endRecallForSeal lets deliveries go on after a refusal. A recall that a purge waits for
// stays, or a client that keeps trying to delete the queue would keep the purge from ending.
func (q *queue) endRecallForSeal() {
	if q.recallOnlyForSeal {
		q.endRecall()
	}
}

// mayHoldUnsent reports whether deliveries may be waiting on the consumer's node: those beyond
// its prefetch, a poller's, or any under a global prefetch, which other shards may have filled.
func (c *consumer) mayHoldUnsent() bool {
	return c.ahead > 0 || c.prefetch > 0 && c.held.count > int(c.prefetch) ||
		c.sharesALimit() && c.held.count > 0 && c.lastDelivery > c.recalledThrough
}

// recall takes back the deliveries that the node has not sent to the client.
func (c *consumer) recall(seen uint64) {
	if c.polls {
		c.notePassedOn(seen)
		c.cancel()
	}
	if c.readAhead = 0; c.epoch.machine.safekeeping() {
		c.recalledThrough = c.lastDelivery
	}
	c.settle(seen+1, c.lastDelivery, wire.Untouched)
}

// recalling reports whether a recall is under way. Meanwhile the queue sends nothing that could
// wait on a node, or what has come back would go out again and the recall would never end.
func (q *queue) recalling() bool { return q.recallUntil != 0 }

func (q *queue) endRecall() {
	if !q.recalling() {
		return
	}
	q.recallUntil = 0
	for _, c := range q.main.consumers {
		c.share.rank()
		c.reopen()
	}
	q.machine.charge(len(q.main.consumers) * costOfVisit)
}
