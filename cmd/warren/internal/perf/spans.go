package perf

import (
	"cmp"
	"slices"
)

// span is the numbers from from up to, and without, to.
type span struct{ from, to uint64 }

// spans is a set of numbers that takes memory only for its gaps.
type spans struct {
	// runs are in order, and do not touch.
	runs  []span
	count uint64
}

// end returns one more than the highest number.
func (s *spans) end() uint64 {
	if len(s.runs) == 0 {
		return 0
	}
	return s.runs[len(s.runs)-1].to
}

// add adds a span. The parts of it that were new also go into fresh, unless that is nil.
func (s *spans) add(added span, fresh *spans) {
	if last := len(s.runs) - 1; fresh == nil && last >= 0 && s.runs[last].to == added.from {
		s.runs[last].to = added.to
		s.count += added.to - added.from
		return
	}
	take := func(from, to uint64) {
		if from < to {
			if s.count += to - from; fresh != nil {
				fresh.add(span{from, to}, nil)
			}
		}
	}
	first, _ := slices.BinarySearchFunc(s.runs, added.from, func(r span, n uint64) int { return cmp.Compare(r.to, n) })
	merged, covered, past := added, added.from, first
	for ; past < len(s.runs) && s.runs[past].from <= added.to; past++ {
		r := s.runs[past]
		take(covered, r.from)
		merged, covered = span{min(merged.from, r.from), max(merged.to, r.to)}, r.to
	}
	take(covered, added.to)
	s.runs = slices.Replace(s.runs, first, past, merged)
}

// countWith returns the size of the union.
func (s *spans) countWith(other *spans) uint64 {
	union := spans{slices.Clone(s.runs), s.count}
	for _, r := range other.runs {
		union.add(r, nil)
	}
	return union.count
}
