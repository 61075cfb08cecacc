package queue_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

func (r *rig) create(config wire.Config) {
	r.send(func(b *wire.Batch) { b.Configure(subject, 1, &config) })
}

func publish(b *wire.Batch, persistent bool, bodies ...string) {
	for _, body := range bodies {
		b.Publish([]wire.ID{subject}, &message.Message{Properties: []byte{0, 0}, Body: []byte(body), Persistent: persistent})
	}
}

func consume(prefetch uint32, credit int64) func(*wire.Batch) {
	return func(b *wire.Batch) {
		b.Consume(0, 1, &wire.Subscription{Queue: subject, Prefetch: prefetch, Credit: credit})
	}
}

// wantDeliveries compares bodies, with a * after each redelivered one.
func wantDeliveries(t *testing.T, events []wire.Event, want ...string) {
	t.Helper()
	var got []string
	for _, e := range events {
		if e.Kind == wire.Delivered {
			got = append(got, string(e.Message.Body)+map[bool]string{true: "*"}[e.Redelivered])
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("delivered %q, want %q", got, want)
	}
}

func TestBatchAfterALostOneIsIgnoredUntilBothAreResent(t *testing.T) {
	r := newRig(t)
	r.create(wire.Config{Kind: wire.Quorum})
	lost := r.item(func(b *wire.Batch) { publish(b, true, "first") })
	next := r.item(func(b *wire.Batch) { publish(b, true, "second") })

	if report := r.apply(next)[0]; report.LinkState != wire.Gap || report.Applied != 1 {
		t.Fatalf("got %+v, want a gap after batch 1", report)
	}
	r.apply(slices.Concat(lost, next, lost, next))

	wantDeliveries(t, r.send(consume(0, 1<<20)), "first", "second")
}

func TestResumeSaysAgainOnlyWhatTheNodeMissed(t *testing.T) {
	r := newRig(t)
	r.create(wire.Config{Kind: wire.Quorum})
	r.send(consume(0, 1<<20))
	r.send(func(b *wire.Batch) { publish(b, true, "seen") })
	r.apply(r.item(func(b *wire.Batch) {
		publish(b, true, "missed")
		b.Cancel(9, 1)
	}))

	events := r.handle(r.apply(wire.AppendResume(nil, r.epoch, r.sequence-1, r.seen)))

	wantDeliveries(t, events, "missed")
	if last := events[len(events)-1]; len(events) != 2 || last.Kind != wire.Replied || last.Request != 9 {
		t.Fatalf("got %+v, want the delivery and then the reply", events)
	}
}

func TestEndedEpochCannotComeBack(t *testing.T) {
	r := newRig(t)
	r.create(wire.Config{Kind: wire.Quorum})
	r.apply(wire.AppendEndEpoch(nil, r.epoch))

	report := r.apply(r.item(func(b *wire.Batch) { publish(b, true, "late") }))[0]

	if report.LinkState != wire.Reset || r.info(subject).Ready != 0 {
		t.Fatalf("got %+v and %d ready, want a reset and none", report, r.info(subject).Ready)
	}
}

func TestConsumerWithoutByteCreditGetsNothingMore(t *testing.T) {
	r := newRig(t)
	r.create(wire.Config{})
	r.send(func(b *wire.Batch) { publish(b, true, "a", "b") })

	events := r.send(consume(0, 1))
	wantDeliveries(t, events, "a")

	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Credit(1, events[0].Cost) }), "b")
}

func TestRecoveryFlagsWhatALostLogTailMayHaveDelivered(t *testing.T) {
	for name, c := range map[string]struct {
		quiesce bool
		want    []string
	}{
		"after a crash under load": {false, []string{"a*", "b*", "new"}},
		"after a quiet moment":     {true, []string{"a*", "b", "new"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.create(wire.Config{Durable: true})
			r.send(func(b *wire.Batch) {
				publish(b, true, "a", "b")
				publish(b, false, "transient")
			})
			if r.send(consume(1, 1<<20)); !r.result.NeedsSync {
				t.Fatal("the first delivery did not wait for its mark to be on disk")
			}
			if c.quiesce {
				r.apply(wire.AppendQuiesce(nil))
			}

			r.apply(wire.AppendRecovered(nil))
			r.newEpoch()
			r.send(func(b *wire.Batch) { publish(b, true, "new") })

			wantDeliveries(t, r.send(consume(0, 1<<20)), c.want...)
		})
	}
}

func TestDeletedQueueStillForwardsItsDeadLettersAndStaysDeleted(t *testing.T) {
	r := newRig(t)
	config := wire.Config{Kind: wire.Quorum, DeadLetter: true, MessageTTL: message.Limit{Set: true}}
	r.create(config)
	r.send(func(b *wire.Batch) {
		publish(b, true, "expired")
		b.Delete(0, subject)
	})

	wantDeliveries(t, r.send(func(b *wire.Batch) {
		b.Consume(0, 1, &wire.Subscription{Queue: subject, Outbox: true, Credit: 1 << 20})
	}), "expired")
	r.send(func(b *wire.Batch) { b.Settle(1, 1, 1, wire.Ack) })
	r.create(config)

	if _, exists := r.steady.machine.Info(subject); exists || len(r.steady.machine.Outboxes()) != 0 {
		t.Fatal("something is left of the queue")
	}
}

func TestMassExpiryIsSpreadOverEntries(t *testing.T) {
	const count = 30_000
	r := newRig(t)
	r.create(wire.Config{Kind: wire.Quorum, MessageTTL: message.Limit{Value: 10, Set: true}})
	r.send(func(b *wire.Batch) { publish(b, true, make([]string, count)...) })

	r.now += 10
	r.apply(nil)
	if left := r.info(subject).Ready; left == 0 || left == count {
		t.Fatalf("one entry left %d of %d", left, count)
	}
	r.advance(0)
	if info := r.info(subject); info.Ready != 0 || info.Dropped[message.Expired] != count {
		t.Fatalf("got %+v, want all expired", info)
	}
}

func TestBacklogAddsNothingToTheStateWhateverItsTTLs(t *testing.T) {
	r := newRig(t)
	r.create(wire.Config{Kind: wire.Quorum})
	r.send(func(b *wire.Batch) {
		for i := range int64(30_000) {
			b.Publish([]wire.ID{subject}, &message.Message{TTL: message.Limit{Value: 1000 + i%3*1000, Set: true}})
		}
	})
	if size := len(r.steady.machine.Snapshot()); size > 400 {
		t.Fatalf("the state takes %d bytes", size)
	}
	if r.advance(2000); r.info(subject).Ready != 10_000 {
		t.Fatalf("%d are left, want those with the longest TTL", r.info(subject).Ready)
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	r := newReplica(t)
	_, entryErr := r.machine.Apply([]byte{3, 0})
	_, snapshotErr := queue.RestoreMachine(r.store, format.Reader{}, bytes.NewReader([]byte{byte(feature.Newest + 1)}))
	_, reportErr := wire.ParseReport([]byte{2})
	for _, err := range []error{entryErr, snapshotErr, reportErr} {
		if newer := new(codec.NewerError); !errors.As(err, &newer) {
			t.Errorf("got %v, want a refusal that names the version", err)
		}
	}
}

// FuzzStoredFormats feeds the decoders of entries, snapshots and reports.
func FuzzStoredFormats(f *testing.F) {
	r := newRig(f)
	item := r.item(func(b *wire.Batch) {
		b.Configure(subject, 1, &wire.Config{Kind: wire.Quorum, DeadLetter: true, MessageGroups: true})
		publish(b, true, "a", "b", "c")
		consume(2, 1<<20)(b)
		b.Settle(1, 1, 1, wire.Discard)
		b.Inspect(1, subject, true)
	})
	r.apply(item)
	f.Add(append(wire.StartEntry(nil, wire.Time{Now: r.now}), item...))
	f.Add(r.steady.machine.Snapshot())
	f.Add(slices.Clone(r.result.Reports[0].Data))
	f.Fuzz(func(t *testing.T, data []byte) {
		target := newReplica(t)
		if _, err := target.machine.Apply(data); err == nil {
			if _, err := queue.RestoreMachine(target.store, format.Reader{}, bytes.NewReader(target.machine.Snapshot())); err != nil {
				t.Fatalf("an accepted entry left a state that cannot be restored: %v", err)
			}
		}
		_, _ = queue.RestoreMachine(target.store, format.Reader{}, bytes.NewReader(data))
		if report, err := wire.ParseReport(data); err == nil {
			for e := new(wire.Event); report.Next(e); {
			}
		}
	})
}

const perEntry = 1000

// steadyTraffic returns a step that publishes, delivers and acks perEntry messages in one entry.
func steadyTraffic(t testing.TB) (step func()) {
	r := newReplica(t)
	r.machine.SetLeading(true)
	var batch wire.Batch
	batch.Configure(subject, 1, &wire.Config{Kind: wire.Quorum})
	consume(0, 1<<60)(&batch)
	msg := message.Message{RoutingKey: []byte("orders"), Properties: []byte{0, 0}, Body: make([]byte, 16)}
	var entry []byte
	var n uint64
	return func() {
		for range perEntry {
			batch.Publish([]wire.ID{subject}, &msg)
		}
		batch.Settle(1, n*perEntry+1, (n+1)*perEntry, wire.Ack)
		n++
		entry = wire.AppendBatch(wire.StartEntry(entry[:0], wire.Time{Now: 1}), wire.Epoch{Node: 1, ID: 1}, n, 0, &batch)
		r.apply(entry)
		batch.Reset()
	}
}

func BenchmarkPublishDeliverAck(b *testing.B) {
	for step := steadyTraffic(b); b.Loop(); {
		step()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*perEntry), "ns/msg")
}

func TestSteadyTrafficAllocatesNothingPerMessage(t *testing.T) {
	// A sync.Pool may lose a block at any time, and does so on purpose under the race detector.
	if n := testing.AllocsPerRun(50, steadyTraffic(t)); n > perEntry/100 {
		t.Errorf("%v allocations for %d messages", n, perEntry)
	}
}

func TestRecalledReadAheadGoesBackInOrderAndUnflagged(t *testing.T) {
	r := newRig(t)
	r.create(wire.Config{Kind: wire.Quorum, DeliveryLimit: message.Limit{Value: 20, Set: true}})
	r.send(func(b *wire.Batch) { publish(b, true, "a", "b", "c", "d") })
	wantDeliveries(t, r.send(consume(1, 1<<20)), "a")
	wantDeliveries(t, r.send(func(b *wire.Batch) { b.ReadAhead(1, 2) }), "b", "c")
	r.twin.reopen()

	wantDeliveries(t, r.send(func(b *wire.Batch) {
		b.Recall(0, 1, 1)
		b.Settle(1, 1, 1, wire.Requeue)
	}), "a*")

	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Settle(1, 4, 4, wire.Ack) }), "b")
}

// holdBack gives a consumer under a global prefetch two messages, of which its client has seen one.
func holdBack(t *testing.T) *rig {
	r := newRig(t)
	r.send(func(b *wire.Batch) {
		b.RaiseLevel(feature.Newest)
		b.Configure(subject, 1, &wire.Config{Kind: wire.Classic})
		publish(b, true, "sent", "held back")
	})
	wantDeliveries(t, r.send(func(b *wire.Batch) {
		b.Consume(0, 1, &wire.Subscription{Queue: subject, Credit: 1 << 20, Pool: 1, PoolPrefetch: 2})
	}), "sent", "held back")
	return r
}

func deleteIfEmpty(b *wire.Batch) { b.Seal(0, subject, false, true) }

func TestDeliveriesUnderAGlobalPrefetchGoOnWhenAPurgeIsAbandoned(t *testing.T) {
	r := holdBack(t)
	r.send(func(b *wire.Batch) { b.Purge(0, subject) })

	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Recall(0, 1, 1) }))
	r.twin.reopen()

	wantDeliveries(t, r.advance(1000), "held back")
	r.requireSameState()
}

func TestRefusedDeleteEndsItsOwnRecall(t *testing.T) {
	r := holdBack(t)
	r.send(deleteIfEmpty)
	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Recall(0, 1, 1) }))
	r.twin.reopen()

	wantDeliveries(t, r.send(deleteIfEmpty), "held back")
}

func TestRefusedDeleteDoesNotEndTheRecallOfAPurge(t *testing.T) {
	r := holdBack(t)
	r.send(func(b *wire.Batch) { b.Purge(0, subject) })
	r.send(deleteIfEmpty)
	r.send(func(b *wire.Batch) { b.Recall(0, 1, 1) })

	wantDeliveries(t, r.send(deleteIfEmpty))

	if reply := r.send(func(b *wire.Batch) { b.Purge(1, subject) })[0].Reply; reply.Status != wire.OK || reply.Count != 1 {
		t.Fatalf("got %+v", reply)
	}
}

func TestQueueWithALengthLimitGrantsNoReadAheadAtTheFirstLevel(t *testing.T) {
	r := newRig(t)
	r.create(wire.Config{MaxLength: message.Limit{Value: 5, Set: true}})
	r.send(func(b *wire.Batch) { publish(b, true, "a", "b") })
	r.send(consume(1, 1<<20))

	wantDeliveries(t, r.send(func(b *wire.Batch) { b.ReadAhead(1, 2) }))
}

func TestAPurgeWaitsForWhatAMoveHasBorrowed(t *testing.T) {
	r := newRig(t)
	r.send(func(b *wire.Batch) {
		b.RaiseLevel(feature.Newest)
		b.Configure(subject, 1, &wire.Config{Kind: wire.Quorum})
		publish(b, true, "lent", "ready")
	})
	r.send(func(b *wire.Batch) {
		b.Take(0, 1, subject, wire.Ready, []wire.MessageID{r.steady.machine.Extent(subject)[0].From})
	})
	purge := func(b *wire.Batch) { b.Purge(1, subject) }

	if reply := r.send(purge)[0].Reply; reply.Status != wire.Unfinished {
		t.Fatalf("got %+v", reply)
	}
	r.send(func(b *wire.Batch) { b.Close(0, 1, 0, wire.Untouched) })
	if reply := r.send(purge)[0].Reply; reply.Status != wire.OK || reply.Count != 2 {
		t.Fatalf("got %+v", reply)
	}
}

func TestSyncHoldsItsReplyForTheDiskAtEveryLevel(t *testing.T) {
	for _, level := range levels {
		r := newRigAt(t, level, wire.Config{Durable: true})
		r.send(func(b *wire.Batch) { publish(b, true, "a", "b") })
		r.send(consume(0, 1<<20))
		if r.send(func(b *wire.Batch) { b.Settle(1, 1, 1, wire.Ack) }); r.result.NeedsSync {
			t.Fatalf("at level %d, an ack alone waits for the disk", level)
		}
		before := r.info(subject)
		events := r.send(func(b *wire.Batch) { b.Sync(7, subject) })
		if !r.result.NeedsSync || len(events) != 1 || events[0].Reply.Status != wire.OK || r.info(subject) != before {
			t.Fatalf("at level %d, got %+v and NeedsSync %v", level, events, r.result.NeedsSync)
		}
	}
}
