package lane

import (
	"errors"
	"fmt"
	"maps"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

// loader reads blocks back, for one goroutine. It remembers the headers that it
// has seen in up to limit extents.
type loader struct {
	files   *fileSet
	budget  *Budget
	limit   int
	indexes map[place][]blockRef
	header  [headerBytes]byte
	// ahead is bytes of pointer blocks from a place on. Only the owner's loader has room for any.
	ahead   []byte
	aheadOf place
}

// pointersAhead is how much one read fetches of pointer blocks, which are too small to read singly.
const pointersAhead = 32 << 10

// readAt reads bytes of an extent.
func (l *loader) readAt(e extent, into []byte, offset int64) error {
	if e.reach == 0 || len(into) > cap(l.ahead)/4 {
		return l.files.readAt(e.file, into, offset)
	}
	at := offset - l.aheadOf.offset
	if l.aheadOf.file != e.file.id || at < 0 || at+int64(len(into)) > int64(len(l.ahead)) {
		l.ahead, l.aheadOf, at = l.ahead[:min(int64(cap(l.ahead)), e.offset+e.size-offset)], place{e.file.id, offset}, 0
		if len(l.ahead) < len(into) || l.files.readAt(e.file, l.ahead, offset) != nil {
			l.ahead = l.ahead[:0] // The fault may lie beyond the bytes that are wanted.
			return l.files.readAt(e.file, into, offset)
		}
	}
	copy(into, l.ahead[at:])
	return nil
}

type place struct {
	file   uint64
	offset int64
}

type blockRef struct {
	bounds
	offset, size int64
	fault        error // Set if its header is damaged.
}

// anyTime is the notBefore that skips nothing.
const anyTime = -1 << 63

// locate finds the first block of e that ends after seq and has a record as
// late as notBefore.
func (l *loader) locate(id ID, e extent, seq uint64, notBefore int64) (ref blockRef, found bool, err error) {
	key := place{e.file.id, e.offset}
	index, known := l.indexes[key]
	if !known && (l.indexes == nil || len(l.indexes) >= l.limit) {
		l.indexes = map[place][]blockRef{}
	}
	for i, offset := 0, e.offset; offset < e.offset+e.size; i++ {
		if i == len(index) {
			if ref, err = l.readHeader(id, e, offset, max(ref.end, e.first)); err != nil {
				return ref, false, err
			}
			index = append(index, ref)
			l.indexes[key] = index
		}
		if ref = index[i]; ref.end > seq && ref.latest >= notBefore {
			return ref, true, nil
		}
		offset += ref.size
	}
	return ref, false, nil
}

// forgetRemoved lets go of the headers of files that are gone.
func (l *loader) forgetRemoved() {
	l.files.mu.Lock()
	defer l.files.mu.Unlock()
	maps.DeleteFunc(l.indexes, func(key place, _ []blockRef) bool { return l.files.byID[key.file] == nil })
}

// load returns the block of e that holds seq. The caller holds e's file, and
// gives the block back to the budget.
func (l *loader) load(id ID, e extent, seq uint64) (*block, error) {
	ref, found, err := l.locate(id, e, seq, anyTime)
	if err != nil {
		return nil, err
	} else if !found {
		return nil, disk.Corrupt(e.file.path, "message %d of queue %d is not in it", seq, id.Queue)
	} else if ref.fault != nil {
		return nil, l.report(id, e, ref, seq, ref.fault)
	}
	b, err := l.read(e, ref)
	if err != nil {
		return nil, l.report(id, e, ref, seq, err)
	}
	return b, nil
}

func (l *loader) read(e extent, ref blockRef) (b *block, err error) {
	f := e.file
	b = l.budget.get(int(ref.size))
	b.buf = b.buf[:ref.size]
	if err := l.readAt(e, b.buf, ref.offset); err != nil {
		return nil, err
	}
	path, which := f.path, "the block at"
	if isPointerBlock(b.buf) {
		defer l.budget.put(b)
		if b, err = expand(f, b.buf, l.files.readAt, l.budget); err != nil {
			return nil, err
		}
		path, which = f.segment.path, "the block with its pointers at"
	}
	if err := b.verify(); err != nil {
		return nil, damaged(path, fmt.Errorf("%s byte %d: %w", which, ref.offset, err))
	}
	b.offset = ref.offset
	return b, nil
}

// loadLive is load, less the records that are released or lie before seq's.
// The result is sealed.
func (l *loader) loadLive(id ID, e extent, live *liveSet, seq uint64) (*block, error) {
	b, err := l.load(id, e, seq)
	if err != nil || seq == b.first && live.runFrom(seq).end >= b.end {
		return b, err
	}
	defer l.budget.put(b)
	var r Record
	if !b.find(seq, &r) {
		return nil, disk.Corrupt(e.file.path, "message %d of queue %d is not in it", seq, id.Queue)
	}
	kept := l.budget.get(len(b.buf))
	kept.copyLive(b, live, r.Seq)
	kept.seal(id)
	return kept, nil
}

// damaged names the file in a decoding error. A newer format is not damage.
func damaged(path string, err error) error {
	if _, newer := errors.AsType[*codec.NewerError](err); newer {
		return fmt.Errorf("%s: %w", path, err)
	}
	return disk.Corrupt(path, "%v", err)
}
