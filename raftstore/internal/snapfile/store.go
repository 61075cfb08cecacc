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
// file's size, and the CRC-32C of the whole file.
//
// A Store is safe for concurrent use; each Writer belongs to one goroutine.
package snapfile

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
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

	fileBytes, checksum uint64
}

// ID is the Number as Raft wants it.
func (s Snapshot) ID() string { return strconv.FormatUint(s.Number, 10) }

// StateBytes returns how much was written to the snapshot.
func (s Snapshot) StateBytes() int64 { return int64(s.fileBytes) - s.stateAt() }

func (s Snapshot) stateAt() int64 { return block.Bytes + int64(len(s.Description)) }

// Store is an open snapshot directory.
type Store struct {
	dir block.Directory

	mu      lock.Mutex
	current Snapshot
	issued  uint64
}

// Open opens the store in dir, or makes one, and checks the whole snapshot.
func Open(fsys disk.FS, dir string) (*Store, error) {
	s := &Store{dir: block.Directory{FS: fsys, Dir: dir, Suffix: ".snap", Manifest: manifestFormat()}}
	current := &s.current
	numbers, err := s.dir.Load(&current.Number, &current.fileBytes, &current.checksum)
	if err != nil {
		return nil, err
	}
	if current.Number != 0 {
		if err := s.loadCurrent(); err != nil {
			return nil, err
		}
		// The last process may have died between writing the manifest and syncing it.
		if _, err := s.dir.Commit(current.Number, current.fileBytes, current.checksum); err != nil {
			return nil, err
		}
	}
	for _, number := range numbers {
		s.issued = max(s.issued, number)
		if number != current.Number {
			s.dir.Discard(number)
		}
	}
	return s, nil
}

func (s *Store) loadCurrent() error {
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
	if err := current.verify(file); err != nil {
		return err
	}
	if number != current.Number || described > current.fileBytes-block.Bytes {
		return disk.Corrupt(current.Path, "its header belongs to another snapshot")
	}
	current.Description = make([]byte, described)
	_, err = io.ReadFull(io.NewSectionReader(file, block.Bytes, int64(described)), current.Description)
	return err
}

func (s Snapshot) verify(file disk.File) error {
	size, err := file.Size()
	if err != nil {
		return err
	}
	if uint64(size) != s.fileBytes {
		return disk.Corrupt(s.Path, "it has %d bytes instead of %d", size, s.fileBytes)
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, size)); err != nil {
		return err
	}
	if uint64(sum.Sum32()) != s.checksum {
		return disk.Corrupt(s.Path, "it fails its checksum")
	}
	return nil
}

// Current returns the newest committed snapshot.
func (s *Store) Current() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Read checks the current snapshot and opens its state, which stays readable
// when a newer one replaces it. The reader is nil if there is no snapshot.
func (s *Store) Read() (Snapshot, io.ReadCloser, error) {
	current, file, err := s.openCurrent()
	if file == nil {
		return Snapshot{}, nil, err
	}
	if err := current.verify(file); err != nil {
		return Snapshot{}, nil, errors.Join(err, file.Close())
	}
	state := io.NewSectionReader(file, current.stateAt(), current.StateBytes())
	return current, struct {
		io.Reader
		io.Closer
	}{bufio.NewReaderSize(state, bufferBytes), file}, nil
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
	if certain, err := s.dir.Commit(next.Number, next.fileBytes, next.checksum); err != nil {
		if certain {
			s.dir.Discard(next.Number)
		}
		return err
	}
	if s.current.Number != 0 {
		s.dir.Discard(s.current.Number)
	}
	s.current = next
	return nil
}
