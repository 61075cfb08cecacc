// Package snapfile keeps the newest snapshot of one log in a directory.
//
// Invariant: once a Writer's Close has returned, every later Open finds that snapshot or
// a newer one, or fails naming a damaged file. It never falls back.
//
// A snapshot file:
//
//	| a block of number, index, size of the description | description | state |
//
// The manifest is a block of the current snapshot's number (0 for none), its
// file's size, and the CRC-32C of the whole file. Open checks that, and notes a checksum for
// each piece of the state, as a Writer does. Every later read is checked against those as it goes.
//
// A Store is safe for concurrent use; each Writer, Reader and Copy belongs to one goroutine.
package snapfile

import (
	"fmt"
	"strconv"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/raftstore/internal/block"
)

const (
	formatVersion = 1
	bufferBytes   = 128 << 10
)

func manifestFormat() block.Format { return block.Format{Magic: "WRNSNPMF", Version: formatVersion} }
func headerFormat() block.Format   { return block.Format{Magic: "WRNSNAPS", Version: formatVersion} }

// Snapshot describes a committed snapshot. Its Number is 0 if there is none.
type Snapshot struct {
	Number, Index uint64
	Description   []byte
	Path          string
	// StateBytes is how much was written to it, and Checksums has one for each piece of that.
	StateBytes int64
	Checksums  []uint32

	checksum uint32 // Of the whole file.
}

// ID is the Number as Raft wants it.
func (s Snapshot) ID() string { return strconv.FormatUint(s.Number, 10) }

func (s Snapshot) fileBytes() int64 { return s.stateAt() + s.StateBytes }

func (s Snapshot) stateAt() int64 { return block.Bytes + int64(len(s.Description)) }

// Store is an open snapshot directory.
type Store struct {
	dir block.Directory

	mu      lock.Mutex
	current Snapshot
	issued  uint64
	// partial is what the last Copy has left. Its Number is 0 if only its Index is known.
	partial Snapshot
}

// Open opens the store in dir, or makes one, and checks the whole snapshot.
func Open(fsys disk.FS, dir string) (*Store, error) {
	s := &Store{dir: block.Directory{FS: fsys, Dir: dir, Suffix: ".snap", Manifest: manifestFormat()}}
	current := &s.current
	var fileBytes, checksum uint64
	numbers, err := s.dir.Load(&current.Number, &fileBytes, &checksum)
	if err != nil {
		return nil, err
	}
	if current.Number != 0 {
		if err := s.loadCurrent(fileBytes, checksum); err != nil {
			return nil, err
		}
		// The last process may have died between writing the manifest and syncing it.
		if _, err := s.dir.Commit(current.Number, fileBytes, checksum); err != nil {
			return nil, err
		}
	}
	for _, number := range numbers {
		s.issued = max(s.issued, number)
		if number != current.Number {
			s.dir.Discard(number)
		}
	}
	if err := s.findPartial(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) loadCurrent(fileBytes, checksum uint64) error {
	current := &s.current
	current.Path = s.dir.Path(current.Number)
	file, err := s.dir.Open(current.Number)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // Nothing was written.
	var number, described uint64
	if err := headerFormat().Read(file, current.Path, 0, &number, &current.Index, &described); err != nil {
		return err
	}
	size, err := file.Size()
	if err != nil {
		return err
	}
	if uint64(size) != fileBytes {
		return disk.Corrupt(current.Path, "it has %d bytes instead of %d", size, fileBytes)
	}
	if number != current.Number || described > fileBytes-block.Bytes {
		return disk.Corrupt(current.Path, "its header belongs to another snapshot")
	}
	current.Description = make([]byte, described)
	if err := current.readAt(file, current.Description, block.Bytes); err != nil {
		return err
	}
	current.begin()
	for buffer := make([]byte, bufferBytes); current.fileBytes() < size; current.extend(buffer) {
		buffer = buffer[:min(bufferBytes, size-current.fileBytes())]
		if err := current.readAt(file, buffer, current.fileBytes()); err != nil {
			return err
		}
	}
	if uint64(current.checksum) != checksum {
		return disk.Corrupt(current.Path, "it fails its checksum")
	}
	return nil
}

func (s *Store) issue() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.issued++
	return s.issued
}

// Current returns the newest committed snapshot.
func (s *Store) Current() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Read opens the current snapshot. The reader is nil if there is none.
func (s *Store) Read() (*Reader, error) {
	current, file, err := s.openCurrent()
	if file == nil {
		return nil, err
	}
	return newReader(current, file)
}

func (s *Store) openCurrent() (Snapshot, disk.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current.Number == 0 {
		return Snapshot{}, nil, nil
	}
	file, err := s.dir.Open(s.current.Number)
	return s.current, file, err
}

// install makes a durable file the current snapshot, and discards the loser.
func (s *Store) install(next Snapshot) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next.Index < s.current.Index {
		// The log may already have been cut up to the newer one.
		s.dir.Discard(next.Number)
		return fmt.Errorf("a snapshot at entry %d cannot replace %s, at entry %d", next.Index, s.current.Path, s.current.Index)
	}
	if certain, err := s.dir.Commit(next.Number, uint64(next.fileBytes()), uint64(next.checksum)); err != nil {
		if certain {
			s.dir.Discard(next.Number)
		}
		return err
	}
	if s.current.Number != 0 {
		s.dir.Discard(s.current.Number)
	}
	s.current = next
	if s.partial.Index != 0 && s.partial.Index <= next.Index {
		s.dropPartial()
	}
	return nil
}
