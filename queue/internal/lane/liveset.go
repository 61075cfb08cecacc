package lane

import (
	"iter"
	"slices"
	"sort"

	"github.com/warrenmq/warren/internal/codec"
)

// run is the sequences from first up to, but not including, end.
type run struct{ first, end uint64 }

// pageRuns bounds what one release out of order has to move.
const pageRuns = 128

// liveSet is the unreleased sequences of a lane: all of [open, next), and the
// runs in pages, which lie before it in order and never touch. Appending and
// releasing in order change one number each.
type liveSet struct {
	open, next uint64
	pages      [][]run // None is empty.
	paged      uint64  // How many sequences the pages hold.
}

func (s *liveSet) len() uint64 { return s.paged + s.next - s.open }

// locate finds the first paged run that ends after seq.
func (s *liveSet) locate(seq uint64) (page, index int, found bool) {
	page = sort.Search(len(s.pages), func(i int) bool { return s.pages[i][len(s.pages[i])-1].end > seq })
	if page == len(s.pages) {
		return 0, 0, false
	}
	runs := s.pages[page]
	return page, sort.Search(len(runs), func(i int) bool { return runs[i].end > seq }), true
}

// runFrom returns the first live run at or after seq, cut to start no earlier.
// With none it returns an empty run, at next or beyond.
func (s *liveSet) runFrom(seq uint64) run {
	if seq < s.open {
		if page, i, found := s.locate(seq); found {
			r := s.pages[page][i]
			return run{max(r.first, seq), r.end}
		}
	}
	return run{max(s.open, seq), max(s.next, seq)}
}

func (s *liveSet) firstFrom(seq uint64) uint64 { return s.runFrom(seq).first }

func (s *liveSet) has(seq uint64) bool {
	return seq < s.next && (seq >= s.open || s.firstFrom(seq) == seq)
}

// within yields the live runs inside [from, to). The set may change meanwhile.
func (s *liveSet) within(from, to uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(first, end uint64) bool) {
		for {
			r := s.runFrom(from)
			if r.end = min(r.end, to); r.first >= r.end || !yield(r.first, r.end) {
				return
			}
			from = r.end
		}
	}
}

func (s *liveSet) count(from, to uint64) (n uint64) {
	for first, end := range s.within(from, to) {
		n += end - first
	}
	return n
}

// remove takes out a run that is wholly live.
func (s *liveSet) remove(cut run) {
	if cut.first >= s.open {
		if cut.first > s.open {
			s.push(run{s.open, cut.first})
		}
		s.open = cut.end
		return
	}
	s.paged -= cut.end - cut.first
	page, i, _ := s.locate(cut.first)
	runs := s.pages[page]
	switch r := runs[i]; {
	case r == cut:
		runs = slices.Delete(runs, i, i+1)
	case r.first == cut.first:
		runs[i].first = cut.end
	case r.end == cut.end:
		runs[i].end = cut.first
	default:
		runs[i].end = cut.first
		runs = slices.Insert(runs, i+1, run{cut.end, r.end})
	}
	switch {
	case len(runs) == 0:
		if s.pages = slices.Delete(s.pages, page, page+1); len(s.pages) == 0 {
			s.pages = nil
		}
	case len(runs) > pageRuns:
		s.pages[page] = runs[:pageRuns/2]
		s.pages = slices.Insert(s.pages, page+1, slices.Clone(runs[pageRuns/2:]))
	case len(runs) < cap(runs)/8:
		s.pages[page] = slices.Clone(runs)
	default:
		s.pages[page] = runs
	}
}

func (s *liveSet) push(r run) {
	s.paged += r.end - r.first
	if last := len(s.pages) - 1; last >= 0 && len(s.pages[last]) < pageRuns {
		s.pages[last] = append(s.pages[last], r)
	} else {
		s.pages = append(s.pages, []run{r})
	}
}

func (s *liveSet) clone() liveSet {
	c := *s
	c.pages = slices.Clone(s.pages)
	for i, runs := range c.pages {
		c.pages[i] = slices.Clone(runs)
	}
	return c
}

// appendTo encodes a count of paged runs, and then each run, the open one
// last, as its distance from the one before and its length.
func (s *liveSet) appendTo(b []byte) []byte {
	var count, previous uint64
	for _, runs := range s.pages {
		count += uint64(len(runs))
	}
	b = codec.AppendUint(b, count)
	for _, runs := range s.pages {
		for _, r := range runs {
			b = codec.AppendUints(b, r.first-previous, r.end-r.first)
			previous = r.end
		}
	}
	return codec.AppendUints(b, s.open-previous, s.next-s.open)
}

func readLiveSet(in *codec.Reader) (s liveSet) {
	var previous uint64
	for left := in.Count(); left >= 0 && in.Err() == nil; left-- {
		first := previous + in.Uint()
		end := first + in.Uint()
		switch {
		case first < previous || end < first || first == previous && first > 0 || first == end && left > 0:
			in.Fail(codec.ErrMalformed)
		case left > 0:
			s.push(run{first, end})
		default:
			s.open, s.next = first, end
		}
		previous = end
	}
	return s
}
