// Package manualclock is a clock for tests.
package manualclock

import (
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/clock"
)

// Clock is a clock.Clock that moves only when told to.
type Clock struct {
	start time.Time

	mu      sync.Mutex
	now     time.Time
	pending map[*timer]time.Time
}

// New returns a clock that stands at start.
func New(start time.Time) *Clock {
	return &Clock{start: start, now: start, pending: map[*timer]time.Time{}}
}

// Now implements clock.Clock.
func (m *Clock) Now() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.now
}

// Elapsed implements clock.Clock.
func (m *Clock) Elapsed() time.Duration { return m.Now().Sub(m.start) }

// AfterFunc implements clock.Clock.
func (m *Clock) AfterFunc(d time.Duration, f func()) clock.Timer {
	t := &timer{clock: m, call: f}
	t.Reset(d)
	return t
}

// Advance jumps ahead by d, then runs the timers that are due, earliest first.
func (m *Clock) Advance(d time.Duration) {
	m.mu.Lock()
	m.now = m.now.Add(d)
	var due []*timer
	for t, at := range m.pending {
		if !at.After(m.now) {
			due = append(due, t)
		}
	}
	slices.SortFunc(due, func(a, b *timer) int { return m.pending[a].Compare(m.pending[b]) })
	for _, t := range due {
		delete(m.pending, t)
	}
	m.mu.Unlock()
	for _, t := range due {
		t.call()
	}
}

type timer struct {
	clock *Clock
	call  func()
}

func (t *timer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	_, active := t.clock.pending[t]
	delete(t.clock.pending, t)
	return active
}

func (t *timer) Reset(d time.Duration) bool {
	active := t.Stop()
	if d <= 0 {
		go t.call()
		return active
	}
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	t.clock.pending[t] = t.clock.now.Add(d)
	return active
}
