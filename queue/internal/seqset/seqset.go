// Package seqset is a set of sequence numbers. An unbroken run at the top costs no
// memory, a long one below it 16 bytes, and anything else about two bits a number.
package seqset

import (
	"iter"
	"math/bits"
)

// Set is a set of sequence numbers. The zero value is empty.
type Set struct {
	words    words  // All below from.
	long     []span // Ascending, all below from, and sharing no number with words.
	inLong   uint64
	shared   bool   // A frozen copy has the same words and long.
	from, to uint64 // The run: every number from here up to, not including, there.
}

// Len returns how many numbers the set holds.
func (s *Set) Len() uint64 { return s.words.count + s.inLong + s.to - s.from }

// Add inserts seq.
func (s *Set) Add(seq uint64) {
	switch {
	case seq == s.to:
		s.to++
	case seq > s.to:
		s.AddRange(seq, seq+1)
	case seq < s.from:
		s.keep(seq, seq+1)
	}
}

// AddRange inserts from up to, not including, to.
func (s *Set) AddRange(from, to uint64) {
	if from >= to {
		return
	}
	if from > s.to {
		s.keep(s.from, s.to)
		s.from = from
	}
	s.keep(from, min(to, s.from))
	s.to = max(s.to, to)
}

// Remove takes seq out, and reports whether it was there.
func (s *Set) Remove(seq uint64) bool {
	if seq >= s.from {
		if seq >= s.to {
			return false
		}
		if seq > s.from {
			s.keep(s.from, seq)
		}
		s.from = seq + 1
		return true
	}
	s.own()
	return s.words.remove(seq) || s.removeLong(seq)
}

// RemoveBelow takes out every number below limit.
func (s *Set) RemoveBelow(limit uint64) {
	s.own()
	s.words.removeBelow(limit)
	s.removeLongBelow(limit)
	s.from = max(s.from, min(limit, s.to))
}

// Has reports whether the set holds seq.
func (s *Set) Has(seq uint64) bool {
	if seq >= s.from {
		return seq < s.to
	}
	return s.words.has(seq) || s.nextLong(seq) == seq
}

// Next returns the lowest number at or above seq.
func (s *Set) Next(seq uint64) (uint64, bool) {
	if seq < s.from && s.words.count+s.inLong > 0 {
		if next := min(s.words.next(seq), s.nextLong(seq)); next != none {
			return next, true
		}
	}
	seq = max(seq, s.from)
	return seq, seq < s.to
}

// none is above every number in words and long.
const none = ^uint64(0)

// Ranges yields the set as ascending, maximal half-open ranges.
func (s *Set) Ranges() iter.Seq2[uint64, uint64] {
	return func(yield func(from, to uint64) bool) {
		var from, to uint64
		join := func(start, end uint64) bool {
			if start != to {
				if from < to && !yield(from, to) {
					return false
				}
				from = start
			}
			to = end
			return true
		}
		long := s.long
		extend := func(start, end uint64) bool {
			for ; len(long) > 0 && long[0].from < start; long = long[1:] {
				if !join(long[0].from, long[0].to) {
					return false
				}
			}
			return join(start, end)
		}
		for w := range s.words.all {
			for w.bits != 0 {
				low := bits.TrailingZeros64(w.bits)
				high := low + bits.TrailingZeros64(^(w.bits >> low))
				if !extend(w.index*64+uint64(low), w.index*64+uint64(high)) {
					return
				}
				w.bits &^= 1<<high - 1
			}
		}
		if extend(s.from, s.to) && from < to {
			yield(from, to)
		}
	}
}
