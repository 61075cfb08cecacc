package queue

import (
	"bytes"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// offsetSource shows a stream as one message for each offset. It keeps no bytes between reads.
type offsetSource struct {
	stream *stream
	cursor message.ChunkCursor
	// browsing says that no state depends on what is read, so that the level does not matter.
	browsing bool
}

// Read implements source. Of a native chunk it returns the one message at offset, which is
// valid until the machine's next such read. A message within a sub-entry batch comes as a
// reference, for the reader's node to expand.
func (o *offsetSource) Read(offset uint64) (lane.Record, error) {
	var chunk message.Message
	record, err := readMessage(o.stream.lane, offset, &chunk)
	if err != nil || chunk.Format != message.StreamEntries {
		return record, err
	}
	m, one := o.stream.queue.machine, message.Message{Format: message.StreamEntries}
	switch entry, ok := o.cursor.Find(&chunk, record.Seq, offset); {
	case !ok:
	case !entry.Batch():
		one.Body = entry.Message()
	case o.browsing || m.safekeeping():
		var body [32]byte
		one = message.Message{Format: message.BatchReference, Body: message.BatchAt(entry.First, entry.Entry).Append(body[:0])}
	default:
		one.Body = m.unpacker.message(o.stream.queue.id, entry, offset, m.leading)
	}
	m.unpacker.encoded = one.Append(m.unpacker.encoded[:0], feature.Safekeeping)
	return lane.Record{Seq: offset, Span: 1, At: record.At, Data: m.unpacker.encoded}, nil
}

// ReleaseRange implements source: consuming from a stream removes nothing.
func (o *offsetSource) ReleaseRange(uint64, uint64) {}

// browser returns the source from which the stream is browsed.
func (s *stream) browser() source { return &offsetSource{stream: s, browsing: true} }

// batchesAhead bounds what ReadBatches reads beyond the first chunk.
const batchesAhead = 128 << 10

// ReadBatches returns copies of the sub-entry batches that hold the offset from and some of those
// up to through, unexpanded. It also finds what retention has passed while a member holds it. There
// are none if that offset has been removed. reached is false if this replica has yet to get it.
func (m *Machine) ReadBatches(id wire.ID, from, through uint64) (batches []message.Record, reached bool, err error) {
	q := m.living(id)
	if q == nil || q.stream == nil {
		_, buried := m.buried[id]
		return nil, buried, nil
	}
	log := q.stream.lane
	if from >= log.Next() || log.FirstFrom(from) != from {
		return nil, from < log.Next(), nil
	}
	var chunk message.Message
	var cursor message.ChunkCursor
	end := min(max(from, through)+1, log.Next())
	for offset, read := from, 0; offset < end && read < batchesAhead; offset = log.FirstFrom(offset) {
		record, err := readMessage(log, offset, &chunk)
		if err != nil {
			return nil, false, err
		}
		for chunk.Format == message.StreamEntries && offset < min(end, record.End()) {
			entry, ok := cursor.Find(&chunk, record.Seq, offset)
			if !ok {
				break
			}
			if offset = entry.First + uint64(entry.Records()); entry.Batch() {
				batches = append(batches, message.Record{Seq: entry.First, Span: uint32(entry.Records()), Data: bytes.Clone(entry.Entry)})
			}
		}
		offset, read = record.End(), read+len(record.Data)
	}
	return batches, true, nil
}
