// Package stats remembers the recent past of many rows of numbers, to give
// their rates and samples.
//
// Time is cut into ticks. A row keeps its present values, and one point for
// each tick after which it changed, so a row that stands still costs no time
// and next to no memory. Points are thinned to one a minute after ten minutes,
// and dropped after an hour or when the History's budget is spent.
//
// A History is safe for concurrent use. Each Table belongs to its caller's lock.
package stats

import (
	"sync/atomic"
	"time"
)

const (
	// Interval is the time between ticks.
	Interval = 5 * time.Second
	// Retention is how far back samples go.
	Retention = time.Hour

	fineAge    = 10 * time.Minute
	coarseStep = time.Minute
)

// History is the time line and the memory budget that tables share.
type History struct {
	ticks  atomic.Pointer[ticks]
	began  int64
	budget int64
	points atomic.Int64
}

// ticks are the two latest, in milliseconds of a time line that never goes back.
type ticks struct {
	previous, last int64
	// ahead turns Unix time into that line's. It grows whenever the clock is set back.
	ahead int64
}

// NewHistory returns a history that keeps about budget points, beyond the two
// that each row needs for its rates.
func NewHistory(now time.Time, budget int64) *History {
	h := &History{began: now.UnixMilli(), budget: budget}
	h.ticks.Store(&ticks{previous: h.began, last: h.began})
	return h
}

// Tick records that every table is up to date. One goroutine calls it, soon
// after each multiple of Interval.
func (h *History) Tick(now time.Time) {
	old := h.ticks.Load()
	switch at := now.Truncate(Interval).UnixMilli() + old.ahead; {
	case at > old.last:
		h.ticks.Store(&ticks{old.last, at, old.ahead})
	case at <= old.last-Interval.Milliseconds():
		next := time.UnixMilli(old.last).Truncate(Interval).Add(Interval).UnixMilli()
		h.ticks.Store(&ticks{old.last, next, old.ahead + next - at})
	}
}

// LastTick returns the time of the latest tick, in Unix milliseconds.
func (h *History) LastTick() int64 {
	ticks := h.ticks.Load()
	return ticks.last - ticks.ahead
}

// Points returns how many points are kept.
func (h *History) Points() int64 { return h.points.Load() }

// Times returns when to sample for the last age in steps, newest first, in Unix milliseconds.
func Times(now time.Time, age, step time.Duration) []int64 {
	if step <= 0 {
		return nil
	}
	var times []int64
	newest := now.Truncate(step)
	for back := time.Duration(0); back <= min(age, Retention); back += step {
		times = append(times, newest.Add(-back).UnixMilli())
	}
	return times
}
