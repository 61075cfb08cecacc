package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/queue/wire"
)

// timeLimit is how long the consumer may hold a message, or 0 for ever.
func (c *consumer) timeLimit() int64 {
	if c.noAck || !c.dispatcher.counted() {
		return 0
	}
	return min(cmp.Or(c.timeout, c.dispatcher.queue.config.ConsumerTimeout, c.defaultTimeout), longestWait)
}

// timeOutConsumers waits for the queue's tasks, which may be settling what looks overdue.
func (d *dispatcher) timeOutConsumers() {
	q, m := d.queue, d.queue.machine
	if q.hasTasks() || !q.due(d.overdueAt) {
		return
	}
	d.overdueAt = never
	members := slices.Clone(d.members)
	for _, c := range members {
		if c.timeOut() && m.exhausted() {
			d.overdueAt = m.now
			break
		}
	}
	m.charge(len(members) * costOfVisit)
	q.wakeBy(d.overdueAt)
}

// timeOut takes back the deliveries that are overdue, and reports whether there were any.
func (c *consumer) timeOut() bool {
	d, limit := c.dispatcher, c.timeLimit()
	if limit <= 0 || c.held.count == 0 {
		return false
	}
	now, through := d.queue.machine.now, c.lastDelivery
	for h := range c.held.startingAt(func(h *holding) bool { return h.since+limit > now }) {
		d.overdueAt, through = min(d.overdueAt, h.since+limit), h.delivery-1
		break
	}
	if oldest := c.held.page(0); oldest.items[oldest.first].delivery > through {
		return false
	}
	if !c.timedOut {
		c.beforeChange()
		c.timedOut = true
		d.queue.counters.ConsumersTimedOut++
		c.epoch.emit(&wire.Event{Kind: wire.TimedOut, Consumer: c.id, Timeout: limit})
	}
	c.cancel()
	c.settle(0, through, wire.Requeue)
	return true
}
