package keyset

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"sync"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/lane"
)

const (
	// firstLane puts the lanes of runs above those of any queue.
	firstLane = 3 << 62
	// maxSegments is far more than the limit on keys can fill.
	maxSegments = 1 << 20
)

// run is entries in a lane of their own, which never change. Its pages share the range of
// hashes equally, so the page of a key is computed, and needs no index. Each record of the
// lane is a filter or a page:
//
//	run:      segment...
//	segment:  filter | page...
//	page:     { key, 16 bytes | set, varint | the run's newest time less the key's, varint }...
type run struct {
	number   uint64
	segments uint64
	newest   int64 // No entry is later.
	keys     uint64
	// A merge writes the segments in order. What the others will hold is still in the inputs.
	written uint64
	inputs  []*run

	shape   shape
	lane    *lane.Lane
	filters *filters
}

func (x *Index) newRun(segments uint64, newest int64) *run {
	x.lastRun++
	r := &run{number: x.lastRun, segments: segments, newest: newest}
	x.attach(r)
	return r
}

// Owns reports whether a lane holds keys.
func Owns(id lane.ID) bool { return id.Queue >= firstLane }

func (r *run) laneID() lane.ID { return lane.ID{Queue: firstLane + r.number} }

func (x *Index) attach(r *run) {
	r.shape, r.lane, r.filters = x.shape, x.store.Lane(r.laneID()), x.cache.open(r.segments)
	// Nothing tells a machine that a snapshot has replaced it, or that its replica has gone.
	runtime.AddCleanup(r, (*filters).close, r.filters)
}

func (x *Index) drop(r *run) {
	for _, input := range r.inputs {
		x.drop(input)
	}
	x.store.Drop(r.laneID())
	r.filters.close()
}

func (x *Index) codeRuns(c *codec.Coder, runs *[]*run) {
	codec.Pointers(c, runs, func(r *run) {
		codec.Uints(c, &r.number, &r.segments, &r.written, &r.keys)
		codec.Ints(c, &r.newest)
		c.Require(r.number <= x.lastRun && r.segments > 0 && r.segments <= maxSegments && r.written <= r.segments)
		if !c.Failed() && !r.complete() {
			x.codeRuns(c, &r.inputs)
		}
		if c.Reading() && !c.Failed() {
			x.attach(r)
		}
	})
}

func (r *run) complete() bool { return r.written == r.segments }

func (r *run) pages() uint64 { return r.segments * r.shape.segmentPages }

// scale maps a hash to one of n equal parts of the range.
func scale(hash, n uint64) uint64 {
	part, _ := bits.Mul64(hash, n)
	return part
}

// firstRecord returns the sequence of a segment's filter.
func (r *run) firstRecord(segment uint64) uint64 { return segment * (r.shape.segmentPages + 1) }

// read returns a page or a filter. One that was lost to damage is empty.
func (r *run) read(seq uint64) (data []byte, lost bool, err error) {
	if r.lane.FirstFrom(seq) != seq {
		return nil, true, nil
	}
	record, err := r.lane.Read(seq)
	if errors.Is(err, lane.ErrLost) {
		return nil, true, nil
	}
	return record.Data, false, err
}

// scan shows visit each entry of a page.
func (r *run) scan(page uint64, visit func(entry)) error {
	data, _, err := r.read(page + page/r.shape.segmentPages + 1)
	if err != nil {
		return err
	}
	for len(data) > 0 {
		var e entry
		data = data[copy(e.key[:], data):]
		set, setBytes := binary.Uvarint(data)
		age, ageBytes := binary.Uvarint(data[max(setBytes, 0):])
		if setBytes <= 0 || ageBytes <= 0 {
			return fmt.Errorf("%w: page %d of run %d of the deduplication keys", codec.ErrMalformed, page, r.number)
		}
		e.set, e.at, data = set, r.newest-int64(age), data[setBytes+ageBytes:]
		visit(e)
	}
	return nil
}

// builder gathers a run's next segment.
type builder struct {
	run    *run
	pages  [][]byte
	hashes []uint64
}

var builders = sync.Pool{New: func() any { return new(builder) }}

func newBuilder(r *run) *builder {
	b := builders.Get().(*builder)
	if b.run = r; uint64(len(b.pages)) != r.shape.segmentPages {
		b.pages = make([][]byte, r.shape.segmentPages)
	}
	return b
}

// add takes an entry whose hash belongs to the segment.
func (b *builder) add(e entry, hash uint64) {
	r := b.run
	page := &b.pages[scale(hash, r.pages())-r.written*r.shape.segmentPages]
	*page = binary.AppendUvarint(binary.AppendUvarint(append(*page, e.key[:]...), e.set), uint64(r.newest-e.at))
	b.hashes = append(b.hashes, hash)
}

// write appends the segment to the run, and ends the builder's use.
func (b *builder) write() {
	r := b.run
	f := newFilter(b.hashes, r.segments)
	r.lane.Append(0, f)
	for i, page := range b.pages {
		r.lane.Append(0, page)
		b.pages[i] = page[:0]
	}
	if r.filters.makeRoom() {
		r.filters.put(r.written, f)
	}
	r.written++
	r.keys += uint64(len(b.hashes))
	b.run, b.hashes = nil, b.hashes[:0]
	builders.Put(b)
}
