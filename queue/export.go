package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/wire"
)

// Export returns a parcel of the first messages within a span, in whatever state they
// are, or nil if there are none. The rest of the span starts at next. It changes nothing.
func (m *Machine) Export(id wire.ID, span wire.Span) (parcel []byte, next wire.MessageID, err error) {
	q, l := m.living(id), wire.ExportLabel{}
	if q != nil && (q.parking.total().count > 0 || q.waitlists.inSlot(span.From.Slot()) != nil) {
		l.Version = wire.ExportVersion
	}
	c := wire.StartExportBatch(l)
	empty := len(c.Out)
	if q != nil && q.stream != nil {
		next, err = q.stream.export(c, span)
	} else {
		next, err = m.exportQueue(c, id, span)
	}
	if err != nil || len(c.Out) == empty {
		return nil, next, err
	}
	return c.Out, next, nil
}

func (m *Machine) exportQueue(c *codec.Coder, id wire.ID, span wire.Span) (wire.MessageID, error) {
	var data []byte
	query := BrowseQuery{States: wire.AnyState, From: span.From, Limit: int(min(span.To-span.From, wire.MaxExportMessages))}
	next, more, err := m.Browse(id, query, func(b *Browsed) bool {
		if b.ID >= span.To {
			return false
		}
		data = b.Message.Append(data[:0])
		stored := wire.Exported{
			ID: b.ID, Span: 1, State: b.State, Reason: b.Reason, Arrived: b.Arrived, Due: b.Due, Acquired: b.Acquired, Failed: b.Failed, Data: data,
		}
		if w := m.queues[id].waitlists.inSlot(b.ID.Slot()); w != nil {
			stored.Target, stored.Shared = w.target, w.shared.Has(b.ID.Seq())
		}
		stored.Code(c)
		return len(c.Out) < wire.MaxExportBytes
	})
	if !more {
		return span.To, err
	}
	return min(next, span.To), err
}

// export keeps native chunks whole, as they were sent.
func (s *stream) export(c *codec.Coder, span wire.Span) (wire.MessageID, error) {
	offset := max(uint64(span.From), s.floor)
	for count := 0; count < wire.MaxExportMessages && len(c.Out) < wire.MaxExportBytes; count++ {
		if offset = s.lane.FirstFrom(offset); offset >= min(uint64(span.To), s.lane.Next()) {
			return span.To, nil
		}
		record, err := s.lane.Read(offset)
		if err != nil {
			return 0, err
		}
		(&wire.Exported{ID: wire.MessageID(record.Seq), Span: record.Span, State: wire.Ready, Arrived: record.At, Data: record.Data}).Code(c)
		offset = record.End()
	}
	return wire.MessageID(offset), nil
}

// ExportPositions returns a parcel of a stream's next offset, the places of its groups and
// readers, and its publishers' ids, or nil for any other queue. It is to be imported after
// the messages of the Extent that was taken with it.
func (m *Machine) ExportPositions(id wire.ID) ([]byte, error) {
	q := m.living(id)
	if q == nil || q.stream == nil {
		return nil, nil
	}
	s := q.stream
	p := &wire.Positions{Next: s.lane.Next(), Sequences: s.sequences, Offsets: s.offsets, Parked: map[string]*seqset.Set{}}
	l := wire.ExportLabel{Positions: p}
	for _, g := range s.groups {
		info, err := g.info(m.now)
		if err != nil {
			return nil, err
		}
		setName(&p.Groups, g.name, info.Offset)
		if p.Parked[g.name] = &g.parked; info.Parked > 0 {
			l.Version = wire.ExportVersion
		}
	}
	return wire.StartExportBatch(l).Out, nil
}
