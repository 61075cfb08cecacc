package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Messages and credentials are for the broker's user alone.
const (
	fileMode = 0o600
	dirMode  = 0o700
)

// OS is the operating system's file system.
type OS struct{}

// Open implements FS.
func (OS) Open(path string) (File, error) { return wrapFile(openFile(path, 0)) }

// Create implements FS.
func (OS) Create(path string) (File, error) {
	return wrapFile(openFile(path, os.O_CREATE|os.O_TRUNC))
}

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Link implements FS.
func (OS) Link(from, to string) error { return os.Link(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// List implements FS.
func (OS) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(found))
	for _, entry := range found {
		info, err := entry.Info()
		if IsMissing(err) {
			continue // Removed since the listing.
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, Entry{Name: entry.Name(), Size: info.Size(), IsDir: entry.IsDir()})
	}
	return entries, nil
}

// Mkdir implements FS.
func (o OS) Mkdir(dir string) error {
	dir = filepath.Clean(dir)
	if info, err := os.Stat(dir); err == nil {
		if !info.IsDir() {
			return &fs.PathError{Op: "mkdir", Path: dir, Err: errors.New("not a directory")}
		}
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := o.Mkdir(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return o.SyncDir(parent)
}

// SyncDir implements FS.
func (OS) SyncDir(dir string) error { return syncDir(dir) }

// Lock implements FS.
func (OS) Lock(dir string) (io.Closer, error) {
	f, err := openFile(filepath.Join(dir, LockName), os.O_CREATE)
	if err != nil {
		return nil, err
	}
	return hold(f)
}

// hold locks a file, or closes it.
func hold(f *os.File) (io.Closer, error) {
	if err := lockFile(f); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock %s: %w", f.Name(), err), f.Close())
	}
	return f, nil
}

// FreeSpace implements FS.
func (OS) FreeSpace(dir string) (uint64, error) {
	free, err := freeSpace(dir)
	return free, pathError("statfs", dir, err)
}

// Identify implements FS.
func (OS) Identify(path string) (FileID, error) {
	id, err := identify(path)
	return id, pathError("stat", path, err)
}

// Guard implements FS.
func (OS) Guard(work func() error) error { return work() }

type osFile struct{ *os.File }

func wrapFile(f *os.File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// extend is Preallocate where the file system cannot reserve space.
func (f osFile) extend(size int64) error {
	if now, err := f.Size(); err != nil || now >= size {
		return err
	}
	return f.Truncate(size)
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
