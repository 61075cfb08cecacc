package lane

import (
	"sort"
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
	// adopted is how many bytes its pointer blocks take from the file's segment, all before reach.
	adopted, reach int32
}

// bytes returns the disk space that the extent needs.
func (e extent) bytes() int64 { return e.size + int64(e.adopted) }

// liveBytes assumes that the records are of one size.
func (e extent) liveBytes() int64 {
	return int64(float64(e.bytes()) * (float64(e.live) / float64(e.count)))
}

// canJoin reports whether next, a single block, may become part of e. A huge
// record stays alone, or liveBytes would be far off for its neighbours.
func (e extent) canJoin(next extent) bool {
	huge := next.bytes() > largestPooled || e.blocks == 1 && e.bytes() > largestPooled
	return e.file == next.file && e.offset+e.size == next.offset && !huge &&
		e.blocks < extentBlocks && e.bytes()+next.bytes() <= extentBytes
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
	e.adopted, e.reach = e.adopted+next.adopted, max(e.reach, next.reach)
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

// resume carries on at the end of f, if that still takes blocks. Nothing may be pending.
func (a *appender) resume(f *file) bool {
	size, ok := a.files.resume(f)
	if ok {
		a.held, a.file, a.offset = append(a.held, f), f, size
	}
	return ok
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
