// Package boltstore keeps Raft's terms and votes, and the logs of small groups,
// in raft-boltdb files.
//
// Invariant: nothing is returned that fails its checksum, and a damaged file is
// an error that names it, never a panic. bbolt offers neither by itself.
package boltstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/warrenmq/warren/internal/boltcheck"
	"github.com/warrenmq/warren/internal/disk"
)

const lockTimeout = 100 * time.Millisecond

// file is one bbolt database.
type file struct {
	fs    disk.FS
	path  string
	store *raftboltdb.BoltStore
}

// openFile opens the database at path. A missing one is first made and filled
// under another name, so that a crash cannot leave half of one. Without fill, the
// database must exist, and is only read.
func openFile(fsys disk.FS, path string, fill func(*raftboltdb.BoltStore) error) (*file, error) {
	dir := filepath.Dir(path)
	readOnly := fill == nil
	if !readOnly {
		if err := fsys.Mkdir(dir); err != nil {
			return nil, err
		}
	}
	f := &file{fs: fsys, path: path}
	var handle *os.File
	err := f.write(func() error {
		info, err := os.Stat(path)
		if disk.IsMissing(err) && !readOnly {
			err = create(path, fill)
		} else if err == nil && info.Size() == 0 {
			err = disk.Corrupt(path, "it is empty") // bbolt would start afresh.
		} else if err == nil {
			err = boltcheck.Verify(path)
		}
		if err != nil {
			return err
		}
		f.store, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{
			Timeout:      lockTimeout,
			ReadOnly:     readOnly,
			FreelistType: bbolt.FreelistMapType,
			OpenFile: func(name string, flag int, mode os.FileMode) (*os.File, error) {
				handle, err = os.OpenFile(name, flag, mode)
				return handle, err
			},
		}})
		return f.classify(err)
	})
	if err == nil && !readOnly {
		err = fsys.SyncDir(dir)
	}
	if err != nil {
		if f.store != nil {
			_ = f.close()
		} else if handle != nil {
			_ = handle.Close() // A panic leaves it open.
		}
		return nil, err
	}
	return f, nil
}

func create(path string, fill func(*raftboltdb.BoltStore) error) error {
	temporary := path + ".new"
	if err := os.Remove(temporary); err != nil && !disk.IsMissing(err) {
		return err
	}
	store, err := raftboltdb.New(raftboltdb.Options{Path: temporary, NoSync: true})
	if err != nil {
		return err
	}
	if err := errors.Join(fill(store), store.Sync(), store.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// classify tells damage from the failures of the system.
func (f *file) classify(err error) error {
	var errno interface{ Temporary() bool }
	switch {
	case err == nil, errors.As(err, new(*fs.PathError)):
		return err
	case errors.Is(err, bolterrors.ErrTimeout):
		return disk.ErrLocked
	case errors.As(err, &errno):
		return err
	}
	return disk.Corrupt(f.path, "%v", err)
}

// write runs a transaction that may change the file.
func (f *file) write(work func() error) error {
	err := f.fs.Guard(func() error { return f.read(work) })
	if err != nil && !errors.Is(err, disk.ErrCorrupt) {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return err
}

// read runs work on the mapped file, where bbolt meets damage with a panic or a fault.
func (f *file) read(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = disk.Corrupt(f.path, "%v", cause)
		}
	}()
	return work()
}

func (f *file) close() error { return f.read(f.store.Close) }
