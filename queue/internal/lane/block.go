package lane

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/bits"
	"sort"

	"github.com/warrenmq/warren/internal/codec"
)

// A block is the same bytes in memory, on disk and between replicas, unless
// a pointer block stands for it on disk. Integers in the header
// are little-endian, and both checksums are CRC-32C.
//
//	0      4         5   6       8       16      24    32       40     44     48
//	| hcrc | version | 0 | level | queue | first | end | latest | size | bcrc | records
//
// hcrc covers the rest of the header, and bcrc the size bytes of records.
// A record is varints and then its data:
//
//	| length<<1 | 0 | data                        next in sequence, span 1, same time
//	| length<<1 | 1 | gap | span | time delta | data
const (
	formatVersion = 1
	headerBytes   = 48
	// recordOverhead is the most that a record takes beyond its data.
	recordOverhead = 4 * binary.MaxVarintLen64
	// markEvery bounds the records that a random read steps over.
	markEvery = 16
)

var errChecksum = errors.New("checksum mismatch")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// bounds says which records a block or an extent can hold.
type bounds struct {
	first, end uint64 // end is exclusive.
	latest     int64  // The greatest At.
}

// overlap counts the sequences shared with [from, to).
func (b bounds) overlap(from, to uint64) uint64 {
	from, to = max(from, b.first), min(to, b.end)
	return max(from, to) - from
}

// position is a place between records, with what is needed to decode from it.
type position struct {
	offset int
	seq    uint64
	at     int64
}

type block struct {
	bounds
	buf     []byte
	offset  int64  // In the file that it was read from.
	live    uint64 // Unreleased sequences, while the block is in a tail.
	records int
	lastAt  int64
	marks   []position
	cursor  position // Before the record that find last returned.
	kept    bool     // Bytes of buf are in use for longer than an epoch.
	lentIn  uint64   // The store's epoch when Read last returned bytes of buf.

	segment      uint64     // Of the log, which has the fragments of a tail's block.
	fragments    []fragment // In order, in the block and in the segment.
	pointerBytes int        // Of the pointer block that it was read through, less padding.
}

func (b *block) reset() {
	*b = block{buf: b.buf[:headerBytes], marks: b.marks[:0], fragments: b.fragments[:0]}
}

func (b *block) fits(dataBytes int) bool {
	return cap(b.buf)-len(b.buf) >= dataBytes+recordOverhead
}

func (b *block) start() position { return position{offset: headerBytes, seq: b.first} }

func (b *block) add(r Record) {
	if b.records == 0 {
		b.bounds = bounds{first: r.Seq, end: r.Seq, latest: r.At}
		b.cursor = b.start()
	}
	if b.records%markEvery == 0 {
		b.marks = append(b.marks, position{len(b.buf), b.end, b.lastAt})
	}
	buf, tag := b.buf, uint64(len(r.Data))<<1
	if r.Seq == b.end && r.Span == 1 && r.At == b.lastAt {
		buf = binary.AppendUvarint(buf, tag)
	} else {
		buf = binary.AppendUvarint(buf, tag|1)
		buf = binary.AppendUvarint(buf, r.Seq-b.end)
		buf = binary.AppendUvarint(buf, uint64(r.Span))
		buf = binary.AppendVarint(buf, r.At-b.lastAt)
		b.lastAt, b.latest = r.At, max(b.latest, r.At)
	}
	b.buf = append(buf, r.Data...)
	b.end = r.End()
	b.records++
}

// next decodes the record at p into r and moves p past it. It reports false at
// the end of buf and on malformed bytes.
func (p *position) next(buf []byte, r *Record) bool {
	tag, n := binary.Uvarint(buf[p.offset:])
	if n <= 0 {
		return false
	}
	offset, seq, span, at := p.offset+n, p.seq, uint64(1), p.at
	if tag&1 != 0 {
		in := codec.NewReader(buf[offset:])
		seq += in.Uint()
		span = in.Uint()
		at += in.Int()
		if in.Err() != nil || span == 0 || span > math.MaxUint32 || seq < p.seq {
			return false
		}
		offset = len(buf) - in.Len()
	}
	if tag>>1 > uint64(len(buf)-offset) || seq+span < seq {
		return false
	}
	end := offset + int(tag>>1)
	*r = Record{Seq: seq, Span: uint32(span), At: at, Data: buf[offset:end:end]}
	*p = position{end, seq + span, at}
	return true
}

// markBefore returns a position shortly before the record that holds seq.
func (b *block) markBefore(seq uint64) position {
	i := sort.Search(len(b.marks), func(i int) bool { return b.marks[i].seq > seq })
	return b.marks[max(i-1, 0)]
}

// find decodes the record that holds seq.
func (b *block) find(seq uint64, r *Record) bool {
	p := b.cursor
	if seq-p.seq > markEvery { // Wraps when seq is behind the cursor.
		p = b.markBefore(seq)
	}
	for before := p; p.next(b.buf, r); before = p {
		if p.seq > seq {
			b.cursor = before
			return r.Seq <= seq
		}
	}
	return false
}

// copyLive adds to b the records of src that are live and not before from.
func (b *block) copyLive(src *block, live *liveSet, from uint64) {
	var r Record
	for p := src.start(); p.next(src.buf, &r); {
		if r.Seq >= from && live.firstFrom(r.Seq) < r.End() {
			b.add(r)
		}
	}
}

// seal fills in the header.
func (b *block) seal(id ID) { b.fillHeader(id, formatVersion, checksum(b.buf[headerBytes:])) }

func (b *block) fillHeader(id ID, version byte, sum uint32) {
	le, h := binary.LittleEndian, b.buf[:headerBytes]
	h[4], h[5] = version, 0
	le.PutUint16(h[6:], id.Level)
	le.PutUint64(h[8:], id.Queue)
	le.PutUint64(h[16:], b.first)
	le.PutUint64(h[24:], b.end)
	le.PutUint64(h[32:], uint64(b.latest))
	le.PutUint32(h[40:], uint32(len(b.buf)-headerBytes))
	le.PutUint32(h[44:], sum)
	le.PutUint32(h, checksum(h[4:]))
}

func recordsChecksum(header []byte) uint32 { return binary.LittleEndian.Uint32(header[44:]) }

func isPointerBlock(header []byte) bool { return header[4] == pointerVersion }

type header struct {
	bounds
	id   ID
	size int64 // Of the whole block.
}

func parseHeader(h []byte) (header, error) {
	le := binary.LittleEndian
	switch {
	case len(h) < headerBytes:
		return header{}, codec.ErrMalformed
	case le.Uint32(h) != checksum(h[4:headerBytes]):
		return header{}, errChecksum
	case h[4] > pointerVersion:
		return header{}, &codec.NewerError{What: "a block of messages", Found: uint64(h[4]), Know: pointerVersion}
	}
	return header{
		bounds: bounds{first: le.Uint64(h[16:]), end: le.Uint64(h[24:]), latest: int64(le.Uint64(h[32:]))},
		id:     ID{Queue: le.Uint64(h[8:]), Level: le.Uint16(h[6:])},
		size:   headerBytes + int64(le.Uint32(h[40:])),
	}, nil
}

// checkBlock checks both checksums of a block or a pointer block.
func checkBlock(data []byte) (header, error) {
	h, err := parseHeader(data)
	if err == nil && (h.size != int64(len(data)) || recordsChecksum(data) != checksum(data[headerBytes:])) {
		err = errChecksum
	}
	return h, err
}

// verify checks the sealed block in b.buf, and makes it ready for find.
func (b *block) verify() error {
	h, err := checkBlock(b.buf)
	if err != nil {
		return err
	}
	b.bounds = h.bounds
	if isPointerBlock(b.buf) || !b.markFrom(b.start()) {
		return codec.ErrMalformed
	}
	return nil
}

// markFrom reports whether the records from p on fill the block and its bounds.
func (b *block) markFrom(p position) bool {
	b.cursor = p
	var r Record
	for before := p; p.next(b.buf, &r); before = p {
		if b.records%markEvery == 0 {
			b.marks = append(b.marks, before)
		}
		b.records++
	}
	return b.records > 0 && p.offset == len(b.buf) && p.seq == b.end
}

// Blocks are pooled in powers of two. A larger one holds a single record.
const (
	smallestBlock = 256
	usualBlock    = 64 << 10
	largestPooled = 1 << 20
	sizeClasses   = 13
)

func sizeClass(size int) int { return bits.Len(uint(max(size, smallestBlock)-1) / smallestBlock) }
