package lane

import (
	"iter"
	"math"
	"math/bits"
	"slices"
	"sort"

	"github.com/warrenmq/warren/internal/codec"
)

// referenceRun pairs records of a lane with the shared bodies that they refer to, both in
// ascending order. The first length pairs are consecutive on both sides. Two masks pair the 64
// numbers that follow, bit by set bit, so other messages in between do not end the run.
type referenceRun struct {
	seq, body    uint64
	seqs, bodies uint64
	length       uint32
	live         uint32 // How many of its records are unreleased.
}

const maskBits = 64

func (r *referenceRun) end() uint64 { return r.seq + uint64(r.length) + uint64(bits.Len64(r.seqs)) }

// extended returns the run with one more pair, whose sequence is after all others, if that fits.
func (r referenceRun) extended(seq, body uint64) (referenceRun, bool) {
	seqBit, bodyBit := seq-r.seq-uint64(r.length), body-r.body-uint64(r.length) // An earlier body wraps.
	switch {
	case seqBit == 0 && bodyBit == 0 && r.length < math.MaxInt32:
		r.length++
	case seqBit < maskBits && bodyBit < maskBits && 1<<bodyBit > r.bodies:
		r.seqs, r.bodies = r.seqs|1<<seqBit, r.bodies|1<<bodyBit
	default:
		return r, false
	}
	r.live++
	return r, true
}

// bodiesOf yields the bodies that the records from from up to to refer to.
func (r *referenceRun) bodiesOf(from, to uint64) iter.Seq[run] {
	return func(yield func(run) bool) {
		masked := r.seq + uint64(r.length)
		var next run
		if first, end := max(from, r.seq), min(to, masked); first < end {
			next = run{r.body + first - r.seq, r.body + end - r.seq}
		}
		for seqs, bodies := r.seqs, r.bodies; seqs != 0; seqs, bodies = seqs&(seqs-1), bodies&(bodies-1) {
			seq := masked + uint64(bits.TrailingZeros64(seqs))
			body := r.body + uint64(r.length) + uint64(bits.TrailingZeros64(bodies))
			if seq >= to {
				break
			} else if seq < from {
				continue
			}
			if body != next.end {
				if next.first < next.end && !yield(next) {
					return
				}
				next.first = body
			}
			next.end = body + 1
		}
		if next.first < next.end {
			yield(next)
		}
	}
}

// references says which records of a lane refer to which bodies. It is in memory, so that
// releasing reads nothing. Its first and last run always have live records.
type references struct {
	runs  []referenceRun
	spent int // Runs without a live record, which are swept out when they are half of all.
}

// extraRuns counts the runs in use beyond the first.
func (f *references) extraRuns() int { return max(len(f.runs)-f.spent-1, 0) }

func (f *references) inUse() []referenceRun {
	return slices.DeleteFunc(slices.Clone(f.runs), func(r referenceRun) bool { return r.live == 0 })
}

func (f *references) after(seq uint64) int {
	return sort.Search(len(f.runs), func(i int) bool { return f.runs[i].end() > seq })
}

// bodyOf reports false for a live record that holds its own bytes.
func (f *references) bodyOf(seq uint64) (uint64, bool) {
	if i := f.after(seq); i < len(f.runs) {
		for bodies := range f.runs[i].bodiesOf(seq, seq+1) {
			return bodies.first, true
		}
	}
	return 0, false
}

// add records a pair, unless that takes an extra run and mayGrow is false.
func (f *references) add(seq, body uint64, mayGrow bool) bool {
	if last := len(f.runs) - 1; last >= 0 {
		if extended, ok := f.runs[last].extended(seq, body); ok {
			f.runs[last] = extended
			return true
		} else if !mayGrow {
			return false
		}
	}
	f.runs = append(f.runs, referenceRun{seq: seq, body: body, length: 1, live: 1})
	return true
}

// remove passes on the bodies of records that were live until now.
func (f *references) remove(records run, release func(bodies run)) {
	for i := f.after(records.first); i < len(f.runs) && f.runs[i].seq < records.end; i++ {
		r := &f.runs[i]
		for bodies := range r.bodiesOf(records.first, records.end) {
			release(bodies)
			if r.live -= uint32(bodies.end - bodies.first); r.live == 0 {
				f.spent++
			}
		}
	}
	for len(f.runs) > 0 && f.runs[len(f.runs)-1].live == 0 {
		f.runs, f.spent = f.runs[:len(f.runs)-1], f.spent-1
	}
	for len(f.runs) > 0 && f.runs[0].live == 0 {
		f.runs, f.spent = f.runs[1:], f.spent-1
	}
	if f.spent > len(f.runs)/2 || cap(f.runs) > 4*len(f.runs)+4 {
		f.runs, f.spent = slices.Clone(f.inUse()), 0
	}
}

func appendReferences(b []byte, runs []referenceRun) []byte {
	b = codec.AppendUint(b, uint64(len(runs)))
	var previous uint64
	for _, r := range runs {
		b = codec.AppendUints(b, r.seq-previous, r.body, uint64(r.length), r.seqs, r.bodies)
		previous = r.end()
	}
	return b
}

func readReferences(in *codec.Reader, live *liveSet) (runs []referenceRun) {
	var previous uint64
	for left := in.Count(); left > 0 && in.Err() == nil; left-- {
		r := referenceRun{seq: previous + in.Uint(), body: in.Uint(), length: uint32(in.Uint()), seqs: in.Uint(), bodies: in.Uint()}
		if r.seq >= previous && r.seq < r.end() && r.body <= math.MaxInt64 && bits.OnesCount64(r.seqs) == bits.OnesCount64(r.bodies) {
			for bodies := range r.liveBodies(live) {
				r.live += uint32(bodies.end - bodies.first)
			}
		}
		if r.live == 0 || r.end() > live.next {
			in.Fail(codec.ErrMalformed)
		}
		runs, previous = append(runs, r), r.end()
	}
	return runs
}

// liveBodies yields the bodies that the run's unreleased records refer to.
func (r *referenceRun) liveBodies(live *liveSet) iter.Seq[run] {
	return func(yield func(run) bool) {
		for first, end := range live.within(r.seq, r.end()) {
			for bodies := range r.bodiesOf(first, end) {
				if !yield(bodies) {
					return
				}
			}
		}
	}
}
