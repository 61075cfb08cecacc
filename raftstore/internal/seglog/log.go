// Package seglog keeps a log of consecutively numbered entries in preallocated,
// checksummed segment files.
//
// Invariant: an entry reported durable survives power loss. Recovery may cut
// off an unsynced tail; damage before it is disk.ErrCorrupt, never a shorter log.
//
// The manifest names the newest segment, each segment names the one before it,
// and the newest carries a mark of how far it has been synced, so every durable
// entry is vouched for from outside its own record. No part of a segment is
// written twice under one salt: after a restart, a truncation or a failed write
// the log goes on in a new segment, so an abandoned record cannot come back.
//
// A Log is safe for concurrent use. Reads never wait for a write or a sync.
package seglog

import (
	"errors"
	"fmt"
	"sort"
	"sync"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/raftstore/internal/block"
)

// MaxEntryBytes bounds an entry's data and extensions together.
const MaxEntryBytes = 1 << 30

var (
	// ErrNotFound means that the log does not hold the index.
	ErrNotFound = errors.New("no such log entry")
	// ErrClosed fails every change after Close.
	ErrClosed = errors.New("the log is closed")
)

// Entry is one item of the log. Only Index means anything to this package.
type Entry struct {
	Index, Term      uint64
	Kind             uint8
	Data, Extensions []byte
}

// Sizes bounds what a log holds on to.
type Sizes struct {
	// A new segment is twice the size of the log, within these bounds, or as
	// large as the batch that needs it.
	MinSegment, MaxSegment int64
	// Spares is how many cut segments may wait to be used again.
	Spares int
	// Cache is how many bytes of recent entries stay in memory.
	Cache int64
}

// DefaultSizes starts in milliseconds and rolls rarely under full load.
func DefaultSizes() Sizes {
	return Sizes{MinSegment: 256 << 10, MaxSegment: 16 << 20, Spares: 32, Cache: 8 << 20}
}

// Log is an open log. Its mutexes are taken in the order in which they stand.
type Log struct {
	dir   block.Directory
	sizes Sizes

	writing    lock.Mutex // Held by whoever appends, cuts or closes.
	manifest   manifest
	writable   bool // Whether the newest segment takes more entries.
	encoder    encoder
	usualWrite int64 // A moving average of the bytes in a batch.

	syncing lock.Mutex // Held across a sync of the newest segment.

	mu          sync.Mutex // Never held across I/O.
	segments    []*segment // Oldest first. Changed under writing too.
	first, last uint64     // Both 0 when empty. Changed under writing too.
	durable     uint64
	failure     error
	cache       cache
	spares      []spare
	tidier      tidier
}

// Dir returns where the log is.
func (l *Log) Dir() string { return l.dir.Dir }

// Bounds returns the first and last index, or zeros if the log is empty.
func (l *Log) Bounds() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, l.last
}

// BytesAfter returns the size on disk of the entries above index.
func (l *Log) BytesAfter(index uint64) (total int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if index >= l.last {
		return 0
	}
	from := max(index+1, l.first)
	for _, s := range l.segments[l.holder(from):] {
		total += s.end() - s.offset(max(from, s.base))
	}
	return total
}

// Get returns an entry, whose bytes the caller must not change.
func (l *Log) Get(index uint64) (Entry, error) {
	l.mu.Lock()
	if !l.holds(index) {
		l.mu.Unlock()
		return Entry{}, ErrNotFound
	}
	if entry, cached := l.cache.get(index); cached {
		l.mu.Unlock()
		return entry, nil
	}
	s := l.segments[l.holder(index)]
	start, end := s.offset(index), s.offset(index+1)
	l.mu.Unlock()

	entry, err := s.read(index, start, end)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		if !l.holds(index) || l.segments[l.holder(index)] != s {
			return Entry{}, ErrNotFound // It was cut during the read.
		}
	}
	return entry, err
}

// Err returns the failure after which the log takes no more changes, if any.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

// Close makes all entries durable and releases the files.
func (l *Log) Close() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if errors.Is(l.Err(), ErrClosed) {
		return nil
	}
	_, err := l.Sync()
	l.syncing.Lock()
	defer l.syncing.Unlock()
	if tail := l.tail(); err == nil && tail != nil {
		err = tail.file.Sync() // For its mark.
	}
	l.mu.Lock()
	l.failure = ErrClosed
	l.mu.Unlock()
	l.stopTidying()
	return errors.Join(err, closeAll(l.segments))
}

func (l *Log) holds(index uint64) bool { return index != 0 && l.first <= index && index <= l.last }

// holder returns the position of the segment with an entry that the log holds.
func (l *Log) holder(index uint64) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].next() > index })
}

func (l *Log) tail() *segment {
	if len(l.segments) == 0 {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

// poison refuses all later changes. A failed sync may have dropped the data
// while leaving it looking clean, so that a second sync would succeed falsely.
func (l *Log) poison(cause error) error {
	if disk.IsFull(cause) {
		cause = errors.New(cause.Error()) // Or callers would wait for room and retry.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil {
		l.failure = fmt.Errorf("the log in %s has stopped until a restart: %w", l.dir.Dir, cause)
	}
	return l.failure
}
