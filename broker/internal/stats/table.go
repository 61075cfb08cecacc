package stats

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"sort"
	"time"
)

// ratePoints is how many points a row needs to know its values at the previous tick.
const ratePoints = 2

// packed is a row's values as varints, less trailing zeros. All zeros is "".
type packed string

func (p packed) unpack(values []int64) []int64 {
	clear(values)
	rest := []byte(p)
	for i := 0; len(rest) > 0; i++ {
		value, n := binary.Varint(rest)
		values[i], rest = value, rest[n:]
	}
	return values
}

// point holds a row's values at a tick, and at all times back to the point before.
type point struct {
	at     int64
	values packed
}

type row struct {
	now  packed
	past []point
	// forgotten is the latest tick whose point was dropped.
	forgotten int64
	round     uint64
}

func (r *row) at(t int64) packed {
	if i := sort.Search(len(r.past), func(i int) bool { return r.past[i].at >= t }); i < len(r.past) {
		return r.past[i].values
	}
	return r.now
}

// Depth says how much of its past a table keeps.
type Depth int

const (
	// RatesOnly keeps no samples.
	RatesOnly Depth = iota
	// Budgeted keeps samples while the history has room.
	Budgeted
	// Always keeps samples whatever the budget, for tables of a few rows.
	Always
)

// Table holds rows of the same width. A row that was never put is all zeros.
type Table[K comparable] struct {
	history *History
	width   int
	depth   Depth
	rows    map[K]*row
	round   uint64
	scratch []byte
}

// NewTable returns an empty table.
func NewTable[K comparable](h *History, width int, depth Depth) *Table[K] {
	return &Table[K]{history: h, width: width, depth: depth, rows: map[K]*row{}}
}

// Put sets a row's present values. If they changed and before is not nil, it is
// given the old ones. With baseline, they count as what the row has always
// been, so that numbers which were there already make no rate.
func (t *Table[K]) Put(key K, values []int64, baseline bool, before []int64) (changed bool) {
	for len(values) > 0 && values[len(values)-1] == 0 {
		values = values[:len(values)-1]
	}
	t.scratch = t.scratch[:0]
	for _, value := range values {
		t.scratch = binary.AppendVarint(t.scratch, value)
	}
	r := t.rows[key]
	if r == nil {
		if len(values) == 0 {
			return false
		}
		r = &row{}
		t.rows[key] = r
	}
	if r.round = t.round; string(r.now) == string(t.scratch) {
		return false
	}
	if before != nil {
		r.now.unpack(before)
	}
	if last := t.history.ticks.Load().last; !baseline && (len(r.past) == 0 || r.past[len(r.past)-1].at < last) {
		t.setPast(r, append(r.past, point{last, r.now}))
		t.thin(r, last)
		if len(r.past) > ratePoints && (t.depth == RatesOnly || t.depth == Budgeted && t.history.Points() > t.history.budget) {
			r.forgotten = r.past[0].at
			t.setPast(r, slices.Delete(r.past, 0, 1))
		}
	}
	r.now = packed(t.scratch)
	return true
}

func (t *Table[K]) setPast(r *row, past []point) {
	t.history.points.Add(int64(len(past) - len(r.past)))
	if r.past = past; len(past) < cap(past)/4 || len(past) == 0 {
		r.past = append([]point(nil), past...)
	}
}

// thin keeps the first point of each older minute, which is the one that a
// sample on the minute finds.
func (t *Table[K]) thin(r *row, now int64) {
	minute := int64(-1)
	t.setPast(r, slices.DeleteFunc(r.past, func(p point) bool {
		age, previous := time.Duration(now-p.at)*time.Millisecond, minute
		minute = p.at / coarseStep.Milliseconds()
		return age > Retention+coarseStep || age > fineAge && minute == previous
	}))
}

// Thin lets go of the old points of rows that no longer change.
func (t *Table[K]) Thin() {
	last := t.history.ticks.Load().last
	for _, r := range t.rows {
		if len(r.past) > 0 {
			t.thin(r, last)
		}
	}
}

// BeginRound starts a round in which every row that is to stay is Put.
func (t *Table[K]) BeginRound() { t.round++ }

// EndRound forgets every row that was not Put since BeginRound.
func (t *Table[K]) EndRound() {
	for key, r := range t.rows {
		if r.round != t.round {
			t.setPast(r, nil)
			delete(t.rows, key)
		}
	}
}

// Clear forgets every row.
func (t *Table[K]) Clear() {
	for _, r := range t.rows {
		t.setPast(r, nil)
	}
	t.rows = map[K]*row{}
}

// Keys yields the rows that are, or were, not all zeros.
func (t *Table[K]) Keys() iter.Seq[K] { return maps.Keys(t.rows) }

// All yields the same rows as Keys, each with its present values in values.
func (t *Table[K]) All(values []int64) iter.Seq2[K, []int64] {
	return func(yield func(K, []int64) bool) {
		for key, r := range t.rows {
			if !yield(key, r.now.unpack(values)) {
				return
			}
		}
	}
}

// Values fills values with a row's present ones.
func (t *Table[K]) Values(key K, values []int64) []int64 { return t.find(key).now.unpack(values) }

func (t *Table[K]) find(key K) *row {
	if r := t.rows[key]; r != nil {
		return r
	}
	return &row{}
}

// Rate returns the change per second of one column.
func (t *Table[K]) Rate(key K, column int, now time.Time, scratch []int64) float64 {
	r, ticks := t.find(key), t.history.ticks.Load()
	then := r.at(ticks.previous).unpack(scratch)[column]
	return ticks.rate(r.now.unpack(scratch)[column]-then, now)
}

// rate spreads a change over the time since the previous tick.
func (t *ticks) rate(change int64, now time.Time) float64 {
	elapsed := now.UnixMilli() + t.ahead - t.previous
	if elapsed <= 0 {
		return 0
	}
	// Just after the start, a short window would make much of a few messages.
	return float64(change) * 1000 / float64(max(elapsed, Interval.Milliseconds()))
}

// Read returns a row with its rates, and its values at each of the times,
// newest first, for as far back as they are known.
func (t *Table[K]) Read(key K, now time.Time, times ...[]int64) Reading {
	r, ticks := t.find(key), t.history.ticks.Load()
	reading := Reading{Values: r.now.unpack(make([]int64, t.width)), Rates: make([]float64, t.width)}
	for i, then := range r.at(ticks.previous).unpack(make([]int64, t.width)) {
		reading.Rates[i] = ticks.rate(reading.Values[i]-then, now)
	}
	for _, list := range times {
		var samples [][]int64
		for _, at := range list {
			if at += ticks.ahead; at <= r.forgotten || at <= t.history.began-Interval.Milliseconds() {
				break
			}
			samples = append(samples, r.at(at).unpack(make([]int64, t.width)))
		}
		reading.Samples = append(reading.Samples, samples)
	}
	return reading
}
