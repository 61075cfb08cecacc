package seglog

import (
	"bufio"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/block"
)

const scanBufferBytes = 256 << 10

// Open opens the log in dir, or makes one. It checks every entry before it
// changes any file, and all that the log holds is durable when it returns.
func Open(fsys disk.FS, dir string, sizes Sizes) (*Log, error) {
	l := &Log{
		dir:   block.Directory{FS: fsys, Dir: dir, Suffix: segmentSuffix, Manifest: manifestFormat()},
		sizes: sizes,
	}
	m := &l.manifest
	numbers, err := l.dir.Load(&m.issued, &m.tail, &m.first, &m.last)
	if err == nil && (len(numbers) > 0 || m.tail != 0) {
		err = l.recover(numbers)
	}
	if err != nil {
		return nil, errors.Join(err, closeAll(l.segments))
	}
	return l, nil
}

func (l *Log) recover(numbers []uint64) error {
	synced, err := l.loadChain()
	if err != nil {
		return err
	}
	if err := l.checkManifestIsCurrent(numbers); err != nil {
		return err
	}
	if tail := l.tail(); tail != nil {
		if err := tail.syncAfter(synced); err != nil {
			return err
		}
		if tail.next() > l.manifest.first {
			l.first, l.last, l.durable = l.manifest.first, tail.next()-1, tail.next()-1
		}
	}
	// The last process may have died between writing the manifest and syncing it.
	if err := l.commit(l.manifest); err != nil {
		return err
	}
	for _, number := range numbers {
		if !slices.ContainsFunc(l.segments, func(s *segment) bool { return s.number == number }) {
			l.dir.Discard(number)
		}
	}
	return nil
}

// loadChain reads the segments, newest first, and returns the last index that
// is known to have been synced.
func (l *Log) loadChain() (synced uint64, err error) {
	m := l.manifest
	if m.tail > m.issued || (m.tail == 0) != (m.first == 0) || m.last != 0 && m.last < m.first {
		return 0, disk.Corrupt(l.dir.ManifestPath(), "it contradicts itself")
	}
	reader := bufio.NewReaderSize(nil, scanBufferBytes)
	defer func() { slices.Reverse(l.segments) }()
	for number, last := m.tail, m.last; number != 0; {
		s, marked, err := l.openSegment(number)
		if err != nil {
			return 0, err
		}
		l.segments = append(l.segments, s)
		required, limit := last, last
		if last == 0 {
			required, limit = marked, math.MaxInt64
		} else if last < s.base {
			return 0, disk.Corrupt(s.path, "it starts at entry %d but should end at entry %d", s.base, last)
		}
		if err := s.scan(reader, required, limit); err != nil {
			return 0, err
		}
		synced = max(synced, required)
		if s.base <= m.first {
			break
		}
		if s.previous == 0 {
			return 0, disk.Corrupt(s.path, "it starts at entry %d but the log starts at entry %d", s.base, m.first)
		}
		number, last = s.previous, s.base-1
	}
	return synced, nil
}

// checkManifestIsCurrent refuses a manifest that is older than the segments, as
// in a copy taken from a running broker, rather than discard their entries.
func (l *Log) checkManifestIsCurrent(numbers []uint64) error {
	for _, number := range numbers {
		if number <= l.manifest.issued {
			continue
		}
		s, marked, err := l.openSegment(number)
		if errors.Is(err, disk.ErrCorrupt) {
			continue // A crash cut its preparation short.
		} else if err != nil {
			return err
		}
		if err := s.file.Close(); err != nil {
			return err
		}
		if marked != 0 {
			return disk.Corrupt(l.dir.ManifestPath(), "it is older than %s", s.path)
		}
	}
	return nil
}

func (l *Log) openSegment(number uint64) (s *segment, marked uint64, err error) {
	s = &segment{path: l.dir.Path(number), number: number, links: 1}
	if s.file, err = l.dir.Open(number); err != nil {
		return nil, 0, err
	}
	if err = s.readHeader(); err == nil {
		marked, err = s.readMarks()
	}
	if err != nil {
		return nil, 0, errors.Join(err, s.file.Close())
	}
	return s, marked, nil
}

func (s *segment) readHeader() error {
	var number, size, salt uint64
	if err := headerFormat().Read(s.file, s.path, 0, &number, &s.previous, &s.base, &size, &salt); err != nil {
		return err
	}
	if number != s.number || s.previous >= number || s.base == 0 || s.base > math.MaxInt64 || size < recordsAt {
		return disk.Corrupt(s.path, "its header belongs to another segment")
	}
	actual, err := s.file.Size()
	if err != nil {
		return err
	}
	if uint64(actual) < size {
		return disk.Corrupt(s.path, "it has been cut from %d bytes to %d", size, actual)
	}
	s.size, s.salt = int64(size), uint32(salt)
	return nil
}

func (s *segment) readMarks() (marked uint64, err error) {
	whole := false
	for slot := range int64(2) {
		var salt, index uint64
		err := markFormat().Read(s.file, s.path, block.Bytes*(1+slot), &salt, &index)
		if err != nil && !errors.Is(err, disk.ErrCorrupt) {
			return 0, err
		}
		if err == nil && salt == uint64(s.salt) {
			if whole = true; index >= marked {
				marked, s.marks = index, slot
			}
		}
	}
	if !whole {
		return 0, disk.Corrupt(s.path, "its marks of what was synced fail their checksums")
	}
	return marked, nil
}

// scan indexes the intact records up to index limit. They must reach required.
func (s *segment) scan(reader *bufio.Reader, required, limit uint64) error {
	reader.Reset(io.NewSectionReader(s.file, recordsAt, s.size-recordsAt))
	for s.next() <= limit {
		bytes, err := s.scanRecord(reader)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if bytes == 0 {
			break
		}
		s.ends = append(s.ends, s.end()+bytes)
	}
	if s.next() <= required {
		return s.damaged(s.next(), s.end())
	}
	s.touched = s.end()
	return nil
}

// scanRecord returns the size of the next record, or 0 if it is not intact.
func (s *segment) scanRecord(reader *bufio.Reader) (int64, error) {
	piece, err := reader.Peek(headBytes)
	if err != nil {
		return 0, err
	}
	h := (*head)(piece)
	want, bytes := h.checksum(), headBytes+h.bodyBytes()
	if h.index() != s.next() || s.end()+bytes > s.size {
		return 0, nil
	}
	sum := block.Checksum(s.salt, h.covered())
	_, _ = reader.Discard(headBytes) // Bytes that were peeked are there.
	for left := bytes - headBytes; left > 0; left -= int64(len(piece)) {
		if piece, err = reader.Peek(int(min(left, scanBufferBytes))); err != nil {
			return 0, err
		}
		sum = block.Checksum(sum, piece)
		_, _ = reader.Discard(len(piece))
	}
	if sum != want {
		return 0, nil
	}
	return bytes, nil
}

// syncAfter makes durable the intact entries after synced. It writes them again,
// because after a failed sync they may be in the system's cache and nowhere else.
func (s *segment) syncAfter(synced uint64) error {
	start := s.offset(max(synced+1, s.base))
	if start == s.end() {
		return nil
	}
	unsynced := io.NewSectionReader(s.file, start, s.end()-start)
	if _, err := io.Copy(io.NewOffsetWriter(s.file, start), unsynced); err != nil {
		return err
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	if err := s.mark(s.next() - 1); err != nil {
		return err
	}
	return s.file.Sync()
}
