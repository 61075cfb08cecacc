package queue

import "github.com/warrenmq/warren/queue/wire"

// once runs fetch with a consumer that is served nothing else.
func (s *session) once(id wire.ConsumerID, f *feed, sub *wire.Subscription, fetch func(*consumer)) wire.Reply {
	if s.consumers[id] != nil {
		return wire.Reply{Status: wire.InUse}
	}
	c := s.newConsumer(id, f, sub)
	c.get, c.cancelled = true, true
	fetch(c)
	c.retireIfDone()
	if c.held.count == 0 {
		return wire.Reply{Status: wire.Empty}
	}
	return wire.Reply{Count: uint64(c.held.count)}
}

func (s *session) get(id wire.ConsumerID, sub *wire.Subscription) wire.Reply {
	m := s.machine
	return m.onMessages(sub.Queue, func(q *queue) wire.Reply {
		q.use()
		f, unfinished := &q.main, false
		reply := s.once(id, f, sub, func(c *consumer) {
			lending := f.awaitsLoans()
			if !q.config.Paused && !lending && f.deliverNext(c) {
				return
			}
			// The search may have stopped short of a message that can be delivered.
			unfinished = m.safekeeping() && !q.config.Paused && (lending || m.effort <= 0 && f.ready.count > 0)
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
func (s *session) take(id wire.ConsumerID, f *feed, messages []wire.MessageID) wire.Reply {
	return s.once(id, f, &wire.Subscription{}, func(c *consumer) {
		c.borrower = s.machine.safekeeping()
		for _, which := range messages {
			waited := f.aside[which] == nil
			r, ok := f.takeByID(which, false)
			if !ok {
				continue
			}
			data, ok := f.load(which)
			if !ok {
				return
			}
			if c.borrower {
				f.lend(&r, waited)
			}
			c.deliver(&r, data)
		}
	})
}

// lend notes that the message last read is out with a borrower. One that was still waiting
// keeps its group's turn from passing beyond it.
func (f *feed) lend(r *ref, waited bool) {
	f.lent++
	if r.borrowed = waited; waited && f.isMain() && f.queue.config.MessageGroups {
		if r.group = f.groupOfLoaded(); r.group != nil {
			r.group.holders++
		}
	}
}

// awaitsLoans reports whether deliveries must wait for borrowed messages. They may come back,
// and must then not find that later ones went to a consumer that can count on their order.
func (f *feed) awaitsLoans() bool {
	return f.lent > 0 && (f.queue.config.MessageGroups || f.single || len(f.consumers) <= 1)
}

// endLoans puts borrowed messages back where they were. No client has seen them.
func (c *consumer) endLoans(first, last uint64) {
	f := c.feed
	c.release(first, last, func(r *ref) {
		g := r.group
		if !r.borrowed || g == nil {
			r.borrowed = false
			f.putBack(*r)
			return
		}
		f.wait(f.level(r.id.Slot()), r)
		f.passTurn(g)
	})
}
