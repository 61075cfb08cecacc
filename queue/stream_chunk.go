package queue

import (
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/message"
)

// offsetSource shows a stream as one message for each offset. It keeps no bytes between reads.
type offsetSource struct {
	stream *stream
	cursor message.ChunkCursor
}

// Read implements source. Of a native chunk it returns the one message at offset, which is
// valid until the machine's next such read.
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
	default:
		one.Body = m.unpacker.message(o.stream.queue.id, entry, offset, m.leading)
	}
	m.unpacker.encoded = one.Append(m.unpacker.encoded[:0], feature.Safekeeping)
	return lane.Record{Seq: offset, Span: 1, At: record.At, Data: m.unpacker.encoded}, nil
}

// ReleaseRange implements source: consuming from a stream removes nothing.
func (o *offsetSource) ReleaseRange(uint64, uint64) {}

// browser returns the source from which the stream is browsed.
func (s *stream) browser() source { return &offsetSource{stream: s} }
