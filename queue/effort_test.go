package queue_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// crowd is too many messages or consumers for one entry.
	crowd = 14_400
	// These bound what any entry of these tests is seen to do.
	mostChanges        = 13_000
	mostDeliveredBytes = 20 << 20
	endless            = 1 << 50
)

// effortRig fails at an entry that does too much, going by the queues' counts and the reports.
type effortRig struct {
	*rig
	version uint64
	events  []wire.Event // Since the last finish.
}

func newEffortRig(t *testing.T, config wire.Config) *effortRig {
	t.Parallel()
	r := &effortRig{rig: newRig(t)}
	r.send(func(b *wire.Batch) { b.RaiseLevel(feature.Newest) })
	r.configure(config)
	return r
}

func (r *effortRig) configure(config wire.Config) {
	r.version++
	r.do(func(b *wire.Batch) { b.Configure(subject, r.version, &config) })
}

func (r *effortRig) totals() (ended, consumers int) {
	for info := range r.steady.machine.Queues() {
		ended, consumers = ended+int(info.Requeued), consumers+info.Consumers
		for reason := range info.Dropped {
			ended += int(info.Dropped[reason] + info.DeadLettered[reason])
		}
	}
	return ended, consumers
}

func (r *effortRig) entry(items []byte) {
	r.t.Helper()
	ended, consumers := r.totals()
	events, size := r.handle(r.apply(items)), 0
	for i := range events {
		size += len(events[i].Message.Body)
	}
	endedNow, consumersNow := r.totals()
	if changes := endedNow - ended + max(consumers-consumersNow, 0); changes > mostChanges || size > mostDeliveredBytes {
		r.t.Fatalf("one entry ended %d deliveries and consumers, and delivered %d bytes", changes, size)
	}
	r.events = append(r.events, events...)
}

func (r *effortRig) do(build func(*wire.Batch)) { r.t.Helper(); r.entry(r.item(build)) }

// failOver has a replica start from a snapshot, and the node resume.
func (r *effortRig) failOver() {
	r.twin.reopen()
	r.entry(wire.AppendResume(wire.AppendNewLeader(nil), r.epoch, r.sequence, r.seen))
}

func (r *effortRig) due() bool {
	wake, ok := r.steady.machine.NextWake()
	return ok && wake <= r.now
}

// finish applies the entries that the machine asks for, and returns the events that have gathered.
func (r *effortRig) finish() (events []wire.Event) {
	r.t.Helper()
	for r.due() {
		r.entry(nil)
	}
	events, r.events = r.events, nil
	return events
}

// request repeats a request as a link does, and returns the reply and how often it was sent.
func (r *effortRig) request(build func(*wire.Batch, wire.RequestID)) (reply wire.Reply, tries int) {
	r.t.Helper()
	for reply.Status = wire.Unfinished; reply.Status == wire.Unfinished; tries++ {
		r.do(func(b *wire.Batch) { build(b, 99) })
		for _, e := range r.events {
			if e.Kind == wire.Replied && e.Request == 99 {
				reply = e.Reply
			}
		}
	}
	return reply, tries
}

// fill publishes messages whose bodies start with their number, in seven groups.
func (r *effortRig) fill(count, size int) {
	r.send(func(b *wire.Batch) {
		for i := range count {
			body := binary.BigEndian.AppendUint64(nil, uint64(i))
			b.Publish([]wire.ID{subject}, &message.Message{
				Properties: []byte{0, 0}, Body: append(body, make([]byte, size)...), Persistent: true, Described: true, Group: []byte{byte(i % 7)},
			})
		}
	})
}

func (r *effortRig) subscribe(id wire.ConsumerID, credit int64) {
	r.do(func(b *wire.Batch) { b.Consume(0, id, &wire.Subscription{Queue: subject, Credit: credit}) })
}

// holdCrowd gives consumer 1 a crowd of messages, and leaves it no credit for more.
func (r *effortRig) holdCrowd() {
	r.fill(1, 0)
	r.subscribe(1, 1)
	cost := r.finish()[0].Cost
	r.do(func(b *wire.Batch) {
		b.Settle(1, 1, 1, wire.Ack)
		b.Credit(1, (crowd+1)*cost-1)
	})
	r.fill(crowd, 0)
	if r.finish(); r.info(subject).Unacked != crowd {
		r.t.Fatalf("got %+v", r.info(subject))
	}
}

func (r *effortRig) wantInOrder(count int, redelivered bool) {
	r.t.Helper()
	next := 0
	for _, e := range r.finish() {
		if e.Kind != wire.Delivered {
			continue
		}
		if numberOf(&e.Message) != uint64(next) || e.Redelivered != redelivered {
			r.t.Fatalf("delivery %d is message %d, redelivered=%v", next, numberOf(&e.Message), e.Redelivered)
		}
		next++
	}
	if r.requireSameState(); next != count {
		r.t.Fatalf("%d deliveries, want %d", next, count)
	}
}

func nackAll(b *wire.Batch) { b.Settle(1, 1, math.MaxUint64, wire.Requeue) }

func inspect(b *wire.Batch, id wire.RequestID) { b.Inspect(id, subject, false) }

func TestACrowdOfMessagesComesBackOverSeveralEntriesAsIfInOne(t *testing.T) {
	for name, giveBack := range map[string]func(*effortRig){
		"a nack":   func(r *effortRig) { r.do(nackAll) },
		"a close":  func(r *effortRig) { r.do(func(b *wire.Batch) { b.Close(0, 1, math.MaxUint64, wire.RequeueFailed) }) },
		"a recall": func(r *effortRig) { r.do(func(b *wire.Batch) { b.Recall(0, 1, 1) }) },
		"a timeout": func(r *effortRig) {
			r.now += 1000
			r.entry(nil)
		},
		"a new epoch": func(r *effortRig) {
			r.newEpoch()
			r.do(func(*wire.Batch) {})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newEffortRig(t, wire.Config{Kind: wire.Quorum, ConsumerTimeout: 1000, DeliveryLimit: message.Limit{Value: 5, Set: true}})
			r.holdCrowd()
			if giveBack(r); r.info(subject).Unacked < crowd/2 {
				t.Fatal("one entry took back most of them")
			}
			r.failOver()
			if reply, _ := r.request(inspect); reply.Ready != crowd {
				t.Fatalf("a later request counts %d", reply.Ready)
			}
			r.subscribe(2, endless)
			r.wantInOrder(crowd, name != "a recall")
		})
	}
}

func TestAReplyAndADeleteWaitForTheDeadLettersOfAReject(t *testing.T) {
	r := newEffortRig(t, wire.Config{Kind: wire.Quorum, DeadLetter: true})
	r.holdCrowd()
	r.do(func(b *wire.Batch) { b.Close(5, 1, math.MaxUint64, wire.Discard) })
	if len(r.events) > 0 {
		t.Fatalf("answered early: %+v", r.events)
	}
	r.failOver()
	r.request(func(b *wire.Batch, id wire.RequestID) { b.Delete(id, subject) })
	if events := r.finish(); events[len(events)-2].Request != 5 {
		t.Fatalf("got %+v, want the close answered just before the delete", events)
	}
	r.do(func(b *wire.Batch) {
		b.Consume(0, 2, &wire.Subscription{Queue: subject, Outbox: true, Credit: endless})
	})
	r.wantInOrder(crowd, false)
}

func TestAPurgeTakesAllThatANackGaveBackAndNothingLater(t *testing.T) {
	r := newEffortRig(t, wire.Config{Durable: true})
	r.holdCrowd()
	r.do(nackAll)
	if reply, _ := r.request(func(b *wire.Batch, id wire.RequestID) { b.Purge(id, subject) }); reply.Count != crowd || !r.due() {
		t.Fatalf("purged %d, with work left over: %v", reply.Count, r.due())
	}
	r.fill(3, 0)
	r.failOver()
	r.subscribe(2, endless)
	r.wantInOrder(3, false)
	if spans := r.steady.machine.Extent(subject); len(spans) != 1 || spans[0].To-spans[0].From != 3 {
		t.Fatalf("the lane still holds %v", spans)
	}
}

func TestARestartInTheMiddleOfARecallFlagsAllThatItGivesBack(t *testing.T) {
	r := newEffortRig(t, wire.Config{Durable: true})
	r.holdCrowd()
	r.do(func(b *wire.Batch) { b.Recall(0, 1, 1) })
	r.apply(wire.AppendRecovered(nil))
	r.newEpoch()
	r.subscribe(2, endless)
	r.wantInOrder(crowd, true)
}

func TestGroupsThatAPolicyTurnsOnWaitForAllThatIsOut(t *testing.T) {
	r := newEffortRig(t, wire.Config{})
	r.holdCrowd()
	r.fill(7, 0)
	if r.configure(wire.Config{MessageGroups: true}); !r.due() {
		t.Fatal("one entry read every message")
	}
	r.subscribe(2, endless)
	r.do(func(b *wire.Batch) {
		b.Settle(1, 1, crowd-1, wire.Ack)
		b.Settle(1, crowd+1, crowd+1, wire.Ack)
	})
	r.failOver()
	r.wantInOrder(6, false) // A message of the seventh group is still held.
}

func TestATTLThatAPolicyAddsExpiresWhatWasGivenBack(t *testing.T) {
	r := newEffortRig(t, wire.Config{})
	r.holdCrowd()
	r.do(nackAll)
	r.finish()
	r.configure(wire.Config{MessageTTL: message.Limit{Value: 10, Set: true}})
	r.now += 10
	r.entry(nil)
	r.failOver()
	if r.wantInOrder(0, false); r.info(subject).Dropped[message.Expired] != crowd {
		t.Fatalf("got %+v", r.info(subject))
	}
}

func TestACrowdOfConsumersEndsOverSeveralEntries(t *testing.T) {
	for name, end := range map[string]func(*effortRig){
		"with its epoch": func(r *effortRig) {
			r.entry(wire.AppendEndEpoch(nil, r.epoch))
			r.newEpoch()
			r.failOver()
			reply, _ := r.request(func(b *wire.Batch, id wire.RequestID) {
				b.Consume(id, 1, &wire.Subscription{Queue: subject, Exclusive: true, Credit: endless})
			})
			if reply.Status != wire.OK {
				r.t.Fatalf("an exclusive consumer got status %d", reply.Status)
			}
			r.wantInOrder(10, true)
		},
		"with its queue": func(r *effortRig) {
			r.do(func(b *wire.Batch) { b.Delete(0, subject) })
			r.failOver()
			r.request(func(b *wire.Batch, id wire.RequestID) { b.Delete(id, subject) })
			told := 0
			for _, e := range r.finish() {
				if e.Kind == wire.QueueDeleted {
					told++
				}
			}
			if r.requireSameState(); told != crowd {
				r.t.Fatalf("%d consumers were told", told)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newEffortRig(t, wire.Config{})
			r.do(func(b *wire.Batch) {
				for id := range wire.ConsumerID(crowd) {
					b.Consume(0, id+1, &wire.Subscription{Queue: subject, Credit: endless, Pool: 1, PoolPrefetch: 10})
				}
			})
			r.fill(10, 0)
			end(r)
		})
	}
}

func TestAGlobalPrefetchGoesToItsQueuesInTurn(t *testing.T) {
	const queues = 5
	r := newEffortRig(t, wire.Config{})
	r.do(func(b *wire.Batch) {
		for id := wire.ID(1); id <= queues; id++ {
			b.Configure(id, 1, &wire.Config{})
			b.Consume(0, wire.ConsumerID(id), &wire.Subscription{Queue: id, Credit: endless, Prefetch: 1, Pool: 1, PoolPrefetch: 1})
			for range 3 {
				b.Publish([]wire.ID{id}, &message.Message{Properties: []byte{0, 0}})
			}
		}
	})
	for i := range 3 * queues {
		events := r.finish()
		if len(events) != 1 || events[0].Consumer != wire.ConsumerID(i%queues+1) {
			t.Fatalf("turn %d went to %+v", i, events)
		}
		r.twin.reopen()
		r.do(func(b *wire.Batch) { b.Settle(events[0].Consumer, 1, events[0].Delivery, wire.Ack) })
	}
}

func TestLargeMessagesCountByTheirBytes(t *testing.T) {
	r := newEffortRig(t, wire.Config{})
	r.fill(24, 1<<20)
	r.subscribe(1, endless)
	r.wantInOrder(24, false)
}

func TestAReportCarriesAMessageForManyConsumersOnce(t *testing.T) {
	const queues, size = 100, 16 << 10
	r := newEffortRig(t, wire.Config{})
	// The two differ only where a fingerprint does not look.
	bodies := [][]byte{make([]byte, size), make([]byte, size)}
	bodies[1][size/2] = 1
	r.do(func(b *wire.Batch) {
		var all []wire.ID
		for id := wire.ID(101); id <= 100+queues; id++ {
			all = append(all, id)
			b.Configure(id, 1, &wire.Config{})
			b.Consume(0, wire.ConsumerID(id), &wire.Subscription{Queue: id, Credit: endless})
		}
		for _, body := range bodies {
			b.Publish(all, &message.Message{Properties: []byte{0, 0}, Body: body})
		}
	})
	if got := len(r.result.Reports[0].Data); got > 3*size || len(r.events) != 2*queues {
		t.Fatalf("%d bytes for %d deliveries", got, len(r.events))
	}
	var store wire.Deliveries
	for i := range r.events {
		var copied wire.Event
		store.Push(&r.events[i])
		if store.Pop(&copied); !bytes.Equal(copied.Message.Body, bodies[i/queues]) {
			t.Fatalf("delivery %d has another body", i)
		}
	}
}

func TestAResumeSaysVeryManyEventsInPartsAndStillConfirms(t *testing.T) {
	const count = 70_000
	r := newEffortRig(t, wire.Config{})
	r.fill(count, 0)
	for r.apply(r.item(consume(0, endless))); r.due(); {
		r.apply(nil)
	}
	first := r.apply(wire.AppendResume(nil, r.epoch, 0, 0))[0]
	if first.LinkState != wire.Partial || first.Applied != r.sequence {
		t.Fatalf("got link state %d, and batch %d confirmed", first.LinkState, first.Applied)
	}
	first.LinkState = wire.InStep
	r.events = r.handle([]wire.Report{first})
	r.entry(wire.AppendResume(nil, r.epoch, 0, r.seen))
	// A consumer that holds this many has them in several pages.
	r.do(func(b *wire.Batch) {
		b.Settle(1, 2, count-1, wire.Ack)
		b.Settle(1, 1, count, wire.Ack)
	})
	if r.wantInOrder(count, false); r.info(subject).Acked != count {
		t.Fatalf("got %+v", r.info(subject))
	}
}

// TestRandomCommandsOnALargeStateStayBounded piles commands on work that is still under way.
func TestRandomCommandsOnALargeStateStayBounded(t *testing.T) {
	for seed := range max(*propertySeeds/50, 1) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 2))
			config := wire.Config{Kind: wire.Kind(seed % 2), DeadLetter: true, DisconnectedTimeout: 5}
			r, next := newEffortRig(t, config), wire.ConsumerID(1)
			r.holdCrowd()
			for range 30 {
				id, first := 1+wire.ConsumerID(random.Uint64N(uint64(next))), random.Uint64N(crowd/2)
				outcome := wire.Outcome(random.IntN(int(wire.Park) + 1))
				switch r.now++; random.IntN(10) {
				case 0, 1:
					next++
					r.do(func(b *wire.Batch) {
						b.Consume(0, next, &wire.Subscription{Queue: subject, Credit: endless, Pool: 1, PoolPrefetch: crowd / 2})
					})
				case 2:
					r.do(func(b *wire.Batch) { b.Close(1, id, first, wire.Requeue) })
				case 3:
					config.MessageGroups = !config.MessageGroups
					r.configure(config)
				case 4:
					r.entry(wire.AppendEndEpoch(nil, r.epoch))
					r.newEpoch()
				case 5:
					r.failOver()
					r.requireSameState()
				default:
					r.do(func(b *wire.Batch) { b.Settle(id, first, first+crowd/2, outcome) })
				}
			}
			r.finish()
			r.requireSameState()
			if n := r.info(subject); n.Ready+n.Delayed+n.Unacked+n.Parked+n.Outbox+int64(n.Acked) != crowd+1 {
				t.Fatalf("messages were lost or doubled: %+v", n)
			}
		})
	}
}
