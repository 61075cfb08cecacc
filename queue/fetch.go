package queue

import "github.com/warrenmq/warren/queue/wire"

// once runs fetch with a consumer that is served nothing else.
func (ep *epoch) once(id wire.ConsumerID, d *dispatcher, sub *wire.Subscription, fetch func(*consumer)) wire.Reply {
	if ep.consumers[id] != nil {
		return wire.Reply{Status: wire.InUse}
	}
	c := ep.newConsumer(id, d, sub)
	c.get, c.cancelled = true, true
	fetch(c)
	c.retireIfDone()
	if c.held.count == 0 {
		return wire.Reply{Status: wire.Empty}
	}
	return wire.Reply{Count: uint64(c.held.count)}
}

func (ep *epoch) get(id wire.ConsumerID, sub *wire.Subscription) wire.Reply {
	m := ep.machine
	return m.onMessages(sub.Queue, func(q *queue) wire.Reply {
		if q.use(); q.awaitsPoller() || q.awaitsLastMessages() {
			return wire.Reply{Status: wire.Unfinished}
		}
		d, unfinished := &q.main, false
		reply := ep.once(id, d, sub, func(c *consumer) {
			lending := d.awaitsLoans()
			if !q.config.Paused && !lending && d.deliverNext(c) {
				return
			}
			// The search may have stopped short of a message that can be delivered.
			unfinished = m.safekeeping() && !q.config.Paused && (lending || m.effort <= 0 && d.ready.count > 0)
			if !unfinished {
				q.counters.GotEmpty++
			}
		})
		if unfinished {
			reply.Status = wire.Unfinished
		}
		return reply
	})
}

// take lends messages to an operator's transfer.
func (ep *epoch) take(id wire.ConsumerID, d *dispatcher, messages []wire.MessageID) wire.Reply {
	return ep.once(id, d, &wire.Subscription{}, func(c *consumer) {
		c.borrower = ep.machine.safekeeping()
		for _, which := range messages {
			waited := d.aside[which] == nil
			r, ok := d.takeByID(which, false)
			if !ok {
				continue
			}
			data, ok := d.load(which)
			if !ok {
				return
			}
			if c.borrower {
				d.lend(&r, waited)
			}
			c.deliver(&r, data, wire.Waited)
		}
	})
}

// lend notes that the message last read is out with a borrower. One that was still waiting
// keeps its group's turn from passing beyond it.
func (d *dispatcher) lend(r *ref, waited bool) {
	d.lent++
	if r.borrowed = waited; waited && d.isMain() && d.queue.config.MessageGroups {
		d.shareTurn(r)
	}
}

// awaitsLoans reports whether deliveries must wait for borrowed messages. They may come back,
// and must then not find that later ones went to a consumer that can count on their order.
func (d *dispatcher) awaitsLoans() bool {
	return d.lent > 0 && (d.queue.config.MessageGroups || d.single || len(d.consumers) <= 1)
}

// endLoan puts a borrowed message back where it was. No client has seen it.
func (d *dispatcher) endLoan(r *ref) {
	g := r.group
	if !r.borrowed || g == nil {
		r.borrowed = false
		d.putBack(*r)
		return
	}
	d.wait(d.level(r.id.Slot()), r)
	d.passTurn(g)
}
