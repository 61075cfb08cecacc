package lane

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/warrenmq/warren/internal/codec"
)

// A pointer block stands on disk for a block whose records' data is in the log segment that its
// file has adopted. It never leaves that file: a read expands it into the block, and checks that as
// it does any other. Its header is a block's, with version 2, and the rest is varints:
//
//	| size of the block's records | their checksum | step... | zeros |
//	step: | bytes of the block, length+bytes | bytes to skip in the segment | bytes to take from it |
//
// The zeros spread pointer blocks out, so that a bad sector costs about as few records as elsewhere.
const (
	pointerVersion = 2
	// A pointer block is padded to 1/paddedShare of its block, up to a sector.
	paddedShare = 32
	// One read fetches fragments that are less than longestGap apart, and smaller than readAlone.
	longestGap = 16 << 10
	readAlone  = 32 << 10
)

// fragment is bytes of a block that a log segment has too.
type fragment struct{ inBlock, inSegment, size int32 }

func (f fragment) end() int32 { return f.inSegment + f.size }

// adoptableBytes returns the size of the fragments of a tail's block. It is 0 if they are too
// little of the block, or so scattered that reading them back would cost much more than a copy.
func (b *block) adoptableBytes() (size int) {
	if b.live < b.end-b.first {
		return 0 // Released records are never written.
	}
	skipped := 0
	for i, f := range b.fragments {
		if size += int(f.size); i > 0 {
			skipped += int(min(f.inSegment-b.fragments[i-1].end(), longestGap))
		}
	}
	if size < len(b.buf)/8*7 || skipped > size/2 {
		return 0
	}
	return size
}

// pointerBlock returns what stands for a sealed block, and how many of its bytes that leaves out.
func (b *block) pointerBlock(id ID, budget *Budget) (p *block, adopted int) {
	for _, f := range b.fragments {
		adopted += int(f.size)
	}
	padded := min(len(b.buf)/paddedShare, sectorBytes)
	p = budget.get(max(padded, len(b.buf)-adopted+3*binary.MaxVarintLen32*(len(b.fragments)+2)))
	p.bounds = b.bounds
	p.buf = codec.AppendUints(p.buf, uint64(len(b.buf)-headerBytes), uint64(recordsChecksum(b.buf)))
	inBlock, inSegment := int32(headerBytes), int32(0)
	for _, f := range b.fragments {
		p.buf = codec.AppendUints(codec.AppendBytes(p.buf, b.buf[inBlock:f.inBlock]), uint64(f.inSegment-inSegment), uint64(f.size))
		inBlock, inSegment = f.inBlock+f.size, f.end()
	}
	p.buf = codec.AppendUints(codec.AppendBytes(p.buf, b.buf[inBlock:]), 0, 0)
	p.buf = append(p.buf, make([]byte, max(padded-len(p.buf), 0))...)
	p.fillHeader(id, pointerVersion, checksum(p.buf[headerBytes:]))
	return p, adopted
}

// pointers reads what follows a pointer block's header.
type pointers struct {
	size  int
	sum   uint32
	steps codec.Reader
}

func parsePointers(data []byte) (pointers, error) {
	in := codec.NewReader(data[headerBytes:])
	size, sum := in.Uint(), in.Uint()
	if in.Err() != nil || size > math.MaxInt32-headerBytes {
		return pointers{}, codec.ErrMalformed
	}
	return pointers{int(size), uint32(sum), in}, nil
}

// segmentReader fills a buffer from an offset in an adopted segment.
type segmentReader func(into []byte, offset int64) error

// read fills into with the block's records from a place among them, and checks nothing. It leaves
// p after the last step that it has needed.
func (p *pointers) read(into []byte, from int, segment segmentReader, budget *Budget) error {
	near := make([]fragment, 0, 128)
	// inBlock is relative to into, so it starts below zero.
	for inBlock, inSegment := int64(-from), int64(0); inBlock < int64(len(into)); {
		own, skip, size := p.steps.Bytes(), p.steps.Uint(), p.steps.Uint()
		if p.steps.Err() != nil || len(own) == 0 && size == 0 || max(skip, size) > math.MaxInt32 || inSegment+int64(skip+size) > math.MaxInt32 {
			return codec.ErrMalformed
		}
		if inBlock > -int64(len(own)) {
			copy(into[max(inBlock, 0):], own[max(-inBlock, 0):])
		}
		inBlock, inSegment = inBlock+int64(len(own)), inSegment+int64(skip)
		if first, end := max(inBlock, 0), min(inBlock+int64(size), int64(len(into))); first < end {
			f := fragment{inBlock: int32(first), inSegment: int32(inSegment + first - inBlock), size: int32(end - first)}
			if n := len(near); n > 0 && (skip >= longestGap || max(f.size, near[n-1].size) >= readAlone) {
				if err := readFragments(into, near, segment, budget); err != nil {
					return err
				}
				near = near[:0]
			}
			near = append(near, f)
		}
		inBlock, inSegment = inBlock+int64(size), inSegment+int64(size)
	}
	return readFragments(into, near, segment, budget)
}

// readFragments fetches neighbours in one read.
func readFragments(into []byte, fragments []fragment, segment segmentReader, budget *Budget) error {
	if len(fragments) == 0 {
		return nil
	}
	first := fragments[0]
	if len(fragments) == 1 {
		return segment(into[first.inBlock:][:first.size], int64(first.inSegment))
	}
	size := int(fragments[len(fragments)-1].end() - first.inSegment)
	scratch := budget.get(max(size, headerBytes))
	defer budget.put(scratch)
	all := scratch.buf[:size]
	if err := segment(all, int64(first.inSegment)); err != nil {
		return err
	}
	for _, f := range fragments {
		copy(into[f.inBlock:], all[f.inSegment-first.inSegment:][:f.size])
	}
	return nil
}

// expand returns the unchecked block that a pointer block of f stands for.
func expand(f *file, data []byte, read func(f *file, into []byte, offset int64) error, budget *Budget) (*block, error) {
	h, err := checkBlock(data)
	var p pointers
	if err == nil {
		p, err = parsePointers(data)
	}
	if err != nil {
		return nil, damaged(f.path, err)
	}
	b := budget.get(headerBytes + p.size)
	b.buf, b.bounds = b.buf[:headerBytes+p.size], h.bounds
	b.fillHeader(h.id, formatVersion, p.sum)
	if err := p.readFrom(f, b.buf[headerBytes:], 0, read, budget); err != nil {
		return nil, err
	}
	b.pointerBytes = len(data) - p.steps.Len()
	return b, nil
}

// readFrom is read for a pointer block of f, with errors that name the file at fault.
func (p *pointers) readFrom(f *file, into []byte, from int, read func(*file, []byte, int64) error, budget *Budget) error {
	if f.segment == nil {
		return damaged(f.path, fmt.Errorf("a block points into no segment: %w", codec.ErrMalformed))
	}
	var readErr error
	err := p.read(into, from, func(into []byte, offset int64) error {
		readErr = read(f.segment, into, offset)
		return readErr
	}, budget)
	if err != nil && readErr == nil {
		return damaged(f.path, err)
	}
	return err
}

// readThroughPointers fills into from a place among the records of the pointer block at offset.
// The caller checks the result, and with it the pointers.
func (s *Store) readThroughPointers(f *file, offset int64, pointerBytes int, into []byte, from int) error {
	b := s.budget.get(pointerBytes)
	defer s.budget.put(b)
	data := b.buf[:pointerBytes]
	if err := s.files.readAt(f, data, offset); err != nil {
		return err
	}
	p, err := parsePointers(data)
	if err != nil {
		return damaged(f.path, err)
	}
	return p.readFrom(f, into, from, s.files.readAt, s.budget)
}
