package shard

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	callTimeout = 30 * time.Second
	// comebackGrace is how long a command waits for a shard that is known to be away. A node
	// that has just come back may serve before this one hears of it.
	comebackGrace = 500 * time.Millisecond
)

// Queue names a queue together with the means to create or update it, so that a
// link can do so in the very batch that first needs it.
type Queue struct {
	ID      wire.ID
	Version uint64
	// Source is nil for a queue that must not be created. Its method must take no lock.
	Source interface{ Config() wire.Config }
}

// Done receives the reply to a request, or the reason why there will be none.
type Done = func(wire.Reply, error)

// Link is this node's connection to one shard, shared by all its clients.
//
// Only Wait and Call block, and no method runs a callback. Callbacks run one at a
// time, may call any other method, and must not block. Commands are applied in the
// order of the calls, but for those that Pace holds back. Those without a reply wait in a buffer until Flush.
type Link struct {
	manager *Manager
	shard   ID
	lastID  atomic.Uint64 // Of consumers and pools.
	reports reportHandler

	// mu guards the rest. Whoever may have made something ready to send releases it with unlock.
	mu      sync.Mutex
	epoch   epoch
	route   route
	window  window
	sender  sender
	lazy    lazyFlush
	failDue bool      // See failSoon.
	targets []wire.ID // Scratch space for Publish.
}

func newLink(m *Manager, shard ID) *Link {
	l := &Link{manager: m, shard: shard, route: route{classic: shard.Classic()}, epoch: epoch{clusterLevel: m.options.Level}}
	l.reports = reportHandler{link: l, served: map[wire.ConsumerID]*Consumer{}, confirmer: confirmer{meter: m.options.Meter}}
	l.sender = sender{transport: m.transport, shard: shard, write: l.sender.item.appendTo}
	l.window = newWindow(m.options.Budget.Pool(budget.Unconfirmed))
	l.lazy.ring = func() {
		l.mu.Lock()
		defer l.unlock()
		if l.lazy.tick() {
			l.flush()
		}
	}
	// The clock orders the epochs of different runs. If it has gone back, the
	// shard refuses the id and says which will do.
	l.epoch.begin(uint64(time.Now().UnixMicro()))
	return l
}

// Err returns why the shard is unavailable, or nil. While it is, all fails quickly.
func (l *Link) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.route.err
}

// Configure creates or updates a queue without using it.
func (l *Link) Configure(q Queue) {
	l.mu.Lock()
	defer l.unlock()
	l.epoch.configure(&q)
}

// Publish copies a message for each of the queues into the buffer. Unless tag is 0,
// p.Confirm is told the outcome. If the link is full, the caller should Wait
// before it publishes more.
func (l *Link) Publish(p *Publisher, tag uint64, queues []Queue, m *message.Message) (full bool) {
	l.mu.Lock()
	defer l.unlock()
	return l.publish(p, tag, queues, m)
}

func (l *Link) publish(p *Publisher, tag uint64, queues []Queue, m *message.Message) (full bool) {
	l.targets = l.targets[:0]
	for i := range queues {
		l.epoch.configure(&queues[i])
		l.targets = append(l.targets, queues[i].ID)
	}
	b := l.epoch.batches.open
	if tag != 0 {
		b.tagNext(p, tag)
	}
	before := b.weight()
	l.epoch.commands().Publish(l.targets, m)
	b.copies += min(max(len(queues), 1), mostCopiesCounted)
	p.sent += b.weight() - before
	return l.window.stops(b, p.sent)
}

// Wait flushes, and returns when the link has room or ctx ends.
func (l *Link) Wait(ctx context.Context, p *Publisher) error {
	l.mu.Lock()
	p.sent = 0
	l.flush()
	room := l.window.await(l.epoch.batches.open)
	l.unlock()
	if room == nil {
		return nil
	}
	select {
	case <-room:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Request sends the command that build adds, which must ask for a reply under the given id.
// Build runs at once, and again for as long as the reply is wire.Unfinished. It only writes to
// the batch: it must take no lock and call no method of the link. Done may be nil.
func (l *Link) Request(q Queue, build func(*wire.Batch, wire.RequestID), done Done) {
	l.mu.Lock()
	defer l.unlock()
	l.epoch.request(&q, request{done: done, build: build})
	l.flush()
}

// Call sends a Request and waits for its reply, for 30 seconds at most.
func (l *Link) Call(ctx context.Context, q Queue, build func(*wire.Batch, wire.RequestID)) (wire.Reply, error) {
	type answer struct {
		reply wire.Reply
		err   error
	}
	answered := make(chan answer, 1)
	l.Request(q, build, func(reply wire.Reply, err error) { answered <- answer{reply, err} })
	select {
	case a := <-answered:
		return a.reply, a.err
	case <-time.After(callTimeout):
		return wire.Reply{}, l.unavailable()
	case <-ctx.Done():
		return wire.Reply{}, ctx.Err()
	}
}

// Flush sends what is buffered.
func (l *Link) Flush() {
	l.mu.Lock()
	defer l.unlock()
	l.flush()
}

// FlushSoon is Flush for commands that nothing waits for, such as the acks of a
// consumer with room to spare. They ride on the next batch, which saves an fsync on
// every member.
func (l *Link) FlushSoon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lazy.request()
}

// flush seals the open batch, for unlock to send.
func (l *Link) flush() {
	l.epoch.pacer.release(&l.epoch.batches)
	if l.epoch.batches.open.Len() == 0 {
		return
	}
	if l.route.err != nil {
		l.failSoon()
	} else if b := l.epoch.batches.seal(); b != nil {
		l.window.take(b.weight())
		l.lazy.waiting = false
	}
}

// resume asks for the events that the link has missed, and repeats its batches.
func (l *Link) resume() {
	l.route.resuming, l.sender.resumeDue, l.epoch.batches.sent = true, true, 0
}

// probe is resume for when the batches may well be waiting at a slow leader. Large ones are not
// repeated, as the copies would crowd out other nodes' batches. One more batch follows them, if need
// be an empty one, and the shard reports a gap if any was lost.
func (l *Link) probe() {
	var b *batch
	if l.window.unapplied >= largestWindow/2 && l.epoch.established && l.route.err == nil {
		b = l.epoch.batches.seal()
	}
	if b == nil {
		l.resume()
		return
	}
	l.window.take(b.weight())
	l.route.resuming, l.sender.resumeDue = false, true // So the gap is not taken for an old one.
}

// unlock seals the open batch if it is full, releases the lock, and sends what is ready. If
// another goroutine is sending, that one does it.
func (l *Link) unlock() {
	if l.epoch.batches.open.Len() >= batchBytes {
		l.flush()
	}
	for s := &l.sender; !s.busy && s.take(&l.epoch, l.route.leader); s.busy = false {
		s.busy = true
		l.mu.Unlock()
		s.send()
		l.mu.Lock()
	}
	l.mu.Unlock()
}

// failSoon has what is buffered for an unavailable shard fail. That happens on another
// goroutine, because the caller may hold locks that its callbacks take.
func (l *Link) failSoon() {
	if l.failDue {
		return
	}
	grace := comebackGrace
	if l.failDue = true; l.route.closed {
		grace = 0
	}
	time.AfterFunc(grace, func() { l.reports.turns.Do(l.reports.failIfUnavailable) })
}

// drained flushes, and reports whether there is nothing more worth waiting for.
func (l *Link) drained() bool {
	l.mu.Lock()
	defer l.unlock()
	l.flush()
	return l.route.err != nil || l.route.leader == "" || len(l.epoch.batches.pending) == 0
}

// refuseAll makes the shard unavailable for good.
func (l *Link) refuseAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.route.closed, l.route.err, l.route.leader = true, ErrClosed, ""
}
