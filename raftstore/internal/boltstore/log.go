package boltstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/raftstore/internal/block"
)

// An entry's Extensions field holds
//
//	| version u8 | CRC-32C of index u64, term u64, type u8 and data |
//
// and the key formatKey holds the file's version, which shows that the buckets are ours.
const (
	logVersion = 1
	formatKey  = "format"

	entryOverhead  = 64
	cachedEntries  = 128
	maxCachedBytes = 32 << 10
)

// Log is a raft.LogStore without gaps. It is safe for concurrent use.
type Log struct {
	file *file
	// writing orders changes. Readers never wait for the disk behind it.
	writing lock.Mutex

	mu    sync.Mutex
	first uint64
	// offsets[i] counts the bytes before entry first+i; one more ends the last entry.
	offsets []int64
	recent  [cachedEntries]raft.Log
}

// OpenLog opens or creates the file at path, and verifies every entry.
func OpenLog(fsys disk.FS, path string) (*Log, error) {
	return loadLog(openFile(fsys, path, func(s *raftboltdb.BoltStore) error { return s.SetUint64([]byte(formatKey), logVersion) }))
}

// ReadLog is OpenLog for a file that exists, and is not to change.
func ReadLog(fsys disk.FS, path string) (*Log, error) { return loadLog(openFile(fsys, path, nil)) }

func loadLog(f *file, err error) (*Log, error) {
	if err != nil {
		return nil, err
	}
	l := &Log{file: f, offsets: []int64{0}}
	if err := f.read(l.load); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return l, nil
}

func (l *Log) load() error {
	version, versionErr := l.file.store.GetUint64([]byte(formatKey))
	first, firstErr := l.file.store.FirstIndex()
	last, lastErr := l.file.store.LastIndex()
	switch err := errors.Join(versionErr, firstErr, lastErr); {
	case err != nil:
		return disk.Corrupt(l.file.path, "%v", err)
	case version > logVersion:
		return &codec.NewerError{What: l.file.path, Found: version, Know: logVersion}
	case first > last || first == 0 && last != 0:
		return disk.Corrupt(l.file.path, "its entries run from %d to %d", first, last)
	}
	for index := first; index != 0 && index <= last; index++ {
		var entry raft.Log
		if err := l.readEntry(index, &entry); err != nil {
			return err
		}
		l.note(&entry)
	}
	return nil
}

func seal(entry *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(make([]byte, 0, 17), entry.Index)
	head = append(binary.BigEndian.AppendUint64(head, entry.Term), byte(entry.Type))
	sum := block.Checksum(block.Checksum(0, head), entry.Data)
	return binary.BigEndian.AppendUint32([]byte{logVersion}, sum)
}

func (l *Log) readEntry(index uint64, entry *raft.Log) error {
	*entry = raft.Log{}
	if err := l.file.read(func() error { return l.file.store.GetLog(index, entry) }); err != nil {
		return disk.Corrupt(l.file.path, "entry %d cannot be read: %v", index, err)
	}
	if entry.Index != index || !bytes.Equal(entry.Extensions, seal(entry)) {
		return disk.Corrupt(l.file.path, "entry %d fails its checksum", index)
	}
	entry.Extensions = nil
	return nil
}

// note accounts for an entry that follows the last one.
func (l *Log) note(entry *raft.Log) {
	if len(l.offsets) == 1 {
		l.first = entry.Index
	}
	l.offsets = append(l.offsets, l.offsets[len(l.offsets)-1]+entryOverhead+int64(len(entry.Data)))
	l.recent[entry.Index%cachedEntries] = raft.Log{}
	if len(entry.Data) <= maxCachedBytes {
		l.recent[entry.Index%cachedEntries] = *entry
	}
}

// span returns the first and last index, both 0 for an empty log.
func (l *Log) span() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.offsets) == 1 {
		return 0, 0
	}
	return l.first, l.first + uint64(len(l.offsets)) - 2
}

func (l *Log) holds(index uint64) bool {
	first, last := l.span()
	return index != 0 && first <= index && index <= last
}

// FirstIndex implements raft.LogStore.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.span()
	return first, nil
}

// LastIndex implements raft.LogStore.
func (l *Log) LastIndex() (uint64, error) {
	_, last := l.span()
	return last, nil
}

// GetLog implements raft.LogStore. The entry's data may be shared.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	if !l.holds(index) {
		return raft.ErrLogNotFound
	}
	l.mu.Lock()
	*entry = l.recent[index%cachedEntries]
	l.mu.Unlock()
	if entry.Index == index || l.readEntry(index, entry) == nil {
		return nil
	}
	// It is damage only if no deletion came between.
	l.writing.Lock()
	defer l.writing.Unlock()
	if !l.holds(index) {
		return raft.ErrLogNotFound
	}
	return l.readEntry(index, entry)
}

// StoreLog implements raft.LogStore.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore. An empty log takes any first index.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	_, last := l.span()
	sealed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		if last != 0 && entry.Index != last+1 {
			return fmt.Errorf("%s: entry %d does not follow %d", l.file.path, entry.Index, last)
		}
		last = entry.Index
		sealed[i] = &raft.Log{Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: entry.Data, Extensions: seal(entry)}
	}
	if err := l.file.write(func() error { return l.file.store.StoreLogs(sealed) }); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range entries {
		l.note(entry)
	}
	return nil
}

// DeleteRange implements raft.LogStore for a prefix or a suffix.
func (l *Log) DeleteRange(from, to uint64) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	first, last := l.span()
	from, to = max(from, first), min(to, last)
	if last == 0 || from > to {
		return nil
	}
	if from != first && to != last {
		return fmt.Errorf("%s: deleting entries %d to %d would leave a gap", l.file.path, from, to)
	}
	if err := l.file.write(func() error { return l.file.store.DeleteRange(from, to) }); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if from == first {
		l.first, l.offsets = to+1, l.offsets[to+1-first:]
	} else {
		l.offsets = l.offsets[:from-first+1]
	}
	return nil
}

// BytesAfter returns roughly how many bytes the entries after index take.
func (l *Log) BytesAfter(index uint64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	end := len(l.offsets) - 1
	skipped := min(max(index+1, l.first)-l.first, uint64(end))
	return l.offsets[end] - l.offsets[skipped]
}

// Close closes the file.
func (l *Log) Close() error { return l.file.close() }
