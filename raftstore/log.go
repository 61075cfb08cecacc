package raftstore

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/seglog"
)

// Log is a write-ahead log in checksummed segment files. It is a raft.LogStore,
// and with Append, Sync, Replay and CutThrough it also serves without Raft.
//
// Indexes are consecutive; an empty log takes any as its first. A write that
// fails, as on a full disk, leaves the log as it was and can be tried again. A
// sync that fails stops the log for good, and Err reports it.
type Log struct{ entries *seglog.Log }

var _ raft.LogStore = (*Log)(nil)

// OpenLog opens the log that has dir to itself, or makes one. It cuts off a torn
// tail. Damage to anything that was synced is an error that names the file, and
// then no file is changed.
func OpenLog(fsys disk.FS, dir string) (*Log, error) {
	entries, err := seglog.Open(fsys, dir, seglog.DefaultSizes())
	if err != nil {
		return nil, err
	}
	return &Log{entries: entries}, nil
}

// FirstIndex returns the index of the oldest entry, or 0 if there is none.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.entries.Bounds()
	return first, nil
}

// LastIndex returns the index of the newest entry, or 0 if there is none.
func (l *Log) LastIndex() (uint64, error) {
	_, last := l.entries.Bounds()
	return last, nil
}

// GetLog reads an entry, without its AppendedAt. Its bytes must not be changed.
func (l *Log) GetLog(index uint64, into *raft.Log) error {
	e, err := l.entries.Get(index)
	if errors.Is(err, seglog.ErrNotFound) {
		return raft.ErrLogNotFound
	} else if err != nil {
		return err
	}
	*into = raft.Log{Index: e.Index, Term: e.Term, Type: raft.LogType(e.Kind), Data: e.Data, Extensions: e.Extensions}
	return nil
}

// StoreLog is StoreLogs for one entry.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs appends entries durably. It keeps their bytes to answer GetLog from
// memory, so they must never be changed afterwards.
func (l *Log) StoreLogs(batch []*raft.Log) error {
	entries := make([]seglog.Entry, len(batch))
	for i, e := range batch {
		entries[i] = seglog.Entry{Index: e.Index, Term: e.Term, Kind: uint8(e.Type), Data: e.Data, Extensions: e.Extensions}
	}
	if err := l.entries.Append(entries, true); err != nil {
		return err
	}
	_, err := l.entries.Sync()
	return err
}

// DeleteRange atomically drops a prefix of the log, a suffix, or all of it.
func (l *Log) DeleteRange(low, high uint64) error { return l.entries.Delete(low, high) }

// Append writes an entry without syncing it. The caller may reuse data at once.
func (l *Log) Append(index uint64, data []byte) error {
	return l.entries.Append([]seglog.Entry{{Index: index, Data: data}}, false)
}

// Sync makes durable all that was appended before the call, and returns the
// highest index known to be. Another goroutine may go on appending meanwhile.
func (l *Log) Sync() (durable uint64, err error) { return l.entries.Sync() }

// Replay visits the entries in order, starting at from, and stops at the first
// error. The data may be kept but not changed. If the log starts after a from
// other than 0, entries that the caller needs are gone, and that is an error.
func (l *Log) Replay(from uint64, visit func(index uint64, data []byte) error) error {
	first, last := l.entries.Bounds()
	if from != 0 && from < first {
		return fmt.Errorf("%w: entry %d is needed, but the log in %s starts at entry %d",
			disk.ErrCorrupt, from, l.entries.Dir(), first)
	}
	for index := max(from, first, 1); index <= last; index++ {
		entry, err := l.entries.Get(index)
		if err != nil {
			return err
		}
		if err := visit(index, entry.Data); err != nil {
			return err
		}
	}
	return nil
}

// CutThrough drops the entries up to and including index, which a durable
// snapshot must cover.
func (l *Log) CutThrough(index uint64) error { return l.entries.Delete(0, index) }

// BytesAfter returns the size on disk of the entries above index.
func (l *Log) BytesAfter(index uint64) int64 { return l.entries.BytesAfter(index) }

// Err returns the failure that has stopped the log, if any.
func (l *Log) Err() error { return l.entries.Err() }

// Close makes all entries durable and releases the files.
func (l *Log) Close() error { return l.entries.Close() }
