package message

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/streamentry"
)

// A Message in the format StreamEntries, a native chunk, keeps entries of the stream protocol
// in its Body as they were sent, so they can be sent on with no work for each. Its
// Properties are varints:
//
//	version | entries | records | CRC-32 of the body | reference | ids | filter values | [previous id]
//
// Reference, ids and filter values have a length first. ids are empty without a
// reference, else each is the difference from the one before. Filter values are empty
// if no entry has one.
const nativeVersion = 1

// errChunkFull means that an entry has to start another chunk.
var errChunkFull = errors.New("a chunk holds at most 65535 entries")

// ChunkBuilder gathers entries from one publisher of the stream protocol.
type ChunkBuilder struct {
	reference    string
	entries      int
	records      uint32
	lastID       uint64
	tagged       bool
	follows      bool
	previous     uint64
	ids, filters []byte
	message      Message
}

// Reset empties the builder. With a reference, the stream stores only entries whose
// publishing id is above the highest that it has had from that reference.
func (b *ChunkBuilder) Reset(reference string) {
	*b = ChunkBuilder{
		reference: reference, ids: b.ids[:0], filters: b.filters[:0],
		message: Message{Properties: b.message.Properties[:0], Body: b.message.Body[:0]},
	}
}

// Follow has the chunk refused unless the stream has had that id from its reference.
// A chunk that overtook a lost one would make the retry of that one look a duplicate.
func (b *ChunkBuilder) Follow(previous uint64) { b.follows, b.previous = true, previous }

// Add copies one entry: a size and a message, or a sub-entry batch.
func (b *ChunkBuilder) Add(publishingID uint64, filter, entry []byte) error {
	e, rest, ok := streamentry.Cut(entry)
	if !ok || len(rest) > 0 || e.Records() == 0 {
		return errors.New("malformed stream entry")
	} else if b.entries == math.MaxUint16 {
		return errChunkFull
	}
	b.entries++
	b.records += uint32(e.Records())
	if b.reference != "" {
		b.ids, b.lastID = codec.AppendUint(b.ids, publishingID-b.lastID), publishingID
	}
	b.filters, b.tagged = codec.AppendBytes(b.filters, filter), b.tagged || len(filter) > 0
	b.message.Body = append(b.message.Body, entry...)
	return nil
}

// Entries returns how many entries were added.
func (b *ChunkBuilder) Entries() int { return b.entries }

// Records returns how many messages the entries hold.
func (b *ChunkBuilder) Records() uint32 { return b.records }

// Len returns the size of the entries in bytes.
func (b *ChunkBuilder) Len() int { return len(b.message.Body) }

// Message returns the chunk to publish. It is valid until the builder changes.
func (b *ChunkBuilder) Message() *Message {
	m := &b.message
	head := codec.AppendUints(m.Properties[:0], nativeVersion, uint64(b.entries), uint64(b.records), uint64(crc32.ChecksumIEEE(m.Body)))
	head = codec.AppendBytes(codec.AppendBytes(head, b.reference), b.ids)
	if b.tagged {
		head = codec.AppendBytes(head, b.filters)
	} else {
		head = codec.AppendUint(head, 0)
	}
	if b.follows {
		head = codec.AppendUint(head, b.previous)
	}
	m.Format, m.Persistent, m.Properties = StreamEntries, true, head
	return m
}

// NativeChunk is what a chunk's header in the stream protocol needs.
type NativeChunk struct {
	Entries int
	Records uint32
	CRC     uint32

	// Reference names the publisher whose ids the stream goes by, or is empty.
	Reference []byte

	ids, filters, previous, body []byte
}

// NativeChunk describes a message that a ChunkBuilder made.
func (m *Message) NativeChunk() (NativeChunk, error) {
	in := codec.NewReader(m.Properties)
	in.Version("a stream's chunk", nativeVersion)
	return NativeChunk{
		Entries: int(in.Uint()), Records: uint32(in.Uint()), CRC: uint32(in.Uint()),
		Reference: in.Bytes(), ids: in.Bytes(), filters: in.Bytes(), previous: in.Rest(), body: m.Body,
	}, in.Err()
}

// Whole reports whether the body holds as many entries and records as the chunk claims.
func (c *NativeChunk) Whole() bool {
	var cursor entryCursor
	entries := 0
	for cursor.next(c) {
		entries++
	}
	return entries == c.Entries && cursor.first+cursor.records == c.Records
}

// AnyFilterValue reports whether wanted accepts the filter value of some entry.
func (c *NativeChunk) AnyFilterValue(wanted func(value []byte) bool) bool {
	for cursor := (entryCursor{}); cursor.next(c); {
		if wanted(cursor.filter(c)) {
			return true
		}
	}
	return false
}

// LeavesGap reports whether the chunk follows an id that the stream has not had.
func (c *NativeChunk) LeavesGap(highest uint64, known bool) bool {
	previous, size := binary.Uvarint(c.previous)
	return size > 0 && (!known || highest < previous)
}

// After drops the entries whose ids are not above all before them, starting from
// highest if that is known. fresh is nil if there is none to drop.
func (c *NativeChunk) After(highest uint64, known bool) (fresh *ChunkBuilder, newHighest uint64) {
	var dropped bool
	if newHighest, dropped = c.walkFresh(highest, known, nil); dropped {
		fresh = &ChunkBuilder{}
		c.walkFresh(highest, known, fresh)
	}
	return fresh, newHighest
}

func (c *NativeChunk) walkFresh(highest uint64, known bool, into *ChunkBuilder) (newHighest uint64, dropped bool) {
	var cursor entryCursor
	var id uint64
	for ids := codec.NewReader(c.ids); ids.Len() > 0; {
		id += ids.Uint()
		keep := !known || id > highest
		if keep {
			highest, known = id, true
		}
		dropped = dropped || !keep
		if into != nil && cursor.next(c) && keep {
			_ = into.Add(id, cursor.filter(c), cursor.entry(c)) // A builder took it before.
		}
	}
	return highest, dropped
}

// entryCursor is at one entry of a chunk, or before the first. It holds only
// positions, so it stays good when the chunk is read again into other memory.
type entryCursor struct {
	start, end             int
	filterStart, filterEnd int
	first, records         uint32 // Of the entry, within the chunk.
}

func (e *entryCursor) next(c *NativeChunk) bool {
	entry, _, ok := streamentry.Cut(c.body[e.end:])
	if !ok {
		return false
	}
	e.start, e.end = e.end, e.end+len(entry)
	e.first, e.records = e.first+e.records, uint32(entry.Records())
	e.filterStart = e.filterEnd
	if length, n := binary.Uvarint(c.filters[e.filterEnd:]); n > 0 && length <= uint64(len(c.filters)-e.filterEnd-n) {
		e.filterStart += n
		e.filterEnd = e.filterStart + int(length)
	}
	return true
}

func (e *entryCursor) entry(c *NativeChunk) []byte  { return c.body[e.start:e.end] }
func (e *entryCursor) filter(c *NativeChunk) []byte { return c.filters[e.filterStart:e.filterEnd] }

// ChunkEntry is one entry of a native chunk.
type ChunkEntry struct {
	streamentry.Entry
	// First is the offset of its first message.
	First  uint64
	Filter []byte
}

// ChunkCursor finds entries in the native chunks of one stream. Going forward it passes each
// entry once. The zero value is ready.
type ChunkCursor struct {
	chunk uint64
	at    entryCursor
}

// Find returns the entry that holds offset, given the chunk and its first offset. Only a
// malformed chunk has none.
func (u *ChunkCursor) Find(chunk *Message, first, offset uint64) (ChunkEntry, bool) {
	c, err := chunk.NativeChunk()
	if err != nil {
		return ChunkEntry{}, false
	}
	index := uint32(offset - first)
	if u.chunk != first || index < u.at.first {
		*u = ChunkCursor{chunk: first}
	}
	for index >= u.at.first+u.at.records {
		if !u.at.next(&c) {
			return ChunkEntry{}, false
		}
	}
	return ChunkEntry{u.at.entry(&c), first + uint64(u.at.first), u.at.filter(&c)}, true
}
