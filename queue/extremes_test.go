package queue_test

import (
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const year = 365 * 24 * 3_600_000

// Clients pass their largest integer to mean "never".
func TestLongestDurationsDoNotWrapIntoThePast(t *testing.T) {
	holding := func(t *testing.T, config wire.Config, timeout int64) *rig {
		r := newRig(t)
		config.Kind = wire.Quorum
		r.create(config)
		wantDeliveries(t, r.send(func(b *wire.Batch) {
			publish(b, true, "a")
			b.Consume(0, 1, &wire.Subscription{Queue: subject, Credit: 1 << 20, Timeout: timeout})
		}), "a")
		return r
	}
	wantAfterAYear := func(r *rig, unacked, delayed int64) {
		r.t.Helper()
		r.twin.reopen()
		r.advance(year)
		r.requireSameState()
		if info := r.info(subject); info.Unacked != unacked || info.Delayed != delayed {
			r.t.Fatalf("%d unacked and %d delayed, want %d and %d", info.Unacked, info.Delayed, unacked, delayed)
		}
	}
	t.Run("the consumer's timeout", func(t *testing.T) {
		wantAfterAYear(holding(t, wire.Config{}, math.MaxInt64), 1, 0)
	})
	t.Run("the queue's consumer timeout", func(t *testing.T) {
		wantAfterAYear(holding(t, wire.Config{ConsumerTimeout: math.MaxInt64}, 0), 1, 0)
	})
	t.Run("the disconnected timeout", func(t *testing.T) {
		r := holding(t, wire.Config{DisconnectedTimeout: math.MaxInt64}, 0)
		r.apply(wire.AppendEndEpoch(nil, r.epoch))
		wantAfterAYear(r, 0, 1)
	})
	for name, exponential := range map[string]bool{"a linear retry": false, "an exponential retry": true} {
		t.Run(name, func(t *testing.T) {
			r := holding(t, wire.Config{Retry: wire.RetryAll, RetryMin: math.MaxInt64, RetryExponential: exponential}, 0)
			r.send(func(b *wire.Batch) { b.Settle(1, 1, 1, wire.RequeueFailed) })
			wantAfterAYear(r, 0, 1)
		})
	}
}

func TestDowntimeDoesNotCountTowardAClassicQueuesExpiry(t *testing.T) {
	r := newRig(t)
	r.create(wire.Config{Durable: true, Expires: 60_000})
	r.send(func(b *wire.Batch) { publish(b, true, "a") })
	r.now += 3_600_000
	r.apply(wire.AppendRecovered(nil))

	if r.advance(59_999); r.info(subject).Deleting {
		t.Fatal("the queue expired before its clients had had its time to come back")
	}
	if r.advance(1); !r.info(subject).Deleting {
		t.Fatal("the queue did not expire")
	}
}

// A transient message that waits for its time outlives a restart, so a crash must
// not hide that it went out.
func TestScheduledTransientMessageIsNotDeliveredFromALosableEntry(t *testing.T) {
	r := newRig(t)
	r.create(wire.Config{Durable: true})
	r.send(consume(0, 1<<20))
	r.send(func(b *wire.Batch) {
		b.Publish([]wire.ID{subject}, &message.Message{Properties: []byte{0, 0}, Body: []byte("a"), DeliverAt: r.now + 10})
	})
	if wantDeliveries(t, r.advance(10), "a"); !r.result.NeedsSync {
		t.Fatal("the delivery did not wait for its entry to be on disk")
	}
}

// Timers that an entry had no effort left for run inside a publish. Room that they
// free in a pool must reach the publish's other queues alike on every replica.
func TestLateTimeoutInsideAPublishKeepsReplicasEqual(t *testing.T) {
	const expiring, timingOut, sharing wire.ID = 1, 2, 3
	r, msg := newRig(t), &message.Message{Properties: []byte{0, 0}}
	r.send(func(b *wire.Batch) {
		b.Configure(expiring, 1, &wire.Config{Kind: wire.Quorum, MessageTTL: message.Limit{Value: 5, Set: true}})
		b.Configure(timingOut, 1, &wire.Config{Kind: wire.Quorum, ConsumerTimeout: 10})
		b.Configure(sharing, 1, &wire.Config{Kind: wire.Quorum})
		for _, id := range []wire.ID{timingOut, sharing} {
			b.Consume(0, wire.ConsumerID(id), &wire.Subscription{Queue: id, Credit: 1 << 20, Pool: 1, PoolPrefetch: 1})
		}
		b.Publish([]wire.ID{timingOut}, msg)
		b.Publish([]wire.ID{sharing}, msg)
		b.Purge(0, sharing)
		for range 9000 {
			b.Publish([]wire.ID{expiring}, msg)
		}
		b.Configure(4, 1, &wire.Config{Kind: wire.Quorum})
		b.Consume(0, 4, &wire.Subscription{Queue: 4, Credit: 1 << 20})
	})
	r.twin.reopen()
	r.now += 10
	r.send(func(b *wire.Batch) { b.Publish([]wire.ID{timingOut, sharing, 4}, msg) })
	r.requireSameState()
}

// fullestChunk claims 2^32 records in 700 KiB.
func fullestChunk(t *testing.T) *message.Message {
	var chunk message.ChunkBuilder
	for range math.MaxUint16 {
		must(t, chunk.Add(0, nil, []byte{0x90, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0}))
	}
	return chunk.Message()
}

func TestRecordsThatAChunkOnlyClaimsCostAGroupNoMemory(t *testing.T) {
	r := newStreamRig(t, wire.Config{CompactionKey: "key"})
	r.send(func(b *wire.Batch) {
		b.Consume(0, 1, &wire.Subscription{Queue: streamID, Group: "g", GroupStart: wire.Start{}.Encode()})
	})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r.append(fullestChunk(t), fullestChunk(t), keyedMessage("k", "old"), keyedMessage("k", "new"))
	r.advance(10_000)
	r.twin.reopen()
	r.requireSameState()
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 256<<20 {
		t.Fatalf("1.4 MB of messages took %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
	}
	wantList(t, "lag", []uint64{r.describe().Groups[0].Lag}, 2*math.MaxUint16*math.MaxUint16+1)
}

func TestStreamThatIsOutOfOffsetsRefusesMore(t *testing.T) {
	r := newStreamRig(t, wire.Config{})
	// The header alone says how many offsets a chunk takes: version, entries, records, ...
	claim := &message.Message{Format: message.StreamEntries, Properties: []byte{1, 1, 0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0, 0, 0}}
	events := r.append(slices.Repeat([]*message.Message{claim}, 1<<16+1)...)
	if len(events) != 1 || events[0].Kind != wire.Refused || events[0].First != 1<<16 {
		t.Errorf("got %+v, want the last chunk refused", events)
	}
	r.join(1, "g", 1, wire.Start{})
	plain := &message.Message{Properties: new(amqp.Properties).Raw()}
	r.append(slices.Repeat([]*message.Message{plain}, 1<<16+1)...)
	wantList(t, "next offset", []uint64{r.describe().Next}, 1<<48-1)
}
