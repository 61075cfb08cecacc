package queue

import (
	"math"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// takeOver applies a handover that has been checked.
func (im *importer) takeOver(batch []byte, l wire.ExportLabel) wire.Reply {
	var receipt wire.Receipt
	switch {
	case im.stream == nil:
		im.fillQueue(batch, &receipt)
	case l.Origin == "":
		return wire.Reply{Status: wire.Unsupported}
	default:
		if status := im.continueCopy(batch, l, &receipt); status != wire.OK {
			return wire.Reply{Status: status}
		}
	}
	im.tick()
	return wire.Reply{Data: codec.Encode(receipt.Code)}
}

func (im *importer) fillQueue(batch []byte, receipt *wire.Receipt) {
	full := false
	_, _ = wire.ReadExportBatch(batch, nil, func(s *wire.Exported, msg *message.Message) {
		if full = full || im.wouldOverflow(len(msg.Body)); !full {
			im.add(s, msg)
			receipt.Stored++
		}
	})
	taken := im.occupiedOnReturn()
	receipt.Room, receipt.RoomBytes = roomBeyond(im.config.MaxLength, taken.count), roomBeyond(im.config.MaxLengthBytes, taken.bytes)
}

func roomBeyond(l message.Limit, taken int64) int64 {
	if !l.Set {
		return math.MaxInt64
	}
	return max(l.Value-taken, 0)
}

// copyState is how far a stream has been copied from one origin. It is kept among the
// stream's publisher references, so snapshots and backups carry it as they do those.
type copyState struct {
	next uint64
	last wire.Mark
	// ownFrom is the offset from which the stream may differ from its origin.
	ownFrom uint64
}

const noOwnMessages = math.MaxUint64

func (c *copyState) fields(origin string) map[string]*uint64 {
	return map[string]*uint64{
		origin: &c.next, origin + ":own": &c.ownFrom,
		origin + ":offset": &c.last.Offset, origin + ":time": &c.last.Time, origin + ":checksum": &c.last.Checksum,
	}
}

func (im *importer) continueCopy(batch []byte, l wire.ExportLabel, receipt *wire.Receipt) wire.Status {
	s, step := im.stream, l.Handover.Step
	state, newNames := copyState{ownFrom: noOwnMessages}, 0
	fields := state.fields(l.Origin)
	for name, field := range fields {
		if value, known := s.sequences.values[name]; known {
			*field = value
		} else {
			newNames++
		}
	}
	receipt.Next, receipt.Last = state.next, state.last
	switch {
	case len(s.sequences.values)+newNames > wire.MaxStreamNames || step != nil && len(s.offsets.values)+s.unknownReaders(step.Offsets) > wire.MaxStreamNames:
		return wire.TooMany
	case step == nil:
		return wire.OK
	case step.From != state.next:
		return wire.InUse
	case step.Restart:
		state.ownFrom = 0
	case s.lane.Next() != state.next:
		state.ownFrom = min(state.ownFrom, state.next)
	}
	// Retention removes the oldest first, and those would be messages that only this stream has.
	if im.mixed = state.ownFrom != noOwnMessages; im.mixed && im.config.MaxLengthBytes.ExceededBy(s.bytes+int64(len(batch))) {
		return wire.OK
	}
	im.appendCopies(batch, step.Through, receipt)
	for name, offset := range step.Offsets {
		if offset < state.ownFrom {
			s.offsets.set(name, offset)
		} else {
			receipt.Unplaced++
		}
	}
	state.next, state.last = step.Through, step.Last
	for name, field := range fields {
		s.sequences.set(name, *field)
	}
	receipt.Next, receipt.Last, receipt.Displaced = state.next, state.last, im.displaced
	return wire.OK
}

func (s *stream) unknownReaders(offsets map[string]uint64) (count int) {
	for name := range offsets {
		if _, known := s.offsets.values[name]; !known {
			count++
		}
	}
	return count
}

func (im *importer) appendCopies(batch []byte, through uint64, receipt *wire.Receipt) {
	s, m := im.stream, im.machine
	im.latest[s.lane] = 0
	if n := len(s.segments); n > 0 {
		im.latest[s.lane] = s.segments[n-1].latest
	}
	_, _ = wire.ReadExportBatch(batch, nil, func(stored *wire.Exported, msg *message.Message) {
		im.add(stored, msg)
		receipt.Stored++
	})
	// RabbitMQ uses up an offset when a reader stores one. The filler for those takes the
	// last message's time, since later copies may be older than the present.
	now := m.now
	m.now = im.latest[s.lane]
	s.skipTo(through)
	m.now = now
}
