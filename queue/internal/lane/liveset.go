package lane

import (
	"iter"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

// run is the sequences from first up to, but not including, end.
type run struct{ first, end uint64 }

// liveSet is the unreleased sequences of a lane: all of [open, next), and the
// runs in a tree, which lie before it and never touch. Appending and releasing
// in order change one number each. A copy stays as it is once the original has
// a new version.
type liveSet struct {
	open, next uint64
	tree       *runNode
	inTree     uint64 // How many sequences the tree holds.
	runs       int64  // How many runs.
	version    uint64
}

func (s *liveSet) len() uint64 { return s.inTree + s.next - s.open }

// runFrom returns the first live run at or after seq, cut to start no earlier.
// With none it returns an empty run, at next or beyond.
func (s *liveSet) runFrom(seq uint64) run {
	if s.tree != nil && seq < s.tree.end {
		r := s.tree.after(seq)
		return run{max(r.first, seq), r.end}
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
	s.inTree -= cut.end - cut.first
	s.edit(cut.first, func(runs []run) []run {
		i := runAfter(runs, cut.first)
		switch r := runs[i]; {
		case r == cut:
			s.runs--
			return slices.Delete(runs, i, i+1)
		case r.first == cut.first:
			runs[i].first = cut.end
		case r.end == cut.end:
			runs[i].end = cut.first
		default:
			s.runs++
			runs[i].end = cut.first
			return slices.Insert(runs, i+1, run{cut.end, r.end})
		}
		return runs
	})
}

func (s *liveSet) push(r run) {
	s.inTree += r.end - r.first
	s.runs++
	s.edit(r.first, func(runs []run) []run { return append(runs, r) })
}

func (s *liveSet) edit(seq uint64, change func([]run) []run) {
	if s.tree == nil {
		s.tree = &runNode{version: s.version}
	}
	root, right := s.tree.edit(s.version, seq, change)
	if right != nil {
		root = &runNode{children: []*runNode{root, right}, end: right.end, version: s.version}
	}
	for root != nil && len(root.children) == 1 {
		root = root.children[0]
	}
	s.tree = root
}

// appendTo encodes a count of the tree's runs, and then each run, the open one
// last, as its distance from the one before and its length.
func (s *liveSet) appendTo(b []byte) []byte {
	var count, previous uint64
	s.tree.leaves(func(runs []run) { count += uint64(len(runs)) })
	b = codec.AppendUint(b, count)
	s.tree.leaves(func(runs []run) {
		for _, r := range runs {
			b = codec.AppendUints(b, r.first-previous, r.end-r.first)
			previous = r.end
		}
	})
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
