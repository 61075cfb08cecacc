package snapfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	// partialName is the file of an unfinished Copy, in the format of any snapshot file. It needs
	// no record of its progress, because the sender's checksums show how much of it is right.
	partialName = "partial"
	// syncPieces is how much copying a loss of power can undo.
	syncPieces = 64
)

// Copy is another replica's snapshot on its way into a Store, which has one at a time.
type Copy struct {
	store      *Store
	file       disk.File
	want, have Snapshot
}

func (s *Store) partialPath() string { return filepath.Join(s.dir.Dir, partialName) }

// findPartial notes the copy that an earlier process has left, unless it is of no more use.
func (s *Store) findPartial() error {
	file, err := s.dir.FS.Open(s.partialPath())
	if disk.IsMissing(err) {
		return nil
	} else if err != nil {
		return err
	}
	var number, index uint64
	if headerFormat().Read(file, s.partialPath(), 0, &number, &index) == nil && index > s.current.Index {
		s.partial.Index = index
		return file.Close()
	}
	defer s.dropPartial()
	return file.Close()
}

// dropPartial needs s.mu. A file that stays is dropped at the next start.
func (s *Store) dropPartial() {
	s.partial = Snapshot{}
	_ = s.dir.FS.Remove(s.partialPath())
}

// Copy begins to copy the snapshot with want's Index, Description, StateBytes and Checksums, or
// goes on where an earlier attempt ended, in this process or another.
func (s *Store) Copy(want Snapshot) (*Copy, error) {
	if want.StateBytes < 0 || (want.StateBytes+PieceBytes-1)/PieceBytes != int64(len(want.Checksums)) {
		return nil, fmt.Errorf("a snapshot of %d bytes cannot have %d pieces", want.StateBytes, len(want.Checksums))
	}
	want.Path = s.partialPath()
	s.mu.Lock()
	c := &Copy{store: s, want: want, have: s.partial}
	s.partial = Snapshot{Index: want.Index}
	s.mu.Unlock()
	var err error
	if c.have.Index == want.Index {
		c.file, err = s.dir.FS.Open(want.Path)
	}
	if c.have.Index != want.Index || disk.IsMissing(err) {
		c.have = Snapshot{}
		c.file, err = s.dir.FS.Create(want.Path)
	}
	if err != nil {
		return nil, err
	}
	if done := c.Next(); c.have.Number == 0 || done > len(want.Checksums) ||
		!slices.Equal(c.have.Checksums, want.Checksums[:done]) || !slices.Equal(c.have.Description, want.Description) {
		if err := c.keepSoundPieces(); err != nil {
			return nil, errors.Join(err, c.file.Close())
		}
	}
	return c, nil
}

// keepSoundPieces cuts the file off at the first piece that is not the wanted one. The file gets
// a new number, since a checkpoint may have taken the one that an earlier process gave it.
func (c *Copy) keepSoundPieces() error {
	c.have = c.want
	c.have.Number = c.store.issue()
	c.have.begin()
	for piece := []byte(nil); c.MissingBytes() > 0; c.have.extend(piece) {
		var err error
		if piece, err = c.want.readPiece(c.file, c.Next(), piece); err != nil {
			break // Whatever cannot be read is copied again.
		}
	}
	if _, err := c.file.WriteAt(c.have.head(), 0); err != nil {
		return err
	}
	if err := c.file.Truncate(c.have.fileBytes()); err != nil {
		return err
	}
	return c.store.dir.FS.SyncDir(c.store.dir.Dir)
}

// Next returns the number of the first piece that is missing.
func (c *Copy) Next() int { return len(c.have.Checksums) }

// MissingBytes returns how much has yet to be added.
func (c *Copy) MissingBytes() int64 { return c.want.StateBytes - c.have.StateBytes }

// Add checks the next piece and writes it.
func (c *Copy) Add(piece []byte) error {
	if !c.want.isPiece(c.Next(), piece) {
		return fmt.Errorf("piece %d of the snapshot at entry %d has arrived with a wrong checksum", c.Next(), c.want.Index)
	}
	if _, err := c.file.WriteAt(piece, c.have.fileBytes()); err != nil {
		return err
	}
	c.have.extend(piece)
	if c.Next()%syncPieces == 0 {
		return c.Sync()
	}
	c.file.StartWriteBack()
	return nil
}

// Sync makes the pieces durable. After a failure nothing is known of them, so they are dropped.
func (c *Copy) Sync() error {
	err := c.file.Sync()
	if err != nil {
		c.Discard()
	}
	return err
}

// Read opens the state of a complete copy.
func (c *Copy) Read() (*Reader, error) {
	file, err := c.store.dir.FS.Open(c.have.Path)
	if err != nil {
		return nil, err
	}
	return newReader(c.have, file)
}

// Commit makes a complete copy the current snapshot, as a Writer's Close does.
func (c *Copy) Commit() error {
	if missing := c.MissingBytes(); missing > 0 {
		return fmt.Errorf("%s lacks %d bytes", c.want.Path, missing)
	}
	if err := c.Sync(); err != nil {
		return err
	}
	s, next := c.store, c.have
	next.Path = s.dir.Path(next.Number)
	if err := s.dir.FS.Rename(c.have.Path, next.Path); err != nil {
		return err
	}
	c.Discard()
	if err := s.dir.FS.SyncDir(s.dir.Dir); err != nil {
		s.dir.Discard(next.Number)
		return err
	}
	return s.install(next)
}

// Discard makes the next attempt start from nothing. Only Close may follow it.
func (c *Copy) Discard() {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.store.dropPartial()
}

// Close ends the attempt, and leaves its pieces for the next.
func (c *Copy) Close() {
	_ = c.file.Close() // Sync has the last word.
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.partial.Index == c.want.Index {
		s.partial = c.have
	}
}
