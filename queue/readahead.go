package queue

import "github.com/warrenmq/warren/queue/wire"

// Read-ahead is what a consumer holds beyond its prefetch, which waits on its node. To everyone
// else those messages are still ready: they are counted so, and they are asked back when waiting
// on the node stops being as good as waiting in the queue.

// leastLife is how long, in milliseconds, a message must have yet to live to be read ahead. A node
// passes on none that has waited there for half of that.
const leastLife = 2 * wire.LongestReadAhead

func (c *consumer) setReadAhead(messages uint32) {
	d, config := c.dispatcher, &c.dispatcher.queue.config
	// The first feature level cannot ask for a message back, so none may outrank, expire or displace another.
	unsafe := !d.queue.machine.safekeeping() &&
		(len(d.levels) > 1 || d.runs.pending.Len() > 0 || config.MessageTTL.Set || config.MessageGroups || config.HasLengthLimit())
	if unsafe || d.queue.recalling() {
		messages = 0
	}
	c.readAhead = messages
	c.reopen()
}

// recountAhead follows each change of what the consumer holds, or has passed on.
func (c *consumer) recountAhead() {
	if c.prefetch == 0 && !c.polls && !c.full || !c.epoch.machine.safekeeping() {
		return
	}
	ahead, full := 0, c.polls
	if c.polls {
		ahead = min(c.held.count, int(c.lastDelivery-c.recalledThrough))
	} else if c.prefetch > 0 {
		ahead, full = max(0, c.held.count-int(c.prefetch)), c.held.count >= int(c.prefetch)
	}
	c.dispatcher.ahead += int64(ahead - c.ahead)
	if c.ahead = ahead; c.full != full {
		if c.full = full; c.openPosition != 0 {
			c.share.open.fix(c.openPosition)
			c.share.rank()
		}
	}
}

// readAhead returns the held messages that wait on nodes. Their bytes are an estimate.
func (d *dispatcher) readAhead() tally {
	if d.ahead == 0 {
		return tally{}
	}
	count := min(d.ahead, d.held.count)
	return tally{count, d.held.bytes / max(1, d.held.count) * count}
}

// mayHave reports whether a consumer with room may be given the message.
func (c *consumer) mayHave(r *ref) bool { return !c.full || c.mayReadAhead(r) }

func (c *consumer) mayReadAhead(r *ref) bool {
	q := c.dispatcher.queue
	return c.dispatcher.deadline(r) >= q.machine.now+leastLife && !q.nearItsLimit() && (!c.polls || int64(r.size) < c.credit)
}

// nearItsLimit reports whether the queue is half way to a length limit, with all that is held.
func (q *queue) nearItsLimit() bool {
	if !q.config.HasLengthLimit() {
		return false
	}
	total := q.occupiedOnReturn()
	return q.exceeds(total.plus(total))
}

// noteReadAhead is told of each message that is to wait on a node.
func (d *dispatcher) noteReadAhead(r *ref) {
	if q := d.queue; d.isMain() {
		q.aheadBelow = max(q.aheadBelow, r.id.Slot()+1)
	}
}

// noteArrival is told of each message that becomes ready.
func (d *dispatcher) noteArrival(r *ref) {
	if q := d.queue; q.aheadBelow != 0 && d.isMain() && (r.id.Slot()+1 < q.aheadBelow || q.nearItsLimit()) {
		q.askForReadAhead()
	}
}

// awaitsLastMessages is for a get, which must not find a queue empty whose ready messages all wait on
// nodes. It reports whether to wait for them, which it does not for a node that stays silent.
func (q *queue) awaitsLastMessages() bool {
	if q.main.ahead == 0 || q.main.ready.count > 0 {
		return false
	}
	q.askForReadAhead()
	return q.machine.now < q.askedBackAt+wire.LongestReadAhead
}

// askForReadAhead ends all grants, and does not wait for the messages.
func (q *queue) askForReadAhead() {
	if q.aheadBelow == 0 {
		return
	}
	q.aheadBelow, q.askedBackAt = 0, q.machine.now
	for _, c := range q.main.members {
		c.askForReadAhead()
	}
	q.machine.charge(len(q.main.members) * costOfVisit)
}

func (c *consumer) askForReadAhead() {
	if c.readAhead == 0 && (c.polls || c.ahead == 0) {
		return
	}
	c.beforeChange()
	if c.readAhead = 0; c.polls || c.ahead > 0 {
		c.epoch.emit(&wire.Event{Kind: wire.RecallWanted, Consumer: c.id})
	}
}
