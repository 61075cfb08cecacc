package lane

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	// A lane gets files of its own once it would have this much, or this many
	// extents, in shared ones.
	ownFileBytes   = 256 << 10
	ownFileExtents = 16
	// sharedTailBytes is when a lane with readers spills. Its records are not
	// about to be released, so keeping them would only crowd out queues.
	sharedTailBytes = 1 << 20
	// overdraft is how many budgets the node's tails may take while the disk is full.
	overdraft = 3
)

type spiller struct {
	out     appender
	common  *file    // Where short spills go.
	written []extent // On disk once out has been flushed.
	failing bool     // Since the last Maintain.
}

func (sp *spiller) reset() {
	sp.out.close()
	sp.written = nil
}

// relieve spills in the middle of an entry that multiplies its bytes, by
// fanning a message out to many lanes.
func (s *Store) relieve() {
	if s.tails.used.Load() > 2*s.budget.tails.limit && !s.spiller.failing {
		s.reclaim()
		s.spiller.failing = s.spillLargest() != nil // Maintain tries again, and reports.
	}
}

// spillLargest frees half of the store's tails. The longest are the least
// likely to be consumed soon, and make the largest writes.
func (s *Store) spillLargest() error {
	s.pruneTails()
	slices.SortFunc(s.withTail, func(a, b *Lane) int { return cmp.Compare(b.tailBytes, a.tailBytes) })
	n := 0
	for left := s.tails.used.Load() / 2; left > 0 && n < len(s.withTail); n++ {
		left -= int64(s.withTail[n].tailBytes)
	}
	return s.spill(s.withTail[:n])
}

func (s *Store) pruneTails() {
	s.withTail = unlist(s.withTail, hasTail, func(l *Lane) bool { return len(l.tail) == 0 })
}

// spill moves the lanes' tails to disk. All releases must have been reclaimed.
func (s *Store) spill(lanes []*Lane) error {
	var short []*Lane
	adopting := s.paysToAdopt(lanes)
	for _, l := range lanes {
		if adopting && s.adoptTail(l) {
			continue
		}
		if !l.wantsOwnFile() {
			short = append(short, l)
		} else if err := s.writeTails(&l.own, l); err != nil {
			return err
		} else if l.shared && l != s.bodies.lane && l.own != nil {
			s.writeBack(l.own)
		}
	}
	return s.writeTails(&s.spiller.common, short...)
}

// writeBack is for bytes that are sure to be synced, as a stream's or a catch-up's are. Left
// until then they would reach the disk in one burst, which holds up the log's syncs.
func (s *Store) writeBack(f *file) {
	_ = s.files.use(f, func(handle disk.File) error { // It is only a hint.
		handle.StartWriteBack()
		return nil
	})
}

func (l *Lane) wantsOwnFile() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.extents) >= ownFileExtents {
		return true
	}
	var size int64
	for _, e := range l.extents {
		size += e.bytes()
	}
	for _, b := range l.tail {
		size += int64(len(b.buf))
	}
	return size >= ownFileBytes
}

// writeTails appends tails to the target file or its successors. If it fails,
// they all stay in memory.
func (s *Store) writeTails(target **file, lanes ...*Lane) error {
	sp := &s.spiller
	defer func() {
		*target = sp.out.file
		sp.reset()
	}()
	sp.out.resume(*target)
	for _, l := range lanes {
		for _, b := range l.tail {
			if err := sp.out.makeRoom(); err != nil {
				return err
			}
			if err := s.writeBlock(l, b); err != nil {
				return err
			}
		}
	}
	if err := sp.out.flush(); err != nil {
		return err
	}
	rest := sp.written
	for _, l := range lanes {
		n := len(l.tail)
		l.tailWritten(rest[:n])
		rest = rest[n:]
	}
	return nil
}

func (s *Store) writeBlock(l *Lane, b *block) error {
	sp, live := &s.spiller, b.live
	if live < b.end-b.first {
		kept := s.budget.get(len(b.buf))
		defer s.budget.put(kept)
		kept.copyLive(b, &l.live, 0)
		b = kept
	}
	b.seal(l.id)
	e, err := sp.out.add(b, live)
	sp.written = append(sp.written, e)
	return err
}

// tailWritten replaces the tail with the extents that its blocks became.
func (l *Lane) tailWritten(blocks []extent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range blocks {
		var old extent
		if last := len(l.extents) - 1; last >= 0 && l.extents[last].canJoin(e) {
			old, l.extents = l.extents[last], l.extents[:last]
		}
		e = old.join(e)
		l.extents = append(l.extents, e)
		l.store.files.replace(old, e)
	}
	for _, b := range l.tail {
		l.freeTail(b)
	}
	l.tail, l.lastBlock = nil, l.lastBlock/2
}
