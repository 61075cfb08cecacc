package queue

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// seek returns the offset that start stands for.
func (s *stream) seek(start wire.Start) (uint64, bool) {
	m := s.queue.machine
	switch start.From {
	case wire.FromNext:
		return s.lane.Next(), true
	case wire.FromFirst:
		return s.first(), true
	case wire.FromLast:
		return max(s.last, s.first()), true
	case wire.FromOffset:
		return max(uint64(max(start.Value, 0)), s.first()), true
	case wire.FromTime, wire.FromAge:
		if start.From == wire.FromAge {
			start.Value = m.timeOfDay() - max(start.Value, 0)
		}
		offset, err := s.lane.SeekTime(start.Value)
		return offset, m.check(err)
	}
	return 0, false
}

// onStream runs a StreamRequest. Nobody reads the stream's counts in the reply, and they cost
// a step for each group, so only the first level adds them.
func (m *Machine) onStream(id wire.ID, command []byte) wire.Reply {
	if q := m.living(id); q != nil && q.stream != nil && !q.deleting && m.safekeeping() {
		return q.stream.command(command)
	}
	return m.onQueue(id, func(q *queue) wire.Reply {
		if q.stream == nil {
			return wire.Reply{Status: wire.Unsupported}
		}
		return q.stream.command(command)
	})
}

func (s *stream) command(command []byte) wire.Reply {
	var r wire.StreamRequest
	m, in := s.queue.machine, codec.Decoder(command)
	if r.Code(in); !m.check(in.In.Err()) {
		return wire.Reply{Status: wire.Unsupported}
	}
	switch r.Op {
	case wire.StreamSeek:
		if offset, ok := s.seek(r.Start); ok {
			return wire.Reply{Count: offset}
		}
	case wire.StreamStoreOffset:
		if _, known := s.offsets.values[r.Name]; !known && len(s.offsets.values) >= wire.MaxStreamNames {
			return wire.Reply{Status: wire.TooMany}
		}
		s.offsets.set(r.Name, r.Offset)
		return wire.Reply{}
	case wire.StreamQueryOffset:
		return replyWithName(s.offsets.values, r.Name)
	case wire.StreamQuerySequence:
		return replyWithName(s.sequences.values, r.Name)
	case wire.StreamDescribe:
		return s.replyWithInfo(&r)
	case wire.StreamResetGroup, wire.StreamDeleteGroup, wire.StreamRedriveParked, wire.StreamDiscardParked:
		return s.changeGroup(&r)
	}
	return wire.Reply{Status: wire.Unsupported}
}

func replyWithName(values map[string]uint64, name string) wire.Reply {
	if value, known := values[name]; known {
		return wire.Reply{Count: value}
	}
	return wire.Reply{Status: wire.Empty}
}

func (s *stream) changeGroup(r *wire.StreamRequest) wire.Reply {
	i, found := s.findGroup(r.Name)
	if !found {
		return wire.Reply{Status: wire.Empty}
	} else if s.queue.busy() {
		return wire.Reply{Status: wire.Unfinished}
	}
	switch g := s.groups[i]; r.Op {
	case wire.StreamDeleteGroup:
		if len(g.dispatcher.members) > 0 {
			return wire.Reply{Status: wire.InUse}
		}
		s.groups = slices.Delete(s.groups, i, i+1)
		s.regroup()
		return wire.Reply{}
	case wire.StreamResetGroup:
		offset, status := s.seekForGroup(r.Start)
		if status == wire.OK {
			g.moveTo(offset)
		}
		return wire.Reply{Status: status, Count: offset}
	default:
		offsets, next := g.unpark(uint64(r.Start.Value), r.Offset)
		if r.Op == wire.StreamRedriveParked {
			g.redrive(&offsets)
		}
		return wire.Reply{Count: offsets.Len(), Data: codec.AppendUint(nil, next)}
	}
}
