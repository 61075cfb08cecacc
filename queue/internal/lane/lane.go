package lane

import (
	"fmt"
	"iter"
	"slices"
	"sort"
	"sync/atomic"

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
	mu         lock.Mutex
	extents    []extent // The older records, in order.
	tail       []*block // The newer ones, not yet written.
	live       liveSet
	references references
	dropped    bool
	floor      uint64        // Readers see nothing below it.
	grew       chan struct{} // Made by a Reader that waits.

	captured  atomic.Uint64 // The last generation whose capture is done with the lane.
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
	l.beforeChange()
	seq := l.live.next
	if l.store.bodies.original.data == nil || span > 1 || !l.appendReference(at, data) {
		l.add(l.blockFor(len(data), usualBlock), at, span, data)
	}
	return seq
}

func (l *Lane) blockFor(dataBytes, usualBytes int) *block {
	if n := len(l.tail); n > 0 && l.tail[n-1].fits(dataBytes) && !l.store.adopter.endsBlock(l.tail[n-1]) {
		return l.tail[n-1]
	}
	return l.newBlock(dataBytes, usualBytes)
}

// add appends a record to the tail's last block, or to a new one.
func (l *Lane) add(b *block, at int64, span uint32, data []byte) {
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
	l.store.adopter.note(b, data)
	b.live += uint64(r.Span)
	l.live.next = r.End()
}

// newBlock sizes blocks by the lane's traffic, so that many quiet lanes do not
// fill the budget with empty space.
func (l *Lane) newBlock(dataBytes, usualBytes int) *block {
	s := l.store
	s.relieve()
	need := headerBytes + dataBytes + recordOverhead
	most := min(max(usualBytes, 4*need), largestPooled)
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
		if l.store.isLost(l.id, seq) {
			return r, ErrLost
		}
		for b, err = l.blockOf(seq); err != nil; b, err = l.blockOf(seq) {
			if err = l.store.afterFailedRead(err); err != nil {
				return r, err
			}
		}
		l.current = b
	}
	b.lentIn = l.store.epoch
	if !b.find(seq, &r) {
		return Record{}, l.absent(seq)
	}
	if len(l.references.runs) > 0 {
		err = l.resolve(&r)
	}
	return r, err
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
	s, e := l.store, l.holdExtent(seq)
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

// holdExtent returns the extent of a live sequence that is not in the tail, and holds its file.
func (l *Lane) holdExtent(seq uint64) extent {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.extents[extentAfter(l.extents, seq)]
	l.store.files.hold(e.file)
	return e
}

// wakeReaders is called with mu held.
func (l *Lane) wakeReaders() {
	if l.grew != nil {
		close(l.grew)
		l.grew = nil
	}
}
