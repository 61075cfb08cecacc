package shard

import (
	"context"
	"time"

	"github.com/warrenmq/warren/queue"
)

// windowBytes is how much a link has in flight before publishers take turns. It
// never has more than twice that, plus one message for each publisher.
const windowBytes = 8 << 20

// publishOverhead is what a message counts for beyond its bytes. Without it, a window
// of tiny ones would hold so much work that the consumers' credit, which waits behind
// it, could not keep up.
const publishOverhead = 256

func (b *batch) weight() int { return b.Len() + publishOverhead*b.Publishes() }

// Run is the outcome of the publishes tagged First to Last, both included.
type Run struct {
	First, Last uint64
	OK          bool
	// Refused says that a queue turned them down. If neither is set, their fate is unknown.
	Refused bool
}

// Publisher is one source of messages, such as a channel. It may publish on many
// links, from one goroutine at a time.
type Publisher struct {
	// Confirm answers each tag once, in the order of that link's publishes. The
	// slice is valid during the call.
	Confirm func(runs []Run)

	sent int // Weight, since its last Wait.
}

// window shares a link's room among publishers.
type window struct {
	unapplied int           // The weight of the pending batches.
	room      chan struct{} // Closed when there is room again.
	waiting   int
	crowd     int // How many waited the last time.
}

// tagRun says that the publishes of a batch from index on have consecutive tags.
type tagRun struct {
	publisher    *Publisher
	tag          uint64
	index, count int
}

type indexRange struct{ first, last int }

// Publish copies a message for each of the queues into the buffer. Unless tag is 0,
// p.Confirm is told the outcome. If the link is full, the caller should Wait
// before it publishes more.
func (l *Link) Publish(p *Publisher, tag uint64, queues []Queue, m *queue.Message) (full bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ids = l.ids[:0]
	for i := range queues {
		l.configure(&queues[i])
		l.ids = append(l.ids, queues[i].ID)
	}
	b := l.open
	if tag != 0 {
		b.tagNext(p, tag)
	}
	before := b.weight()
	l.commands().Publish(l.ids, m)
	p.sent += b.weight() - before
	l.sealIfFull()

	load := l.unapplied + l.open.weight()
	if load <= windowBytes {
		return false
	}
	// Whoever has had less than its share goes on, so a flood stalls no trickle.
	return load > 2*windowBytes || p.sent > windowBytes/2/max(1, l.crowd, l.waiting)
}

func (b *batch) tagNext(p *Publisher, tag uint64) {
	index := b.Publishes()
	if n := len(b.tags); n > 0 {
		if last := &b.tags[n-1]; last.publisher == p && last.index+last.count == index && last.tag+uint64(last.count) == tag {
			last.count++
			return
		}
	}
	b.tags = append(b.tags, tagRun{p, tag, index, 1})
}

// Wait flushes, and returns when the link has room or ctx ends.
func (l *Link) Wait(ctx context.Context, p *Publisher) error {
	l.mu.Lock()
	p.sent = 0
	l.flush()
	if l.unapplied+l.open.weight() <= windowBytes {
		l.mu.Unlock()
		return nil
	}
	if l.room == nil {
		l.room = make(chan struct{})
	}
	l.waiting++
	room := l.room
	l.mu.Unlock()
	select {
	case <-room:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *window) release(bytes int) {
	w.unapplied -= bytes
	if w.room != nil && w.unapplied <= windowBytes {
		close(w.room)
		w.room, w.crowd, w.waiting = nil, w.waiting, 0
	}
}

// confirm answers the tags of batches that were applied, or else given up.
func (l *Link) confirm(batches []*batch, applied bool) {
	var to *Publisher
	for _, b := range batches {
		if applied && b.Publishes() > 0 {
			l.manager.meter.Confirm.Observe(time.Since(b.sealed).Seconds())
		}
		refused := b.refused
		for _, run := range b.tags {
			if run.publisher != to {
				l.tell(to)
				to = run.publisher
			}
			refused = l.addRuns(run, refused, applied)
		}
		l.recycle(b)
	}
	l.tell(to)
}

// addRuns splits run around the refused ranges, which ascend, and returns those
// that may touch later runs.
func (l *Link) addRuns(run tagRun, refused []indexRange, applied bool) []indexRange {
	for at, end := run.index, run.index+run.count; at < end; {
		for len(refused) > 0 && refused[0].last < at {
			refused = refused[1:]
		}
		stop, hit := end, false
		switch {
		case len(refused) == 0:
		case refused[0].first <= at:
			stop, hit = min(end, refused[0].last+1), true
		default:
			stop = min(end, refused[0].first)
		}
		next := Run{run.tag + uint64(at-run.index), run.tag + uint64(stop-1-run.index), applied && !hit, hit}
		if n := len(l.runs); n > 0 && l.runs[n-1].leadsTo(next) {
			l.runs[n-1].Last = next.Last
		} else {
			l.runs = append(l.runs, next)
		}
		at = stop
	}
	return refused
}

func (r Run) leadsTo(next Run) bool {
	return r.Last+1 == next.First && r.OK == next.OK && r.Refused == next.Refused
}

func (l *Link) tell(p *Publisher) {
	if len(l.runs) > 0 {
		p.Confirm(l.runs)
		l.runs = l.runs[:0]
	}
}
