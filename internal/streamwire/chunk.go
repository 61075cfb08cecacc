package streamwire

import (
	"errors"
	"hash/crc32"
)

// A Deliver frame holds one chunk. Only version 2 has the committed chunk id.
//
//	subscription u8 | committed chunk id u64 | header | entries | [trailer]
//	header: magic u8 | type u8 | entries u16 | records u32 | time i64 | epoch u64 |
//	        first offset u64 | CRC-32 of the entries u32 | their size u32 |
//	        trailer's size u32 | filter's size u8 | 3 zero bytes
//
// RabbitMQ gives the last two sizes also where it does not send those parts. Warren's are zero.
const (
	ChunkMagic      = 0x50
	ChunkHeaderSize = 48
)

// The types of chunk. RabbitMQ logs stored offsets and publishers' ids in the stream itself,
// as tracking. It sends that only to a subscription whose chunk_selector is "all".
const (
	ChunkOfMessages = iota
	ChunkOfTracking
	ChunkOfAllTracking
)

// Chunk is a delivered chunk. Its slices point into the frame.
type Chunk struct {
	Type    uint8
	Records uint32
	Time    int64 // In Unix milliseconds.
	First   uint64
	Entries []byte
	// Filtered says that the header gives the size of a filter, so some entry had a filter value.
	Filtered bool
	trailer  []byte
}

// End returns the offset that follows the chunk.
func (c *Chunk) End() uint64 { return c.First + uint64(c.Records) }

// Chunk reads the rest of a Deliver frame from its header on, and checks the entries.
func (r *Fields) Chunk() (*Chunk, error) {
	magic, c := r.U8(), &Chunk{Type: r.U8()}
	r.U16()
	c.Records, c.Time = r.U32(), int64(r.U64())
	r.U64()
	c.First = r.U64()
	checksum, size := r.U32(), r.U32()
	r.U32()
	c.Filtered = r.U8() > 0
	r.Take(3)
	c.Entries = r.Take(int(min(size, 1<<31-1)))
	c.trailer = r.Take(len(r.Rest))
	switch {
	case r.Short || magic != ChunkMagic:
		return nil, errors.New("a chunk is malformed, or in an unknown format")
	case crc32.ChecksumIEEE(c.Entries) != checksum:
		return nil, errors.New("a chunk fails its checksum")
	}
	return c, nil
}

// The kinds of tracking that have to be told apart.
const (
	trackingSequence = 0
	trackingOffset   = 1
)

// StoredOffsets calls visit with each offset that the chunk says a reader has stored.
// Tracking is the trailer of a chunk of messages, and the one entry of any other:
//
//	( kind u8 | name u8+bytes | [chunk id u64] | value u64 )*
//
// Only a publisher's id in a ChunkOfAllTracking has the chunk id.
func (c *Chunk) StoredOffsets(visit func(name string, offset uint64)) error {
	r := Fields{Rest: c.trailer}
	if c.Type != ChunkOfMessages {
		entry := Fields{Rest: c.Entries}
		r.Rest = entry.Bytes()
		r.Short = entry.Short
	}
	for len(r.Rest) > 0 {
		kind := r.U8()
		name := r.Take(int(r.U8()))
		if kind == trackingSequence && c.Type == ChunkOfAllTracking {
			r.U64()
		}
		if value := r.U64(); kind == trackingOffset && !r.Short {
			visit(string(name), value)
		}
	}
	if r.Short {
		return errors.New("a chunk's stored offsets are in an unknown format")
	}
	return nil
}
