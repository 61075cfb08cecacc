package perf

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// longestLatency is what any longer one is counted as.
const longestLatency = time.Hour

// histogram counts durations in microseconds. A figure is at most 1% too high.
type histogram struct{ *hdrhistogram.Histogram }

func newHistogram() histogram {
	return histogram{hdrhistogram.New(1, longestLatency.Microseconds(), 2)}
}

func (h histogram) add(d time.Duration) {
	_ = h.RecordValue(min(max(d, 0), longestLatency).Microseconds()) // It fails only out of range.
}

// milliseconds returns what a share of the durations did not exceed.
func (h histogram) milliseconds(share float64) float64 {
	return float64(h.ValueAtPercentile(100*share)) / 1000
}
