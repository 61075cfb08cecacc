package seqset

import (
	"slices"
	"sort"
)

// longRun is the length from which a run is kept as its two ends. As bits, the
// billions of offsets that a stream's batch may claim would take gigabytes.
const longRun = 1024

// span is the numbers from one up to, not including, another.
type span struct{ from, to uint64 }

// longAfter returns the index of the first long run that ends after seq.
func (s *Set) longAfter(seq uint64) int {
	return sort.Search(len(s.long), func(i int) bool { return s.long[i].to > seq })
}

func (s *Set) nextLong(seq uint64) uint64 {
	if i := s.longAfter(seq); i < len(s.long) {
		return max(seq, s.long[i].from)
	}
	return none
}

// keep stores a range that lies below the run at the top.
func (s *Set) keep(from, to uint64) {
	for from < to {
		s.own()
		i, end := s.longAfter(from), min(to, s.nextLong(from))
		switch {
		case end == from:
			end = s.long[i].to
		case end-from >= longRun && s.words.next(from) >= end:
			s.long = slices.Insert(s.long, i, span{from, end})
			s.inLong += end - from
		default:
			s.words.addRange(from, end)
		}
		from = end
	}
}

func (s *Set) removeLong(seq uint64) bool {
	i := s.longAfter(seq)
	if i == len(s.long) || seq < s.long[i].from {
		return false
	}
	run := s.long[i]
	if seq == run.from && seq+1 < run.to {
		s.long[i].from++
		s.inLong--
		return true
	}
	s.long = slices.Delete(s.long, i, i+1)
	s.inLong -= run.to - run.from
	s.keep(run.from, seq)
	s.keep(seq+1, run.to)
	return true
}

func (s *Set) removeLongBelow(limit uint64) {
	for ; len(s.long) > 0 && s.long[0].from < limit; s.long = s.long[1:] {
		run := &s.long[0]
		s.inLong -= min(run.to, limit) - run.from
		if run.from = limit; run.from < run.to {
			return
		}
	}
}
