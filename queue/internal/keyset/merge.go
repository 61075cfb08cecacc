package keyset

import (
	"math/bits"
	"slices"
)

const (
	// fanIn is how many runs of one tier are merged into a run of the next.
	fanIn = 4
	// stepsPerTable lets merging keep up with any rate of adding: it is more than the times that
	// a key is rewritten, once for each tier and a few times in sweeps.
	stepsPerTable = 16
	// Merging also goes on by the clock, with a pause of so many milliseconds after each step, and
	// more for a full segment. What it has read is freed only by a checkpoint, so it must write
	// too little between two of those to fill a disk.
	stepPause, segmentPause = 5, 100
	// maxShrink bounds the segments of nearly empty runs that go into one new segment, and so
	// the pages that a step reads.
	maxShrink = 16
)

// weight is the keys that a merge allows for.
func (r *run) weight() uint64 { return max(r.keys, r.segments*r.shape.segmentKeys/maxShrink) }

func (s shape) segmentsFor(weight uint64) uint64 { return (weight + s.segmentKeys - 1) / s.segmentKeys }

// tier is the logarithm of the run's size to the base of fanIn, rounded up.
func (r *run) tier() int { return (bits.Len64(r.shape.segmentsFor(r.weight())-1) + 1) / 2 }

// plan starts the merges that are called for.
func (x *Index) plan() {
	var inTier [33]int
	var stored uint64
	for _, r := range x.runs {
		if r.complete() {
			inTier[r.tier()]++
			stored += r.weight()
		}
	}
	for tier, count := range inTier {
		if count >= fanIn {
			x.startMerge(func(r *run) bool { return r.complete() && r.tier() == tier })
		}
	}
	// A sweep merges all runs, once a fifth of what they hold is unwanted. So it rewrites at most
	// four keys for each that it removes, however the windows of the sets differ or change.
	if held := uint64(x.held); x.merging == nil && stored > held+held/4+x.shape.segmentKeys {
		x.startMerge(func(*run) bool { return true })
	}
}

func (x *Index) startMerge(chosen func(*run) bool) {
	var inputs []*run
	var weight uint64
	var newest int64
	for _, r := range x.runs {
		if chosen(r) {
			inputs, weight, newest = append(inputs, r), weight+r.weight(), max(newest, r.newest)
		}
	}
	merged := x.newRun(x.shape.segmentsFor(weight), newest)
	merged.inputs = inputs
	x.runs = append(slices.DeleteFunc(x.runs, chosen), merged)
	x.chooseMerge()
}

// chooseMerge puts small merges first, so that runs do not pile up behind a long one.
func (x *Index) chooseMerge() {
	x.merging = nil
	for _, r := range x.runs {
		if !r.complete() && (x.merging == nil || r.segments < x.merging.segments) {
			x.merging = r
		}
	}
}

// NextStep returns when Tend has work to do, if it has any.
func (x *Index) NextStep() (int64, bool) { return x.nextStep, x.merging != nil }

// Tend is called for every log entry. It goes on with merging, if it is time.
func (x *Index) Tend(now int64) error {
	x.cache.trim()
	if x.merging == nil || now < x.nextStep {
		return nil
	}
	r, before := x.merging, x.merging.keys
	err := x.step(now)
	x.nextStep = now + stepPause + int64(segmentPause*(r.keys-before)/x.shape.segmentKeys)
	return err
}

// step writes one segment of a merge, and lets go of what it was made from.
func (x *Index) step(now int64) error {
	r := x.merging
	if r == nil {
		return nil
	}
	b, wanted, segment := newBuilder(r), x.wantedAt(now), r.written
	take := func(e entry) {
		if hash := e.hash(x.salt); scale(hash, r.segments) == segment && wanted(e) {
			b.add(e, hash)
		}
	}
	for _, in := range r.inputs {
		// The pages at either end may also hold keys of the neighbouring segments.
		first, last := segment*in.pages()/r.segments, min((segment+1)*in.pages()/r.segments, in.pages()-1)
		for page := first; page <= last; page++ {
			if err := in.scan(page, take); err != nil {
				return err
			}
		}
		from, to := segment*in.segments/r.segments, (segment+1)*in.segments/r.segments
		in.lane.ReleaseRange(in.firstRecord(from), in.firstRecord(to))
		in.filters.release(from, to)
	}
	if b.write(); r.complete() {
		x.finishMerge(r)
	}
	return nil
}

func (x *Index) finishMerge(r *run) {
	for _, in := range r.inputs {
		x.drop(in)
	}
	if r.inputs = nil; r.keys == 0 {
		x.drop(r)
		x.runs = slices.DeleteFunc(x.runs, func(other *run) bool { return other == r })
	}
	x.chooseMerge()
	x.plan()
}
