package queue

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// BrowseQuery picks messages in order of id, starting at From.
type BrowseQuery struct {
	States wire.State
	From   wire.MessageID
	// Group, unless empty, is the one consumer group whose parked messages are wanted.
	Group string
	// Limit bounds the messages that are read, so that browsing does not stall the shard.
	Limit int
}

// Browsed is a message in its queue, with the headers that a client would see.
// It is valid during the visit only.
type Browsed struct {
	ID               wire.MessageID
	State            wire.State
	Arrived          int64
	Due              int64 // Of a delayed message.
	Acquired, Failed uint32
	Reason           message.Reason // Why a queue's message is parked.
	Message          message.Message
}

// Browse shows a queue's messages to visit until it returns false, and changes nothing.
// If more is set, a query from next goes on after the last message shown.
func (m *Machine) Browse(id wire.ID, query BrowseQuery, visit func(*Browsed) bool) (next wire.MessageID, more bool, err error) {
	q := m.living(id)
	if q == nil {
		return 0, false, nil
	}
	found := selection{query: query}
	q.main.offerTo(&found, wire.Ready, wire.Unacked)
	if q.outbox != nil {
		q.outbox.offerTo(&found, wire.Forwarding, wire.Forwarding)
	}
	for _, w := range q.waitlists.each() {
		found.offerWaiting(w.slot, &w.members, w.lane, wire.Forwarding, nil)
	}
	if q.parking != nil {
		q.parking.dispatcher.offerTo(&found, wire.Parked, wire.Parked)
	}
	if s := q.schedule; s != nil {
		found.offerWaiting(scheduleSlot, &s.members, s.lane, wire.Delayed, nil)
	}
	if q.stream != nil {
		found.offerStream(q.stream)
	}
	found.trim()
	for i := range found.items {
		item := &found.items[i]
		if i == query.Limit {
			return item.ID, true, nil
		}
		if err := q.fillIn(item); err != nil {
			return 0, false, err
		}
		if !visit(&item.Browsed) {
			return item.ID + 1, i+1 < len(found.items), nil
		}
	}
	return 0, false, nil
}

type candidate struct {
	Browsed
	source  source
	waiting bool // Its counts are still inside the message.
}

func (q *queue) fillIn(item *candidate) error {
	msg := &item.Message
	record, err := readMessage(item.source, item.ID.Seq(), msg)
	if err != nil {
		return err
	}
	q.machine.formats.Render(msg)
	if item.Arrived = record.At - q.machine.ahead; item.State == wire.Parked && q.parking != nil {
		item.Reason = q.parking.reason(item.ID)
	}
	if item.ID.Slot() == scheduleSlot {
		if item.Due = msg.DeliverAt; q.config.DelayQueue {
			item.Due = item.Arrived + q.machine.delayOf(msg)
		}
	} else if item.waiting && q.config.Kind == wire.Quorum {
		item.Acquired, item.Failed = item.Acquired+msg.Acquired, msg.Failed
	}
	return nil
}

// selection keeps the lowest ids offered to it: one more than the query's limit.
type selection struct {
	query  BrowseQuery
	items  []candidate
	full   bool
	cutoff wire.MessageID
}

func (s *selection) wants(id wire.MessageID, state wire.State) bool {
	return s.query.States&state != 0 && id >= s.query.From && (!s.full || id < s.cutoff)
}

func (s *selection) add(item candidate) {
	if s.items = append(s.items, item); len(s.items) > 2*(s.query.Limit+1) {
		s.trim()
	}
}

func (s *selection) trim() {
	slices.SortFunc(s.items, func(a, b candidate) int { return cmp.Compare(a.ID, b.ID) })
	if len(s.items) > s.query.Limit {
		s.items = s.items[:s.query.Limit+1]
		s.full, s.cutoff = true, s.items[s.query.Limit].ID
	}
}

func (s *selection) offerWaiting(slot uint16, waiting *seqset.Set, from source, state wire.State, l *level) {
	var start uint64
	if s.query.From.Slot() == slot {
		start = s.query.From.Seq()
	}
	for seq, ok := waiting.Next(start); ok && s.wants(wire.NewMessageID(slot, seq), state); seq, ok = waiting.Next(seq + 1) {
		item := candidate{Browsed{ID: wire.NewMessageID(slot, seq), State: state}, from, true}
		if l != nil && seq < l.suspect {
			item.Acquired = 1
		}
		s.add(item)
	}
}

// offerStream shows all that a stream retains, one message for each offset.
func (s *selection) offerStream(from *stream) {
	reader := from.browser()
	// nextParked returns the first offset from there on that a wanted group has parked.
	nextParked := func(offset uint64) uint64 {
		first := from.lane.Next()
		for _, g := range from.groups {
			if next, ok := g.parked.Next(offset); ok && (s.query.Group == "" || s.query.Group == g.name) {
				first = min(first, next)
			}
		}
		return first
	}
	next, wanted := from.lane.FirstFrom, wire.Ready
	if s.query.States&wire.Ready == 0 {
		next, wanted = nextParked, wire.Parked
	}
	offset := next(max(uint64(s.query.From), from.floor))
	for parked := nextParked(offset); offset < from.lane.Next() && s.wants(wire.MessageID(offset), wanted); offset = next(offset + 1) {
		if parked < offset {
			parked = nextParked(offset)
		}
		item := candidate{Browsed{ID: wire.MessageID(offset), State: wire.Ready}, reader, false}
		if offset == parked {
			item.State = wire.Parked
		}
		s.add(item)
	}
}

func (d *dispatcher) offerTo(s *selection, ready, held wire.State) {
	offer := func(r *ref, state wire.State, due int64) {
		if s.wants(r.id, state) {
			browsed := Browsed{ID: r.id, State: state, Due: due, Acquired: r.acquired, Failed: r.failed}
			s.add(candidate{browsed, d.level(r.id.Slot()).source, false})
		}
	}
	for _, l := range d.levels {
		s.offerWaiting(l.slot, &l.waiting, l.source, ready, l)
	}
	if ids := d.asideIDs; ids != nil {
		for id := range s.wanted(&ids.ready, ready) {
			offer(&d.aside[id].ref, ready, 0)
		}
		for id := range s.wanted(&ids.delayed, wire.Delayed) {
			offer(&d.aside[id].ref, wire.Delayed, d.aside[id].due-d.queue.machine.ahead)
		}
	}
	if s.query.States&held != 0 {
		for r := range d.heldMessages() {
			offer(r, held, 0)
		}
	}
}

// wanted yields ids in order until the selection wants no more.
func (s *selection) wanted(ids *seqset.Set, state wire.State) iter.Seq[wire.MessageID] {
	return func(yield func(wire.MessageID) bool) {
		id, ok := ids.Next(uint64(s.query.From))
		for ok && s.wants(wire.MessageID(id), state) && yield(wire.MessageID(id)) {
			id, ok = ids.Next(id + 1)
		}
	}
}
