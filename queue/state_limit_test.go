package queue_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	stateLimit = 4096
	// floodSize is enough messages for any kind of state to pass that many times over.
	floodSize = 1500
	neighbour = wire.ID(8)
)

func (r *effortRig) limitState(bytes int64) { r.do(func(b *wire.Batch) { b.LimitState(0, bytes) }) }

func (r *effortRig) flood(id wire.ID, count int, build func(i int) *message.Message) {
	r.do(func(b *wire.Batch) {
		for i := range count {
			b.Publish([]wire.ID{id}, build(i))
		}
	})
}

func (r *effortRig) wantWithinLimit() {
	r.t.Helper()
	if bytes := r.steady.machine.Footprint(); bytes < stateLimit/2 || bytes > 2*stateLimit {
		r.t.Fatalf("the state takes %d bytes, under a limit of %d", bytes, stateLimit)
	}
}

func TestAQueuePastTheStateLimitRefusesOnlyWhatWouldAddToIt(t *testing.T) {
	for name, test := range map[string]struct {
		config wire.Config
		costly func(i int) *message.Message
	}{
		"a schedule": {wire.Config{}, func(int) *message.Message { return &message.Message{DeliverAt: math.MaxInt64 / 2} }},
		"TTLs": {wire.Config{}, func(i int) *message.Message {
			return &message.Message{TTL: message.Limit{Value: int64(5000 + i), Set: true}}
		}},
		"compaction keys": {wire.Config{Kind: wire.Stream, CompactionKey: "key"}, func(i int) *message.Message { return keyedMessage(fmt.Sprint(i), "x") }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newEffortRig(t, test.config)
			r.limitState(stateLimit)
			r.failOver()
			r.flood(subject, floodSize, test.costly)
			r.wantWithinLimit()
			refused := r.info(subject).Refused
			if events := r.finish(); len(events) != 1 || events[0].Kind != wire.Refused || uint64(events[0].Last-events[0].First+1) != refused {
				t.Fatalf("%d were refused, and the node was told %+v", refused, events)
			}

			r.do(func(b *wire.Batch) { b.Configure(neighbour, 1, &test.config) })
			r.flood(neighbour, 10, test.costly)
			r.fill(10, 0)
			r.newEpoch() // The limit ends with the epoch that has set it.
			r.flood(subject, floodSize, test.costly)
			if events := r.finish(); len(events) > 0 {
				t.Fatalf("got %+v", events)
			}
			r.do(func(b *wire.Batch) {
				b.Delete(0, subject)
				b.Delete(0, neighbour)
			})
			if bytes := r.steady.machine.Footprint(); bytes != 0 {
				t.Fatalf("%d bytes outlast the queues", bytes)
			}
		})
	}
}

// consumeAll settles each delivery as decide says, until no more come, and returns how many came.
func (r *effortRig) consumeAll(decide func(number uint64) (outcome wire.Outcome, settle bool)) (count int) {
	for events := r.finish(); len(events) > 0; events = r.finish() {
		count += len(events)
		r.do(func(b *wire.Batch) {
			for i := range events {
				if outcome, settle := decide(numberOf(&events[i].Message)); settle {
					b.Settle(1, events[i].Delivery, events[i].Delivery, outcome)
				}
			}
		})
	}
	return count
}

func TestAQueuePastTheStateLimitIsThrottledAndLosesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		config wire.Config
		decide func(number uint64) (wire.Outcome, bool)
	}{
		"nacking into backoff":        {wire.Config{Retry: wire.RetryAll, RetryMin: 500}, func(uint64) (wire.Outcome, bool) { return wire.Requeue, true }},
		"acking around a stuck group": {wire.Config{MessageGroups: true}, func(n uint64) (wire.Outcome, bool) { return wire.Ack, n%7 != 0 }},
		"parking every other":         {wire.Config{}, func(n uint64) (wire.Outcome, bool) { return [...]wire.Outcome{wire.Ack, wire.Park}[n%2], true }},
	} {
		t.Run(name, func(t *testing.T) {
			const messages = 3 * floodSize
			r := newEffortRig(t, test.config)
			r.limitState(stateLimit)
			r.fill(messages, 0)
			r.do(func(b *wire.Batch) {
				b.Consume(0, 1, &wire.Subscription{Queue: subject, Credit: endless, Prefetch: 20})
			})
			if delivered := r.consumeAll(test.decide); delivered > messages/3 {
				t.Fatalf("%d were delivered", delivered)
			}
			r.wantWithinLimit()
			r.failOver()

			r.limitState(0)
			r.now += 1000
			r.do(func(b *wire.Batch) { b.Settle(1, 1, 1, wire.Ack) })
			r.consumeAll(func(uint64) (wire.Outcome, bool) { return wire.Ack, true })
			if info := r.info(subject); int64(info.Acked)+info.Parked != messages {
				t.Fatalf("got %+v", info)
			}
			r.requireSameState()
		})
	}
}

func TestRemovingScheduledMessagesShrinksTheScheduleAFewAtATime(t *testing.T) {
	const scheduleSlot, bytesEach = 256, 16
	r := newEffortRig(t, wire.Config{})
	r.flood(subject, floodSize, func(i int) *message.Message { return &message.Message{DeliverAt: r.now + int64(1+i*7919%floodSize)} })
	for seq := uint64(0); seq < floodSize-100; seq += 10 {
		before := r.steady.machine.Footprint()
		r.do(func(b *wire.Batch) {
			for i := range uint64(10) {
				b.Remove(0, subject, wire.NewMessageID(scheduleSlot, seq+i))
			}
		})
		if freed := before - r.steady.machine.Footprint(); freed > 100*bytesEach {
			t.Fatalf("ten removals went through %d bytes", freed)
		}
	}
	if bytes := r.steady.machine.Footprint(); bytes > 250*bytesEach {
		t.Fatalf("a hundred scheduled messages take %d bytes", bytes)
	}
	if r.advance(floodSize); r.info(subject).Ready != 100 {
		t.Fatalf("got %+v", r.info(subject))
	}
}
