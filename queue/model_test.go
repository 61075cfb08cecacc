package queue_test

import (
	"encoding/binary"
	"math"

	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	subject      = wire.ID(7)
	poolPrefetch = 3
)

// model is what a client can know of a queue from its own commands and the events.
type model struct {
	*rig
	config    wire.Config
	messages  []*modelMessage
	consumers map[wire.ConsumerID]*modelConsumer
	keys      map[string]int64
	deaths    [message.NoTarget]uint64 // By reason, as last read from the counters.
}

type modelMessage struct {
	number     uint64
	size       int64
	level      uint8
	group, key string
	ttl        message.Limit
	notBefore  int64 // Also when its TTL starts.

	holder           *modelConsumer
	acquired, failed uint32
	since            int64
	mustDie          bool // Rejected, refused to the dead-letter exchange, or over the delivery limit.
	parked           bool
	dead, gone       bool // In or through the outbox; and in no place at all.
}

type modelConsumer struct {
	prefetch          int
	pooled, cancelled bool
	held              map[uint64]*modelMessage
	last              uint64
}

func newModel(r *rig) *model {
	return &model{rig: r, consumers: map[wire.ConsumerID]*modelConsumer{}, keys: map[string]int64{}}
}

func numberOf(m *message.Message) uint64 { return binary.BigEndian.Uint64(m.Body) }

func (d *model) deadline(m *modelMessage) int64 {
	deadline := int64(math.MaxInt64)
	for _, ttl := range []message.Limit{m.ttl, d.config.MessageTTL} {
		if ttl.Set {
			deadline = min(deadline, m.notBefore+ttl.Value)
		}
	}
	return deadline
}

func (d *model) limited() bool { return d.config.MaxLength.Set || d.config.MaxLengthBytes.Set }

func (d *model) published(m *modelMessage, refused bool) {
	d.messages = append(d.messages, m)
	at, seen := d.keys[m.key]
	switch duplicate := seen && d.now < at+d.config.DeduplicationWindow; {
	case refused && (duplicate || !d.limited() || d.config.Overflow == wire.DropHead):
		d.t.Fatalf("message %d was refused for no reason", m.number)
	case refused && d.config.Overflow == wire.RejectPublishDLX && d.config.DeadLetter:
		m.mustDie = true
	case refused || duplicate:
		m.gone = true
	case m.key != "":
		d.keys[m.key] = d.now
	}
}

func (d *model) settled(id wire.ConsumerID, first, last uint64, outcome wire.Outcome) {
	c := d.consumers[id]
	for n, m := range c.held {
		if n < first || n > last {
			continue
		}
		delete(c.held, n)
		m.holder, m.gone, m.mustDie = nil, outcome == wire.Ack, outcome == wire.Discard
		if m.acquired++; outcome == wire.RequeueFailed {
			m.failed++
			m.mustDie = d.config.DeliveryLimit.Set && int64(m.failed) > d.config.DeliveryLimit.Value
		}
		if m.parked = outcome == wire.Park || outcome == wire.RequeueFailed && m.mustDie && d.config.DefaultLimit && !d.config.DeadLetter; m.parked {
			m.mustDie = false
		}
	}
}

func (d *model) closed(id wire.ConsumerID, outcome wire.Outcome) {
	d.settled(id, 0, math.MaxUint64, outcome)
	delete(d.consumers, id)
}

func (d *model) purged() {
	waitlisted := len(d.steady.machine.ForwardingState(subject).Waitlists) > 0
	for _, m := range d.messages {
		m.gone = m.gone || m.holder == nil && (!m.dead || waitlisted)
	}
}

func (d *model) observe(events []wire.Event) {
	for _, e := range events {
		switch e.Kind {
		case wire.Delivered:
			d.delivered(&e)
		case wire.TimedOut:
			if d.config.ConsumerTimeout == 0 || d.config.Kind != wire.Quorum {
				d.t.Fatalf("consumer %d timed out with no timeout", e.Consumer)
			}
			d.consumers[e.Consumer].cancelled = true
		case wire.Refused:
		default:
			d.t.Fatalf("unexpected event %+v", e)
		}
	}
	d.timeOut(d.now)
}

// timeOut takes back what was held too long at that time.
func (d *model) timeOut(now int64) {
	if d.config.Kind != wire.Quorum || d.config.ConsumerTimeout == 0 {
		return
	}
	for id, c := range d.consumers {
		for n, m := range c.held {
			if m.since+d.config.ConsumerTimeout <= now {
				d.settled(id, n, n, wire.Requeue)
			}
		}
	}
}

func (d *model) delivered(e *wire.Event) {
	at := d.saidAt[e.Number]
	d.timeOut(at)
	m, c := d.messages[numberOf(&e.Message)], d.consumers[e.Consumer]
	counted := d.config.Kind == wire.Quorum
	switch {
	case m.holder != nil || m.gone || m.dead || m.mustDie || m.parked:
		d.t.Fatalf("delivered, but not the queue's to give: %+v", m)
	case at < m.notBefore || at > d.deadline(m) || d.config.Paused:
		d.t.Fatalf("delivered at %d, which is the wrong time: %+v", at, m)
	case e.Redelivered != (m.acquired > 0) || counted && (e.Acquired != m.acquired || e.Failed != m.failed):
		d.t.Fatalf("delivered as redelivered=%v acquired=%d failed=%d: %+v", e.Redelivered, e.Acquired, e.Failed, m)
	case !d.hasRoom(c) || e.Delivery != c.last+1:
		d.t.Fatalf("delivery %d to a consumer that cannot take it: %+v", e.Delivery, c)
	}
	for _, other := range d.messages[:m.number] {
		// One that may have died within this entry is left to the next check.
		waits := !other.gone && !other.dead && !other.mustDie && !other.parked && d.deadline(other) > at && !d.limited()
		if !waits || other.level != m.level || other.notBefore > m.notBefore || other.notBefore == m.notBefore && at == m.notBefore {
			continue
		}
		if d.config.MessageGroups && m.group != "" && other.group == m.group ||
			!d.config.MessageGroups && other.acquired == 0 && other.holder == nil && m.acquired == 0 {
			d.t.Fatalf("%+v overtook %+v", m, other)
		}
	}
	m.holder, m.since, c.held[e.Delivery], c.last = c, at, m, e.Delivery
}

func (d *model) hasRoom(c *modelConsumer) bool {
	pooled := 0
	for _, other := range d.consumers {
		if other.pooled {
			pooled += len(other.held)
		}
	}
	return (c.prefetch == 0 || len(c.held) < c.prefetch) && (!c.pooled || pooled < poolPrefetch)
}

type placed struct {
	queue.Browsed
	number uint64
}

// browse lists every message, in small pages.
func (d *model) browse() (all []placed) {
	query := queue.BrowseQuery{States: wire.AnyState, Limit: 7}
	for more := true; more; {
		var err error
		query.From, more, err = d.steady.machine.Browse(subject, query, func(b *queue.Browsed) bool {
			all = append(all, placed{*b, numberOf(&b.Message)})
			return true
		})
		must(d.t, err)
	}
	return all
}

func (d *model) check() {
	places, info := map[uint64]wire.State{}, d.info(subject)
	totals := map[wire.State][2]int64{}
	for _, p := range d.browse() {
		if places[p.number] != 0 {
			d.t.Fatalf("message %d is in two places", p.number)
		}
		places[p.number] = p.State
		totals[p.State] = [2]int64{totals[p.State][0] + 1, totals[p.State][1] + d.messages[p.number].size}
	}
	if totals[wire.Ready] != [2]int64{info.Ready, info.ReadyBytes} || totals[wire.Forwarding][0] != info.Outbox ||
		totals[wire.Parked][0] != info.Parked ||
		totals[wire.Unacked] != [2]int64{info.Unacked, info.UnackedBytes} || totals[wire.Delayed] != [2]int64{info.Delayed, info.DelayedBytes} {
		d.t.Fatalf("the messages add up to %v, but the counts are %+v", totals, info)
	}
	d.checkPlaces(places, info)
	d.checkConsumers(places, info)
	if c := d.config; c.Overflow == wire.DropHead &&
		(c.MaxLength.Set && info.Ready > c.MaxLength.Value || c.MaxLengthBytes.Set && info.ReadyBytes > c.MaxLengthBytes.Value) {
		d.t.Fatalf("over its limit: %+v", info)
	}
}

func (d *model) checkPlaces(places map[uint64]wire.State, info queue.Info) {
	var died uint64
	for _, m := range d.messages {
		place := places[m.number]
		alive := place != 0 && place != wire.Forwarding
		switch {
		case m.gone || m.dead:
			if alive || m.gone != (place == 0) {
				d.t.Fatalf("in state %d after it had left: %+v", place, m)
			}
		case (place == wire.Unacked) != (m.holder != nil):
			d.t.Fatalf("in state %d: %+v", place, m)
		case alive:
			if m.mustDie || m.parked != (place == wire.Parked) || place != wire.Unacked && d.deadline(m) <= d.now || m.acquired == 0 && (place == wire.Delayed) != (d.now < m.notBefore) {
				d.t.Fatalf("still in state %d at %d: %+v", place, d.now, m)
			}
		case !m.mustDie && d.deadline(m) > d.now && (m.parked || !d.limited() || d.config.Overflow != wire.DropHead):
			d.t.Fatalf("died for no reason: %+v", m)
		case d.config.DeadLetter != (place == wire.Forwarding):
			d.t.Fatalf("a dead letter is in state %d: %+v", place, m)
		default:
			m.dead, m.gone = d.config.DeadLetter, !d.config.DeadLetter
			died++
		}
	}
	var counted uint64
	for reason := range d.deaths {
		total := info.DeadLettered[reason] + info.Dropped[reason]
		counted, d.deaths[reason] = counted+total-d.deaths[reason], total
	}
	if counted != died {
		d.t.Fatalf("%d messages died, and %d were counted", died, counted)
	}
}

func (d *model) checkConsumers(places map[uint64]wire.State, info queue.Info) {
	taken := map[string]int{}
	for _, m := range d.messages {
		if m.holder != nil || m.acquired > 0 && places[m.number]&(wire.Ready|wire.Delayed) != 0 {
			if taken[m.group]++; d.config.MessageGroups && m.group != "" && taken[m.group] > 1 {
				d.t.Fatalf("two messages of %s are out at once", m.group)
			}
		}
	}
	deliverable := false
	for _, m := range d.messages {
		free := !d.config.MessageGroups || m.group == "" || taken[m.group] == 0 || m.acquired > 0
		deliverable = deliverable || places[m.number] == wire.Ready && free
	}
	served := 0
	for id, c := range d.consumers {
		if c.cancelled {
			if len(c.held) == 0 {
				delete(d.consumers, id)
			}
			continue
		}
		if served++; deliverable && d.hasRoom(c) && !d.config.Paused && !d.config.SingleActive {
			d.t.Fatalf("consumer %d has room, and a message is ready", id)
		}
	}
	if served != info.Consumers {
		d.t.Fatalf("%d consumers, want %d", info.Consumers, served)
	}
}
