package seglog

import (
	"encoding/binary"

	"github.com/warrenmq/warren/raftstore/internal/block"
)

// A segment file:
//
//	0        512      1024     1536      4096
//	| header | mark 0 | mark 1 | unused  | record | record | ... zeros or stale bytes
//
//	header: a block of number, previous number, first index, size, salt
//	mark:   a block of salt, last index that was synced
//
// A mark is written after each sync and becomes durable with the next. The two
// take turns, so one is always whole.
//
// A record, little-endian:
//
//	0         4       12     20     21          25                29
//	| CRC-32C | index | term | kind | data size | extensions size | data | extensions |
//
// The checksum covers all that follows it and starts from the segment's random
// salt, so neither what a recycled file held before nor a message made to look
// like a record can pass for one.
const (
	formatVersion = 1
	segmentSuffix = ".log"
	recordsAt     = 4096
	headBytes     = 29
)

func manifestFormat() block.Format { return block.Format{Magic: "WRNLOGMF", Version: formatVersion} }
func headerFormat() block.Format   { return block.Format{Magic: "WRNLOGSG", Version: formatVersion} }
func markFormat() block.Format     { return block.Format{Magic: "WRNLOGMK", Version: formatVersion} }

// manifest is a block of these fields, in this order.
type manifest struct {
	issued uint64 // The highest segment number ever committed.
	tail   uint64 // The newest segment, or 0 for none.
	first  uint64 // Entries below this index have been cut.
	last   uint64 // If not 0, entries above this index have been cut.
}

type head [headBytes]byte

func (h *head) checksum() uint32 { return binary.LittleEndian.Uint32(h[0:]) }
func (h *head) index() uint64    { return binary.LittleEndian.Uint64(h[4:]) }
func (h *head) dataBytes() int64 { return int64(binary.LittleEndian.Uint32(h[21:])) }
func (h *head) covered() []byte  { return h[4:] }

func (h *head) bodyBytes() int64 {
	return h.dataBytes() + int64(binary.LittleEndian.Uint32(h[25:]))
}

func (h *head) fill(e *Entry, salt uint32) {
	binary.LittleEndian.PutUint64(h[4:], e.Index)
	binary.LittleEndian.PutUint64(h[12:], e.Term)
	h[20] = e.Kind
	binary.LittleEndian.PutUint32(h[21:], uint32(len(e.Data)))
	binary.LittleEndian.PutUint32(h[25:], uint32(len(e.Extensions)))
	sum := block.Checksum(block.Checksum(salt, h.covered()), e.Data)
	binary.LittleEndian.PutUint32(h[0:], block.Checksum(sum, e.Extensions))
}

func (e *Entry) recordBytes() int64 {
	return headBytes + int64(len(e.Data)) + int64(len(e.Extensions))
}

// decodeRecord returns the entry that fills record, which it does not copy.
func decodeRecord(record []byte, salt uint32) (entry Entry, intact bool) {
	if len(record) < headBytes {
		return Entry{}, false
	}
	h, body := (*head)(record), record[headBytes:]
	if h.bodyBytes() != int64(len(body)) || h.checksum() != block.Checksum(block.Checksum(salt, h.covered()), body) {
		return Entry{}, false
	}
	entry = Entry{Index: h.index(), Term: binary.LittleEndian.Uint64(h[12:]), Kind: h[20]}
	split := h.dataBytes()
	if split > 0 {
		entry.Data = body[:split:split]
	}
	if split < int64(len(body)) {
		entry.Extensions = body[split:]
	}
	return entry, true
}

// encoder lays a batch out for one gathered write, without copying its data.
type encoder struct {
	heads []head
	parts [][]byte
}

// encode returns parts that are valid until the next call.
func (c *encoder) encode(entries []Entry, salt uint32) [][]byte {
	if len(c.heads) < len(entries) {
		c.heads = make([]head, len(entries))
	}
	c.parts = c.parts[:0]
	for i := range entries {
		entry := &entries[i]
		c.heads[i].fill(entry, salt)
		c.parts = append(c.parts, c.heads[i][:], entry.Data)
		if len(entry.Extensions) > 0 {
			c.parts = append(c.parts, entry.Extensions)
		}
	}
	return c.parts
}
