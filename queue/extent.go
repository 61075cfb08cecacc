package queue

import (
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/wire"
)

// Extent returns ascending spans that cover every message now in a queue, and none
// that arrives later. An id is never used twice, so work bounded by them ends.
func (m *Machine) Extent(id wire.ID) (spans []wire.Span) {
	q := m.living(id)
	if q == nil {
		return nil
	}
	if s := q.stream; s != nil {
		if s.first() < s.lane.Next() {
			spans = append(spans, wire.Span{From: wire.MessageID(s.first()), To: wire.MessageID(s.lane.Next())})
		}
		return spans
	}
	cover := func(slot uint16, l *lane.Lane) {
		if l.Len() > 0 {
			spans = append(spans, wire.Span{From: wire.NewMessageID(slot, l.First()), To: wire.NewMessageID(slot, l.Next())})
		}
	}
	for _, l := range q.main.levels {
		cover(l.slot, l.lane)
	}
	if q.schedule != nil {
		cover(scheduleSlot, q.schedule.lane)
	}
	if q.outbox != nil {
		for _, l := range q.outbox.levels {
			cover(l.slot, l.lane)
		}
	}
	for _, w := range q.waitlists.each() {
		cover(w.slot, w.lane)
	}
	return spans
}
