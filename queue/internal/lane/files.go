package lane

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"syscall"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/lock"
)

const (
	dataSuffix = ".lane"
	// maxOpenFiles bounds a store's idle file handles.
	maxOpenFiles = 128
	// worthRewriting is the least waste for which a file's records are moved.
	worthRewriting = 64 << 10
)

// file is a run of blocks that only ever grows. The mutex of its fileSet guards
// every field but id and path.
type file struct {
	id   uint64
	path string

	size, synced int64
	missing      int64 // The bytes at its end that a start did not find.
	refs         int   // Extents, manifests, readers and writers. At 0 it is removed.
	offers       int   // Those of refs that a checkpoint cannot end.
	extents      int   // Those of the lanes as they are now.
	live         int64 // An estimate of the bytes that those extents still need.
	liveBefore   int64 // live at the last checkpoint.
	sealed       bool  // Takes no more blocks.
	abandoned    bool  // The lanes used it once, and no longer do.

	// segment is the log segment that its pointer blocks point into, if any. It is held and removed
	// with this file, and only its path, size and handle count.
	segment *file

	handle disk.File
	users  int // Calls in progress on handle.
}

func (f *file) sparse() bool { return f.extents > 0 && f.tooLargeFor(f.live) }

// tooLargeFor allows less waste in a file with a segment. That holds the messages of many queues,
// and a stream among them may keep it long after the others have gone.
func (f *file) tooLargeFor(live int64) bool {
	least := f.size / 2
	if f.segment != nil {
		least = f.bytes() / 3 * 2
	}
	return live < least && f.bytes()-live >= worthRewriting
}

// fileSet is a store's data files. It is safe for concurrent use.
type fileSet struct {
	fs  disk.FS
	dir string

	suspects suspects

	mu     lock.Mutex
	byID   map[uint64]*file
	open   map[*file]struct{}
	nextID uint64
	// Files with an id under keepBelow are postponed instead of removed.
	keepBelow uint64
	postponed []*file
	closed    bool
	failed    error // A failed fsync, after which nothing unsynced can be trusted.
}

func (s *fileSet) path(id uint64) string {
	return filepath.Join(s.dir, fmt.Sprintf("%012d%s", id, dataSuffix))
}

// register adds a file with one reference. The caller holds mu.
func (s *fileSet) register(id uint64) *file {
	f := &file{id: id, path: s.path(id), refs: 1}
	s.byID[id] = f
	s.nextID = max(s.nextID, id+1)
	return f
}

// create makes an empty file, held for the caller.
func (s *fileSet) create() (*file, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	handle, err := s.fs.Create(s.path(s.nextID))
	if err != nil {
		return nil, err
	}
	f := s.register(s.nextID)
	s.keepOpen(f, handle)
	return f, nil
}

func (s *fileSet) keepOpen(f *file, handle disk.File) {
	for other := range s.open {
		if len(s.open) < maxOpenFiles {
			break
		}
		if other.users == 0 {
			s.closeHandle(other)
		}
	}
	f.handle, s.open[f] = handle, struct{}{}
}

func (s *fileSet) closeHandle(f *file) {
	if f.handle != nil {
		_ = f.handle.Close() // A lost write is reported by the fsync that needs it.
		f.handle = nil
		delete(s.open, f)
	}
}

// use calls work with the open file, which the caller holds.
func (s *fileSet) use(f *file, work func(disk.File) error) error {
	handle, err := s.borrow(f)
	if err != nil {
		return err
	}
	err = work(handle)
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.users--; f.users == 0 && s.closed {
		s.closeHandle(f)
	}
	return err
}

func (s *fileSet) borrow(f *file) (disk.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	if f.handle == nil {
		handle, err := s.fs.Open(f.path)
		if disk.IsMissing(err) {
			return nil, disk.Corrupt(f.path, "the file is missing")
		} else if err != nil {
			return nil, err
		}
		s.keepOpen(f, handle)
	}
	f.users++
	return f.handle, nil
}

func (s *fileSet) readAt(f *file, into []byte, offset int64) error {
	err := s.use(f, func(handle disk.File) error {
		n, err := handle.ReadAt(into, offset)
		if n == len(into) {
			return nil
		} else if errors.Is(err, io.EOF) {
			return disk.Corrupt(f.path, "it ends before byte %d", offset+int64(len(into)))
		}
		return err
	})
	if err != nil && errors.Is(err, syscall.EIO) {
		return fmt.Errorf("%w: %w", disk.Corrupt(f.path, "byte %d and on cannot be read", offset), err)
	}
	return err
}

func (s *fileSet) writeAt(f *file, data []byte, offset int64) error {
	return s.use(f, func(handle disk.File) error {
		if _, err := handle.WriteAt(data, offset); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		f.size = offset + int64(len(data))
		return nil
	})
}

// sync makes the files and their names durable. Calls do not overlap.
func (s *fileSet) sync(files []*file) error {
	wrote := false
	for _, f := range files {
		s.mu.Lock()
		size, synced := f.size, f.synced
		s.mu.Unlock()
		if size == synced {
			continue
		}
		wrote = true
		err := s.use(f, func(handle disk.File) error {
			err := handle.Sync()
			s.mu.Lock()
			defer s.mu.Unlock()
			if err != nil {
				s.failed = err
			} else {
				f.synced = size
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if wrote {
		if err := s.fs.SyncDir(s.dir); err != nil {
			s.mu.Lock()
			s.failed = err
			s.mu.Unlock()
		}
	}
	return s.err()
}

func (s *fileSet) err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

// resume holds f and returns its size, if more can be written to it.
func (s *fileSet) resume(f *file) (size int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f == nil || f.refs == 0 || f.sealed {
		return 0, false
	}
	f.refs++
	return f.size, true
}

// hold adds a reference to files that something else already holds.
func (s *fileSet) hold(files ...*file) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range files {
		f.refs++
	}
}

// drop undoes hold, and removes the files that nothing needs any more.
func (s *fileSet) drop(files ...*file) {
	for _, f := range files {
		s.mu.Lock()
		if f.refs == 1 && f.id < s.keepBelow {
			s.postponed = append(s.postponed, f) // The list takes over the last reference.
		} else {
			f.refs--
		}
		unneeded := f.refs == 0 && !s.closed
		if unneeded {
			s.closeHandle(f)
			delete(s.byID, f.id)
			if f.segment != nil {
				s.closeHandle(f.segment)
			}
		}
		s.mu.Unlock()
		if unneeded {
			_ = s.fs.Remove(f.path) // The next start removes what no manifest names.
			if f.segment != nil {
				_ = s.fs.Remove(f.segment.path)
			}
		}
	}
}

// replace accounts for a change to a lane's extent. Either may be the zero one.
func (s *fileSet) replace(old, now extent) {
	s.mu.Lock()
	if f := now.file; f != nil {
		f.refs++
		f.extents++
		f.live += now.liveBytes()
	}
	if f := old.file; f != nil {
		f.extents--
		f.live -= old.liveBytes()
		f.abandoned = f.extents == 0
	}
	s.mu.Unlock()
	if old.file != nil {
		s.drop(old.file)
	}
}

func (s *fileSet) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for f := range s.open {
		if f.users == 0 {
			s.closeHandle(f)
		}
	}
}
