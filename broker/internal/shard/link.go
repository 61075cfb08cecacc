package shard

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
)

const (
	// batchBytes is the size at which a batch leaves without a Flush.
	batchBytes = 128 << 10
	// maxSmallBatches bounds the batches in flight that left before they were full.
	maxSmallBatches = 32
	// maxConfigured bounds a link's memory of queues, which includes deleted ones.
	maxConfigured = 1 << 19
	callTimeout   = 30 * time.Second
)

// Queue names a queue together with the means to create or update it, so that a
// link can do so in the very batch that first needs it.
type Queue struct {
	ID      queue.ID
	Version uint64
	// Source is nil for a queue that must not be created.
	Source interface{ Config() queue.Config }
}

// Done receives the reply to a request, or the reason why there will be none.
type Done = func(queue.Reply, error)

// Link is this node's session with one shard, shared by all its connections.
//
// Only Wait and Call block, and no method runs a callback. Callbacks run one at a
// time, may call any other method, and must not block. Commands are applied in the
// order of the calls. Those without a reply wait in a buffer until Flush.
type Link struct {
	manager *Manager
	shard   ID
	batches sync.Pool

	// turn is held while callbacks run, and guards their scratch space.
	turn     sync.Mutex
	event    queue.Event
	served   map[queue.ConsumerID]*Consumer // Delivered to, and not yet flushed.
	finished []*batch
	runs     []Run

	mu sync.Mutex
	session
	route
	window
	abandoned uint64 // How many sessions.
	lastID    uint64 // Of consumers, requests and pools, across sessions.
	ids       []queue.ID
	item      []byte
	lazy      lazyFlush
}

// session is all that ends when the shard, or this node, gives up.
type session struct {
	id uint64
	// established is set by the first report. No batch is sent before it, so a
	// session that is refused for its id is renumbered without loss.
	established   bool
	applied, seen uint64

	// level is the feature level that the session has told the shard of.
	level feature.Level

	open     *batch // Add to it through commands.
	flushDue bool
	pending  []*batch // Sealed: sequences applied+1 onward.

	requests   map[queue.RequestID]request
	consumers  map[queue.ConsumerID]*Consumer
	configured map[queue.ID]uint64
	recent     queueVersion // The last hit in configured.
}

type queueVersion struct {
	id      queue.ID
	version uint64
}

type request struct {
	done Done
	// build adds the command again, if the shard did not finish it.
	build func(*queue.Batch, queue.RequestID)
	pause time.Duration // Before the last repeat.
	// starts is the consumer that exists only if the request succeeds.
	starts *Consumer
	// needsCount says that it succeeds only by delivering something.
	needsCount bool
}

type batch struct {
	queue.Batch
	sealed  time.Time
	tags    []tagRun
	refused []indexRange
}

func newLink(m *Manager, shard ID) *Link {
	l := &Link{manager: m, shard: shard, served: map[queue.ConsumerID]*Consumer{}}
	// The clock orders the sessions of different runs. If it has gone back, the
	// shard refuses the id and says which will do.
	l.session = l.newSession(uint64(time.Now().UnixMicro()))
	return l
}

func (l *Link) newSession(id uint64) session {
	return session{
		id:         id,
		level:      feature.First,
		open:       l.newBatch(),
		requests:   map[queue.RequestID]request{},
		consumers:  map[queue.ConsumerID]*Consumer{},
		configured: map[queue.ID]uint64{},
	}
}

// commands returns the open batch, to add a command to. If the cluster's feature level has
// risen, that goes first, so the shard never meets a command of a level that it is below.
func (l *Link) commands() *queue.Batch {
	if level := l.manager.level(); level > l.level {
		l.level = level
		l.open.RaiseLevel(level)
	}
	return &l.open.Batch
}

func (l *Link) newBatch() *batch {
	if b, ok := l.batches.Get().(*batch); ok {
		return b
	}
	return new(batch)
}

func (l *Link) recycle(b *batch) {
	if b.Cap() > 8*batchBytes {
		return
	}
	b.Reset()
	clear(b.tags)
	b.tags, b.refused = b.tags[:0], b.refused[:0]
	l.batches.Put(b)
}

// Shard returns the shard that the link leads to.
func (l *Link) Shard() ID { return l.shard }

// Err returns why the shard is unavailable, or nil. While it is, all fails quickly.
func (l *Link) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Configure creates or updates a queue without using it.
func (l *Link) Configure(q Queue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.configure(&q)
	l.sealIfFull()
}

func (l *Link) configure(q *Queue) {
	wanted := queueVersion{q.ID, q.Version}
	if wanted == l.recent || q.Source == nil {
		return
	}
	l.recent = wanted
	if version, known := l.configured[q.ID]; known && version >= q.Version {
		return
	}
	if len(l.configured) >= maxConfigured {
		clear(l.configured)
	}
	l.configured[q.ID] = q.Version
	config := q.Source.Config()
	l.commands().Configure(q.ID, q.Version, &config)
}

// Request sends the command that build adds, which must ask for a reply under the
// given id. Build runs at once, under the link's lock, and again for as long as the reply is
// queue.Unfinished. Done may be nil.
func (l *Link) Request(q Queue, build func(*queue.Batch, queue.RequestID), done Done) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.configure(&q)
	build(l.commands(), l.expect(request{done: done, build: build}))
	l.flush()
}

// Call sends a Request and waits for its reply, for 30 seconds at most.
func (l *Link) Call(ctx context.Context, q Queue, build func(*queue.Batch, queue.RequestID)) (queue.Reply, error) {
	type answer struct {
		reply queue.Reply
		err   error
	}
	answered := make(chan answer, 1)
	l.Request(q, build, func(reply queue.Reply, err error) { answered <- answer{reply, err} })
	timeout := time.NewTimer(callTimeout)
	defer timeout.Stop()
	select {
	case a := <-answered:
		return a.reply, a.err
	case <-timeout.C:
		return queue.Reply{}, l.unavailable()
	case <-ctx.Done():
		return queue.Reply{}, ctx.Err()
	}
}

// expect registers a request, or returns 0 if nobody needs its reply.
func (l *Link) expect(r request) queue.RequestID {
	if r.done == nil && r.starts == nil {
		return 0
	}
	l.lastID++
	l.requests[queue.RequestID(l.lastID)] = r
	return queue.RequestID(l.lastID)
}

// Flush sends what is buffered.
func (l *Link) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
}

func (l *Link) sealIfFull() {
	if l.open.Len() >= batchBytes {
		l.flush()
	}
}

func (l *Link) flush() {
	b := l.open
	if b.Len() == 0 {
		return
	}
	if l.err != nil {
		l.failSoon()
		return
	}
	if l.flushDue = len(l.pending) >= maxSmallBatches && b.Len() < batchBytes; l.flushDue {
		return
	}
	if b.Publishes() > 0 {
		b.sealed = time.Now()
	}
	l.open, l.lazy.waiting = l.newBatch(), false
	l.pending = append(l.pending, b)
	l.unapplied += b.weight()
	if l.established {
		l.sendBatch(len(l.pending) - 1)
	}
}
