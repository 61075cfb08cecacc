package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/queue/wire"
)

// consumer is a consumer or a get. It lasts until it is cancelled and holds nothing.
type consumer struct {
	id      wire.ConsumerID
	session *session
	feed    *feed
	pool    *pool

	prefetch, reserve       uint32
	credit                  int64
	priority                int64
	timeout, defaultTimeout int64
	exclusive, noAck, get   bool
	cancelled, timedOut     bool
	borrower                bool // It holds messages for an operator's transfer, not for a client.
	contender               contender

	joined, turn uint64 // From Machine.counter.
	lastDelivery uint64
	held         holdings
	// recalledThrough is the last delivery that a recall has covered. Those up to it that the
	// consumer still holds are with the client.
	recalledThrough uint64

	memberIndex  int
	openPosition int
}

// before orders open consumers: the highest priority, then whoever has waited longest.
func (c *consumer) before(other *consumer) bool {
	return c.priority > other.priority || c.priority == other.priority && c.turn < other.turn
}

func (c *consumer) place(position int) { c.openPosition = position }

func bySeniority(a, b *consumer) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.joined, b.joined))
}

func (c *consumer) hasRoom() bool {
	return c.credit > 0 && (c.prefetch == 0 || c.held.count < int(c.prefetch)+int(c.reserve)) &&
		(!c.sharesALimit() || c.pool.hasRoom() && !c.feed.queue.recalling())
}

// sharesALimit reports whether the consumer's channel has a global prefetch.
func (c *consumer) sharesALimit() bool { return c.pool != nil && c.pool.prefetch > 0 }

// reopen is called whenever the consumer may have gained room.
func (c *consumer) reopen() {
	if !c.cancelled && c.openPosition == 0 {
		c.feed.open.push(c)
	}
	c.feed.markDirty()
}

func (s *session) consume(id wire.ConsumerID, sub *wire.Subscription) wire.Reply {
	if sub.Outbox {
		q := s.machine.queues[sub.Queue]
		if q == nil || q.outbox == nil {
			return wire.Reply{Status: wire.NotFound}
		}
		q.outbox.evict()
		return s.subscribe(id, q.outbox, sub)
	}
	return s.machine.onQueue(sub.Queue, func(q *queue) wire.Reply {
		if q.stream == nil {
			return s.subscribe(id, &q.main, sub)
		}
		f, status := q.stream.join(sub)
		if status != wire.OK {
			return wire.Reply{Status: status}
		}
		return s.subscribe(id, f, sub)
	})
}

func (s *session) subscribe(id wire.ConsumerID, f *feed, sub *wire.Subscription) wire.Reply {
	classic := f.isMain() && f.queue.config.Kind == wire.Classic
	exclusive := classic && sub.Exclusive
	if s.consumers[id] != nil || exclusive && f.single || len(f.consumers) > 0 && (exclusive || f.consumers[0].exclusive) {
		return wire.Reply{Status: wire.InUse}
	}
	c := s.newConsumer(id, f, sub)
	c.exclusive, c.contender.Candidacy = exclusive, sub.Candidacy
	if !classic || !f.single {
		c.priority = sub.Priority
	}
	if sub.Pool != 0 {
		s.joinPool(c, sub.Pool).prefetch = sub.PoolPrefetch
		c.pool.markDirty()
	}
	c.serve()
	c.reopen()
	return wire.Reply{}
}

func (s *session) newConsumer(id wire.ConsumerID, f *feed, sub *wire.Subscription) *consumer {
	joined := s.machine.nextCount()
	c := &consumer{
		id: id, session: s, feed: f, joined: joined, turn: joined,
		prefetch: sub.Prefetch, credit: sub.Credit, noAck: sub.NoAck,
		timeout: sub.Timeout, defaultTimeout: sub.DefaultTimeout,
	}
	c.enrol()
	return c
}

func (c *consumer) enrol() {
	c.session.consumers[c.id] = c
	c.memberIndex = len(c.feed.members)
	c.feed.members = append(c.feed.members, c)
}

func (c *consumer) serve() {
	at, _ := slices.BinarySearchFunc(c.feed.consumers, c, bySeniority)
	c.feed.consumers = slices.Insert(c.feed.consumers, at, c)
}

func (c *consumer) deliver(r *ref, data []byte) {
	f, s := c.feed, c.session
	c.lastDelivery++
	h := c.held.push()
	h.ref, h.delivery, h.event, h.since = *r, c.lastDelivery, s.nextEvent(), s.machine.now
	c.credit -= int64(len(data)) + wire.DeliveryOverhead
	f.held.add(r.size)
	if c.pool != nil {
		c.pool.held++
	}
	if s.says(h.event) {
		c.report(h, data)
	}
	if f == f.queue.outbox {
		return
	}
	c.countDelivery(r)
	if f.queue.config.Kind == wire.Classic {
		f.markDelivered(r)
	} else if limit := c.timeLimit(); limit > 0 {
		f.overdueAt = min(f.overdueAt, h.since+limit)
		f.queue.wakeBy(f.overdueAt)
	}
}

// report adds a delivery to the report that the consumer's node is about to get.
func (c *consumer) report(h *holding, data []byte) {
	s := c.session
	s.report = wire.AppendDelivery(s.report, h.event, c.id, h.delivery, h.id, h.acquired, h.failed, c.feed.counted(), data)
}

func (c *consumer) countDelivery(r *ref) {
	n := &c.feed.queue.counters
	switch {
	case c.get && c.noAck:
		n.GotNoAck++
	case c.get:
		n.Got++
	case c.noAck:
		n.DeliveredNoAck++
	default:
		n.Delivered++
	}
	if r.acquired > 0 {
		n.Redelivered++
	}
}

// leave runs a client's cancel or close, which dooms an auto-delete queue if it takes
// away the last consumer. c may be nil: the queue's deletion can have come first.
func (c *consumer) leave(depart func()) wire.Reply {
	if c == nil {
		return wire.Reply{}
	}
	q, wasLast := c.feed.queue, !c.cancelled && c.feed.isMain() && len(c.feed.consumers) == 1
	depart()
	if wasLast && q.config.AutoDelete {
		q.doom()
		return wire.Reply{Status: wire.Deleting}
	}
	return wire.Reply{}
}

// cancel stops deliveries. What the consumer holds stays with it.
func (c *consumer) cancel() {
	if f := c.feed; !c.cancelled {
		c.cancelled = true
		at, _ := slices.BinarySearchFunc(f.consumers, c, bySeniority)
		f.consumers = slices.Delete(f.consumers, at, at+1)
		if c.openPosition != 0 {
			f.open.remove(c.openPosition)
		}
		if f.isMain() {
			f.queue.use()
		}
		f.markDirty()
	}
	c.retireIfDone()
}

func (c *consumer) close(seen uint64, outcome wire.Outcome) {
	c.cancel()
	c.settle(0, seen, outcome)
	c.settle(0, c.lastDelivery, wire.Untouched)
}

func (c *consumer) retireIfDone() {
	f := c.feed
	if !c.cancelled || c.held.count > 0 || c.session.consumers[c.id] != c {
		return
	}
	delete(c.session.consumers, c.id)
	last := len(f.members) - 1
	f.members[last].memberIndex = c.memberIndex
	f.members[c.memberIndex] = f.members[last]
	f.members = slices.Delete(f.members, last, last+1)
	if f.active == c {
		f.active = nil
	}
	if c.pool != nil {
		c.session.leavePool(c)
	}
}

// dismiss ends every member and forgets what they hold, for a feed that is going away.
func (f *feed) dismiss(why wire.EventKind) {
	for _, c := range slices.Clone(f.members) {
		c.session.emit(&wire.Event{Kind: why, Consumer: c.id})
		c.release(0, c.lastDelivery, func(*ref) {})
		c.cancel()
	}
}

// evict takes an outbox from its consumer.
func (f *feed) evict() {
	for _, c := range slices.Clone(f.members) {
		c.session.emit(&wire.Event{Kind: wire.Replaced, Consumer: c.id})
		c.close(c.lastDelivery, wire.Requeue)
	}
}

// timeLimit is how long the consumer may hold a message, or 0 for ever.
func (c *consumer) timeLimit() int64 {
	if c.noAck || !c.feed.counted() {
		return 0
	}
	return min(cmp.Or(c.timeout, c.feed.queue.config.ConsumerTimeout, c.defaultTimeout), longestWait)
}

func (f *feed) timeOutConsumers() {
	if !f.queue.due(f.overdueAt) {
		return
	}
	now := f.queue.machine.now
	f.overdueAt = never
	for _, c := range slices.Clone(f.members) {
		limit := c.timeLimit()
		if limit <= 0 {
			continue
		}
		var overdue uint64
		for h := range c.held.all() {
			if h.since+limit > now {
				f.overdueAt = min(f.overdueAt, h.since+limit)
				break
			}
			overdue = h.delivery
		}
		if overdue > 0 {
			if !c.timedOut {
				c.timedOut = true
				f.queue.counters.ConsumersTimedOut++
				c.session.emit(&wire.Event{Kind: wire.TimedOut, Consumer: c.id, Timeout: limit})
			}
			c.cancel()
			c.settle(0, overdue, wire.Requeue)
		}
	}
	f.queue.wakeBy(f.overdueAt)
}
