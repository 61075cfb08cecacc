package seglog

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/warrenmq/warren/raftstore/internal/block"
)

// LargeEntry is the size above which Describe answers for an entry.
const LargeEntry = 64 << 10

var checkBuffers = sync.Pool{New: func() any { return new([LargeEntry]byte) }}

// Describe returns a large entry without its bytes, which it checks but does not keep. It
// reports false for any other entry and after any fault, which Get then meets.
func (l *Log) Describe(index uint64) (Entry, bool) {
	l.mu.Lock()
	if !l.holds(index) {
		l.mu.Unlock()
		return Entry{}, false
	}
	if entry, cached := l.cache.get(index); cached {
		l.mu.Unlock()
		return Entry{Index: index, Term: entry.Term, Kind: entry.Kind}, entry.recordBytes() > LargeEntry
	}
	s := l.segments[l.holder(index)]
	start, end := s.offset(index), s.offset(index+1)
	l.mu.Unlock()
	if end-start <= LargeEntry {
		return Entry{}, false
	}
	return s.describe(index, start, end)
}

func (s *segment) describe(index uint64, start, end int64) (Entry, bool) {
	var h head
	if _, err := s.file.ReadAt(h[:], start); err != nil || h.index() != index || h.bodyBytes() != end-start-headBytes {
		return Entry{}, false
	}
	buffer := checkBuffers.Get().(*[LargeEntry]byte)
	defer checkBuffers.Put(buffer)
	sum := block.Checksum(s.salt, h.covered())
	for at := start + headBytes; at < end; at += LargeEntry {
		piece := buffer[:min(LargeEntry, end-at)]
		if n, err := s.file.ReadAt(piece, at); n < len(piece) || err != nil && !errors.Is(err, io.EOF) {
			return Entry{}, false
		}
		sum = block.Checksum(sum, piece)
	}
	return Entry{Index: index, Term: binary.LittleEndian.Uint64(h[12:]), Kind: h[20]}, sum == h.checksum()
}
