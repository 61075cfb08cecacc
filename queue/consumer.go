package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/queue/wire"
)

// consumer is a consumer or a get. It lasts until it is cancelled and holds nothing.
type consumer struct {
	id         wire.ConsumerID
	epoch      *epoch
	dispatcher *dispatcher
	pool       *pool
	share      *share // Nil for a get.

	prefetch, readAhead     uint32
	credit                  int64
	priority                int64
	timeout, defaultTimeout int64
	exclusive, noAck, get   bool
	cancelled, timedOut     bool
	borrower                bool // It holds messages for an operator's transfer, not for a client.
	polls                   bool // It is its queue's poller.
	contender               contender
	captured                uint32 // The last capture that is done with it.

	joined, turn uint64 // From Machine.counter.
	lastDelivery uint64
	held         holdings
	// recalledThrough is the last delivery that a recall has covered. Those up to it that the
	// consumer still holds are with the client. A poller's node also moves it with each get.
	recalledThrough uint64
	// These follow from the rest, from feature.Safekeeping on: how many of its messages wait on its
	// node, and whether the next one would.
	ahead int
	full  bool

	memberIndex, poolIndex                       int
	openPosition, servedPosition, rosterPosition int
}

// before orders open consumers: one whose client can have a message at once, then the highest
// priority, then whoever has waited longest.
func (c *consumer) before(other *consumer) bool {
	if c.full != other.full {
		return other.full
	}
	return c.priority > other.priority || c.priority == other.priority && c.turn < other.turn
}

func (c *consumer) place(position int) { c.openPosition = position }

func bySeniority(a, b *consumer) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.joined, b.joined))
}

type inSeniorityOrder struct{ *consumer }

func (c inSeniorityOrder) before(other inSeniorityOrder) bool {
	return bySeniority(c.consumer, other.consumer) < 0
}
func (c inSeniorityOrder) place(position int) { c.servedPosition = position }

// hasRoom goes by the consumer's own limits. Its share knows those of its pool.
func (c *consumer) hasRoom() bool {
	return c.credit > 0 && (c.prefetch == 0 || c.held.count < int(c.prefetch)+int(c.readAhead))
}

// sharesALimit reports whether the consumer's channel has a global prefetch.
func (c *consumer) sharesALimit() bool { return c.pool != nil && c.pool.prefetch > 0 }

// reopen is called whenever the consumer may have gained room.
func (c *consumer) reopen() {
	c.enterOrder()
	c.dispatcher.markDirty()
}

func (ep *epoch) consume(id wire.ConsumerID, sub *wire.Subscription) wire.Reply {
	if sub.Outbox {
		q := ep.machine.find(sub.Queue)
		if q == nil || q.outbox == nil {
			return wire.Reply{Status: wire.NotFound}
		}
		q.outbox.evict()
		return ep.subscribe(id, q.outbox, sub)
	}
	return ep.machine.onQueue(sub.Queue, func(q *queue) wire.Reply {
		if q.hasEndedMembers() { // One of them may be exclusive, or the last of an auto-delete queue.
			return wire.Reply{Status: wire.Unfinished}
		}
		if q.awaitsPoller() {
			return wire.Reply{Status: wire.Unfinished}
		}
		if q.stream == nil {
			return ep.subscribe(id, &q.main, sub)
		}
		d, status := q.stream.join(sub)
		if status != wire.OK {
			return wire.Reply{Status: status}
		}
		return ep.subscribe(id, d, sub)
	})
}

func (ep *epoch) subscribe(id wire.ConsumerID, d *dispatcher, sub *wire.Subscription) wire.Reply {
	classic := d.isMain() && d.queue.config.Kind == wire.Classic
	exclusive := classic && sub.Exclusive
	if ep.consumers[id] != nil || exclusive && d.single || len(d.consumers) > 0 && (exclusive || d.consumers[0].exclusive) {
		return wire.Reply{Status: wire.InUse}
	}
	c := ep.newConsumer(id, d, sub)
	c.exclusive, c.contender.Candidacy = exclusive, sub.Candidacy
	if !classic || !d.single {
		c.priority = sub.Priority
	}
	if sub.Pool != 0 {
		ep.joinPool(c, sub.Pool).setPrefetch(sub.PoolPrefetch)
	}
	c.serve()
	c.reopen()
	return wire.Reply{}
}

func (ep *epoch) newConsumer(id wire.ConsumerID, d *dispatcher, sub *wire.Subscription) *consumer {
	joined := ep.machine.nextCount()
	c := &consumer{
		id: id, epoch: ep, dispatcher: d, joined: joined, turn: joined, captured: ep.machine.captures,
		prefetch: sub.Prefetch, credit: sub.Credit, noAck: sub.NoAck,
		timeout: sub.Timeout, defaultTimeout: sub.DefaultTimeout,
	}
	c.enrol()
	return c
}

func (c *consumer) enrol() {
	c.epoch.add(c)
	c.memberIndex = len(c.dispatcher.members)
	c.dispatcher.members = append(c.dispatcher.members, c)
}

func (c *consumer) serve() {
	c.enterElection()
	d := c.dispatcher
	if d.consumers.push(inSeniorityOrder{c}); c.pool == nil {
		if d.unpooled == nil {
			d.unpooled = &share{dispatcher: d}
		}
		c.share = d.unpooled
	}
	c.enterOrder()
}

func (c *consumer) deliver(r *ref, data []byte, demand wire.Demand) {
	d, ep := c.dispatcher, c.epoch
	c.beforeChange()
	c.lastDelivery++
	h := c.held.push()
	h.ref, h.delivery, h.event, h.since = *r, c.lastDelivery, ep.nextEvent(), ep.machine.now
	c.credit -= int64(len(data)) + wire.DeliveryOverhead
	ep.machine.charge(costOfDelivery)
	if d.held.add(r.size); c.full {
		d.noteReadAhead(r)
	}
	if c.recountAhead(); c.pool != nil {
		c.pool.held++
	}
	if ep.says(h.event) {
		c.report(h, data, demand)
	}
	if d == d.queue.outbox {
		return
	}
	c.countDelivery(r)
	if d.queue.config.Kind == wire.Classic {
		d.markDelivered(r)
	} else if limit := c.timeLimit(); limit > 0 {
		d.overdueAt = min(d.overdueAt, h.since+limit)
		d.queue.wakeBy(d.overdueAt)
	}
}

func (c *consumer) countDelivery(r *ref) {
	n := &c.dispatcher.queue.counters
	switch {
	case c.polls || c.ahead > 0: // It is counted when its node passes it on.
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

// leave runs a client's cancel or close, which starts deleting an auto-delete queue if it takes
// away the last consumer. c may be nil: the queue's deletion can have come first.
func (c *consumer) leave(depart func()) wire.Reply {
	if c == nil {
		return wire.Reply{}
	}
	q, wasLast := c.dispatcher.queue, !c.cancelled && c.dispatcher.isMain() && len(c.dispatcher.consumers) == 1
	depart()
	if wasLast && q.config.AutoDelete {
		q.startDeleting()
		return wire.Reply{Status: wire.Deleting}
	}
	return wire.Reply{}
}

// cancel stops deliveries. What the consumer holds stays with it.
func (c *consumer) cancel() {
	c.stopPolling()
	if d := c.dispatcher; !c.cancelled {
		c.beforeChange()
		c.cancelled = true
		c.leaveElection()
		c.leaveOrder()
		d.consumers.remove(c.servedPosition)
		d.queue.machine.charge(costOfStep)
		if d.isMain() {
			d.queue.use()
		}
		d.markDirty()
	}
	c.retireIfDone()
}

func (c *consumer) close(seen uint64, outcome wire.Outcome) {
	c.cancel()
	c.settle(0, seen, outcome)
	c.settle(min(seen, c.lastDelivery)+1, c.lastDelivery, wire.Untouched)
}

func (c *consumer) retireIfDone() {
	d := c.dispatcher
	if !c.cancelled || c.polls || c.held.count > 0 || c.epoch.consumers[c.id] != c {
		return
	}
	c.epoch.remove(c)
	last := len(d.members) - 1
	d.members[last].memberIndex = c.memberIndex
	d.members[c.memberIndex] = d.members[last]
	d.members = slices.Delete(d.members, last, last+1)
	if d.active == c {
		d.active = nil
	}
	if c.pool != nil {
		c.epoch.leavePool(c)
	}
}

// dismiss ends every member and forgets what they hold, for a dispatcher that is going away.
// It reports whether there was effort for all.
func (d *dispatcher) dismiss(why wire.EventKind) (done bool) {
	for _, c := range slices.Clone(d.members) {
		if d.divisible() && d.queue.machine.exhausted() || !c.releaseSome(&task{last: c.lastDelivery}, costOfAck, func(*ref) {}) {
			return false
		}
		c.epoch.emit(&wire.Event{Kind: why, Consumer: c.id})
		c.cancel()
	}
	return true
}

// evict takes an outbox from its consumer.
func (d *dispatcher) evict() {
	for _, c := range slices.Clone(d.members) {
		c.epoch.emit(&wire.Event{Kind: wire.Replaced, Consumer: c.id})
		c.close(c.lastDelivery, wire.Requeue)
	}
}
