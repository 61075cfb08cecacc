package disk

import (
	"errors"

	"github.com/warrenmq/warren/internal/lock"
)

const (
	ballastBytes = 32 << 20
	// ballastStep is the least that a ballast grows by, and what it gives beyond a
	// write's own size, for the file system's bookkeeping.
	ballastStep = 64 << 10
)

// Ballast is a file system that sets space aside in an empty file while its volume is
// low, and gives it up piece by piece to writes that find the volume full. Deliveries
// and acks are logged, so without it a full disk would stop the consumers that could
// empty it. Its second half is for Preallocate, which is how logs grow.
type Ballast struct {
	FS
	path string

	mu     lock.Mutex
	size   int64
	closed bool
}

// WithBallast keeps the ballast at path, where an earlier run may have left one.
func WithBallast(fsys FS, path string) *Ballast {
	b := &Ballast{FS: fsys, path: path}
	_ = b.change(fsys.Open, nil) // Usually there is none.
	return b
}

// Keep sets aside up to half of the free space, or gives it all back.
func (b *Ballast) Keep(dir string, low bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || !low && b.size == 0 {
		return nil
	}
	if !low {
		b.size = 0
		return b.Remove(b.path)
	}
	free, err := b.FS.FreeSpace(dir)
	wanted := int64(min((free+uint64(b.size))/2, ballastBytes))
	if err != nil || wanted < b.size+ballastStep {
		return err
	}
	open := b.FS.Open
	if b.size == 0 {
		open = b.FS.Create
	}
	return b.change(open, func(f File) error { return f.Preallocate(wanted) })
}

// Close makes Keep do nothing. The file stays, for a start on a full disk.
func (b *Ballast) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
}

// change runs resize, if given, on the file, and notes its size.
func (b *Ballast) change(open func(string) (File, error), resize func(File) error) error {
	f, err := open(b.path)
	if err != nil {
		b.size = 0
		return err
	}
	if resize != nil {
		err = resize(f)
	}
	size, sizeErr := f.Size()
	b.size = size
	return errors.Join(err, sizeErr, f.Close())
}

// rescue reports whether it has made room for a call that failed with err.
func (b *Ballast) rescue(err error, bytes int64, forLog bool) bool {
	if !IsFull(err) {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	bytes += ballastStep
	// A log that is refused a large segment asks for a small one, leaving some for others.
	if forLog && bytes > b.size/4 || !forLog && b.size-bytes < ballastBytes/2 {
		return false
	}
	return b.change(b.FS.Open, func(f File) error { return f.Truncate(b.size - bytes) }) == nil
}

// FreeSpace counts the ballast as free.
func (b *Ballast) FreeSpace(dir string) (uint64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	free, err := b.FS.FreeSpace(dir)
	return free + uint64(b.size), err
}

// Open implements FS.
func (b *Ballast) Open(path string) (File, error) { return b.wrap(b.FS.Open(path)) }

// Create implements FS.
func (b *Ballast) Create(path string) (File, error) {
	f, err := b.FS.Create(path)
	if b.rescue(err, 0, true) {
		f, err = b.FS.Create(path)
	}
	return b.wrap(f, err)
}

func (b *Ballast) wrap(f File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return ballastedFile{f, b}, nil
}

// ballastedFile does not rescue WriteParts, since logs write only where they have preallocated.
type ballastedFile struct {
	File
	ballast *Ballast
}

func (f ballastedFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(p, offset)
	if f.ballast.rescue(err, int64(len(p)), false) {
		return f.File.WriteAt(p, offset)
	}
	return n, err
}

func (f ballastedFile) Preallocate(size int64) error {
	err := f.File.Preallocate(size)
	if f.ballast.rescue(err, size, true) {
		return f.File.Preallocate(size)
	}
	return err
}
