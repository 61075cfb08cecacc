package queue_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

var propertySeeds = flag.Uint64("seeds", 150, "how many seeds the machine's property test tries")

// TestRandomCommandsKeepEveryMessageInExactlyOnePlace drives a queue of a random
// configuration, and after each entry holds it to the model in model_test.go. The rig
// meanwhile requires a replica that keeps being restored from snapshots to agree.
func TestRandomCommandsKeepEveryMessageInExactlyOnePlace(t *testing.T) {
	t.Parallel()
	for seed := range *propertySeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			d := &driver{model: newModel(newRig(t)), random: rand.New(rand.NewPCG(seed, 1))}
			d.start()
			for range 250 {
				d.step()
				d.check()
				if d.chance(25) {
					d.twin.reopen()
				}
				d.requireSameState()
			}
		})
	}
}

type driver struct {
	*model
	random  *rand.Rand
	version uint64
	nextID  wire.ConsumerID
}

func (d *driver) chance(oneIn int) bool { return d.random.IntN(oneIn) == 0 }

func (d *driver) upTo(n int64) int64 { return d.random.Int64N(n + 1) }

func (d *driver) sometimes(oneIn int, n int64) int64 {
	if d.chance(oneIn) {
		return 1 + d.upTo(n-1)
	}
	return 0
}

func (d *driver) limit(oneIn int, n int64) message.Limit {
	if d.chance(oneIn) {
		return message.Limit{Value: d.upTo(n), Set: true}
	}
	return message.Limit{}
}

func (d *driver) start() {
	d.config = wire.Config{
		Name: "q", Kind: wire.Kind(d.upTo(1)), Durable: true, SingleActive: d.chance(5),
		MaxPriority: uint8(d.sometimes(2, 5)), MessageGroups: d.chance(3), DeadLetter: d.chance(2),
		DeduplicationWindow: d.sometimes(4, 200), ConsumerTimeout: d.sometimes(4, 400),
		Overflow: wire.Overflow(d.upTo(2)), MessageTTL: d.limit(4, 300),
	}
	if d.config.Kind == wire.Quorum {
		d.config.DeliveryLimit = d.limit(2, 2)
		d.config.DefaultLimit = d.config.DeliveryLimit.Set && d.chance(2)
	}
	d.send(func(b *wire.Batch) { b.RaiseLevel(feature.Newest) })
	d.changePolicy()
}

func (d *driver) changePolicy() {
	c := &d.config
	c.MaxLength, c.MaxLengthBytes, c.Paused = d.limit(4, 12), d.limit(6, 5000), d.chance(8)
	c.PriorityAging, c.Retry, c.RetryExponential = d.sometimes(4, 30), wire.Retry(d.sometimes(2, 3)), d.chance(2)
	c.RetryMin = 1 + d.upTo(20)
	c.RetryMax = c.RetryMin + d.upTo(60)
	d.version++
	d.observe(d.send(func(b *wire.Batch) { b.Configure(subject, d.version, c) }))
}

func (d *driver) step() {
	consumers := slices.Sorted(maps.Keys(d.consumers))
	var id wire.ConsumerID
	if len(consumers) > 0 {
		id = consumers[d.random.IntN(len(consumers))]
	}
	switch n := d.random.IntN(100); {
	case n < 36:
		d.publish()
	case n < 62 && id != 0:
		d.settle(id)
	case n < 69 && len(consumers) < 5:
		d.subscribe()
	case n < 79:
		d.observe(d.advance(d.upTo(60)))
	case n < 82 && id != 0:
		d.consumers[id].cancelled = true
		d.observe(d.send(func(b *wire.Batch) { b.Cancel(0, id) }))
	case n < 86 && id != 0:
		last, outcome := d.consumers[id].last, wire.Requeue+wire.Outcome(d.upTo(1))
		d.closed(id, outcome)
		d.observe(d.send(func(b *wire.Batch) { b.Close(0, id, last, outcome) }))
	case n < 90:
		d.fetch()
	case n < 92:
		d.changePolicy()
	case n < 95:
		d.removeOne()
	case n < 96:
		d.purge()
	case n < 97:
		for _, id := range consumers {
			d.closed(id, wire.Requeue)
		}
		d.apply(wire.AppendEndEpoch(nil, d.epoch))
		d.newEpoch()
	default:
		d.drainOutbox()
	}
}

// purge plays a node whose clients have been sent all their deliveries. Once it has
// answered every recall, the purge must succeed at its first try.
func (d *driver) purge() {
	var recalled []wire.ConsumerID
	for _, e := range d.send(func(b *wire.Batch) { b.RecallReadAhead(0, subject) }) {
		if e.Kind != wire.RecallWanted {
			d.t.Fatalf("unexpected event %+v", e)
		}
		recalled = append(recalled, e.Consumer)
	}
	if d.chance(2) {
		d.twin.reopen()
	}
	d.purged()
	d.observe(d.send(func(b *wire.Batch) {
		for _, id := range recalled {
			b.Recall(0, id, d.consumers[id].last)
		}
		b.Purge(0, subject)
	}))
}

func (d *driver) publish() {
	m := &modelMessage{number: uint64(len(d.messages)), size: 8 + d.upTo(900), ttl: d.limit(3, 3)}
	m.ttl.Value *= 40
	msg := message.Message{Body: make([]byte, m.size), Persistent: !d.chance(4), TTL: m.ttl}
	binary.BigEndian.PutUint64(msg.Body, m.number)
	var edit amqp.Edit
	if !d.chance(4) {
		m.group = fmt.Sprint("group-", d.upTo(3))
		edit.SetHeaders = amqp.Table{{Name: "x-group-id", Value: amqp.String(m.group)}}
	}
	if d.chance(2) {
		m.key = fmt.Sprint("key-", d.upTo(8))
		edit.Set = []amqp.Setting{{Property: amqp.MessageID, Text: m.key}}
	}
	msg.Properties = new(amqp.Properties).AppendEdited(nil, edit)
	if d.chance(2) { // The others stand for messages that the first level has stored.
		format.Reader{}.Describe(&msg)
	}
	if d.chance(3) {
		msg.HasPriority, msg.Priority = true, uint8(d.upTo(6))
	}
	if d.chance(8) {
		msg.DeliverAt = d.now - 10 + d.upTo(120)
	}
	m.notBefore, m.level = max(d.now, msg.DeliverAt), msg.Priority
	if d.config.Kind == wire.Classic {
		m.level = min(m.level, d.config.MaxPriority)
	} else if !msg.HasPriority {
		m.level = 4
	}
	item := d.item(func(b *wire.Batch) { b.Publish([]wire.ID{subject}, &msg) })
	reports := d.apply(item)
	if d.chance(6) { // The leader changes before the node hears the outcome.
		reports = d.apply(append(wire.AppendResume(nil, d.epoch, d.sequence-1, d.seen), item...))
	}
	events := d.handle(reports)
	d.published(m, slices.ContainsFunc(events, func(e wire.Event) bool { return e.Kind == wire.Refused }))
	d.observe(events)
}

func (d *driver) newConsumer(c *modelConsumer) wire.ConsumerID {
	d.nextID++
	c.held = map[uint64]*modelMessage{}
	d.consumers[d.nextID] = c
	return d.nextID
}

func (d *driver) subscribe() {
	sub := wire.Subscription{Queue: subject, Prefetch: uint32(d.upTo(4)), Credit: 1 << 40, Priority: d.upTo(1)}
	if d.chance(3) {
		sub.Pool, sub.PoolPrefetch = 1, poolPrefetch
	}
	id := d.newConsumer(&modelConsumer{prefetch: int(sub.Prefetch), pooled: sub.Pool != 0})
	d.observe(d.send(func(b *wire.Batch) { b.Consume(0, id, &sub) }))
}

func (d *driver) settle(id wire.ConsumerID) {
	held := slices.Sorted(maps.Keys(d.consumers[id].held))
	if len(held) == 0 {
		return
	}
	first := held[d.random.IntN(len(held))]
	last, outcome := first+uint64(d.upTo(2)), wire.Outcome(d.sometimes(2, 3))
	if d.chance(12) {
		outcome = wire.Park
	}
	d.settled(id, first, last, outcome)
	d.observe(d.send(func(b *wire.Batch) {
		for n := first; n <= last; n++ {
			b.Settle(id, n, n, outcome)
		}
	}))
}

func (d *driver) fetch() {
	id := d.newConsumer(&modelConsumer{cancelled: true})
	if d.chance(2) {
		d.observe(d.send(func(b *wire.Batch) { b.Get(0, id, &wire.Subscription{Queue: subject}) }))
	} else {
		d.borrow(id)
	}
}

// borrow takes some messages as a move does, and gives them back. Where consumers can count
// on an order, one of them acks meanwhile, which must not let a later message pass.
func (d *driver) borrow(id wire.ConsumerID) {
	var messages []wire.MessageID
	for _, p := range d.browse() {
		if d.chance(2) {
			messages = append(messages, p.ID)
		}
	}
	state, outcome := wire.Ready, wire.Untouched
	if d.chance(3) {
		state = wire.Parked
	}
	if d.chance(2) {
		outcome = wire.Requeue
	}
	events := d.send(func(b *wire.Batch) { b.Take(0, id, subject, state, messages) })
	d.observe(slices.DeleteFunc(events, func(e wire.Event) bool { return e.Consumer == id }))
	if d.chance(3) {
		d.twin.reopen()
	}
	if consumers := slices.Sorted(maps.Keys(d.consumers)); d.config.MessageGroups || d.config.SingleActive {
		d.settle(consumers[d.random.IntN(len(consumers))])
	}
	d.observe(d.send(func(b *wire.Batch) { b.Close(0, id, math.MaxUint64, outcome) }))
}

func (d *driver) removeOne() {
	all := d.browse()
	if len(all) == 0 {
		return
	}
	target := all[d.random.IntN(len(all))]
	want := map[wire.State]wire.Status{wire.Unacked: wire.InUse, wire.Forwarding: wire.Empty}[target.State]
	if want == wire.OK {
		d.messages[target.number].gone = true
	}
	events := d.send(func(b *wire.Batch) { b.Remove(1, subject, target.ID) })
	if events[0].Reply.Status != want {
		d.t.Fatalf("removing a message in state %d: status %d, want %d", target.State, events[0].Reply.Status, want)
	}
	d.observe(events[1:])
}

func (d *driver) target() wire.Target { return wire.Target{Name: "abc"[:d.upTo(3)]} }

func (d *driver) drainOutbox() {
	d.nextID++
	id := d.nextID
	events := d.send(func(b *wire.Batch) {
		b.Consume(0, id, &wire.Subscription{Queue: subject, Outbox: true, Credit: 1 << 40})
	})
	var changes []wire.Forwarded
	forward := func(id wire.MessageID, msg *message.Message, _ bool) bool {
		m := d.messages[numberOf(msg)]
		if !m.dead || m.gone || !msg.DeadLettered {
			d.t.Fatalf("the outbox gave %+v", m)
		}
		change := wire.Forwarded{ID: id}
		if m.gone = d.chance(2); !m.gone {
			change.WaitFor = []wire.Target{d.target()}
		}
		changes = append(changes, change)
		return true
	}
	for _, e := range events {
		forward(e.ID, &e.Message, false)
	}
	must(d.t, d.steady.machine.ReadWaitlist(subject, d.target(), 0, forward))
	d.send(func(b *wire.Batch) {
		b.Forwarded(0, subject, changes)
		b.Close(0, id, 1<<40, wire.Ack)
	})
}
