package stats_test

import (
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/stats"
)

// timeline drives a table of one column, tick by tick.
type timeline struct {
	now     time.Time
	history *stats.History
	*stats.Table[int]
}

func newTimeline(budget int64, depth stats.Depth) *timeline {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	history := stats.NewHistory(now, budget)
	return &timeline{now, history, stats.NewTable[int](history, 1, depth)}
}

func (l *timeline) tick() {
	l.now = l.now.Add(stats.Interval)
	l.history.Tick(l.now)
}

// grow raises the first rows by 10 a second.
func (l *timeline) grow(rows int, d time.Duration) {
	for range d / stats.Interval {
		for key := range rows {
			l.Put(key, []int64{l.Values(key, make([]int64, 1))[0] + 50}, false, nil)
		}
		l.tick()
	}
}

func (l *timeline) past(age, step time.Duration) []int64 {
	return l.Read(0, l.now, stats.Times(l.now, age, step)).Past(0, 0)
}

func TestRateFollowsTheRowAndFallsToZeroWhenItStandsStill(t *testing.T) {
	l := newTimeline(1000, stats.RatesOnly)
	l.grow(1, time.Minute)
	if got := l.Read(0, l.now).Rate(0); got != 10 {
		t.Fatalf("rate while growing: %v", got)
	}
	l.tick()
	if got := l.Read(0, l.now); got.Rate(0) != 0 || got.Value(0) != 600 {
		t.Fatalf("standing still: %+v", got)
	}
}

func TestBaselineMakesNoRate(t *testing.T) {
	l := newTimeline(1000, stats.Budgeted)
	l.Put(0, []int64{1_000_000}, true, nil)
	l.grow(1, stats.Interval)
	if got := l.Read(0, l.now).Rate(0); got != 10 {
		t.Fatalf("rate: %v", got)
	}
}

func TestAnHourOfSamplesIsExactOnTheMinuteAndCostsFewPoints(t *testing.T) {
	l := newTimeline(1000, stats.Budgeted)
	l.grow(1, 2*time.Hour)
	var want []int64
	for minute := int64(120); minute >= 60; minute-- {
		want = append(want, minute*600)
	}
	if got := l.past(24*time.Hour, time.Minute); !slices.Equal(got, want) {
		t.Fatalf("samples: %v", got)
	}
	if got := l.past(10*time.Second, stats.Interval); !slices.Equal(got, []int64{72000, 71950, 71900}) {
		t.Fatalf("recent samples: %v", got)
	}
	if points := l.history.Points(); points > 180 {
		t.Fatalf("%d points", points)
	}
	l.grow(0, 2*time.Hour)
	l.Thin()
	if points := l.history.Points(); points != 0 {
		t.Fatalf("an idle row keeps %d points", points)
	}
}

func TestPastTheBudgetSamplesAreShortenedAndStayTrue(t *testing.T) {
	l := newTimeline(100, stats.Budgeted)
	l.grow(10, 5*time.Minute)
	if points := l.history.Points(); points > 101 {
		t.Fatalf("%d points", points)
	}
	got := l.past(5*time.Minute, stats.Interval)
	if len(got) < 3 || len(got) > 12 {
		t.Fatalf("samples: %v", got)
	}
	for i, sample := range got {
		if sample != 3000-50*int64(i) {
			t.Fatalf("samples: %v", got)
		}
	}
	l.BeginRound()
	l.EndRound()
	if points := l.history.Points(); points != 0 {
		t.Fatalf("after all rows went: %d points", points)
	}
}

func TestRatesAndSamplesGoOnAfterTheClockIsSetBack(t *testing.T) {
	l := newTimeline(1000, stats.Budgeted)
	l.grow(1, time.Minute)
	l.now = l.now.Add(-24 * time.Hour)
	l.grow(1, 2*stats.Interval)
	if got := l.Read(0, l.now).Rate(0); got != 10 {
		t.Errorf("the rate is %v, want 10", got)
	}
	if got, want := l.past(15*time.Second, stats.Interval), []int64{700, 650, 600, 550}; !slices.Equal(got, want) {
		t.Errorf("the samples are %v, want %v", got, want)
	}
}
