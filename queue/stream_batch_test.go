package queue_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"runtime"
	"testing"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// The batch of these tests expands to about 4 MB.
const batchRecords, batchBytes = 1000, 4 << 20

func batchMessage(index int) []byte { return bytes.Repeat([]byte{byte(index)}, 3600+index) }

func gzipChunk(t *testing.T) *message.Message {
	var plain []byte
	for i := range batchRecords {
		plain = streamentry.AppendMessage(plain, batchMessage(i))
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(plain)
	must(t, err)
	must(t, w.Close())
	entry := binary.BigEndian.AppendUint16([]byte{0x90}, batchRecords)
	entry = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(entry, uint32(len(plain))), uint32(packed.Len()))
	var chunk message.ChunkBuilder
	must(t, chunk.Add(0, nil, append(entry, packed.Bytes()...)))
	return chunk.Message()
}

// memoryOf returns how much some work allocates, and how much of that is still in use after it.
func memoryOf(work func()) (allocated, kept int64) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	work()
	runtime.GC()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc), int64(after.HeapAlloc) - int64(before.HeapAlloc)
}

func (r *streamRig) joinGroups(count int, prefetch uint32) {
	r.send(func(b *wire.Batch) {
		for i := range count {
			b.Consume(0, wire.ConsumerID(i+1), &wire.Subscription{Queue: streamID, Group: fmt.Sprintf("%04d", i), Prefetch: prefetch, Credit: 1 << 40})
		}
	})
}

func TestTheFirstLevelExpandsABatchOnceForAllGroupsAndAReplayKeepsNothing(t *testing.T) {
	r, chunk := newStreamRig(t, wire.Config{}), gzipChunk(t)
	r.joinGroups(20, 2)
	leader, replaying := r.steady, r.twin
	replaying.machine.SetLeading(false)
	entries := [][]byte{r.item(func(b *wire.Batch) { b.Publish([]wire.ID{streamID}, chunk) })}
	for member := range wire.ConsumerID(20) {
		entries = append(entries, r.item(func(b *wire.Batch) { b.Settle(member+1, 1, 2, wire.Ack) }))
	}
	var last queue.Result
	applyTo := func(to *replica) func() {
		return func() {
			for _, items := range entries {
				last = to.apply(append(wire.StartEntry(nil, wire.Time{Now: r.now}), items...))
			}
		}
	}
	if allocated, kept := memoryOf(applyTo(replaying)); allocated > 2*batchBytes || kept > batchBytes/8 {
		t.Errorf("a replay allocated %d bytes and kept %d, for a batch of %d", allocated, kept, batchBytes)
	}
	if allocated, _ := memoryOf(applyTo(leader)); allocated > 2*batchBytes {
		t.Errorf("the leader allocated %d bytes for a batch of %d", allocated, batchBytes)
	}
	report, err := wire.ParseReport(last.Reports[0].Data)
	must(t, err)
	if e := (wire.Event{}); !report.Next(&e) || !bytes.Equal(e.Message.Body, batchMessage(2)) {
		t.Errorf("the third delivery has %d bytes in format %d", len(e.Message.Body), e.Message.Format)
	}
	r.requireSameState()
	if _, kept := memoryOf(func() { leader.apply(wire.StartEntry(nil, wire.Time{Now: r.now + 6000})) }); kept > -batchBytes/2 {
		t.Errorf("when its groups stood still, the leader let go of %d bytes", -kept)
	}
}

func TestGroupsAreSentReferencesThatOutliveRetention(t *testing.T) {
	r, chunk := newSpreadingRig(t, wire.Config{SegmentBytes: 1, MaxLengthBytes: message.Limit{Value: 1, Set: true}}), gzipChunk(t)
	r.joinGroups(20, 2)
	var events []wire.Event
	if allocated, _ := memoryOf(func() { events = r.append(chunk) }); allocated > batchBytes/2 {
		t.Errorf("two replicas allocated %d bytes, so they expanded the batch", allocated)
	}
	wantList(t, "deliveries", []int{len(events)}, 40)
	for _, e := range events {
		if e.Message.Format != message.BatchReference || e.Message.Batch().Records != batchRecords || e.Cost > 128 {
			t.Fatalf("got %+v, want a small reference", e)
		}
	}
	r.send(func(b *wire.Batch) {
		for member := range wire.ConsumerID(20) {
			b.Publish([]wire.ID{streamID}, keyedMessage("", "later"))
			b.Settle(member+1, 1, 1, wire.Ack)
		}
	})
	r.advance(6000)
	r.twin.reopen()
	found := func(offset uint64) string {
		batches, reached, err := r.twin.machine.ReadBatches(streamID, offset, offset)
		must(t, err)
		return fmt.Sprint(len(batches) == 1 && bytes.Equal(batches[0].Data, chunk.Body), reached)
	}
	wantList(t, "acked, held and future", []string{found(0), found(1), found(5000)}, "false true", "true true", "false false")
}

func newSpreadingRig(t *testing.T, config wire.Config) *streamRig {
	r := newStreamRig(t, config)
	r.send(func(b *wire.Batch) { b.RaiseLevel(feature.Safekeeping) })
	return r
}
