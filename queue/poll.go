package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// mostPolled bounds the queues of a shard that have a poller, since each entry looks at all.
	mostPolled = 1024
	// contendedFor is how long, in milliseconds, a queue has no poller once a second client wanted messages.
	contendedFor = 1000
)

// polling is a queue's side of the read-ahead for gets. Its poller is a consumer that fetches
// messages before its client asks for them.
//
// Invariant: a queue has a poller only while nobody else takes its messages, and whoever comes
// to do so waits until the poller has given back the rest. So gets keep their order.
type polling struct {
	poller *consumer
	// last is what the poller has been told of the last ready message: the number that its delivery would have.
	last           uint64
	fetchedAt      int64
	contendedUntil int64
}

func (p *polling) code(c *codec.Coder) {
	codec.Uints(c, &p.last)
	codec.Ints(c, &p.fetchedAt, &p.contendedUntil)
}

// poll starts a poller. It never answers Unfinished, since its node has an ordinary get to fall back on.
func (ep *epoch) poll(id wire.ConsumerID, sub *wire.Subscription) wire.Reply {
	m := ep.machine
	return m.onQueue(sub.Queue, func(q *queue) wire.Reply {
		if q.polling.poller != nil || ep.consumers[id] != nil || len(m.polled) >= mostPolled || !q.mayBePolled() {
			return wire.Reply{Status: wire.InUse}
		}
		c := ep.newConsumer(id, &q.main, &wire.Subscription{NoAck: sub.NoAck, Timeout: sub.Timeout, DefaultTimeout: sub.DefaultTimeout})
		c.get, c.cancelled, c.polls, c.readAhead = true, true, true, 1
		c.startPolling()
		q.polling.last = uint64(q.main.ready.count)
		return c.fetchAhead(sub.Prefetch, sub.Credit)
	})
}

func (q *queue) mayBePolled() bool {
	d := &q.main
	return q.stream == nil && len(d.consumers) == 0 && d.lent == 0 && !q.config.MessageGroups && !q.config.Paused && !q.deleting &&
		!q.busy() && !q.recalling() && q.machine.now >= q.polling.contendedUntil
}

func (c *consumer) startPolling() {
	q, m := c.dispatcher.queue, c.epoch.machine
	at, _ := slices.BinarySearchFunc(m.polled, q.id, func(q *queue, id wire.ID) int { return cmp.Compare(q.id, id) })
	q.polling.poller, m.polled = c, slices.Insert(m.polled, at, q)
	c.recountAhead()
}

func (c *consumer) stopPolling() {
	if !c.polls {
		return
	}
	q, m := c.dispatcher.queue, c.epoch.machine
	c.beforeChange()
	c.polls, c.readAhead, q.polling.poller = false, 0, nil
	m.polled = slices.DeleteFunc(m.polled, func(other *queue) bool { return other == q })
	c.recountAhead()
}

// pollMore notes how far the client has got, and fetches more if asked. The consumer may be gone, and so nil.
func (c *consumer) pollMore(sent uint64, messages uint32, bytes int64) wire.Reply {
	if c == nil || !c.polls {
		return wire.Reply{Status: wire.InUse}
	}
	if c.notePassedOn(sent); messages == 0 {
		return wire.Reply{}
	} else if c.readAhead == 0 || !c.dispatcher.queue.mayBePolled() {
		return wire.Reply{Status: wire.InUse}
	}
	return c.fetchAhead(messages, bytes)
}

// notePassedOn counts the gets that a poller's node has answered.
func (c *consumer) notePassedOn(sent uint64) {
	if sent = min(sent, c.lastDelivery); sent <= c.recalledThrough {
		return
	}
	q := c.dispatcher.queue
	if c.noAck {
		q.counters.GotNoAck += sent - c.recalledThrough
	} else {
		q.counters.Got += sent - c.recalledThrough
	}
	c.recalledThrough = sent
	c.recountAhead()
	q.use()
}

func (c *consumer) fetchAhead(messages uint32, bytes int64) (reply wire.Reply) {
	d := c.dispatcher
	c.credit, d.queue.polling.fetchedAt = bytes, c.epoch.machine.now
	for reply.Count < uint64(messages) && !c.epoch.machine.exhausted() && d.deliverNext(c) {
		reply.Count++
	}
	return reply
}

// awaitsPoller is for another client that wants messages. It reports whether that has to wait,
// which it does no longer than the poller's node would pass them on.
func (q *queue) awaitsPoller() bool {
	p, now := &q.polling, q.machine.now
	if p.poller == nil {
		return false
	}
	p.contendedUntil = now + contendedFor
	p.poller.askForReadAhead()
	return p.poller.ahead > 0 && now < p.fetchedAt+wire.LongestReadAhead
}

// noteReturn is told when a message comes back. The next get must find it before those that a poller has.
func (d *dispatcher) noteReturn() {
	if poller := d.queue.polling.poller; poller != nil && d.isMain() {
		poller.askForReadAhead()
	}
}

// tellPollers runs at the end of each entry. It reports changed counts, because the answer to a get
// says how many messages are left.
func (m *Machine) tellPollers() {
	for _, q := range m.polled {
		c := q.polling.poller
		if last := c.lastDelivery + uint64(q.main.ready.count); last != q.polling.last && c.readAhead != 0 {
			q.beforeChange()
			q.polling.last = last
			c.epoch.emit(&wire.Event{Kind: wire.Recounted, Consumer: c.id, Delivery: last})
		}
	}
}
