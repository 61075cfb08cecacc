package queue

import (
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// Export returns an export batch of the first messages within a span, in whatever state they
// are, or nil if there are none. The rest of the span starts at next. It changes nothing.
func (m *Machine) Export(id wire.ID, span wire.Span) (batch []byte, next wire.MessageID, err error) {
	var e wire.ExportWriter
	if q := m.living(id); q != nil && q.stream != nil {
		next, err = q.stream.export(&e, span)
	} else {
		next, err = m.exportQueue(&e, id, span)
	}
	if err != nil || e.Len() == 0 {
		return nil, next, err
	}
	return e.Labelled(wire.ExportLabel{}), next, nil
}

func (m *Machine) exportQueue(e *wire.ExportWriter, id wire.ID, span wire.Span) (wire.MessageID, error) {
	query := BrowseQuery{States: wire.AnyState, From: span.From, Limit: int(min(span.To-span.From, wire.MaxExportMessages))}
	next, more, err := m.Browse(id, query, func(b *Browsed) bool {
		if b.ID >= span.To {
			return false
		}
		stored := wire.Exported{
			ID: b.ID, Span: 1, State: b.State, Reason: b.Reason, Arrived: b.Arrived, Due: b.Due, Acquired: b.Acquired, Failed: b.Failed,
		}
		if w := m.queues[id].waitlists.inSlot(b.ID.Slot()); w != nil {
			stored.Target, stored.Shared = w.target, w.shared.Has(b.ID.Seq())
		}
		e.Put(stored, &b.Message)
		return !e.Full()
	})
	if !more {
		return span.To, err
	}
	return min(next, span.To), err
}

// export keeps native chunks whole, as they were sent.
func (s *stream) export(e *wire.ExportWriter, span wire.Span) (wire.MessageID, error) {
	var msg message.Message
	offset := max(uint64(span.From), s.floor)
	for !e.Full() {
		if offset = s.lane.FirstFrom(offset); offset >= min(uint64(span.To), s.lane.Next()) {
			return span.To, nil
		}
		record, err := readMessage(s.lane, offset, &msg)
		if err != nil {
			return 0, err
		}
		e.Put(wire.Exported{ID: wire.MessageID(record.Seq), Span: record.Span, State: wire.Ready, Arrived: record.At}, &msg)
		offset = record.End()
	}
	return wire.MessageID(offset), nil
}

// ExportPositions returns an export batch of a stream's next offset, the places of its groups and
// readers, and its publishers' ids, or nil for any other queue. It is to be imported after
// the messages of the Extent that was taken with it.
func (m *Machine) ExportPositions(id wire.ID) ([]byte, error) {
	q := m.living(id)
	if q == nil || q.stream == nil {
		return nil, nil
	}
	s := q.stream
	p := &wire.Positions{Next: s.lane.Next(), Sequences: s.sequences.values, Offsets: s.offsets.values, Parked: map[string]*seqset.Set{}}
	l := wire.ExportLabel{Positions: p}
	for _, g := range s.groups {
		info, err := g.info(m.timeOfDay())
		if err != nil {
			return nil, err
		}
		setName(&p.Groups, g.name, info.Offset)
		if p.Parked[g.name] = &g.parked; info.Parked > 0 {
			l.Version = wire.ExportVersion
		}
	}
	return wire.StartExportBatch(l), nil
}
