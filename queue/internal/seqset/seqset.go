// Package seqset is a set of sequence numbers. An unbroken run at the top costs no
// memory, a long one below it 16 bytes, and anything else about two bits a number.
package seqset

import (
	"iter"
	"math/bits"
	"slices"
	"sort"
)

// Set is a set of sequence numbers. The zero value is empty.
type Set struct {
	words           []word // Ascending, all below from; the first is never empty.
	empty           int    // Words without a bit, swept out when they are half of all.
	long            []span // Ascending, all below from, and sharing no number with words.
	inWords, inLong uint64
	shared          bool   // A frozen copy has the same words and long.
	from, to        uint64 // The run: every number from here up to, not including, there.
}

type word struct{ index, bits uint64 }

// Len returns how many numbers the set holds.
func (s *Set) Len() uint64 { return s.inWords + s.inLong + s.to - s.from }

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
	i, found := s.find(seq / 64)
	if !found || s.words[i].bits&(1<<(seq%64)) == 0 {
		return s.removeLong(seq)
	}
	s.clear(i, 1<<(seq%64))
	s.sweep()
	return true
}

// RemoveBelow takes out every number below limit.
func (s *Set) RemoveBelow(limit uint64) {
	s.own()
	for i := 0; i < len(s.words) && s.words[i].index <= limit/64; i++ {
		mask := ^uint64(0)
		if s.words[i].index == limit/64 {
			mask = 1<<(limit%64) - 1
		}
		s.clear(i, mask)
	}
	s.sweep()
	s.removeLongBelow(limit)
	s.from = max(s.from, min(limit, s.to))
}

// Has reports whether the set holds seq.
func (s *Set) Has(seq uint64) bool {
	if seq >= s.from {
		return seq < s.to
	}
	i, found := s.find(seq / 64)
	return found && s.words[i].bits&(1<<(seq%64)) != 0 || s.nextLong(seq) == seq
}

// Next returns the lowest number at or above seq.
func (s *Set) Next(seq uint64) (uint64, bool) {
	if seq < s.from && s.inWords+s.inLong > 0 {
		if next := min(s.nextBit(seq), s.nextLong(seq)); next != none {
			return next, true
		}
	}
	seq = max(seq, s.from)
	return seq, seq < s.to
}

// none is above every number in words and long.
const none = ^uint64(0)

func (s *Set) nextBit(seq uint64) uint64 {
	i, _ := s.find(seq / 64)
	for _, w := range s.words[i:] {
		if w.index == seq/64 {
			w.bits &^= 1<<(seq%64) - 1
		}
		if w.bits != 0 {
			return w.index*64 + uint64(bits.TrailingZeros64(w.bits))
		}
	}
	return none
}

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
		for _, w := range s.words {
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

// spread stores a range as bits.
func (s *Set) spread(from, to uint64) {
	for from < to {
		n := min(to-from, 64-from%64)
		s.set(from/64, (1<<n-1)<<(from%64))
		from += n
	}
}

func (s *Set) set(index, mask uint64) {
	i, found := s.find(index)
	if !found {
		s.words = slices.Insert(s.words, i, word{index: index})
	} else if s.words[i].bits == 0 {
		s.empty--
	}
	s.inWords += uint64(bits.OnesCount64(mask &^ s.words[i].bits))
	s.words[i].bits |= mask
}

func (s *Set) clear(i int, mask uint64) {
	w := &s.words[i]
	if mask &= w.bits; mask == 0 {
		return
	}
	s.inWords -= uint64(bits.OnesCount64(mask))
	if w.bits &^= mask; w.bits == 0 {
		s.empty++
	}
}

func (s *Set) sweep() {
	for len(s.words) > 0 && s.words[0].bits == 0 {
		s.words = s.words[1:]
		s.empty--
	}
	if len(s.words) == 0 {
		s.words = nil
	} else if s.empty > len(s.words)/2 {
		s.words = slices.Clone(slices.DeleteFunc(s.words, func(w word) bool { return w.bits == 0 }))
		s.empty = 0
	}
}

// find returns where the word with that index is or belongs. Most uses are at an end.
func (s *Set) find(index uint64) (int, bool) {
	n := len(s.words)
	switch {
	case n == 0 || index > s.words[n-1].index:
		return n, false
	case index == s.words[n-1].index:
		return n - 1, true
	case index <= s.words[0].index:
		return 0, index == s.words[0].index
	}
	i := sort.Search(n, func(i int) bool { return s.words[i].index >= index })
	return i, s.words[i].index == index
}
