package lane

import (
	"errors"
	"fmt"
	"maps"
	"sort"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

const (
	// fileBytes is the size past which a file takes no more. It is the step in
	// which a draining queue gives disk back.
	fileBytes = 16 << 20
	// An extent's limits bound the headers read to find a block in it.
	extentBytes  = 8 << 20
	extentBlocks = 128
	// copyBelow is the size under which blocks are gathered into one write.
	copyBelow = 32 << 10
)

// extent is consecutive blocks of one lane in one file. A lane's extents are
// its index by sequence and by time, and all that a backlog costs in memory.
type extent struct {
	bounds
	file         *file
	offset, size int64
	blocks       int
	count        uint64 // Sequences that were live when they were written.
	live         uint64 // Those that still are.
}

// liveBytes assumes that the records are of one size.
func (e extent) liveBytes() int64 {
	return int64(float64(e.size) * (float64(e.live) / float64(e.count)))
}

// canJoin reports whether next, a single block, may become part of e. A huge
// record stays alone, or liveBytes would be far off for its neighbours.
func (e extent) canJoin(next extent) bool {
	huge := next.size > largestPooled || e.blocks == 1 && e.size > largestPooled
	return e.file == next.file && e.offset+e.size == next.offset && !huge &&
		e.blocks < extentBlocks && e.size+next.size <= extentBytes
}

func (e extent) join(next extent) extent {
	if e.file == nil {
		return next
	}
	e.end, e.latest = next.end, max(e.latest, next.latest)
	e.size += next.size
	e.blocks += next.blocks
	e.count += next.count
	e.live += next.live
	return e
}

// extentAfter returns the index of the first extent that ends after seq.
func extentAfter(extents []extent, seq uint64) int {
	return sort.Search(len(extents), func(i int) bool { return extents[i].end > seq })
}

// appender writes blocks to files, which it holds until close.
type appender struct {
	files   *fileSet
	held    []*file
	file    *file
	offset  int64 // Where pending goes.
	pending []byte
}

// resume carries on at the end of f, if that still takes blocks.
func (a *appender) resume(f *file) {
	if size, ok := a.files.resume(f); ok {
		a.held, a.file, a.offset = append(a.held, f), f, size
	}
}

// makeRoom starts a new file if there is none or it is full.
func (a *appender) makeRoom() error {
	if a.file != nil && a.offset < fileBytes {
		return nil
	}
	if err := a.flush(); err != nil {
		return err
	}
	f, err := a.files.create()
	if err != nil {
		return err
	}
	a.held, a.file, a.offset = append(a.held, f), f, 0
	return nil
}

// add writes a sealed block, which may be read once flush has succeeded.
func (a *appender) add(b *block, live uint64) (extent, error) {
	e := extent{
		bounds: b.bounds, file: a.file, offset: a.offset + int64(len(a.pending)),
		size: int64(len(b.buf)), blocks: 1, count: live, live: live,
	}
	if len(b.buf) < copyBelow {
		if a.pending = append(a.pending, b.buf...); len(a.pending) < usualBlock {
			return e, nil
		}
		return e, a.flush()
	}
	if err := a.flush(); err != nil {
		return e, err
	}
	return e, a.write(b.buf)
}

func (a *appender) flush() error {
	if len(a.pending) == 0 {
		return nil
	}
	err := a.write(a.pending)
	if err == nil {
		a.pending = a.pending[:0]
	}
	return err
}

func (a *appender) write(data []byte) error {
	err := a.files.writeAt(a.file, data, a.offset)
	if err == nil {
		a.offset += int64(len(data))
	}
	return err
}

func (a *appender) close() {
	a.files.drop(a.held...)
	*a = appender{files: a.files, pending: a.pending[:0]}
}

// loader reads blocks back, for one goroutine. It remembers the headers that it
// has seen in up to limit extents.
type loader struct {
	files   *fileSet
	budget  *Budget
	limit   int
	indexes map[place][]blockRef
	header  [headerBytes]byte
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
	b := l.budget.get(int(ref.size))
	b.buf, b.offset = b.buf[:ref.size], ref.offset
	if err := l.files.readAt(e.file, b.buf, ref.offset); err != nil {
		return nil, l.report(id, e, ref, seq, err)
	}
	if err := b.verify(); err != nil {
		return nil, l.report(id, e, ref, seq, damaged(e.file.path, fmt.Errorf("the block at byte %d: %w", ref.offset, err)))
	}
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
