package lane

import (
	"errors"
	"slices"
)

const (
	// scrubbedExtents is how much of a manifest a Scrubber keeps in memory.
	scrubbedExtents = 4096
	// leastScrubCost is what a small block counts for, so that a rate bounds the reads too.
	leastScrubCost = 16 << 10
)

// Scrubber makes one pass over the live blocks of the store's durable snapshots, and makes suspects
// of the damaged ones. What is newer is still in the log. It belongs to any one goroutine, holds
// no file between steps, and never holds up the owner.
type Scrubber struct {
	// Next is where it has got to, from its Lane and First on. A new Scrubber can go on from there.
	Next Span

	store   *Store
	loader  loader
	extents []scrubbed
	last    bool // No extents follow those.
}

type scrubbed struct {
	extent
	id    ID
	wants liveSet
}

// NewScrubber returns a scrubber that starts at from.
func (s *Store) NewScrubber(from Span) *Scrubber {
	return &Scrubber{Next: from, store: s, loader: s.newLoader(1)}
}

// Step checks blocks until their cost has reached limit, or the pass is done.
func (s *Scrubber) Step(limit int64) (checked, cost int64, done bool, err error) {
	for cost < limit && err == nil {
		switch {
		case len(s.extents) > 0:
			var size int64
			if size, err = s.checkNext(); size > 0 {
				checked, cost = checked+size, cost+max(size, leastScrubCost)
			}
		case s.last:
			return checked, cost, true, nil
		default:
			err = s.store.catalog.do(s.listExtents)
		}
	}
	return checked, cost, false, err
}

func (s *Scrubber) listExtents() error {
	c := s.store.catalog
	name := manifestName(c.committed.Load())
	if !slices.ContainsFunc(c.list(), func(p *pin) bool { return p.usable && p.name == name }) {
		s.last = true
		return nil
	}
	m, _, err := readManifest(c.files, c.path(name))
	if err != nil {
		return err
	}
	for i := range m.lanes {
		l := &m.lanes[i]
		order := compareIDs(l.id, s.Next.Lane)
		for _, e := range l.extents {
			if len(s.extents) == scrubbedExtents {
				return nil
			} else if order > 0 || order == 0 && e.end > s.Next.First {
				s.extents = append(s.extents, scrubbed{e, l.id, l.live})
			}
		}
	}
	s.last = true
	return nil
}

// checkNext returns the size of the block that it has checked, or 0 at the end of an extent.
func (s *Scrubber) checkNext() (size int64, err error) {
	e := &s.extents[0]
	if s.Next.Lane != e.id {
		s.Next = Span{Lane: e.id}
	}
	seq := e.wants.firstFrom(max(s.Next.First, e.first))
	// A file that has gone was either drained, or checked as its records were moved.
	if seq >= e.end || !s.store.files.holdIfPresent(e.file) {
		s.Next.First, s.extents = max(s.Next.First, e.end), s.extents[1:]
		return 0, nil
	}
	defer s.store.files.drop(e.file)
	b, err := s.loader.load(e.id, e.extent, seq)
	if d, damaged := errors.AsType[*Damage](err); damaged {
		s.Next.First = d.End
		return d.size, nil
	} else if err != nil {
		return 0, err
	}
	defer s.store.budget.put(b)
	s.Next.First = b.end
	return int64(len(b.buf)), nil
}
