package seglog

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/disk"
)

// Append writes entries without syncing them. They must follow the last one,
// unless the log is empty. With keep, the log holds on to their bytes to answer
// Get from memory, and the caller must never change them.
//
// After a failure the log is as it was, and unless Err reports one the call can
// be made again. A restart before that may find some of the failed entries.
func (l *Log) Append(entries []Entry, keep bool) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.Err(); err != nil || len(entries) == 0 {
		return err
	}
	bytes, err := l.measure(entries)
	if err != nil {
		return err
	}
	if !l.writable || l.tail().end()+bytes > l.tail().size {
		if err := l.roll(entries[0].Index, bytes); err != nil {
			return err
		}
	}
	tail := l.tail()
	parts := l.encoder.encode(entries, tail.salt)
	l.usualWrite += (min(bytes, 4*zeroAheadBytes) - l.usualWrite) / 8
	err = tail.write(parts, bytes, max(bytes, l.usualWrite) <= smallWriteBytes)
	clear(parts)
	if err != nil {
		l.writable = false
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range entries {
		tail.ends = append(tail.ends, tail.end()+entries[i].recordBytes())
		if keep {
			l.cache.add(entries[i], l.sizes.Cache)
		}
	}
	if l.last == 0 {
		l.first, l.durable = entries[0].Index, entries[0].Index-1
	}
	l.last = tail.next() - 1
	l.tidier.appended += bytes
	if keep {
		l.tidier.cacheAge = 0
		l.tidyLater()
	}
	return nil
}

// Sync makes durable all that was appended before the call, and returns the
// highest index known to be. Appends go on meanwhile.
func (l *Log) Sync() (durable uint64, err error) {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.mu.Lock()
	tail, last, durable, err := l.tail(), l.last, l.durable, l.failure
	l.mu.Unlock()
	if err != nil || last <= durable {
		return durable, err
	}
	if err = tail.file.Sync(); err == nil {
		err = tail.mark(last)
	}
	if err != nil {
		return durable, l.poison(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable = last
	return last, nil
}

// measure checks a batch and returns the size of its records.
func (l *Log) measure(entries []Entry) (bytes int64, err error) {
	previous := l.last
	for i := range entries {
		entry := &entries[i]
		if entry.Index == 0 || entry.Index > math.MaxInt64 || previous != 0 && entry.Index != previous+1 {
			return 0, fmt.Errorf("the log in %s cannot take entry %d after entry %d", l.dir.Dir, entry.Index, previous)
		}
		if size := entry.recordBytes() - headBytes; size > MaxEntryBytes {
			return 0, fmt.Errorf("the log in %s cannot take an entry of %d bytes: the limit is %d", l.dir.Dir, size, MaxEntryBytes)
		}
		previous = entry.Index
		bytes += entry.recordBytes()
	}
	return bytes, nil
}

// roll starts a segment at index base, with room for at least bytes of records.
func (l *Log) roll(base uint64, bytes int64) error {
	// The new header will vouch for every entry before base.
	if _, err := l.Sync(); err != nil {
		return err
	}
	next := manifest{issued: l.manifest.issued + 1, tail: l.manifest.issued + 1, first: base}
	kept, previous := 0, uint64(0)
	if l.last != 0 {
		kept = l.holder(l.last) + 1
		next.first, previous = l.first, l.segments[kept-1].number
	}
	needed := max(recordsAt+bytes, l.sizes.MinSegment)
	wanted := max(needed, min(2*(l.BytesAfter(0)+bytes), l.sizes.MaxSegment))
	var salt [4]byte
	_, _ = rand.Read(salt[:]) // It never fails.
	s := &segment{
		path: l.dir.Path(next.tail), number: next.tail, previous: previous,
		base: base, salt: binary.LittleEndian.Uint32(salt[:]),
	}
	err := l.prepare(s, wanted)
	if disk.IsFull(err) {
		// Small entries, such as acks, are how a full disk gets its room back.
		l.discardSpares()
		err = l.prepare(s, needed)
	}
	if err != nil {
		return err
	}
	if err := l.commit(next); err != nil {
		_ = s.file.Close() // It stays on disk: a restart may find the manifest naming it.
		return err
	}
	l.mu.Lock()
	empty := l.segments[kept:]
	l.segments = append(slices.Clone(l.segments[:kept]), s)
	l.tidier.spareAge = 0
	l.mu.Unlock()
	l.writable = true
	l.retire(empty)
	return nil
}

// prepare gives a segment a durable file of at least size, a spare if there is one.
func (l *Log) prepare(s *segment, size int64) (err error) {
	s.size, s.touched = size, 0
	if old, found := l.takeSpare(); !found {
		s.file, err = l.dir.FS.Create(s.path)
	} else if err = l.dir.FS.Rename(l.dir.Path(old.number), s.path); err != nil {
		l.dir.Discard(old.number)
	} else {
		s.size, s.touched = max(size, old.size), old.touched
		s.file, err = l.dir.FS.Open(s.path)
	}
	if err != nil {
		return err
	}
	if err = s.format(); err == nil {
		if err = s.file.Sync(); err == nil {
			err = l.dir.FS.SyncDir(l.dir.Dir)
		}
		// Nothing depends on this file yet, so a lack of room can be retried.
		if err != nil && !disk.IsFull(err) {
			err = l.poison(err)
		}
	}
	if err != nil {
		_ = s.file.Close() // The first failure is the one to report.
		l.dir.Discard(s.number)
	}
	return err
}

func (l *Log) commit(next manifest) error {
	certain, err := l.dir.Commit(next.issued, next.tail, next.first, next.last)
	if !certain {
		return l.poison(err)
	}
	if err == nil {
		l.manifest = next
	}
	return err
}
