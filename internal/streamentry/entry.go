// Package streamentry reads and writes the entries that RabbitMQ's stream
// protocol publishes and delivers, and that a stream stores as they came.
//
// Invariant: an entry always stands for the number of records that its header
// gives, readable or not, so offsets never depend on what a decompressor makes
// of it.
package streamentry

import "encoding/binary"

// Entry is one whole entry: a message, or a batch of them. Numbers are big-endian.
//
//	message: 0 (1 bit) | size (31 bits) | bytes
//	batch:   1 (1 bit) | codec (3 bits) | 0 (4 bits) | records u16 | expanded size u32 | size u32 | bytes
//
// A batch's bytes expand to one message entry per record.
type Entry []byte

const (
	batchFlag     = 0x80
	messageHeader = 4
	batchHeader   = 11
)

// Cut splits the first entry off b, without looking inside it.
func Cut(b []byte) (e Entry, rest []byte, ok bool) {
	header := messageHeader
	if len(b) > 0 && b[0]&batchFlag != 0 {
		header = batchHeader
	}
	if len(b) < header {
		return nil, nil, false
	}
	size := uint64(header) + uint64(binary.BigEndian.Uint32(b[header-4:]))
	if size > uint64(len(b)) {
		return nil, nil, false
	}
	return Entry(b[:size:size]), b[size:], true
}

// Batch reports whether the entry is a batch.
func (e Entry) Batch() bool { return e[0]&batchFlag != 0 }

// Message returns the message of an entry that is not a batch.
func (e Entry) Message() []byte { return e[messageHeader:] }

// Records returns how many offsets the entry takes.
func (e Entry) Records() int {
	if !e.Batch() {
		return 1
	}
	return int(binary.BigEndian.Uint16(e[1:]))
}

// Size returns the size of a message, or the size to which a batch claims to expand.
func (e Entry) Size() int64 {
	if !e.Batch() {
		return int64(len(e) - messageHeader)
	}
	return int64(binary.BigEndian.Uint32(e[3:]))
}

// Codec returns how the entry is compressed.
func (e Entry) Codec() Codec {
	if !e.Batch() {
		return None
	}
	return Codec(e[0] >> 4 & 7)
}

// AppendMessage appends an entry that holds one message.
func AppendMessage(b, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(message))), message...)
}
