package shard

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/queue/wire"
)

const (
	// batchBytes is the size at which a batch leaves without a Flush.
	batchBytes = 128 << 10
	// maxSmallBatches bounds the batches in flight that left before they were full.
	maxSmallBatches = 32
)

// batch is commands that are applied together, and what is needed to confirm its publishes.
type batch struct {
	wire.Batch
	copies  int // Of its publishes, as the window counts them.
	sealed  time.Time
	tags    []tagRun
	refused []indexRange
	// sending is set while the sender reads the commands, which it does without the link's lock.
	sending atomic.Bool
}

var spareBatches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch { return spareBatches.Get().(*batch) }

func (b *batch) recycle() {
	if b.sending.Load() || b.Cap() > 8*batchBytes {
		return
	}
	b.Reset()
	clear(b.tags)
	b.tags, b.refused, b.copies = b.tags[:0], b.refused[:0], 0
	spareBatches.Put(b)
}

// batches numbers the batches of an epoch, and keeps each until it has been applied.
type batches struct {
	open    *batch
	pending []*batch // Sealed, with the sequence numbers from applied+1 on.
	applied uint64
	sent    int // How many of pending have been sent since the link last resumed.
	// sealDue is set while a flush waits because too many small batches are in flight.
	sealDue bool
}

// seal numbers the open batch and returns it, or nil if it has to wait.
func (bs *batches) seal() *batch {
	b := bs.open
	if bs.sealDue = len(bs.pending) >= maxSmallBatches && b.Len() < batchBytes; bs.sealDue {
		return nil
	}
	if b.Publishes() > 0 {
		b.sealed = time.Now()
	}
	bs.open, bs.pending = newBatch(), append(bs.pending, b)
	return b
}

// nextUnsent returns the oldest batch that is yet to be sent, or nil, and counts it as sent.
func (bs *batches) nextUnsent() (b *batch, sequence uint64) {
	if bs.sent == len(bs.pending) {
		return nil, 0
	}
	bs.sent++
	return bs.pending[bs.sent-1], bs.applied + uint64(bs.sent)
}

// refuse records that a queue turned down some publishes of a batch.
func (bs *batches) refuse(sequence uint64, publishes indexRange) {
	if i := sequence - bs.applied - 1; i < uint64(len(bs.pending)) {
		bs.pending[i].refused = append(bs.pending[i].refused, publishes)
	}
}

// finish lets go of the batches up to a sequence number, and appends them to finished.
func (bs *batches) finish(applied uint64, finished []*batch) []*batch {
	if applied <= bs.applied {
		return finished
	}
	count := int(min(applied-bs.applied, uint64(len(bs.pending))))
	finished = append(finished, bs.pending[:count]...)
	bs.pending = slices.Delete(bs.pending, 0, count)
	bs.applied, bs.sent = bs.applied+uint64(count), max(0, bs.sent-count)
	return finished
}
