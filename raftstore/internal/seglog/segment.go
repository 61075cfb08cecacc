package seglog

import (
	"errors"
	"io"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/block"
)

// A sync takes up to twice as long when it must also record that blocks of a preallocated file are
// now in use. So while writes are small, one that reaches fresh space first fills a stretch with
// zeros, and one sync pays for many. Among large writes the zeros would only double the bytes.
const (
	smallWriteBytes = 64 << 10
	zeroAheadBytes  = 256 << 10
)

var zeros [zeroAheadBytes]byte

type segment struct {
	file     disk.File
	path     string
	number   uint64
	previous uint64
	base     uint64 // The index of its first record.
	size     int64
	salt     uint32

	ends    []int64 // Where each record ends. Under Log.mu; changed under Log.writing too.
	touched int64   // How far the file has ever been written. Under Log.writing.
	written int64   // Where its last record ends, cut or not, or 0 if a start found it. Under Log.writing.
	links   int     // How often Link has named it. One that a start finds may have been linked, and begins at 1. Under Log.mu.
	marks   int64   // How many marks it has been given. Under Log.syncing.
}

// next returns the index after its last record.
func (s *segment) next() uint64 { return s.base + uint64(len(s.ends)) }

func (s *segment) end() int64 { return s.offset(s.next()) }

func (s *segment) offset(index uint64) int64 {
	if index == s.base {
		return recordsAt
	}
	return s.ends[index-s.base-1]
}

func (s *segment) read(index uint64, start, end int64) (Entry, error) {
	record := make([]byte, end-start)
	n, err := s.file.ReadAt(record, start)
	if err != nil && !errors.Is(err, io.EOF) {
		return Entry{}, err
	}
	entry, intact := decodeRecord(record[:n], s.salt)
	if !intact || entry.Index != index {
		return Entry{}, s.damaged(index, start)
	}
	return entry, nil
}

func (s *segment) damaged(index uint64, offset int64) error {
	return disk.Corrupt(s.path, "entry %d, at byte %d, was synced but fails its checksum", index, offset)
}

// format reserves the file's space and writes its header and marks.
func (s *segment) format() error {
	if err := s.file.Preallocate(s.size); err != nil {
		return err
	}
	mark := markFormat().Encode(uint64(s.salt), 0)
	header := headerFormat().Encode(s.number, s.previous, s.base, uint64(s.size), uint64(s.salt))
	return s.file.WriteParts([][]byte{header, mark, mark}, 0)
}

func (s *segment) write(parts [][]byte, bytes int64, zeroAhead bool) error {
	start := s.end()
	end := start + bytes
	if end > s.touched && zeroAhead {
		n, err := s.file.WriteAt(zeros[:min(zeroAheadBytes, s.size-end)], end)
		if err != nil {
			return err
		}
		s.touched = end + int64(n)
	}
	s.touched, s.written = max(s.touched, end), end
	return s.file.WriteParts(parts, start)
}

// mark notes that the entries up to index have been synced. On a full
// copy-on-write volume the older mark has to do: the entries are safe either way.
func (s *segment) mark(index uint64) error {
	s.marks++
	_, err := s.file.WriteAt(markFormat().Encode(uint64(s.salt), index), block.Bytes*(1+s.marks%2))
	if disk.IsFull(err) {
		return nil
	}
	return err
}

func closeAll(segments []*segment) (err error) {
	for _, s := range segments {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
