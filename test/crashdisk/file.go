package crashdisk

import (
	"io/fs"
	"slices"
	"syscall"

	"github.com/warrenmq/warren/internal/disk"
)

type file struct {
	disk  *Disk
	path  string
	os    disk.File
	inode *inode
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.disk.call(OpRead, f.path, func() (err error) {
		n, err = f.os.ReadAt(p, offset)
		return err
	})
	return n, err
}

func (f *file) Size() (size int64, err error) {
	err = f.disk.call(OpRead, f.path, func() (err error) {
		size, err = f.os.Size()
		return err
	})
	return size, err
}

// WriteAt writes as much as fits, as a real disk that fills up does.
func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.disk.call(OpWrite, f.path, func() error {
		size, err := f.os.Size()
		if err != nil {
			return err
		}
		end := offset + int64(len(p))
		if f.disk.free >= 0 {
			end = min(end, size+f.disk.free)
		}
		if end > offset {
			if err := f.remember(offset, end, size, max(size, end)); err != nil {
				return err
			}
			if n, err = f.os.WriteAt(p[:end-offset], offset); err != nil {
				return err
			}
		}
		if n < len(p) {
			return f.full(OpWrite)
		}
		return nil
	})
	return n, err
}

func (f *file) WriteParts(parts [][]byte, offset int64) error {
	return disk.FinishParts(f, parts, offset, 0)
}

func (*file) StartWriteBack() {}

func (f *file) Truncate(size int64) error {
	return f.disk.call(OpTruncate, f.path, func() error { return f.resize(size) })
}

func (f *file) Preallocate(size int64) error {
	return f.disk.call(OpPreallocate, f.path, func() error {
		if now, err := f.os.Size(); err != nil || now >= size {
			return err
		}
		return f.resize(size)
	})
}

// Sync covers only what was written before it was called, however long it is held up.
func (f *file) Sync() error {
	f.disk.mu.Lock()
	covered := f.inode.synced + len(f.inode.changes)
	f.disk.mu.Unlock()
	return f.disk.call(OpSync, f.path, func() error {
		if n := covered - f.inode.synced; n > 0 {
			f.inode.changes, f.inode.synced = slices.Delete(f.inode.changes, 0, n), covered
		}
		_, err := f.os.Size() // Fails on a closed file, as a real sync would.
		return err
	})
}

func (f *file) Close() error { return f.os.Close() }

func (f *file) resize(to int64) error {
	size, err := f.os.Size()
	if err != nil || size == to {
		return err
	}
	if f.disk.free >= 0 && to-size > f.disk.free {
		return f.full(OpTruncate)
	}
	if err := f.remember(min(to, size), size, size, to); err != nil {
		return err
	}
	return f.os.Truncate(to)
}

// remember notes what the bytes from start to end hold before they change, and
// accounts for the file's new size.
func (f *file) remember(start, end, size, newSize int64) error {
	change := dataChange{start: start, end: end, size: size}
	if start < size {
		change.before = make([]byte, min(end, size)-start)
		if _, err := f.os.ReadAt(change.before, start); err != nil {
			return err
		}
	}
	f.inode.changes = append(f.inode.changes, change)
	if f.disk.free >= 0 {
		f.disk.free -= newSize - size
	}
	return nil
}

func (f *file) full(op Op) error {
	return &fs.PathError{Op: string(op), Path: f.path, Err: syscall.ENOSPC}
}
