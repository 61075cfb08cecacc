package streams

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// batchOverhead stands for the cache's own record of a batch.
	batchOverhead = 512
	// A batch that is not read to its end stays for this many times as long as it took to
	// expand. So readers of more batches than fit take turns, and leave the CPU to others.
	turnFactor = 4
	// idleLife is how long a batch stays unread at least, and half of how long at most.
	idleLife = 5 * time.Second
)

// batchCache holds the expanded sub-entry batches of a node, for all its readers.
//
// Invariant: it holds no more than its pool's limit, plus one batch that is larger than that.
// No reader can keep a batch in memory, so waiting for room never means waiting for a client.
type batchCache struct {
	pool       *budget.Pool
	expansions atomic.Uint64
	// largeWindow lets one decoder with a large window run at a time.
	largeWindow lock.Mutex

	mu      sync.Mutex
	batches map[batchKey]*expandedBatch
	// Those above the limit are apart, so that they neither evict the others nor hold them up.
	usual, oversized batchQueue
	sweeper          *time.Timer // Nil while the cache is empty.
}

type batchKey struct {
	stream wire.ID
	first  uint64
}

// batchQueue is batches in the order in which they leave.
type batchQueue struct {
	admission lock.Mutex // Held by whoever is making room, so that a large batch gets its turn.
	order     list.List
	bytes     int64
}

type expandedBatch struct {
	key   batchKey
	bytes int64
	ready chan struct{} // Closed when the expansion has ended, or failed to start.
	// messages is nil before that, and after eviction.
	messages atomic.Pointer[[][]byte]
	// read says that it was read since the last sweep, and finished that its last message was.
	read, finished atomic.Bool

	// The cache's lock guards the rest.
	queue     *batchQueue
	place     *list.Element
	keepUntil time.Time
}

// get returns a batch and its messages, which the caller may use for a moment only. Of all who
// ask at once, one calls load. A batch that cannot be expanded has fewer messages than it claims.
func (c *batchCache) get(ctx context.Context, stream wire.ID, named message.Batch, load func() (streamentry.Entry, error)) (*expandedBatch, [][]byte, error) {
	for {
		b, isNew := c.find(stream, named)
		if isNew {
			messages, err := c.fill(ctx, b, load)
			return b, messages, err
		}
		select {
		case <-b.ready:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
		if messages := b.messages.Load(); messages != nil {
			return b, *messages, nil
		}
	}
}

func (c *batchCache) find(stream wire.ID, named message.Batch) (b *expandedBatch, isNew bool) {
	key := batchKey{stream, named.First}
	c.mu.Lock()
	defer c.mu.Unlock()
	if b = c.batches[key]; b != nil {
		if b.messages.Load() != nil {
			b.queue.order.MoveToBack(b.place)
		}
		return b, false
	}
	bytes := streamentry.Footprint(int(named.Records), int64(named.Expanded)) + int64(named.Stored) + batchOverhead
	b = &expandedBatch{key: key, bytes: bytes, ready: make(chan struct{}), queue: &c.usual}
	if bytes > c.pool.Limit() {
		b.queue = &c.oversized
	}
	if c.batches == nil {
		c.batches, c.sweeper = map[batchKey]*expandedBatch{}, time.AfterFunc(idleLife, c.sweep)
	}
	c.batches[key] = b
	return b, true
}

func (c *batchCache) fill(ctx context.Context, b *expandedBatch, load func() (streamentry.Entry, error)) (messages [][]byte, err error) {
	var took time.Duration
	expanded := false
	defer func() { // Also after a panic, or the batch's other readers would wait for ever.
		c.mu.Lock()
		defer c.mu.Unlock()
		if close(b.ready); !expanded {
			c.evict(b)
			return
		}
		b.keepUntil = time.Now().Add(turnFactor * took)
	}()
	if err := c.admit(ctx, b); err != nil {
		return nil, err
	}
	entry, err := load()
	if err != nil {
		return nil, err
	}
	messages, took = c.expand(entry)
	expanded = true
	b.read.Store(true)
	b.messages.Store(&messages)
	return messages, nil
}

func (c *batchCache) expand(entry streamentry.Entry) ([][]byte, time.Duration) {
	if entry.Codec().NeedsLargeWindow() {
		c.largeWindow.Lock()
		defer c.largeWindow.Unlock()
	}
	c.expansions.Add(1)
	began := time.Now()
	messages, _ := entry.Expand() // A bad batch must not stop its readers.
	return messages, time.Since(began)
}

// admit waits until the batch has room.
func (c *batchCache) admit(ctx context.Context, b *expandedBatch) error {
	const pause = 2 * time.Millisecond
	b.queue.admission.Lock()
	defer b.queue.admission.Unlock()
	for ctx.Err() == nil {
		if c.tryAdmit(b) {
			return nil
		}
		clock.Sleep(ctx, pause)
	}
	return ctx.Err()
}

func (c *batchCache) tryAdmit(b *expandedBatch) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	q, now := b.queue, time.Now()
	for next := q.order.Front(); q.bytes > 0 && q.bytes+b.bytes > c.pool.Limit(); {
		if next == nil {
			return false
		}
		old := next.Value.(*expandedBatch)
		if next = next.Next(); old.settled() && (old.finished.Load() || !now.Before(old.keepUntil)) {
			c.evict(old)
		}
	}
	b.place, q.bytes = q.order.PushBack(b), q.bytes+b.bytes
	c.pool.Add(b.bytes)
	return true
}

// settled reports whether the expansion has ended. The caller holds the cache's lock.
func (b *expandedBatch) settled() bool { return !b.keepUntil.IsZero() }

// evict is called with the lock held.
func (c *batchCache) evict(b *expandedBatch) {
	delete(c.batches, b.key)
	b.messages.Store(nil)
	if b.place != nil {
		b.queue.order.Remove(b.place)
		b.queue.bytes -= b.bytes
		c.pool.Release(b.bytes)
	}
}

// sweep evicts what nobody has read since the last sweep.
func (c *batchCache) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.batches {
		if b.settled() && !b.read.Swap(false) {
			c.evict(b)
		}
	}
	if len(c.batches) == 0 {
		c.batches, c.sweeper = nil, nil
	} else {
		c.sweeper.Reset(idleLife)
	}
}

// close lets go of all that is expanded.
func (c *batchCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.batches {
		if b.settled() {
			c.evict(b)
		}
	}
	if len(c.batches) == 0 && c.sweeper != nil && c.sweeper.Stop() {
		c.batches, c.sweeper = nil, nil
	}
}
