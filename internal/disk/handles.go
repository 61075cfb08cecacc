package disk

import (
	"container/list"
	"io/fs"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/lock"
)

// LimitHandles returns a file system that holds about limit descriptors, however many of its files
// are open. It closes those that were used longest ago, and opens them again when they are next
// used. Files that are in use, or that have lost their names, keep theirs.
func LimitHandles(fsys FS, limit int) FS {
	return &handles{FS: fsys, limit: limit, byPath: map[string][]*handle{}, changing: map[string]int{}}
}

type handles struct {
	FS
	limit int

	mu       sync.Mutex // Never held across I/O.
	byPath   map[string][]*handle
	changing map[string]int // Paths that are being renamed, replaced or removed.
	open     list.List      // Of each *handle that has a file, the longest unused first.
}

// handle is a file that may have no descriptor at the moment.
type handle struct {
	set     *handles
	opening lock.Mutex

	// The set's lock guards these.
	path   string
	file   File
	place  *list.Element
	users  int
	pinned bool // Its path may lead to another file or to none, so it could not be opened again.
	closed bool
}

func (s *handles) Open(path string) (File, error)   { return s.add(path, s.FS.Open) }
func (s *handles) Create(path string) (File, error) { return s.add(path, s.FS.Create) }

func (s *handles) add(path string, open func(string) (File, error)) (File, error) {
	h := &handle{set: s, path: path}
	h.opening.Lock()
	defer h.opening.Unlock()
	s.mu.Lock()
	s.byPath[path], h.pinned = append(s.byPath[path], h), s.changing[path] > 0
	s.mu.Unlock()
	if err := h.attach(open, path); err != nil {
		_ = h.Close() // It has no file.
		return nil, err
	}
	return h, nil
}

// attach makes room for a descriptor, and opens the file. The caller holds h.opening.
func (h *handle) attach(open func(string) (File, error), path string) error {
	s := h.set
	for idle := s.takeIdle(); idle != nil; idle = s.takeIdle() {
		_ = idle.Close() // A lost write is reported by the fsync that needs it.
	}
	file, err := open(path)
	if err != nil {
		return err
	}
	s.mu.Lock()
	closed := h.closed
	if !closed {
		h.file, h.place = file, s.open.PushBack(h)
	}
	s.mu.Unlock()
	if closed {
		return file.Close()
	}
	return nil
}

// takeIdle returns a file to close, if the limit has been reached and one can be spared.
func (s *handles) takeIdle() File {
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := s.open.Front(); e != nil && s.open.Len() >= s.limit; e = e.Next() {
		if h := e.Value.(*handle); h.users == 0 && !h.pinned {
			return h.detach()
		}
	}
	return nil
}

// detach is called with the set's lock held.
func (h *handle) detach() (file File) {
	if file, h.file = h.file, nil; file != nil {
		h.set.open.Remove(h.place)
	}
	return file
}

// forget is called with the set's lock held.
func (h *handle) forget() {
	s := h.set
	if s.byPath[h.path] = slices.DeleteFunc(s.byPath[h.path], func(other *handle) bool { return other == h }); len(s.byPath[h.path]) == 0 {
		delete(s.byPath, h.path)
	}
}

// borrow returns the open file, which stays so until giveBack. That must follow an error too.
func (h *handle) borrow() (File, error) {
	s := h.set
	s.mu.Lock()
	h.users++
	file := h.file
	if file != nil {
		s.open.MoveToBack(h.place)
	}
	s.mu.Unlock()
	if file != nil {
		return file, nil
	}
	h.opening.Lock()
	defer h.opening.Unlock()
	for {
		s.mu.Lock()
		file, path, closed := h.file, h.path, h.closed
		s.mu.Unlock()
		if closed {
			return nil, &fs.PathError{Op: "use", Path: path, Err: fs.ErrClosed}
		} else if file != nil {
			return file, nil
		} else if err := h.attach(s.FS.Open, path); err != nil {
			return nil, err
		}
	}
}

func (h *handle) giveBack() {
	h.set.mu.Lock()
	defer h.set.mu.Unlock()
	h.users--
}

func (h *handle) use(work func(File) error) error {
	defer h.giveBack()
	file, err := h.borrow()
	if err != nil {
		return err
	}
	return work(file)
}

// pin opens the files at a path for good, and any that are opened there until done is called.
func (s *handles) pin(path string) (done func()) {
	s.mu.Lock()
	s.changing[path]++
	found := slices.Clone(s.byPath[path])
	for _, h := range found {
		h.pinned = true
	}
	s.mu.Unlock()
	for _, h := range found {
		_ = h.use(func(File) error { return nil }) // Its next use meets the error again.
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.changing[path]--; s.changing[path] == 0 {
			delete(s.changing, path)
		}
	}
}

func (s *handles) Remove(path string) error {
	defer s.pin(path)()
	return s.FS.Remove(path)
}

func (s *handles) Rename(from, to string) error {
	defer s.pin(from)()
	defer s.pin(to)()
	return s.FS.Rename(from, to)
}

func (h *handle) Close() error {
	h.set.mu.Lock()
	file := h.detach()
	h.closed = true
	h.forget()
	h.set.mu.Unlock()
	if file == nil {
		return nil
	}
	return file.Close()
}

func (h *handle) ReadAt(into []byte, offset int64) (n int, err error) {
	err = h.use(func(f File) error { n, err = f.ReadAt(into, offset); return err })
	return n, err
}

func (h *handle) WriteAt(data []byte, offset int64) (n int, err error) {
	err = h.use(func(f File) error { n, err = f.WriteAt(data, offset); return err })
	return n, err
}

func (h *handle) Size() (size int64, err error) {
	err = h.use(func(f File) error { size, err = f.Size(); return err })
	return size, err
}

func (h *handle) WriteParts(parts [][]byte, offset int64) error {
	return h.use(func(f File) error { return f.WriteParts(parts, offset) })
}

func (h *handle) StartWriteBack() {
	_ = h.use(func(f File) error { f.StartWriteBack(); return nil }) // It is only a hint.
}

func (h *handle) Sync() error { return h.use(File.Sync) }

func (h *handle) Truncate(size int64) error {
	return h.use(func(f File) error { return f.Truncate(size) })
}

func (h *handle) Preallocate(size int64) error {
	return h.use(func(f File) error { return f.Preallocate(size) })
}
