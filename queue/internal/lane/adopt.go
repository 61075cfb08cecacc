package lane

import (
	"maps"
	"math"
	"unsafe"
)

// Log is the log whose entries the store's owner applies. The bytes of an applied entry must
// never change in a segment that has been linked.
type Log interface {
	// Locate says where an entry's data starts. The segment is 0 if that is not known.
	Locate(index uint64) (segment uint64, offset int64)
	// Link gives a segment's file a second name.
	Link(segment uint64, path string) error
	// Sync makes all entries durable. It is called on any goroutine.
	Sync() (durable uint64, err error)
}

const (
	// smallestAdopted is the size below which a record is copied, since a pointer would save too little.
	smallestAdopted = 256
	// trialSpills is how many spills are still copied once adoption seems to pay, so that a lone
	// large message keeps no segment.
	trialSpills = 2
)

// adopter lets lanes keep the log's segments instead of writing their records a second time. A
// segment is adopted whole, and the log cannot use it again, so that pays only while most of the
// log ends up in lanes, as with a busy stream or a growing backlog.
type adopter struct {
	log Log
	// The entry that is being applied, if its records can be adopted, and its place in the log.
	entry   []byte
	segment uint64
	offset  int64

	// credit rises while over three quarters of the log's bytes are spilled in tails that could be
	// adopted, and falls otherwise. It stays within the budget for tails on either side of zero.
	credit         int64
	spillsInCredit int              // How many in a row have found enough credit.
	files          map[uint64]*file // By segment. Nil for one that could not be linked.
}

// The sizes from which adoption pays follow the budget for tails, which decides how long spills are.

// smallestEntry is 32 KiB by default. A log of smaller entries gains more from using its segments
// again, which makes its syncs faster, than from having them adopted.
func (b *Budget) smallestEntry() int { return int(b.tails.limit / 512) }

// smallestRun is how much a tail must have in each segment on average, 256 KiB by default, since
// each segment may cost it an extent.
func (b *Budget) smallestRun() int { return int(b.tails.limit / 64) }

// BeginEntry says that until EndEntry, appended data may be a part of the entry at index. If log
// is not nil, lanes may then point at those bytes there. The first release cannot read such a store.
func (s *Store) BeginEntry(log Log, index uint64, entry []byte) {
	a := &s.adopter
	a.credit = max(a.credit-int64(len(entry)), -s.budget.tails.limit)
	if log == nil || len(entry) < s.budget.smallestEntry() {
		return
	}
	if segment, offset := log.Locate(index); segment != 0 && offset+int64(len(entry)) <= math.MaxInt32 {
		a.log, a.entry, a.segment, a.offset = log, entry, segment, offset
	}
}

// EndEntry follows each BeginEntry.
func (s *Store) EndEntry() { s.adopter.entry = nil }

// note records where the log has the data that has just been added to b, if it has it.
func (a *adopter) note(b *block, data []byte) {
	if len(data) < smallestAdopted || len(data) > len(a.entry) {
		return
	}
	within := uintptr(unsafe.Pointer(&data[0])) - uintptr(unsafe.Pointer(&a.entry[0])) // It wraps for data before the entry.
	if within > uintptr(len(a.entry)-len(data)) {
		return
	}
	f := fragment{inBlock: int32(len(b.buf) - len(data)), inSegment: int32(a.offset) + int32(within), size: int32(len(data))}
	if n := len(b.fragments); n == 0 || b.segment == a.segment && b.fragments[n-1].end() <= f.inSegment {
		b.segment, b.fragments = a.segment, append(b.fragments, f)
	}
}

// endsBlock reports whether a new block should begin because the log has moved to another segment.
// A block can point into only one, so it would have to copy the rest of its records.
func (a *adopter) endsBlock(b *block) bool {
	return a.entry != nil && len(b.fragments) > 0 && b.segment != a.segment && cap(b.buf) >= usualBlock
}

// forgetOldSegments is called when there are no tails that could point into them.
func (a *adopter) forgetOldSegments() {
	maps.DeleteFunc(a.files, func(segment uint64, _ *file) bool { return segment != a.segment })
}

// adoptableBytes returns how much less would be written if the tail were adopted, or 0 if that is too little.
func (l *Lane) adoptableBytes() (saved int) {
	if l.tailBytes < l.store.budget.smallestRun() {
		return 0
	}
	size, runs, segment := 0, 0, uint64(0)
	for _, b := range l.tail {
		size += len(b.buf)
		if bytes := b.adoptableBytes(); bytes > 0 {
			if saved += bytes; b.segment != segment {
				runs, segment = runs+1, b.segment
			}
		}
	}
	if saved < size/2 || saved < runs*l.store.budget.smallestRun() {
		return 0
	}
	return saved
}

// paysToAdopt counts tails that are about to be spilled. It reports whether such tails have made
// up over three quarters of the log for some time.
func (s *Store) paysToAdopt(lanes []*Lane) bool {
	a, most := &s.adopter, s.budget.tails.limit
	if a.log == nil {
		return false
	}
	var adoptable int64
	for _, l := range lanes {
		adoptable += int64(l.adoptableBytes())
	}
	if a.credit = min(a.credit+adoptable*4/3, most); a.credit < most/8 {
		a.spillsInCredit = 0
	} else if adoptable > 0 {
		a.spillsInCredit++
	}
	return a.spillsInCredit > trialSpills
}

// adoptTail spills a tail as pointer blocks. If it reports false, the tail is as it was.
func (s *Store) adoptTail(l *Lane) bool {
	if l.adoptableBytes() == 0 {
		return false
	}
	sp := &s.spiller
	defer sp.reset()
	var segment uint64
	for i, b := range l.tail {
		// Other blocks go into the same file as their neighbours, so as not to cut the extent.
		next := b
		for j := i + 1; segment == 0 && next.adoptableBytes() == 0; j++ {
			next = l.tail[j]
		}
		adoptable := next.adoptableBytes() > 0
		if adoptable && next.segment != segment {
			if segment = next.segment; sp.out.flush() != nil || !s.adopter.resume(&sp.out, segment) {
				return false
			}
		}
		write := s.writeBlock
		if adoptable && next == b {
			write = s.writePointers
		}
		if write(l, b) != nil {
			return false // The ordinary spill meets the same fault, and reports it.
		}
	}
	if sp.out.flush() != nil {
		return false
	}
	l.tailWritten(sp.written)
	return true
}

// resume has out go on in the file that has adopted a segment, which it makes if need be.
func (a *adopter) resume(out *appender, segment uint64) bool {
	f, tried := a.files[segment]
	if tried && f == nil {
		return false
	} else if out.resume(f) {
		return true
	}
	if a.files == nil {
		a.files = map[uint64]*file{}
	}
	// A failure, as on a file system without links, only means that the records are copied.
	f, _ = out.files.createAdopting(func(path string) error { return a.log.Link(segment, path) })
	if a.files[segment] = f; f == nil {
		return false
	}
	defer out.files.drop(f)
	return out.resume(f)
}

func (s *Store) writePointers(l *Lane, b *block) error {
	b.seal(l.id)
	pointers, adopted := b.pointerBlock(l.id, s.budget)
	defer s.budget.put(pointers)
	e, err := s.spiller.out.add(pointers, b.live)
	e.adopted, e.reach = int32(adopted), b.fragments[len(b.fragments)-1].end()
	s.spiller.written = append(s.spiller.written, e)
	return err
}

// syncLog makes durable the entries that an image points into. The log of classic queues applies
// entries before it syncs them.
func (c *Checkpoint) syncLog() error {
	if c.log == nil || !c.image.adopts() {
		return nil
	}
	_, err := c.log.Sync()
	return err
}
