package queue_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// hand imports an export batch into the rig's queue or stream.
func (r *streamRig) hand(p *wire.ExportBatch) (wire.Status, wire.Receipt) {
	r.t.Helper()
	reply := r.send(func(b *wire.Batch) { b.Import(1, streamID, p.Bytes()) })[0].Reply
	r.twin.reopen()
	r.requireSameState()
	receipt, _ := wire.ParseReceipt(reply.Data) // A refusal has none.
	return reply.Status, receipt
}

func (r *streamRig) raise() *streamRig {
	r.send(func(b *wire.Batch) { b.RaiseLevel(feature.Safekeeping) })
	return r
}

// copyOf returns an export batch with a message at each offset of a step, and a reader at the first.
func copyOf(from, through uint64, size int) *wire.ExportBatch {
	p := &wire.ExportBatch{Origin: "there", Step: &wire.Step{From: from, Through: through, Offsets: map[string]uint64{"reader": from}}}
	for offset := from; offset < through; offset++ {
		p.AddAt(keyedMessage("", strings.Repeat("x", size)), offset, 1, 0)
	}
	return p
}

func TestAHandoverIsRefusedBelowItsFeatureLevel(t *testing.T) {
	r := newStreamRig(t, wire.Config{})
	if status, _ := r.hand(copyOf(0, 2, 1)); status != wire.Unsupported || r.info(streamID).Ready != 0 {
		t.Fatalf("the first level answered %d, which the first release would not", status)
	}
	if _, receipt := r.raise().hand(copyOf(0, 2, 1)); receipt.Stored != 2 || receipt.Next != 2 {
		t.Fatalf("got %+v", receipt)
	}
}

func TestACopyNeitherSkipsNorEvictsAStreamsOwnMessages(t *testing.T) {
	r := newStreamRig(t, wire.Config{MaxLengthBytes: message.Limit{Value: 1000, Set: true}, SegmentBytes: 100}).raise()
	if _, receipt := r.hand(copyOf(0, 2, 100)); receipt.Unplaced != 0 {
		t.Fatalf("got %+v", receipt)
	}
	r.appendN(1, 100)
	if _, receipt := r.hand(copyOf(2, 4, 100)); receipt.Displaced != 2 || receipt.Unplaced != 1 {
		t.Fatalf("a reader at offset 2 would skip the stream's own message: %+v", receipt)
	}
	if _, receipt := r.hand(copyOf(4, 14, 100)); receipt.Stored != 0 || receipt.Next != 4 || r.info(streamID).Ready != 5 {
		t.Fatalf("got %+v, and %d messages are left", receipt, r.info(streamID).Ready)
	}
}
