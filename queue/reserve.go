package queue

// recallFor is how long, in milliseconds, no reserve is granted after a request to recall them.
const recallFor = 1000

// setReserve grants a reserve only where waiting on the consumer's node is as good as
// waiting in the queue: no message can outrank, expire or displace another.
func (c *consumer) setReserve(messages uint32) {
	f, config := c.feed, &c.feed.queue.config
	if len(f.levels) > 1 || len(f.runs.pending) > 0 || config.MessageTTL.Set || config.MessageGroups ||
		config.HasLengthLimit() || f.queue.machine.now < f.queue.recallUntil {
		messages = 0
	}
	c.reserve = messages
	c.reopen()
}

// recallReserves ends all reserves, and reports whether no message is left in any. Only its
// node knows how much of a reserve a client has been sent, so that node has to give it back.
func (q *queue) recallReserves() (done bool) {
	done = true
	for _, c := range q.main.members {
		if c.reserve = 0; c.prefetch > 0 && c.held.count > int(c.prefetch) {
			c.session.emit(&Event{Kind: ReserveRecalled, Consumer: c.id})
			done = false
		}
	}
	if q.recallUntil = 0; !done {
		q.recallUntil = q.machine.now + recallFor
	}
	return done
}
