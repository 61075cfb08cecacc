package shard

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/queue"
)

// receive handles a report from the shard. It keeps no reference to data.
func (l *Link) receive(data []byte) {
	report, err := queue.ParseReport(data)
	if err != nil {
		l.manager.log.Error("ignoring a report", "shard", l.shard, "error", err)
		return
	}
	l.turn.Lock()
	defer l.turn.Unlock()
	seen, usable := l.admit(&report)
	if !usable {
		return
	}
	l.handleEvents(&report, seen)
	if err := report.Err(); err != nil {
		l.mu.Lock()
		l.abandonAndUnlock(fmt.Errorf("unreadable report from %s: %w", l.shard, err), 0)
		return
	}
	l.advance(&report)
	l.confirm(l.finished, true)
	clear(l.finished)
}

// admit deals with a report that is out of step, or returns the last event seen.
func (l *Link) admit(report *queue.Report) (seen uint64, usable bool) {
	l.mu.Lock()
	switch {
	case report.Epoch != l.id || l.closed:
	case report.LinkState == queue.Reset && l.established:
		l.manager.log.Warn("the shard ended this node's session", "shard", l.shard, "consumers", len(l.consumers))
		l.abandonAndUnlock(ErrLinkReset, report.Applied)
		return 0, false
	case report.LinkState == queue.Reset:
		l.id = max(l.id, report.Applied) + 1
		l.resume()
	case report.LinkState == queue.Partial && report.Through <= l.seen: // The rest has been asked for.
	case report.LinkState == queue.Gap || report.After > l.seen:
		// All that was in flight behind a loss says the same: resume only once.
		if !l.resuming {
			l.resume()
		}
	default:
		seen, usable = l.seen, true
	}
	l.mu.Unlock()
	return seen, usable
}

func (l *Link) handleEvents(report *queue.Report, seen uint64) {
	var current *Consumer
	for e := &l.event; report.Next(e); {
		switch {
		case e.Number <= seen:
		case e.Kind == queue.Delivered:
			if current == nil || current.id != e.Consumer {
				current = l.serve(e.Consumer)
			}
			if current != nil { // Else it was closed, which gives this message back.
				current.receiver.Deliver(e)
			}
		case e.Kind == queue.Refused:
			l.refused(e)
		default:
			current = nil
			l.flushServed()
			if e.Kind == queue.Replied {
				l.replied(e)
			} else {
				l.tellConsumer(e)
			}
		}
	}
	l.flushServed()
	l.event = queue.Event{}
}

// serve finds a consumer, taking the lock only once for each in a report.
func (l *Link) serve(id queue.ConsumerID) *Consumer {
	c, known := l.served[id]
	if !known {
		l.mu.Lock()
		c = l.consumers[id]
		l.mu.Unlock()
		l.served[id] = c
	}
	return c
}

func (l *Link) flushServed() {
	for _, c := range l.served {
		if c != nil {
			c.receiver.Flush()
		}
	}
	// Walking a map costs what it once held, so a crowd is not kept.
	if len(l.served) > 64 {
		l.served = map[queue.ConsumerID]*Consumer{}
	} else {
		clear(l.served)
	}
}

func (l *Link) refused(e *queue.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := e.Sequence - l.applied - 1; i < uint64(len(l.pending)) {
		l.pending[i].refused = append(l.pending[i].refused, indexRange{e.First, e.Last})
	}
}

func (l *Link) replied(e *queue.Event) {
	l.mu.Lock()
	r, waiting := l.requests[e.Request]
	if waiting && e.Reply.Status == queue.Unfinished {
		l.repeat(e.Request, r)
		l.mu.Unlock()
		return
	}
	delete(l.requests, e.Request)
	if r.starts != nil && (e.Reply.Status != queue.OK || r.needsCount && e.Reply.Count == 0) {
		delete(l.consumers, r.starts.id)
	}
	l.mu.Unlock()
	if r.done != nil {
		r.done(e.Reply, nil)
	}
}

func (l *Link) tellConsumer(e *queue.Event) {
	l.mu.Lock()
	c := l.consumers[e.Consumer]
	if e.Kind == queue.QueueDeleted || e.Kind == queue.Replaced {
		delete(l.consumers, e.Consumer)
	}
	l.mu.Unlock()
	if c == nil {
		return
	}
	switch e.Kind {
	case queue.QueueDeleted:
		c.receiver.Ended(End{Reason: QueueDeleted})
	case queue.TimedOut:
		c.receiver.Ended(End{Reason: TimedOut, Timeout: e.Timeout})
	case queue.Replaced:
		c.receiver.Ended(End{Reason: Replaced})
	case queue.RecallWanted:
		if c.OnRecall != nil {
			c.OnRecall()
		}
	case queue.Activated, queue.Deactivated:
		if c.OnActive != nil {
			c.OnActive(e.Kind == queue.Activated)
		}
	}
}

// advance moves the batches that the report covers to l.finished.
func (l *Link) advance(report *queue.Report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen = max(l.seen, report.Through)
	count := 0
	if report.Applied > l.applied {
		count = int(min(report.Applied-l.applied, uint64(len(l.pending))))
	}
	l.finished = append(l.finished[:0], l.pending[:count]...)
	l.pending = slices.Delete(l.pending, 0, count)
	l.applied += uint64(count)
	for _, b := range l.finished {
		l.release(b.weight())
	}
	if count > 0 || len(l.pending) == 0 || !l.established {
		l.stalled = 0
	}
	l.resuming, l.err = false, nil
	if !l.established {
		l.established = true
		l.sendPending()
	}
	if report.LinkState == queue.Partial {
		l.stalled = 0
		l.resume()
	}
	if l.flushDue {
		l.flush()
	}
}

// abandonAndUnlock fails all that is pending and starts a session above the given id.
// The caller holds both locks.
func (l *Link) abandonAndUnlock(cause error, above uint64) {
	old := l.session
	l.abandoned++
	if old.established {
		l.session = l.newSession(max(old.id, above) + 1)
		l.resume()
	} else {
		l.session = l.newSession(old.id) // The shard has had no batch of this one.
	}
	l.release(l.unapplied)
	l.mu.Unlock()

	l.confirm(append(old.pending, old.open), false)
	for _, id := range slices.Sorted(maps.Keys(old.requests)) {
		r := old.requests[id]
		if r.starts != nil {
			delete(old.consumers, r.starts.id)
		}
		if r.done != nil {
			r.done(queue.Reply{}, cause)
		}
	}
	for _, c := range old.consumers {
		c.receiver.Ended(End{Reason: Lost, Err: cause})
	}
}

// failSoon has what is buffered for an unavailable shard fail, on another
// goroutine, because the caller may hold locks that its callbacks take. It waits a
// moment first: a node that has just come back may serve before this one hears of it.
func (l *Link) failSoon() {
	if l.failing {
		return
	}
	if l.failing = true; l.closed {
		go l.failIfUnavailable()
	} else {
		time.AfterFunc(comebackGrace, l.failIfUnavailable)
	}
}

func (l *Link) failIfUnavailable() {
	l.turn.Lock()
	defer l.turn.Unlock()
	l.mu.Lock()
	l.failing = false
	if l.err != nil {
		l.abandonAndUnlock(l.err, 0)
		return
	}
	l.flush()
	l.mu.Unlock()
}
