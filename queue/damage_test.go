package queue_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// damage changes a byte in every so many of both replicas' files. They take a verdict on what an entry meets.
func (r *rig) damage(seed uint64, every int) {
	for _, replica := range []*replica{r.steady, r.twin} {
		replica.reopen()
		random := rand.New(rand.NewPCG(seed, 3))
		paths, err := filepath.Glob(filepath.Join(replica.dir, "*.lane"))
		must(r.t, err)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			must(r.t, err)
			for at := random.IntN(every); at < len(data); at += 1 + random.IntN(2*every) {
				data[at]++
			}
			must(r.t, os.WriteFile(path, data, 0o600))
		}
		replica.store.WatchDamage(func() {}, func(_ queue.StoredSpan, d *queue.Damage) error {
			replica.machine.TakeVerdict(replica.machine.DamageStatus().Verdict+1, d.Span, false)
			return nil
		})
	}
}

// giveUpTheRest does so through the log, for all that a scrub finds.
func (r *rig) giveUpTheRest() (events []wire.Event) {
	_, _, _, err := r.steady.store.NewScrubber(queue.StoredSpan{}).Step(math.MaxInt64)
	must(r.t, err)
	for _, span := range r.steady.store.Suspects() {
		events = append(events, r.handle(r.apply(wire.AppendLoss(nil, codec.Encode(span.Code))))...)
	}
	r.twin.reopen()
	return append(events, r.advance(0)...)
}

func (r *rig) lostBy(id wire.ID) (loss queue.Loss) {
	for _, loss := range r.steady.machine.DamageStatus().Unacknowledged {
		if loss.Queue == id {
			return loss
		}
	}
	return loss
}

// wantExactCounts compares a queue's counts with its messages, and returns the numbers of those.
func (r *rig) wantExactCounts(id wire.ID) (numbers []uint64) {
	r.t.Helper()
	counts, sizes := map[wire.State]int64{}, map[wire.State]int64{}
	_, _, err := r.steady.machine.Browse(id, queue.BrowseQuery{States: wire.AnyState, Limit: 1000}, func(b *queue.Browsed) bool {
		counts[b.State]++
		sizes[b.State] += int64(len(b.Message.Body))
		numbers = append(numbers, numberOf(&b.Message))
		return true
	})
	must(r.t, err)
	i := r.info(id)
	got := []int64{i.Ready, i.ReadyBytes, i.Unacked, i.UnackedBytes, i.Delayed, i.DelayedBytes, i.Outbox, i.Parked}
	want := []int64{
		counts[wire.Ready], sizes[wire.Ready], counts[wire.Unacked], sizes[wire.Unacked],
		counts[wire.Delayed], sizes[wire.Delayed], counts[wire.Forwarding], counts[wire.Parked],
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("queue %d counts %v, and has %v", id, got, want)
	}
	return numbers
}

func TestLossLeavesExactCountsAndEveryOtherMessageWhereverItWas(t *testing.T) {
	const seeds, published = 13, 120
	var lostInAll uint64
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 1))
			config := wire.Config{
				Name: "q", Kind: wire.Kind(seed % 2), Durable: true, MaxPriority: 2, MessageGroups: seed%3 == 0, DeadLetter: true, AtLeastOnce: true,
				PriorityAging: int64(seed % 4 / 3), Retry: wire.RetryFailed, RetryMin: 500,
			}
			r.send(func(b *wire.Batch) {
				b.RaiseLevel(feature.Newest)
				b.Configure(1, 1, &config)
				b.Configure(2, 1, &wire.Config{Kind: wire.Quorum})
			})
			shared := 0
			for number := range uint64(published) {
				group := amqp.Edit{SetHeaders: amqp.Table{{Name: "x-group-id", Value: amqp.String(fmt.Sprint(random.IntN(20)))}}}
				msg := message.Message{
					Body: make([]byte, 8+random.IntN(3000)), Properties: new(amqp.Properties).AppendEdited(nil, group),
					Persistent: number%4 > 0, HasPriority: true, Priority: uint8(random.IntN(3)),
				}
				targets := []wire.ID{1}
				switch random.IntN(8) {
				case 0:
					msg.Body, targets, shared = make([]byte, 33<<10), []wire.ID{1, 2}, shared+1
				case 1:
					msg.DeliverAt = r.now + 200 + random.Int64N(600)
				case 2:
					msg.TTL = message.Limit{Value: 300, Set: true}
				}
				binary.BigEndian.PutUint64(msg.Body, number)
				r.send(func(b *wire.Batch) { b.Publish(targets, &msg) })
			}

			var held []wire.Event
			acked := map[uint64]bool{}
			keep := func(events []wire.Event) {
				for _, e := range events {
					if e.Kind == wire.Delivered {
						e.Message = e.Message.Clone()
						held = append(held, e)
					}
				}
			}
			work := func(steps int, outcomes ...wire.Outcome) {
				for ; steps > 0 && len(held) > 0; steps-- {
					e, outcome := held[0], outcomes[random.IntN(len(outcomes))]
					if held = held[1:]; outcome == wire.Ack {
						acked[numberOf(&e.Message)] = true
					}
					keep(r.send(func(b *wire.Batch) { b.Settle(1, e.Delivery, e.Delivery, outcome) }))
					keep(r.advance(10))
				}
			}
			anyOutcome := []wire.Outcome{wire.Ack, wire.Requeue, wire.RequeueFailed, wire.Discard, wire.Park, wire.Untouched}
			keep(r.send(func(b *wire.Batch) { b.Consume(0, 1, &wire.Subscription{Queue: 1, Prefetch: 5, Credit: 1 << 40}) }))
			work(20, anyOutcome...)
			r.send(func(b *wire.Batch) {
				first := wire.NewMessageID(257, 0) // Of the outbox.
				b.Forwarded(0, 1, []wire.Forwarded{{ID: first, WaitFor: []wire.Target{{Name: "full"}}}})
			})

			r.damage(seed, 120<<10)
			work(int(seed%3)*20, anyOutcome...)
			keep(r.giveUpTheRest())
			r.wantExactCounts(1)
			if left := len(r.wantExactCounts(2)); left+int(r.lostBy(2).Messages) != shared {
				t.Fatalf("of %d shared bodies, %d are left and %d reported lost", shared, left, r.lostBy(2).Messages)
			}
			for range 3 {
				keep(r.advance(1000))
				work(math.MaxInt, wire.Ack)
			}
			if info := r.info(1); info.Ready+info.ReadyBytes+info.Delayed+info.DelayedBytes+info.Unacked != 0 {
				t.Fatalf("the queue does not drain: %+v", info)
			}
			for _, number := range r.wantExactCounts(1) {
				acked[number] = true
			}
			lost := r.lostBy(1).Messages
			if lostInAll += lost; len(acked)+int(lost) < published {
				t.Fatalf("%d messages are accounted for, and %d reported lost", len(acked), lost)
			}
			r.requireSameState()
		})
	}
	if lostInAll == 0 || lostInAll > seeds*published/2 {
		t.Errorf("%d messages were lost in all", lostInAll)
	}
}

func TestLostKeysAreReportedAndTheOthersStillKnown(t *testing.T) {
	const count, asked = 1 << 14, 500 // One table.
	r := newKeyRig(t, feature.Newest, 1)
	r.twin.captures = nil // They are slow with so many keys.
	r.want(1, 0, count, 1, count)
	r.send(func(b *wire.Batch) { b.Purge(0, 1) })
	r.damage(1, 150<<10)
	r.send(func(b *wire.Batch) {
		for key := range asked {
			b.Publish([]wire.ID{1}, withKey(key))
		}
	})
	if again := r.info(1).Published - count; again == 0 || again > asked*3/4 || !r.lostBy(1).Keys {
		t.Errorf("%d of %d keys were forgotten, and the loss is %+v", again, asked, r.lostBy(1))
	}
	r.twin.reopen()
	r.want(1, 0, asked, 1, 0)
	r.requireSameState()
}

func TestMachineThatLacksAVerdictDoesNotGoOn(t *testing.T) {
	r := newRig(t)
	r.send(func(b *wire.Batch) { b.RaiseLevel(feature.Newest) })
	r.steady.machine.TakeVerdict(1, queue.StoredSpan{}, false)
	entry := wire.AppendVerdict(wire.StartEntry(nil, wire.Time{Now: r.now}), 1)
	r.steady.apply(entry)
	if _, err := r.twin.machine.Apply(entry); !errors.Is(err, queue.ErrVerdictMissed) {
		t.Errorf("got %v", err)
	}
}

func TestFrozenMachineStoresEveryPublishAndParksWhatItsLimitWouldDrop(t *testing.T) {
	r := newRig(t)
	r.send(func(b *wire.Batch) {
		b.RaiseLevel(feature.Newest)
		b.Configure(1, 1, &wire.Config{Kind: wire.Quorum, MaxLength: message.Limit{Value: 2, Set: true}})
		b.Consume(0, 1, &wire.Subscription{Queue: 1, Credit: 1 << 40})
	})
	r.steady.machine.TakeVerdict(1, queue.StoredSpan{}, true)
	r.twin.machine.TakeVerdict(1, queue.StoredSpan{}, true)
	r.send(func(b *wire.Batch) {
		for key := range 5 {
			b.Publish([]wire.ID{1}, withKey(key))
		}
		b.Settle(1, 1, 5, wire.Ack)
		b.Purge(0, 1)
	})
	r.twin.reopen()
	r.apply(wire.AppendVerdict(nil, 1))
	if info := r.info(1); info.Ready != 2 || info.Parked != 3 || info.Consumers != 0 {
		t.Errorf("got %+v", info)
	}
	r.requireSameState()
}

func TestFreezeFlagsAndRefillsOnlyQueuesThatMayHaveDelivered(t *testing.T) {
	const consumed, consumedLater, polled, idle = 1, 2, 3, 4
	r, all := newRig(t), []wire.ID{consumed, consumedLater, polled, idle}
	r.send(func(b *wire.Batch) {
		b.RaiseLevel(feature.Newest)
		for _, id := range all {
			b.Configure(id, 1, &wire.Config{Kind: wire.Quorum})
		}
		b.Consume(0, 1, &wire.Subscription{Queue: consumed, Credit: 1 << 40})
	})
	r.steady.machine.TakeVerdict(1, queue.StoredSpan{}, true)
	r.twin.machine.TakeVerdict(1, queue.StoredSpan{}, true)
	r.send(func(b *wire.Batch) {
		b.Publish(all, withKey(1))
		b.Consume(0, 2, &wire.Subscription{Queue: consumedLater, Credit: 1 << 40})
		b.Get(0, 3, &wire.Subscription{Queue: polled})
		b.Close(0, 1, 1, wire.Requeue)
		b.Close(0, 2, 1, wire.Requeue)
	})
	r.twin.reopen()
	r.send(func(b *wire.Batch) {
		for _, id := range all {
			b.Purge(0, id) // It would not have taken what a consumer held.
		}
		b.Publish(all, withKey(2))
	})
	r.apply(wire.AppendVerdict(nil, 1))
	r.newEpoch()
	for _, id := range all {
		r.send(func(b *wire.Batch) { b.Consume(0, wire.ConsumerID(id), &wire.Subscription{Queue: id, Credit: 1 << 40}) })
		want := [2]uint64{2, 2}
		if id == idle {
			want = [2]uint64{1, 0}
		}
		if info := r.info(id); [2]uint64{info.Delivered, info.Redelivered} != want {
			t.Errorf("queue %d delivered %d and flagged %d, want %v", id, info.Delivered, info.Redelivered, want)
		}
	}
	r.requireSameState()
}

func TestLossThatAFrozenMachineIgnoresIsLookedIntoAgain(t *testing.T) {
	r := newRig(t)
	r.send(func(b *wire.Batch) { b.RaiseLevel(feature.Newest) })
	r.steady.machine.TakeVerdict(1, queue.StoredSpan{}, true)
	span := queue.StoredSpan{First: 3, End: 9}
	r.steady.apply(wire.AppendLoss(wire.StartEntry(nil, wire.Time{Now: r.now}), codec.Encode(span.Code)))
	if !r.steady.store.IsSuspect(span) {
		t.Error("the damage stays hidden until it is read")
	}
}
