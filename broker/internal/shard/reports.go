package shard

import (
	"bytes"
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard/internal/turn"
	"github.com/warrenmq/warren/queue/wire"
)

// reportHandler runs all of a link's callbacks: for the reports of the shard, and for the
// failure of an epoch. Its state belongs to whoever has the turn.
type reportHandler struct {
	link  *Link
	turns turn.Queue

	event     wire.Event
	served    map[wire.ConsumerID]*Consumer // Delivered to, and not yet flushed.
	finished  []*batch
	confirmer confirmer
}

// receive handles a report, and keeps no reference to data. Reports come from one goroutine
// except around a change of leader, so the turn is nearly always free and nothing is copied.
func (h *reportHandler) receive(data []byte) {
	if h.turns.TryBegin() {
		defer h.turns.End()
		h.handle(data)
		return
	}
	kept := bytes.Clone(data)
	h.turns.Do(func() { h.handle(kept) })
}

func (h *reportHandler) handle(data []byte) {
	l := h.link
	report, err := wire.ParseReport(data)
	if err != nil {
		l.manager.options.Log.Error("ignoring a report", "shard", l.shard, "error", err)
		return
	}
	seen, usable := h.admit(&report)
	if !usable {
		return
	}
	h.handleEvents(&report, seen)
	if err := report.Err(); err != nil {
		l.mu.Lock()
		h.abandonAndUnlock(fmt.Errorf("unreadable report from %s: %w", l.shard, err), 0)
		return
	}
	h.advance(&report)
	h.confirmer.confirm(h.finished, true)
	clear(h.finished)
}

// admit deals with a report that is out of step, or returns the last event seen.
func (h *reportHandler) admit(report *wire.Report) (seen uint64, usable bool) {
	l, e := h.link, &h.link.epoch
	l.mu.Lock()
	switch {
	case report.Epoch != e.id || l.route.closed:
	case report.LinkState == wire.Reset && e.established:
		l.manager.options.Log.Warn("the shard ended this node's epoch", "shard", l.shard, "consumers", len(e.consumers))
		h.abandonAndUnlock(ErrLinkReset, report.Applied)
		return 0, false
	case report.LinkState == wire.Reset:
		e.id = max(e.id, report.Applied) + 1
		l.resume()
	case report.LinkState == wire.Partial && report.Through <= e.seen: // The rest has been asked for.
	case report.LinkState == wire.Gap || report.After > e.seen:
		// All that was in flight behind a loss says the same: resume only once.
		if l.route.silent = 0; !l.route.resuming {
			l.resume()
		}
	default:
		seen, usable, e.inReport = e.seen, true, true
	}
	l.unlock()
	return seen, usable
}

func (h *reportHandler) handleEvents(report *wire.Report, seen uint64) {
	var current *Consumer
	for e := &h.event; report.Next(e); {
		switch {
		case e.Number <= seen:
		case e.Kind == wire.Delivered:
			if current == nil || current.id != e.Consumer {
				current = h.serve(e.Consumer)
			}
			if current != nil { // Else it was closed, which gives this message back.
				current.receiver.Deliver(e)
			}
		case e.Kind == wire.Refused:
			h.refused(e)
		default:
			current = nil
			h.flushServed()
			if e.Kind == wire.Replied {
				h.replied(e)
			} else {
				h.tellConsumer(e)
			}
		}
	}
	h.flushServed()
	h.event = wire.Event{}
}

// serve finds a consumer, taking the lock only once for each in a report.
func (h *reportHandler) serve(id wire.ConsumerID) *Consumer {
	c, known := h.served[id]
	if !known {
		h.link.mu.Lock()
		c = h.link.epoch.consumers[id]
		h.link.mu.Unlock()
		h.served[id] = c
	}
	return c
}

func (h *reportHandler) flushServed() {
	for _, c := range h.served {
		if c != nil {
			c.receiver.Flush()
		}
	}
	// Walking a map costs what it once held, so a large one is replaced.
	if len(h.served) > 64 {
		h.served = map[wire.ConsumerID]*Consumer{}
	} else {
		clear(h.served)
	}
}

func (h *reportHandler) refused(e *wire.Event) {
	h.link.mu.Lock()
	defer h.link.mu.Unlock()
	h.link.epoch.batches.refuse(e.Sequence, indexRange{e.First, e.Last})
}

func (h *reportHandler) replied(e *wire.Event) {
	l, id := h.link, e.Request
	l.mu.Lock()
	r, repeat := l.epoch.requests.answer(id, e.Reply)
	if !repeat && r.failedToStart(e.Reply) {
		delete(l.epoch.consumers, r.starts.id)
	}
	l.mu.Unlock()
	if repeat {
		time.AfterFunc(r.pause, func() {
			l.mu.Lock()
			defer l.unlock()
			l.epoch.repeat(id)
			l.flush()
		})
	} else if r.done != nil {
		r.done(e.Reply, nil)
	}
}

func (h *reportHandler) tellConsumer(e *wire.Event) {
	l := h.link
	l.mu.Lock()
	c := l.epoch.consumers[e.Consumer]
	if e.Kind == wire.QueueDeleted || e.Kind == wire.Replaced {
		delete(l.epoch.consumers, e.Consumer)
	}
	l.mu.Unlock()
	if c != nil {
		c.tell(e)
	}
}

// advance moves the batches that the report covers to h.finished.
func (h *reportHandler) advance(report *wire.Report) {
	l, e := h.link, &h.link.epoch
	l.mu.Lock()
	defer l.unlock()
	h.finished = e.batches.finish(report.Applied, h.finished[:0])
	for _, b := range h.finished {
		l.window.release(b.weight())
	}
	partial := report.LinkState == wire.Partial
	l.route.answered(len(h.finished) > 0 || len(e.batches.pending) == 0 || !e.established || partial)
	e.seen, e.established, e.inReport = max(e.seen, report.Through), true, false
	if partial {
		l.probe()
	}
	if e.batches.sealDue || len(e.pacer.waiting) > 0 {
		l.flush()
	}
}

// abandonAndUnlock fails all that is pending and begins an epoch above the given id.
// The caller has the turn and the link's lock.
func (h *reportHandler) abandonAndUnlock(cause error, above uint64) {
	l, old := h.link, h.link.epoch
	l.epoch.abandoned++
	if old.established {
		l.epoch.begin(max(old.id, above) + 1)
		l.resume()
	} else {
		l.epoch.begin(old.id) // The shard has had no batch of this one.
	}
	l.window.release(l.window.unapplied)
	l.unlock()
	old.fail(cause, &h.confirmer)
}

// failIfUnavailable fails all that is pending, unless the shard has come back. It needs the turn.
func (h *reportHandler) failIfUnavailable() {
	l := h.link
	l.mu.Lock()
	if l.failDue = false; l.route.err != nil {
		h.abandonAndUnlock(l.route.err, 0)
		return
	}
	l.flush()
	l.unlock()
}
