package lane

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/queue/message"
)

// ID names a lane. It is never used again once dropped.
type ID struct {
	Queue uint64
	Level uint16
}

// Record is what one append stored. A lane never looks inside its Data.
type Record = message.Record

// cachedBlocks bounds the blocks read back from disk that one lane keeps, and
// so how many cursors can take turns in it without reading any twice.
const cachedBlocks = 32

// Lane is a sequence of records. Its methods are for the store's owner, unless
// they say otherwise.
type Lane struct {
	store *Store
	id    ID

	// mu guards extents, which a checkpoint may move. Once the lane is shared,
	// the owner also takes it to change the other fields of this group.
	mu      lock.Mutex
	extents []extent // The older records, in order.
	tail    []*block // The newer ones, not yet written.
	live    liveSet
	dropped bool
	floor   uint64        // Readers see nothing below it.
	grew    chan struct{} // Made by a Reader that waits.

	shared    bool
	listed    listing
	tailBytes int
	lastBlock int        // How full the tail's last block was when it went.
	current   *block     // In tail or cached: where the last Read was.
	cached    []*block   // Most recently used first.
	outlines  []*outline // In order.
	own       *file      // Where its long spills go.
}

// listing says which of the store's lists a lane is on.
type listing uint8

const (
	hasTail listing = 1 << iota
	hasCache
	hasGrown
	hasOutlines
)

func (l *Lane) enlist(list *[]*Lane, flag listing) {
	if l.listed&flag == 0 {
		l.listed |= flag
		*list = append(*list, l)
	}
}

func unlist(list []*Lane, flag listing, unwanted func(*Lane) bool) []*Lane {
	return slices.DeleteFunc(list, func(l *Lane) bool {
		if !unwanted(l) {
			return false
		}
		l.listed &^= flag
		return true
	})
}

// Next returns the sequence that the next record will get.
func (l *Lane) Next() uint64 { return l.live.next }

// First returns the oldest unreleased sequence, or Next if there is none.
func (l *Lane) First() uint64 { return l.live.firstFrom(0) }

// FirstFrom returns the first unreleased sequence at or after seq. With none,
// it returns Next or seq, whichever is greater.
func (l *Lane) FirstFrom(seq uint64) uint64 { return l.live.firstFrom(seq) }

// Len counts the unreleased sequences.
func (l *Lane) Len() uint64 { return l.live.len() }

// Runs yields the unreleased sequences from seq on, as half-open ranges.
func (l *Lane) Runs(seq uint64) iter.Seq2[uint64, uint64] { return l.live.within(seq, l.live.next) }

// Append copies data into the lane and returns its sequence. It touches the
// disk only if memory has reached twice the budget since the last Maintain.
func (l *Lane) Append(at int64, data []byte) uint64 { return l.AppendSpan(at, 1, data) }

// AppendSpan appends one record that takes span sequences, at least one, and
// returns the first. The record is kept until all of them are released.
func (l *Lane) AppendSpan(at int64, span uint32, data []byte) uint64 {
	var b *block
	if n := len(l.tail); n > 0 && l.tail[n-1].fits(len(data)) {
		b = l.tail[n-1]
	} else {
		b = l.newBlock(len(data))
	}
	if l.shared {
		l.enlist(&l.store.grown, hasGrown)
		l.mu.Lock()
		defer l.mu.Unlock()
	}
	if b.records == 0 {
		l.tail = append(l.tail, b)
	}
	r := Record{Seq: l.live.next, Span: max(span, 1), At: at, Data: data}
	b.add(r)
	b.live += uint64(r.Span)
	l.live.next = r.End()
	return r.Seq
}

// newBlock sizes blocks by the lane's traffic, so that many quiet lanes do not
// fill the budget with empty space.
func (l *Lane) newBlock(dataBytes int) *block {
	s := l.store
	s.relieve()
	need := headerBytes + dataBytes + recordOverhead
	most := min(max(usualBlock, 4*need), largestPooled)
	b := s.budget.get(max(need, min(max(l.tailBytes, l.lastBlock), most)))
	l.tailBytes += cap(b.buf)
	s.tails.add(cap(b.buf))
	l.enlist(&s.withTail, hasTail)
	return b
}

// Read returns the record that holds seq, which must not have been released.
// Its Data is valid until the next Maintain, Checkpoint or Restore.
func (l *Lane) Read(seq uint64) (r Record, err error) {
	if !l.live.has(seq) {
		return r, l.absent(seq)
	}
	b := l.current
	if b == nil || seq < b.first || seq >= b.end {
		if b, err = l.blockOf(seq); err != nil {
			return r, err
		}
		l.current = b
	}
	b.lentIn = l.store.epoch
	if !b.find(seq, &r) {
		return Record{}, l.absent(seq)
	}
	return r, nil
}

func (l *Lane) absent(seq uint64) error {
	return fmt.Errorf("queue %d, lane %d holds no message %d", l.id.Queue, l.id.Level, seq)
}

// tailAfter returns the index of the first block of the tail that ends after seq.
func (l *Lane) tailAfter(seq uint64) int {
	return sort.Search(len(l.tail), func(i int) bool { return l.tail[i].end > seq })
}

func (l *Lane) blockOf(seq uint64) (*block, error) {
	if len(l.tail) > 0 && seq >= l.tail[0].first {
		return l.tail[l.tailAfter(seq)], nil
	}
	for i, b := range l.cached {
		if seq >= b.first && seq < b.end {
			copy(l.cached[1:], l.cached[:i])
			l.cached[0] = b
			return b, nil
		}
	}
	s := l.store
	l.mu.Lock()
	e := l.extents[extentAfter(l.extents, seq)]
	s.files.hold(e.file)
	l.mu.Unlock()
	defer s.files.drop(e.file)
	b, err := l.load(e, seq)
	if err != nil {
		return nil, err
	}
	s.trimCache()
	l.keepCached(cachedBlocks - 1)
	l.cached = slices.Insert(l.cached, 0, b)
	s.cache.add(cap(b.buf))
	l.enlist(&s.withCache, hasCache)
	return b, nil
}

// Release says that seq will not be read again. A repeat is harmless.
func (l *Lane) Release(seq uint64) { l.ReleaseRange(seq, seq+1) }

// ReleaseRange releases the sequences from from up to, but not including, to.
func (l *Lane) ReleaseRange(from, to uint64) {
	if l.shared {
		l.mu.Lock()
		defer l.mu.Unlock()
	}
	for from < to {
		r := l.live.runFrom(from)
		if r.end = min(r.end, to); r.first >= r.end {
			return
		}
		l.live.remove(r)
		l.store.noteReleased(l, r)
		from = r.end
	}
}

// reclaim frees what a run, live until now, was the last to need.
func (l *Lane) reclaim(r run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	from := extentAfter(l.extents, r.first)
	to := from
	for ; to < len(l.extents) && l.extents[to].first < r.end; to++ {
		e := &l.extents[to]
		old := *e
		if e.live -= e.overlap(r.first, r.end); e.live == 0 {
			*e = extent{}
		}
		l.store.files.replace(old, *e)
	}
	l.extents = deleteWithin(l.extents, from, to, func(e extent) bool { return e.file == nil })

	from = l.tailAfter(r.first)
	for to = from; to < len(l.tail) && l.tail[to].first < r.end; to++ {
		b := l.tail[to]
		if b.live -= b.overlap(r.first, r.end); b.live == 0 {
			l.freeTail(b)
			l.tail[to] = nil
		}
	}
	l.tail = deleteWithin(l.tail, from, to, func(b *block) bool { return b == nil })

	l.cached = deleteWithin(l.cached, 0, len(l.cached), func(b *block) bool {
		spent := b.overlap(r.first, r.end) > 0 && l.live.firstFrom(b.first) >= b.end
		if spent {
			l.free(b, &l.store.cache)
		}
		return spent
	})
	if len(l.outlines) > 0 {
		l.forgetOutlines(r, func(o *outline) bool { return l.live.firstFrom(o.first) >= o.end })
	}
}

// deleteWithin is slices.DeleteFunc on s[from:to]. It lets go of an emptied
// slice of any size, to keep idle lanes small. It closes the gap from the nearer
// end, so that draining a long slice from its front takes linear time.
func deleteWithin[T any](s []T, from, to int, unwanted func(T) bool) []T {
	const short = 8
	end := from + len(slices.DeleteFunc(s[from:to], unwanted))
	if gap := to - end; gap > 0 && end+short < len(s)-to {
		copy(s[gap:], s[:end])
		clear(s[:gap])
		return s[gap:]
	}
	if s = slices.Delete(s, end, to); len(s) == 0 && cap(s) > short {
		return nil
	}
	return s
}

func (l *Lane) freeTail(b *block) {
	l.tailBytes -= cap(b.buf)
	l.lastBlock = len(b.buf)
	l.free(b, &l.store.tails)
}

func (l *Lane) keepCached(n int) {
	if len(l.cached) > n {
		for _, b := range l.cached[n:] {
			l.free(b, &l.store.cache)
		}
		l.cached = slices.Delete(l.cached, n, len(l.cached))
	}
}

// free leaves a block whose bytes a caller may still have to the collector.
func (l *Lane) free(b *block, from *account) {
	if l.current == b {
		l.current = nil
	}
	from.add(-cap(b.buf))
	if b.lentIn != l.store.epoch {
		l.store.budget.put(b)
	}
}

// become replaces the lane's contents, and wakes its readers.
func (l *Lane) become(live liveSet, extents []extent, dropped bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range extents {
		l.store.files.replace(extent{}, e)
	}
	for _, e := range l.extents {
		l.store.files.replace(e, extent{})
	}
	for _, b := range l.tail {
		l.freeTail(b)
	}
	l.keepCached(0)
	l.forgetOutlines(run{0, math.MaxUint64}, func(*outline) bool { return true })
	l.live, l.extents, l.dropped, l.tail, l.own = live, extents, dropped, nil, nil
	l.floor = min(l.floor, live.next)
	l.wakeReaders()
}

// wakeReaders is called with mu held.
func (l *Lane) wakeReaders() {
	if l.grew != nil {
		close(l.grew)
		l.grew = nil
	}
}
