// Package disk is the one way Warren reaches files, so that tests can drop
// unsynced bytes, tear a write or fail any call.
//
// Invariant: a file's bytes and size survive power loss only after File.Sync,
// and its name (a creation, link, rename or removal) only after FS.SyncDir. Until
// then any part of the change may be lost, in any order.
//
// Every method is safe for concurrent use, and every error names its path.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// FS is a file system. A missing path is an error that matches fs.ErrNotExist.
type FS interface {
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// Create makes a file, or empties the one that is there, and opens it.
	Create(path string) (File, error)
	// Rename moves a file within its directory, atomically replacing any other.
	Rename(from, to string) error
	// Link gives a file a second name, in any directory of its volume. Some file systems cannot.
	Link(from, to string) error
	// Remove deletes a file or an empty directory. Open handles stay usable.
	Remove(path string) error
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]Entry, error)
	// Mkdir makes a directory and any missing parents, durably. It is not an
	// error if the directory exists.
	Mkdir(dir string) error
	// SyncDir makes the creations, links, renames and removals in dir durable.
	SyncDir(dir string) error
	// Lock claims a directory until Close or the end of the process. If it is
	// taken, even by this process, the error matches ErrLocked.
	Lock(dir string) (io.Closer, error)
	// FreeSpace returns how many more bytes the volume of dir will take.
	FreeSpace(dir string) (uint64, error)
	// Identify returns what tells a file that is never written from any copy of it.
	Identify(path string) (FileID, error)
	// Guard runs work that reaches the disk by itself, such as a bbolt
	// transaction, so that a test disk can refuse, fail or stall it.
	Guard(work func() error) error
}

// File is an open file. It has no position: every access gives an offset.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// WriteParts writes the parts one after another from offset, in one system call
	// where there is one for it, which saves copying them together. It is for bytes that will
	// be synced: the start of a long write may go to the disk while the rest is being copied.
	WriteParts(parts [][]byte, offset int64) error
	// StartWriteBack hints that the whole file will be synced, so the disk may as well
	// begin. It returns at once, and makes nothing durable.
	StartWriteBack()
	// Sync makes the file's bytes and size durable. After a failure nothing
	// is known about the unsynced bytes, even if a later Sync succeeds.
	Sync() error
	Truncate(size int64) error
	// Preallocate extends the file with zeros to at least size, reserving the
	// space where the file system can.
	Preallocate(size int64) error
	Size() (int64, error)
}

// Entry is a name in a directory.
type Entry struct {
	Name  string
	Size  int64
	IsDir bool
}

// FileID stays the same across a reboot, a remount and a move within the volume. It has no device
// number, which those change. An inode number alone will not do: a copy often gets that of the
// deleted original.
type FileID struct {
	Number uint64 `json:"number"`
	Born   int64  `json:"born"` // In Unix nanoseconds.
}

// LockName is the file that FS.Lock keeps in the directory.
const LockName = "LOCK"

var (
	// ErrLocked means that another broker has the directory.
	ErrLocked = errors.New("in use by another Warren process")
	// ErrCorrupt matches every error from Corrupt.
	ErrCorrupt = errors.New("damaged data")
)

// Corrupt reports a file that does not hold what was durably written to it.
func Corrupt(path, format string, args ...any) error {
	return corruptError(path + " is damaged: " + fmt.Sprintf(format, args...))
}

type corruptError string

func (e corruptError) Error() string        { return string(e) }
func (e corruptError) Is(target error) bool { return target == ErrCorrupt }

// IsFull reports whether err comes from a full volume or an exhausted quota.
func IsFull(err error) bool { return isFull(err) }

// IsMissing reports whether err comes from a path that does not exist.
func IsMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }
