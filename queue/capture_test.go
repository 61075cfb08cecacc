package queue_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/iotest"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/crashdisk"
)

// TestACaptureIsExactWhateverEntriesChangeMeanwhile has no model, so that it can mix what the other
// random tests keep apart: queues and streams that come and go, several nodes, and both levels.
// The rig's captures do the checking, and so does a replica that leads now and then and keeps being restored.
func TestACaptureIsExactWhateverEntriesChangeMeanwhile(t *testing.T) {
	t.Parallel()
	for seed := range *propertySeeds / 8 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r, twin := newReplica(t), newReplica(t)
			r.captures = newCaptures(t)
			s := &scrambler{Rand: rand.New(rand.NewPCG(seed, 4)), machine: r.machine, queues: []wire.ID{1, 2, 3, 4, 5}, raiseAt: int(seed % 3 * 150), local: seed%4 == 0}
			for i := range 400 {
				entry := s.entry()
				twin.machine.SetLeading(s.oneIn(2))
				r.apply(entry)
				if twin.apply(entry); !s.oneIn(25) {
					continue
				}
				if twin.reopen(); !bytes.Equal(r.machine.Snapshot(), twin.machine.Snapshot()) {
					t.Fatalf("the replicas differ after entry %d", i)
				}
			}
		})
	}
}

// scrambler makes entries of random commands, many of which name nothing that exists.
type scrambler struct {
	*rand.Rand
	machine          *queue.Machine
	queues           []wire.ID
	time             wire.Time
	entries, raiseAt int
	epochs, batches  [2]uint64
	version          uint64
	local            bool // It has only classic queues, as the shard that a node recovers does.
}

func (s *scrambler) oneIn(n int) bool { return s.IntN(n) == 0 }

func (s *scrambler) raised() bool { return s.machine.FeatureLevel() > feature.First }

func (s *scrambler) entry() []byte {
	if s.time.Now += s.Int64N(20); s.raised() && s.oneIn(20) {
		s.time.Ahead = s.Int64N(50)
	}
	entry, node := wire.StartEntry(nil, s.time), s.IntN(2)
	epoch := wire.Epoch{Node: uint64(node + 1), ID: s.epochs[node] + 1}
	switch n := s.IntN(150); {
	case n == 0:
		s.epochs[node], s.batches[node] = epoch.ID, 0
		return wire.AppendEndEpoch(entry, epoch)
	case n == 1 && (s.raised() || s.oneIn(4)):
		return wire.AppendLostTail(entry)
	case n == 2 && s.oneIn(2) && s.local:
		s.epochs, s.batches = [2]uint64{s.epochs[0] + 1, s.epochs[1] + 1}, [2]uint64{}
		return wire.AppendRecovered(entry)
	case n < 8:
		return wire.AppendQuiesce(entry)
	case n < 20:
		return entry
	}
	batch := wire.Batch{Level: s.machine.FeatureLevel()}
	if s.entries++; s.entries > s.raiseAt {
		batch.RaiseLevel(feature.Newest)
	}
	for range 1 + s.IntN(4) {
		s.command(&batch)
	}
	s.batches[node]++
	return wire.AppendBatch(entry, epoch, s.batches[node], (s.batches[node]-1)/2, &batch)
}

func (s *scrambler) command(b *wire.Batch) {
	which, consumer := s.IntN(len(s.queues)), wire.ConsumerID(1+s.IntN(12))
	id, outcome := s.queues[which], wire.Outcome(s.IntN(int(wire.Untouched)+1))
	switch n := s.IntN(100); {
	case n < 6 || s.entries < 6:
		s.version++
		b.Configure(id, s.version, s.config(id))
	case n < 10 && s.raised():
		b.Poll(3, consumer, &wire.Subscription{Queue: id, Prefetch: s.Uint32N(4), Credit: 2000})
		b.PollMore(4, 1+wire.ConsumerID(s.IntN(12)), s.Uint64N(8), s.Uint32N(3), 2000)
	case n < 12:
		b.ReadAhead(consumer, s.Uint32N(4))
	case n < 13:
		b.Recall(0, consumer, s.Uint64N(8))
	case n < 45:
		b.Publish([]wire.ID{id, s.queues[(which+1)%len(s.queues)]}, s.message())
	case n < 57:
		sub := wire.Subscription{Queue: id, Prefetch: s.Uint32N(6), Credit: 2000, Pool: s.Uint64N(3), PoolPrefetch: s.Uint32N(4), Priority: s.Int64N(2)}
		if s.oneIn(2) {
			sub.Candidacy = wire.Candidacy{Name: "readers", Partition: 1}
		} else {
			sub.Group = fmt.Sprint(s.IntN(2))
		}
		b.Consume(1, consumer, &sub)
	case n < 77:
		first := s.Uint64N(3) * s.Uint64N(8)
		b.Settle(consumer, first, first+s.Uint64N(20), outcome)
	case n < 80:
		b.Close(2, consumer, s.Uint64N(20), outcome)
	case n < 81:
		b.Cancel(0, consumer)
	case n < 84:
		b.Credit(consumer, 1000)
	case n < 86:
		b.ReadAhead(consumer, s.Uint32N(4))
	case n < 88:
		b.SetPool(1+s.Uint64N(2), s.Uint32N(4))
	case n < 90:
		b.StoreOffset(0, id, fmt.Sprint(s.IntN(5)), s.Uint64N(100))
	case n < 92:
		b.Yield(consumer)
	case n < 94:
		b.Remove(0, id, wire.NewMessageID(256, s.Uint64N(10)))
	case n < 96:
		b.Get(0, consumer, &wire.Subscription{Queue: id})
	case n < 98:
		b.Purge(0, id)
	case n < 99 && s.raised():
		b.LimitState(0, s.Int64N(2)*200)
	case s.oneIn(2):
		b.Delete(0, id)
		s.queues[which] += 7 * wire.ID(len(s.queues))
	}
}

func (s *scrambler) config(id wire.ID) *wire.Config {
	config := &wire.Config{
		Kind: wire.Kind(id % 3), Durable: true, DeadLetter: s.oneIn(3), SingleActive: s.oneIn(4), MessageGroups: s.oneIn(2),
		Retry: wire.Retry(s.IntN(2)), RetryMin: 200, ConsumerTimeout: s.Int64N(2) * 500, DisconnectedTimeout: s.Int64N(2) * 100,
	}
	if s.local {
		config.Kind = wire.Classic
	}
	if config.Kind == wire.Stream {
		config.CompactionKey, config.MessageGroups, config.SegmentBytes, config.MaxAge = "key", false, 100, 1000
	} else if s.oneIn(3) {
		config.DeduplicationWindow, config.DeduplicationHeader = 30, "key"
	}
	return config
}

func (s *scrambler) message() *message.Message {
	msg := keyedMessage(fmt.Sprint(s.IntN(12)), "xy"[:s.IntN(3)])
	msg.Persistent, msg.Described, msg.Group = !s.oneIn(4), true, []byte{byte(s.IntN(5))}
	msg.TTL = message.Limit{Value: s.Int64N(2000), Set: !s.local && s.oneIn(3)}
	msg.HasPriority, msg.Priority = s.oneIn(8), uint8(s.IntN(8))
	if s.oneIn(4) {
		msg.DeliverAt = s.time.Now + s.Int64N(1000)
	}
	return msg
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// largeReplica has much of every kind of state: in one queue, in one stream, and in many queues.
func largeReplica(t *testing.T) (r *replica, send func(func(*wire.Batch))) {
	r, sequence := newReplica(t), uint64(0)
	send = func(build func(*wire.Batch)) {
		batch := wire.Batch{Level: feature.Newest}
		batch.RaiseLevel(feature.Newest)
		build(&batch)
		sequence++
		r.apply(wire.AppendBatch(wire.StartEntry(nil, wire.Time{Now: 1}), wire.Epoch{Node: 1, ID: 1}, sequence, 0, &batch))
		for wake, ok := r.machine.NextWake(); ok && wake <= 1; wake, ok = r.machine.NextWake() {
			r.apply(wire.StartEntry(nil, wire.Time{Now: 1}))
		}
	}
	send(func(b *wire.Batch) {
		b.Configure(1, 1, &wire.Config{Kind: wire.Quorum, MessageGroups: true, Retry: wire.RetryAll, RetryMin: 1000})
		b.Configure(2, 1, &wire.Config{Kind: wire.Stream, CompactionKey: "key"})
		b.Consume(0, 1, &wire.Subscription{Queue: 1, Credit: endless})
		for i := range crowd {
			msg := keyedMessage(fmt.Sprint(i), "x")
			msg.Described, msg.Group, msg.TTL = true, fmt.Append(nil, i), message.Limit{Value: int64(5000 + i), Set: true}
			b.Publish([]wire.ID{1, 2}, msg)
			b.Publish([]wire.ID{1, 1, 1, 1}, &message.Message{DeliverAt: int64(5000 + i)})
			b.Configure(wire.ID(10+i/2), 1, &wire.Config{})
			b.Consume(0, wire.ConsumerID(10+i), &wire.Subscription{Queue: 1, Pool: uint64(1 + i)})
		}
	})
	send(func(b *wire.Batch) { b.Settle(1, 1, crowd/2, wire.Requeue) })
	return r, send
}

// It is not parallel, since it counts what the process allocates.
func TestALargeStateIsCapturedAndRestoredInSmallPieces(t *testing.T) {
	r, send := largeReplica(t)
	want := r.machine.Snapshot()
	most := len(want) / 8
	checkpoint, err := r.store.Checkpoint(r.applied)
	must(t, err)
	var capture *queue.Capture
	if bytes := allocatedBy(func() {
		capture = r.machine.Capture()
		send(func(b *wire.Batch) {
			b.Publish([]wire.ID{1, 2, crowd / 4}, keyedMessage("7", "y"))
			b.Publish([]wire.ID{1}, &message.Message{DeliverAt: 2})
			b.Settle(1, crowd-9, crowd, wire.Requeue)
		})
	}); bytes > uint64(len(want)/4) {
		t.Fatalf("starting to capture %d bytes, and changing the large queues, took %d", len(want), bytes)
	}
	var got []byte
	for more, id := true, wire.ConsumerID(crowd); more; id-- {
		var piece []byte
		piece, more, err = capture.Next()
		if must(t, err); len(piece) > most {
			t.Fatalf("one stride wrote %d of %d bytes", len(piece), len(want))
		}
		got = append(got, piece...)
		send(func(b *wire.Batch) {
			b.Close(0, id, 0, wire.Requeue)
			b.Delete(0, wire.ID(id/2))
			b.Settle(1, uint64(id-100), uint64(id-100), wire.Ack)
		})
	}
	if !bytes.Equal(got, want) {
		t.Fatal("the capture differs from the snapshot at its start")
	}

	lanes, err := checkpoint.Sync()
	must(t, err)
	must(t, r.store.Restore(lanes))
	from := &meteredReader{Reader: bytes.NewReader(got)}
	restored, err := queue.RestoreMachine(r.store, format.Reader{}, from)
	if must(t, err); !bytes.Equal(restored.Snapshot(), want) || from.longest > most {
		t.Fatalf("the restored machine differs, or it read %d bytes at once", from.longest)
	}
	for _, end := range []io.Reader{bytes.NewReader(nil), iotest.ErrReader(errors.New("the disk has failed"))} {
		if _, err := queue.RestoreMachine(r.store, format.Reader{}, io.MultiReader(bytes.NewReader(got[:len(got)/20]), end)); err == nil {
			t.Fatal("a part of a snapshot was restored")
		}
	}
}

type meteredReader struct {
	io.Reader
	longest int
}

func (r *meteredReader) Read(p []byte) (int, error) {
	r.longest = max(r.longest, len(p))
	return r.Reader.Read(p)
}

func TestACaptureIsExactWhileWorkThatWasLeftOverGoesOn(t *testing.T) {
	r := newEffortRig(t, wire.Config{})
	r.twin.captures.finish()
	r.twin.captures = nil
	r.holdCrowd()
	for _, start := range []func(){
		func() { r.do(nackAll) },
		func() { r.configure(wire.Config{MessageGroups: true}) },
		func() { r.do(func(b *wire.Batch) { b.Purge(0, subject) }) },
	} {
		if start(); !r.due() {
			t.Fatal("no work was left over")
		}
		c := captures{t: t, want: r.steady.machine.Snapshot(), open: r.steady.machine.CaptureAt(codec.Pace{StrideWork: 1})}
		r.finish()
		c.finish()
	}
}

func TestACaptureThatWasGivenUpLeavesTheNextOneExact(t *testing.T) {
	r := newEffortRig(t, wire.Config{})
	r.subscribe(1, endless)
	r.fill(100, 0)
	abandoned := r.steady.machine.CaptureAt(codec.Pace{StrideWork: 1})
	r.do(func(b *wire.Batch) { b.Settle(1, 1, 50, wire.Requeue) })
	abandoned.Close()
	if _, _, err := abandoned.Next(); err == nil {
		t.Fatal("it went on")
	}
	r.steady.captures = newCaptures(t)
	r.do(nackAll)
	r.requireSameState()
}

func TestSpillingAheadWritesTheTailsAFewAtATime(t *testing.T) {
	const queues = 2000
	memory := queue.NewBudget(budget.New(0), 0)
	store, err := queue.OpenStore(crashdisk.New(), t.TempDir(), memory)
	must(t, err)
	defer func() { must(t, store.Close()) }()
	r := &replica{t: t, store: store, machine: queue.NewMachine(store, format.Reader{})}
	var b wire.Batch
	for id := range wire.ID(queues) {
		b.Configure(id, 1, &wire.Config{})
		b.Publish([]wire.ID{id}, &message.Message{Body: []byte("x")})
	}
	r.apply(wire.AppendBatch(wire.StartEntry(nil, wire.Time{Now: 1}), wire.Epoch{Node: 1, ID: 1}, 1, 0, &b))
	all := memory.Used()
	for store.StridesToSpill() > 0 {
		before := memory.Used()
		if must(t, store.SpillStride()); before-memory.Used() > all/5 {
			t.Fatalf("one stride wrote %d of %d bytes", before-memory.Used(), all)
		}
	}
	if memory.Used() > all/5 {
		t.Fatalf("%d of %d bytes are left for the checkpoint", memory.Used(), all)
	}
	for id := range wire.ID(queues) {
		if at, err := r.machine.OldestArrival(id); err != nil || at != 1 {
			t.Fatalf("the message of queue %d reads as of %d: %v", id, at, err)
		}
	}
}
