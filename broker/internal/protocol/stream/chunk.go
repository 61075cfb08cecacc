package stream

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/warrenmq/warren/amqp/amqp10"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
)

const (
	// chunkEpoch never changes, as no reader ever sees a chunk that is not committed.
	chunkEpoch = 1

	// writeBytes is how much one subscription writes before others get a turn.
	writeBytes = 256 << 10
	// borrowFrom is the size from which a native record is written from where it is.
	borrowFrom = 32 << 10
)

// framer turns stored records into Deliver frames. A native record is sent as it
// is, checksum included. Small records that arrived together share a chunk.
type framer struct {
	subscription uint8
	version      uint16
	committed    uint64
	filter       *format.Filter
	mergeBelow   int

	out      streamwire.Frame
	borrowed []byte // The entries of the last frame, if they are not in out.
	chunks   int64
	messages uint64
	next     uint64

	// The chunk at the end of out, if it has any parts.
	parts, entries     int
	frameAt, entriesAt int
	first              uint64
	arrived            int64
	crc                uint32
	hasCRC             bool
	message            message.Message
}

// frame makes at most credit chunks, and returns the records that are left.
func (f *framer) frame(records []message.Record, credit int64) ([]message.Record, error) {
	defer f.closeChunk()
	for ; len(records) > 0; records = records[1:] {
		record, m := &records[0], &f.message
		if err := m.Decode(record.Data); err != nil {
			return nil, err
		}
		if !f.filter.PicksAny(m) {
			continue
		}
		native := message.NativeChunk{Entries: 1}
		if m.Format == message.StreamEntries {
			var err error
			if native, err = m.NativeChunk(); err != nil {
				return nil, err
			}
		}
		large := m.Format == message.StreamEntries && len(m.Body) >= borrowFrom
		if large || !f.continuesWith(record, native.Entries) {
			if f.closeChunk(); f.chunks == credit || len(f.out) >= writeBytes {
				break
			}
			f.openChunk(record)
		}
		f.parts, f.entries, f.next = f.parts+1, f.entries+native.Entries, record.End()
		f.crc, f.hasCRC = native.CRC, m.Format == message.StreamEntries && f.parts == 1
		if large {
			f.borrowed = m.Body
			return records[1:], nil
		}
		f.add(m)
	}
	return records, nil
}

func (f *framer) continuesWith(record *message.Record, entries int) bool {
	return f.parts > 0 && record.Seq == f.next && record.At == f.arrived && f.entries+entries <= math.MaxUint16 &&
		len(f.out)-f.entriesAt+len(record.Data) <= f.mergeBelow && record.End()-f.first <= math.MaxInt32
}

func (f *framer) openChunk(record *message.Record) {
	f.frameAt, f.first, f.arrived = len(f.out), record.Seq, record.At
	if f.out = f.out.Start(streamwire.KeyDeliver, f.version).U8(f.subscription); f.version >= 2 {
		f.out = f.out.U64(max(f.committed, record.Seq))
	}
	f.out = append(f.out, make([]byte, streamwire.ChunkHeaderSize)...)
	f.entriesAt = len(f.out)
}

func (f *framer) add(m *message.Message) {
	if m.Format == message.StreamEntries {
		f.out = append(f.out, m.Body...)
		return
	}
	start := len(f.out) + 4
	f.out = amqp10.Append(f.out.U32(0), &amqp10.Message{Exchange: m.Exchange, Key: m.RoutingKey, Properties: m.Properties, Body: m.Body})
	binary.BigEndian.PutUint32(f.out[start-4:], uint32(len(f.out)-start))
}

func (f *framer) closeChunk() {
	if f.parts == 0 {
		return
	}
	entries, records := f.out[f.entriesAt:], f.next-f.first
	if !f.hasCRC {
		f.crc = crc32.ChecksumIEEE(entries)
	}
	header := f.out[f.entriesAt-streamwire.ChunkHeaderSize:][:0] // Appending to it writes in place.
	header.U8(streamwire.ChunkMagic).U8(streamwire.ChunkOfMessages).U16(uint16(f.entries)).U32(uint32(records)).U64(uint64(f.arrived)).
		U64(chunkEpoch).U64(f.first).U32(f.crc).Count(len(entries) + len(f.borrowed))
	binary.BigEndian.PutUint32(f.out[f.frameAt:], uint32(len(f.out)-f.frameAt-4+len(f.borrowed)))
	f.chunks, f.messages, f.parts, f.entries = f.chunks+1, f.messages+records, 0, 0
}
