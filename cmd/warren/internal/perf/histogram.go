package perf

import (
	"math"
	"math/bits"
	"time"
)

// precisionBits gives each doubling 64 buckets, so a figure is at most 1.6% too high.
const precisionBits = 6

// histogram counts durations in buckets of microseconds, up to about an hour.
type histogram struct {
	buckets [(33 - precisionBits) << precisionBits]uint64
	count   uint64
}

func (h *histogram) add(d time.Duration) {
	micros := uint64(min(max(d.Microseconds(), 0), math.MaxUint32))
	shift := max(bits.Len64(micros)-precisionBits-1, 0)
	h.buckets[shift<<precisionBits+int(micros>>shift)]++
	h.count++
}

// drainInto moves the counts into another histogram.
func (h *histogram) drainInto(sum *histogram) {
	for i, n := range &h.buckets {
		sum.buckets[i] += n
	}
	sum.count += h.count
	*h = histogram{}
}

// milliseconds returns what a share of the durations did not exceed.
func (h *histogram) milliseconds(share float64) float64 {
	rank, seen := uint64(math.Ceil(share*float64(h.count))), uint64(0)
	for i, n := range &h.buckets {
		if seen += n; seen >= rank {
			shift := max(i>>precisionBits-1, 0)
			return float64(uint64(i-shift<<precisionBits+1)<<shift-1) / 1000
		}
	}
	return 0
}
