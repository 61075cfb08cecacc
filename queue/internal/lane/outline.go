package lane

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"sort"
	"unsafe"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

// finestPiece is the most that is read for a small record, while outlines fit their allowance.
const finestPiece = 256

// outline cuts a block on disk into pieces that can be read and checked alone, so that
// records that are wanted in no order, such as scheduled ones, do not each cost a whole
// block. It is made from a block that has just passed its checksum, and is never stored.
type outline struct {
	bounds
	file         uint64
	offset       int64
	pointerBytes int   // The block's, if a pointer block stands for it.
	cuts         []cut // The first is before the first record, and the last at the block's end.

	// A read that starts where the last one ended is twice as long.
	lastCut, lastBytes int
}

// cut is a position in a block. Its checksum is that of all records before it, so any two
// cuts check the bytes between them, and those in between can be forgotten.
type cut struct {
	offset, sum uint32
	seq, age    uint32 // After the block's first sequence, and before its latest time.
}

func (o *outline) memory() int {
	return int(unsafe.Sizeof(*o)) + cap(o.cuts)*int(unsafe.Sizeof(cut{}))
}

// newOutline cuts around the live records. It returns nil if that would save nothing.
func newOutline(b *block, live *liveSet, pieceBytes int) *outline {
	if b.records == 1 || len(b.buf) <= 2*pieceBytes || b.end-b.first > math.MaxUint32 {
		return nil
	}
	o := &outline{bounds: b.bounds, cuts: []cut{{offset: headerBytes}}}
	add := func(p position) {
		last := o.cuts[len(o.cuts)-1]
		sum := crc32.Update(last.sum, castagnoli, b.buf[last.offset:p.offset])
		o.cuts = append(o.cuts, cut{uint32(p.offset), sum, uint32(p.seq - b.first), uint32(b.latest - p.at)})
	}
	var r Record
	p, start, pieceIsLive, wanted := b.start(), headerBytes, false, live.runFrom(b.first)
	for before := p; p.next(b.buf, &r); before = p {
		if wanted.end <= r.Seq {
			wanted = live.runFrom(r.Seq)
		}
		isLive := wanted.first < r.End()
		if p.offset-start > pieceBytes && before.offset > start && (isLive || pieceIsLive) && uint64(b.latest-before.at) <= math.MaxUint32 {
			add(before)
			start, pieceIsLive = before.offset, false
		}
		pieceIsLive = pieceIsLive || isLive
	}
	add(p)
	o.cuts = slices.Clone(o.cuts)
	return o
}

// coarsen joins pieces up to pieceBytes, and those that hold nothing live.
func (o *outline) coarsen(live *liveSet, pieceBytes int) {
	kept := o.cuts[:1]
	for i := 1; i < len(o.cuts)-1; i++ {
		from, to := kept[len(kept)-1], o.cuts[i+1]
		if int(to.offset-from.offset) > pieceBytes && live.firstFrom(o.first+uint64(from.seq)) < o.first+uint64(to.seq) {
			kept = append(kept, o.cuts[i])
		}
	}
	o.cuts, o.lastBytes = slices.Clone(append(kept, o.cuts[len(o.cuts)-1])), 0
}

// load returns the piece that holds seq, as a block without a header. The caller holds f.
func (o *outline) load(s *Store, f *file, seq uint64) (*block, error) {
	next := sort.Search(len(o.cuts), func(i int) bool { return o.first+uint64(o.cuts[i].seq) > seq })
	from := o.cuts[next-1]
	start := position{offset: headerBytes, seq: o.first + uint64(from.seq)}
	if next > 1 {
		start.at = o.latest - int64(from.age)
	}
	if next-1 == o.lastCut {
		for next+1 < len(o.cuts) && int(o.cuts[next+1].offset-from.offset) <= 2*o.lastBytes {
			next++
		}
	}
	to := o.cuts[next]
	o.lastCut, o.lastBytes = next, int(to.offset-from.offset)

	b := s.budget.get(headerBytes + o.lastBytes)
	b.buf = b.buf[:headerBytes+o.lastBytes]
	b.bounds = bounds{first: start.seq, end: o.first + uint64(to.seq), latest: o.latest}
	var err error
	if o.pointerBytes > 0 {
		err = s.readThroughPointers(f, o.offset, o.pointerBytes, b.buf[headerBytes:], int(from.offset)-headerBytes)
	} else {
		err = s.files.readAt(f, b.buf[headerBytes:], o.offset+int64(from.offset))
	}
	if err != nil {
		return nil, err
	}
	if crc32.Update(from.sum, castagnoli, b.buf[headerBytes:]) != to.sum {
		err = errChecksum
	} else if !b.markFrom(start) {
		err = codec.ErrMalformed
	}
	if err != nil {
		return nil, damaged(f.path, fmt.Errorf("the block at byte %d: %w", o.offset, err))
	}
	return b, nil
}

func (l *Lane) outlineAfter(seq uint64) int {
	return sort.Search(len(l.outlines), func(i int) bool { return l.outlines[i].end > seq })
}

// load returns the block of e that holds seq, or a piece of it. The caller holds e's file.
func (l *Lane) load(e extent, seq uint64) (*block, error) {
	s := l.store
	// A checkpoint may have moved the block, but never within its file.
	if i := l.outlineAfter(seq); i < len(l.outlines) && l.outlines[i].first <= seq && l.outlines[i].file == e.file.id {
		if b, err := l.outlines[i].load(s, e.file, seq); !errors.Is(err, disk.ErrCorrupt) {
			return b, err
		}
	}
	b, err := s.loader.load(l.id, e, seq)
	if err != nil || seq == b.first { // A lane that is read in order enters each block at its start.
		return b, err
	}
	if s.outlines.used.Load() < s.budget.outlines.limit/8 {
		s.pieceBytes = finestPiece
	}
	if o := newOutline(b, &l.live, s.pieceBytes); o != nil {
		o.file, o.offset, o.pointerBytes = e.file.id, b.offset, b.pointerBytes
		l.forgetOutlines(run{o.first, o.end}, func(*outline) bool { return true })
		l.outlines = slices.Insert(l.outlines, l.outlineAfter(seq), o)
		s.outlines.add(o.memory())
		l.enlist(&s.withOutlines, hasOutlines)
		s.trimOutlines()
	}
	return b, nil
}

// forgetOutlines drops the unwanted among those that overlap r.
func (l *Lane) forgetOutlines(r run, unwanted func(*outline) bool) {
	from := l.outlineAfter(r.first)
	to := from
	for to < len(l.outlines) && l.outlines[to].first < r.end {
		to++
	}
	l.outlines = deleteWithin(l.outlines, from, to, func(o *outline) bool {
		if !unwanted(o) {
			return false
		}
		l.store.outlines.add(-o.memory())
		return true
	})
}

// trimOutlines makes all pieces larger once outlines pass their allowance, so reads grow by
// degrees. It frees an eighth at least, to pay for going through them all.
func (s *Store) trimOutlines() {
	if !s.outlines.over() {
		return
	}
	for goal := s.outlines.used.Load() / 8 * 7; s.outlines.used.Load() > goal; {
		s.pieceBytes = min(s.pieceBytes+s.pieceBytes/2, largestPooled)
		for _, l := range s.withOutlines {
			l.forgetOutlines(run{0, math.MaxUint64}, func(o *outline) bool {
				before := o.memory()
				o.coarsen(&l.live, s.pieceBytes)
				s.outlines.add(o.memory() - before)
				return len(o.cuts) == 2 || s.pieceBytes == largestPooled
			})
		}
	}
	s.pruneOutlined()
}

func (s *Store) pruneOutlined() {
	s.withOutlines = unlist(s.withOutlines, hasOutlines, func(l *Lane) bool { return len(l.outlines) == 0 })
}
