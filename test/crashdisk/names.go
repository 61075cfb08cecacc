package crashdisk

import (
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/warrenmq/warren/internal/disk"
)

// Open implements disk.FS.
func (d *Disk) Open(path string) (opened disk.File, err error) {
	path = filepath.Clean(path)
	err = d.call(OpOpen, path, func() error {
		f, err := d.os.Open(path)
		if err == nil {
			opened = &file{disk: d, path: path, os: f, inode: d.inodeAt(path)}
		}
		return err
	})
	return opened, err
}

// Create implements disk.FS.
func (d *Disk) Create(path string) (created disk.File, err error) {
	path = filepath.Clean(path)
	err = d.call(OpCreate, path, func() error {
		f, err := d.os.Open(path)
		if disk.IsMissing(err) {
			if f, err = d.os.Create(path); err == nil {
				delete(d.files, path)
				d.noteName(nameChange{path: path})
			}
		}
		if err != nil {
			return err
		}
		handle := &file{disk: d, path: path, os: f, inode: d.inodeAt(path)}
		if err := handle.resize(0); err != nil {
			_ = f.Close() // The first failure is the one to report.
			return err
		}
		created = handle
		return nil
	})
	return created, err
}

// Rename implements disk.FS.
func (d *Disk) Rename(from, to string) error {
	from, to = filepath.Clean(from), filepath.Clean(to)
	return d.call(OpRename, from, func() error {
		return d.displace(nameChange{path: to, from: from}, func() error { return d.os.Rename(from, to) })
	})
}

// Link implements disk.FS.
func (d *Disk) Link(from, to string) error {
	from, to = filepath.Clean(from), filepath.Clean(to)
	return d.call(OpLink, to, func() error {
		err := d.os.Link(from, to)
		if err == nil {
			node := d.inodeAt(from)
			node.linked, d.files[to] = true, node
			d.noteName(nameChange{path: to})
		}
		return err
	})
}

// Remove implements disk.FS. The removal of a directory is durable at once.
func (d *Disk) Remove(path string) error {
	path = filepath.Clean(path)
	return d.call(OpRemove, path, func() error {
		remove := func() error { return d.os.Remove(path) }
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			return d.displace(nameChange{path: path, removed: true}, remove)
		}
		err := remove()
		if err == nil {
			d.settleNames(path, len(d.dirs[path]))
		}
		return err
	})
}

// displace makes a change that ends the file at change.path, if there is one,
// and keeps that file's contents for an undo.
func (d *Disk) displace(change nameChange, apply func() error) error {
	var err error
	if change.victim, change.freed, err = d.beforeUnlink(change.path); err != nil {
		return err
	}
	if err := apply(); err != nil {
		return err
	}
	if d.free >= 0 {
		d.free += int64(change.freed)
	}
	d.move(change.from, change.path)
	d.noteName(change)
	return nil
}

// List implements disk.FS.
func (d *Disk) List(dir string) (entries []disk.Entry, err error) {
	err = d.call(OpList, dir, func() (err error) {
		entries, err = d.os.List(dir)
		return err
	})
	return entries, err
}

// Mkdir implements disk.FS.
func (d *Disk) Mkdir(dir string) error {
	return d.call(OpMkdir, dir, func() error { return os.MkdirAll(dir, 0o700) })
}

// SyncDir implements disk.FS.
func (d *Disk) SyncDir(dir string) error {
	dir = filepath.Clean(dir)
	return d.call(OpSyncDir, dir, func() error {
		d.settleNames(dir, len(d.dirs[dir]))
		_, err := os.Stat(dir)
		return err
	})
}

// Lock implements disk.FS.
func (d *Disk) Lock(dir string) (held io.Closer, err error) {
	err = d.call(OpLock, dir, func() error {
		lock, err := d.os.Lock(dir)
		if err == nil {
			held = closeOnce(lock)
			d.locks = append(d.locks, held)
		}
		return err
	})
	return held, err
}

// FreeSpace implements disk.FS.
func (d *Disk) FreeSpace(dir string) (free uint64, err error) {
	err = d.call(OpFreeSpace, dir, func() (err error) {
		if d.free >= 0 {
			free = uint64(d.free)
			return nil
		}
		free, err = d.os.FreeSpace(dir)
		return err
	})
	return free, err
}

// Identify implements disk.FS. Inject sees it as OpList.
func (d *Disk) Identify(path string) (id disk.FileID, err error) {
	err = d.call(OpList, path, func() (err error) {
		id, err = d.os.Identify(path)
		return err
	})
	return id, err
}

type closer func() error

func (c closer) Close() error { return c() }

func closeOnce(c io.Closer) io.Closer { return closer(sync.OnceValue(c.Close)) }
